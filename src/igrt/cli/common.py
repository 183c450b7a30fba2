"""Options, progress and messages that the commands share."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from igrt.core.options import DeviceName
from igrt.errors import IgrtError
from igrt.progress import Progress

if TYPE_CHECKING:
    from igrt.conebeam.interpolation.evaluation import InterpolationScore

_MAX_TRANSPOSED_COLUMNS = 4

Mvct = Annotated[
    Path, typer.Argument(metavar="MVCT", help="A DICOM directory, one slice of a series, or a volume file.")
]
PlanningCt = Annotated[Path, typer.Argument(metavar="PLANNING_CT", help="A DICOM directory, a slice or a volume file.")]
VolumeOutput = Annotated[Path, typer.Argument(metavar="OUT", help=".nrrd, .mha, .nii(.gz), or no extension for DICOM.")]
ProjectionInput = Annotated[Path, typer.Argument(metavar="PROJECTIONS", help="A stack file, or a directory of images.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an existing output.")]
Force = Annotated[bool, typer.Option("--force", help="Skip the checks of scan type, patient, transform and model.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Device = Annotated[
    DeviceName | None, typer.Option(help="The device to compute on. Default: the fastest one available.")
]
GeneratorModel = Annotated[Path | None, typer.Option(help="A .safetensors generator. Default: the bundled one.")]
SegmenterModel = Annotated[Path | None, typer.Option(help="A .safetensors segmenter. Default: the bundled one.")]
InterpolatorModel = Annotated[Path | None, typer.Option(help="A .safetensors interpolator. Default: the bundled one.")]
Air = Annotated[
    float | None, typer.Option(help="Unattenuated intensity I0, for converting raw intensities to line integrals.")
]
Pixel = Annotated[
    float | None, typer.Option(metavar="MM", help="The pixel size at the detector. Default: read from the projections.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**32, help="The seed of the random number generator.")]
ModelOutput = Annotated[Path, typer.Argument(metavar="OUT.safetensors", help="The model file to write.")]
ModelName = Annotated[
    str | None, typer.Option(help="The model name, recorded in its output images. Default: the file name.")
]
VggWeights = Annotated[
    Path | None, typer.Option(help="VGG weights (.safetensors). Default: download from Hugging Face.")
]
Labels = Annotated[
    list[str] | None, typer.Option("--label", metavar="N=NAME", help="Name a label of a label map. Can be repeated.")
]
Structures = Annotated[
    list[str] | None, typer.Option("--structure", metavar="NAME", help="Use only this structure. Can be repeated.")
]


def parse_label_names(labels: list[str] | None) -> dict[int, str]:
    names = {}
    for label in labels or []:
        number, _, name = (part.strip() for part in label.partition("="))
        if not (number.isdecimal() and int(number) > 0 and name):
            raise IgrtError(f"--label must be N=NAME with N above 0, got {label!r}. Example: --label 1=Parotid_L.")
        names[int(number)] = name
    return names


@contextmanager
def suggest_projection_options() -> Iterator[None]:
    """Add the option that fixes it to an error about the projections."""
    from igrt.core.projections import AirIntensityRequiredError, PixelSizeRequiredError

    try:
        yield
    except PixelSizeRequiredError as error:
        raise PixelSizeRequiredError(f"{error} Pass it with --pixel.") from error
    except AirIntensityRequiredError as error:
        raise AirIntensityRequiredError(f"{error} Pass it with --air.") from error


def print_notes(notes: Iterable[str]) -> None:
    for note in dict.fromkeys(notes):
        print(note, file=sys.stderr)


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Yield a callback that draws a progress bar on a terminal, and otherwise prints a line every 10%."""
    if not sys.stderr.isatty():
        yield _create_progress_logger()
        return
    from rich import progress
    from rich.console import Console

    step_column = progress.TextColumn("{task.description}", markup=False)
    columns = (step_column, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn())
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=1)
        yield lambda fraction, step: bar.update(task, completed=fraction, description=step)


def _create_progress_logger() -> Progress:
    last_decile = -1

    def log_progress(fraction: float, step: str) -> None:
        nonlocal last_decile
        if int(fraction * 10) > last_decile:
            last_decile = int(fraction * 10)
            print(f"{fraction:4.0%} {step}", file=sys.stderr)

    return log_progress


def print_json(result: object) -> None:
    import json

    print(json.dumps(result, indent=2, allow_nan=False))


def print_scores(scores: "list[InterpolationScore]", json: bool) -> None:
    from igrt.report.tables import format_interpolation_rows

    if json:
        print_json([asdict(score) for score in scores])
    else:
        print_table(format_interpolation_rows(scores))


def print_table(rows: list[dict[str, str]], transpose: bool = False) -> None:
    from rich.console import Console
    from rich.table import Table

    headings = tuple(rows[0])
    values = [tuple(row.values()) for row in rows]
    console = Console(markup=False, emoji=False, highlight=False)
    if transpose:  # each row becomes a column, and only a few columns fit in a terminal
        pages = [
            list(zip(headings, *values[start : start + _MAX_TRANSPOSED_COLUMNS], strict=True))
            for start in range(0, len(values), _MAX_TRANSPOSED_COLUMNS)
        ]
    else:
        pages = [[headings, *values]]
    for header, *lines in pages:
        table = Table(*header)
        for line in lines:
            table.add_row(*line)
        console.print(table)
