"""``igrt train generator`` and ``igrt sweep``: training on a site's own unpaired scans."""

from pathlib import Path
from typing import Annotated

import typer

from igrt.cli.common import (
    Device,
    ModelName,
    ModelOutput,
    Overwrite,
    Seed,
    VggWeights,
    print_notes,
    show_progress,
)
from igrt.core.options import GeneratorPreset
from igrt.core.slice_ranges import parse_slices

Slices = Annotated[
    str | None, typer.Option(metavar="FIRST-LAST", help="The slices of each scan, counted from 1 at the feet.")
]
Steps = Annotated[int | None, typer.Option(min=1, help="A step limit. Unlike a time limit, it is reproducible.")]
Width = Annotated[int | None, typer.Option(min=1, max=48, help="Channels in the first layer. The paper uses 32.")]
Crop = Annotated[
    tuple[int, int] | None, typer.Option(metavar="ROWS COLUMNS", help="The training crop. The paper uses 300 360.")
]
DensityTable = Annotated[Path | None, typer.Option(metavar="CSV", help="The scanner's table of HU against density.")]
_SCAN_DIRECTORY = typer.Option(metavar="DIR", help="DICOM series or volume files, in any subdirectories.")


def run_generator_command(
    output_path: ModelOutput,
    mvct: Annotated[Path | None, _SCAN_DIRECTORY] = None,
    kvct: Annotated[Path | None, _SCAN_DIRECTORY] = None,
    preset: Annotated[
        GeneratorPreset, typer.Option(help="adapt fine-tunes the bundled generator. The others train a CycleGAN.")
    ] = GeneratorPreset.ADAPT,
    minutes: Annotated[
        float | None, typer.Option(min=0.001, help="A time limit. Default: 15 for adapt, otherwise none.")
    ] = None,
    steps: Steps = None,
    mvct_table: DensityTable = None,
    kvct_table: DensityTable = None,
    mvct_slices: Slices = None,
    kvct_slices: Slices = None,
    epochs: Annotated[
        int | None, typer.Option(min=1, help="Default: the paper's value for this number of slices.")
    ] = None,
    width: Width = None,
    crop: Crop = None,
    vgg_weights: VggWeights = None,
    seed: Seed = 0,
    name: ModelName = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a generator on your own unpaired MVCT and kVCT. Repeat the command to resume."""
    from igrt.pipelines.generator_training import Request
    from igrt.report.site_training import train_generator

    request = Request(
        mvct,
        kvct,
        preset,
        minutes=minutes,
        steps=steps,
        mvct_table=mvct_table,
        kvct_table=kvct_table,
        mvct_slices=parse_slices(mvct_slices),
        kvct_slices=parse_slices(kvct_slices),
        epochs=epochs,
        width=width,
        crop=crop,
        vgg_weights=vgg_weights,
        seed=seed,
        name=name,
        device=device,
    )
    with show_progress() as progress:
        notes = train_generator(request, output_path, overwrite, progress)
    print_notes(notes)


def run_sweep_command(
    output_directory: Annotated[
        Path, typer.Argument(metavar="OUT", help="A directory for the report, tables and runs.")
    ],
    mvct: Annotated[Path, _SCAN_DIRECTORY],
    kvct: Annotated[Path, _SCAN_DIRECTORY],
    size: Annotated[
        list[int] | None,
        typer.Option(min=1, help="A training set size in slices. Can be repeated. Default: 16, 32, ... all."),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="The number of repeats of each run.")] = 3,
    ablation: Annotated[bool, typer.Option(help="Also add the paper's losses to CycleGAN one at a time.")] = True,
    steps: Steps = None,
    mvct_slices: Slices = None,
    kvct_slices: Slices = None,
    width: Width = None,
    crop: Crop = None,
    vgg_weights: VggWeights = None,
    device: Device = None,
) -> None:
    """Train on increasing amounts of data, to see how much is needed. Repeat the command to resume."""
    from igrt.pipelines.sweep import SweepOptions, SweepPlan, sweep_site
    from igrt.report.sweep import write_sweep_report

    options = SweepOptions(
        mvct_directory=mvct,
        kvct_directory=kvct,
        output_directory=output_directory,
        plan=SweepPlan(sizes=tuple(size or ()), seeds=seeds, ablation=ablation, steps=steps, width=width, crop=crop),
        slice_ranges=(parse_slices(mvct_slices), parse_slices(kvct_slices)),
        vgg_weights_path=vgg_weights,
        device=device,
    )
    with show_progress() as progress:
        sweep, notes = sweep_site(options, progress)
    print_notes([*notes, *write_sweep_report(sweep, output_directory)])
