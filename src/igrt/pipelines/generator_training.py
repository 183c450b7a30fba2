"""Training a generator on a site's own scans, or calibrating the bundled one with density tables."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, replace
from pathlib import Path

from igrt.conversion.calibration import Calibration
from igrt.conversion.learned import LearnedConverter
from igrt.core.options import GeneratorPreset
from igrt.errors import IgrtError
from igrt.io.density_tables import read_density_table
from igrt.models.file import Model, write_model
from igrt.progress import Progress, ignore_progress, scale_progress
from igrt.simulation.scanner import Scanner
from igrt.training.checkpoints import get_checkpoint_path
from igrt.training.datasets.site_scans import SliceBlock, read_site_scans
from igrt.training.generator_run import GeneratorRun
from igrt.training.hallucination_checks import PhantomSuite
from igrt.training.recipes.adaptation import adapt_generator, create_calibrated_model
from igrt.training.recipes.paper_generator import PRESETS, train_cycle_gan
from igrt.training.scanner_estimation import compute_curve_from_tables

DEFAULT_ADAPTATION_MINUTES = 15

type Preview = Callable[[Model, Sequence[SliceBlock]], None]
"""Receives the model so far and the held-out MVCT slices."""


@dataclass(frozen=True)
class Request:
    """The options of ``train_generator``. They match those of ``igrt train generator``.

    Attributes:
        mvct: A directory of MVCTs.
        kvct: A directory of kVCTs. They need not be of the same patients.
        preset: ``adapt``, ``paper`` or ``cyclegan``.
        minutes: The time limit. By default 15 for ``adapt``, and otherwise none.
        steps: The step limit. Unlike ``minutes``, it gives a reproducible result.
        mvct_table: The MVCT scanner's table of HU against density. It requires ``kvct_table``.
    """

    mvct: str | Path | None = None
    kvct: str | Path | None = None
    preset: str = GeneratorPreset.ADAPT
    _: KW_ONLY
    minutes: float | None = None
    steps: int | None = None
    mvct_table: str | Path | None = None
    kvct_table: str | Path | None = None
    mvct_slices: slice | None = None
    kvct_slices: slice | None = None
    epochs: int | None = None
    width: int | None = None
    crop: tuple[int, int] | None = None
    vgg_weights: Path | None = None
    seed: int = 0
    name: str | None = None
    device: str | None = None

    def __post_init__(self) -> None:
        is_adaptation = GeneratorPreset.parse_value(self.preset, "preset") == GeneratorPreset.ADAPT
        if bool(self.mvct_table) != bool(self.kvct_table):
            raise IgrtError("One density table cannot calibrate. Give the MVCT's and the kVCT's.")
        if bool(self.mvct) != bool(self.kvct) or not (self.mvct or self.mvct_table):
            raise IgrtError("Give a directory of MVCTs and one of kVCTs, or the two scanners' density tables.")
        if is_adaptation and (self.epochs or self.width or self.crop or self.vgg_weights):
            raise IgrtError("Epochs, width, crop and VGG weights are for the paper and cyclegan presets. Choose one.")
        if not is_adaptation and self.mvct_table:
            raise IgrtError("Density tables calibrate the bundled generator. Choose the adapt preset.")

    @property
    def input_files(self) -> list[Path]:
        return [Path(path) for path in (self.vgg_weights, self.mvct_table, self.kvct_table) if path]


def train_site_generator(
    request: Request, output_path: Path, overwrite: bool, preview: Preview, progress: Progress = ignore_progress
) -> None:
    """Write the model to ``output_path``. An interrupted run resumes from the checkpoint beside it."""
    start_time, name = time.monotonic(), request.name or output_path.stem
    curve = None
    if request.mvct_table and request.kvct_table:
        tables = (read_density_table(Path(path)) for path in (request.mvct_table, request.kvct_table))
        curve = compute_curve_from_tables(*tables)
    if not (request.mvct and request.kvct):
        assert curve is not None
        notes = ["Calibrated by the scanners' density tables. The network is the bundled one, unchanged."]
        write_model(create_calibrated_model(name, Calibration(curve), {"notes": notes}), output_path, overwrite)
        return

    slice_ranges = [request.mvct_slices or slice(None), request.kvct_slices or slice(None)]
    mv, kv = read_site_scans(
        Path(request.mvct), Path(request.kvct), slice_ranges, request.seed, scale_progress(progress, 0, 0.02)
    )
    is_adaptation = request.preset == GeneratorPreset.ADAPT
    minutes = request.minutes or (DEFAULT_ADAPTATION_MINUTES if is_adaptation and not request.steps else math.inf)
    run = GeneratorRun(
        name,
        mv,
        kv,
        seed=request.seed,
        steps=request.steps,
        minutes=max(minutes - (time.monotonic() - start_time) / 60, 1e-6),
        device=request.device,
        progress=scale_progress(progress, 0.02, 1),
        checkpoint=get_checkpoint_path(output_path),
        preview=lambda model: preview(model, mv.validation),
    )
    model = adapt_generator(run, curve) if is_adaptation else _train_and_check_cycle_gan(run, request)
    model.training["notes"] = [*mv.notes, *kv.notes, *model.training["notes"]]
    write_model(model, output_path, overwrite)
    run.preview(model)


def _train_and_check_cycle_gan(run: GeneratorRun, request: Request) -> Model:
    preset = PRESETS[request.preset]
    recipe = replace(
        preset, width=request.width or preset.width, crop=request.crop or preset.crop, epochs=request.epochs
    )
    model = train_cycle_gan(run, recipe, request.vgg_weights)
    run.progress(1, "Running the hallucination checks")
    checks = PhantomSuite(Scanner()).run_checks(LearnedConverter(model, run.device))
    notes = []
    if failed_count := sum(not check.has_passed for check in checks):
        notes.append(
            f"This model FAILS {failed_count} of {len(checks)} hallucination checks. It converts only when forced."
        )
    return replace(model, training=model.training | {"checks": [asdict(check) for check in checks], "notes": notes})
