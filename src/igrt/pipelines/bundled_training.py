"""Training a model with the recipe of a bundled one, on scans simulated from kVCT."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from igrt.core.options import ModelTask
from igrt.errors import IgrtError
from igrt.io.files import check_inputs_preserved, check_output
from igrt.models.file import Model, read_model, write_model
from igrt.progress import Progress, ignore_progress
from igrt.training.checkpoints import get_checkpoint_path
from igrt.training.recipes.bundled_generator import train_bundled_generator
from igrt.training.recipes.bundled_interpolator import train_bundled_interpolator
from igrt.training.recipes.segmenter import train_bundled_segmenter


@dataclass(frozen=True, kw_only=True)
class BundledTrainingOptions:
    kvct_directory: Path
    output_path: Path
    task: ModelTask
    step_count: int
    batch_size: int
    initial_model_path: Path | None = None
    minutes: float | None = None
    seed: int = 0
    name: str | None = None
    device: str | None = None
    overwrite: bool = False


def train_bundled_model(options: BundledTrainingOptions, progress: Progress = ignore_progress) -> None:
    check_inputs_preserved(options.output_path, options.initial_model_path)
    check_output(options.output_path, options.overwrite)
    train: Callable[..., Model] = train_bundled_interpolator
    if options.task != ModelTask.INTERPOLATOR:
        recipe = train_bundled_generator if options.task == ModelTask.GENERATOR else train_bundled_segmenter
        train = partial(recipe, start=read_model(options.initial_model_path) if options.initial_model_path else None)
    elif options.initial_model_path:
        raise IgrtError("An interpolator cannot start from another model. Omit the initial model.")
    checkpoint_path, name = get_checkpoint_path(options.output_path), options.name or options.output_path.stem
    model = train(
        options.kvct_directory,
        name,
        options.step_count,
        options.batch_size,
        options.seed,
        options.device,
        progress,
        checkpoint_path,
        options.minutes or math.inf,
    )
    write_model(model, options.output_path, options.overwrite)
    checkpoint_path.unlink(missing_ok=True)
