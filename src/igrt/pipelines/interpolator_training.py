"""Training the SepConv interpolator on a site's own projections."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from igrt.conebeam.interpolation.evaluation import Evaluation
from igrt.errors import IgrtError
from igrt.io.files import check_inputs_preserved, check_output
from igrt.io.projection_files import read_projections
from igrt.models.file import Model, write_model
from igrt.progress import Progress, ignore_progress
from igrt.training.checkpoints import get_checkpoint_path
from igrt.training.recipes.paper_interpolator import SepConvRecipe, train_sepconv


@dataclass(frozen=True, kw_only=True)
class InterpolatorTrainingOptions:
    projection_paths: Sequence[Path]
    output_path: Path
    recipe: SepConvRecipe
    minutes: float | None = None
    vgg_weights_path: Path | None = None
    air_intensity: float | None = None
    name: str | None = None
    device: str | None = None
    overwrite: bool = False

    @property
    def report_path(self) -> Path:
        return self.output_path.with_suffix(".html")


def train_site_interpolator(
    options: InterpolatorTrainingOptions, progress: Progress = ignore_progress
) -> tuple[Model, Evaluation]:
    """Write the model, and return it with its scores on the test projections. An interrupted run resumes."""
    output_path = options.output_path
    if output_path.suffix != ".safetensors":
        raise IgrtError(f"The last argument is the model to write, and must end in .safetensors, got {output_path}.")
    for path in (output_path, options.report_path):
        check_inputs_preserved(path, options.vgg_weights_path, *options.projection_paths)
        check_output(path, options.overwrite)
    stacks = [read_projections(path, options.air_intensity) for path in options.projection_paths]
    checkpoint_path = get_checkpoint_path(output_path)
    model, evaluation = train_sepconv(
        stacks,
        options.name or output_path.stem,
        options.recipe,
        options.device,
        progress,
        checkpoint_path,
        options.minutes or math.inf,
        options.vgg_weights_path,
    )
    write_model(model, output_path, options.overwrite)
    checkpoint_path.unlink(missing_ok=True)
    return model, evaluation
