"""``igrt demo``."""

from pathlib import Path
from typing import Annotated

import typer

from igrt.cli.common import (
    Device,
    Overwrite,
    print_table,
    show_progress,
)
from igrt.progress import scale_progress


def run_demo_command(
    output_directory: Annotated[Path, typer.Argument(metavar="[OUT]", help="The output directory.")] = Path(
        "igrt-demo"
    ),
    cone_beam: Annotated[
        bool, typer.Option("--cone-beam", help="Demonstrate 4D cone-beam CT instead of MVCT.")
    ] = False,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Run the whole workflow on a synthetic patient, and write the volumes and a report."""
    run = _run_cone_beam_demo if cone_beam else _run_mvct_demo
    print(f"Report: {run(output_directory, device, overwrite)}")


def _run_mvct_demo(directory: Path, device: str | None, overwrite: bool) -> Path:
    from igrt.conversion.methods import choose_method
    from igrt.pipelines.demo import run_demo
    from igrt.report.demo import REPORT, check_demo_output, write_demo
    from igrt.report.tables import format_score_rows

    check_demo_output(directory, overwrite)
    with show_progress() as progress:
        result = run_demo(choose_method(device=device), scale_progress(progress, 0, 0.45))
        write_demo(result, directory, scale_progress(progress, 0.45, 1))
    print_table(format_score_rows(result.plan_scores), transpose=True)
    return directory / REPORT


def _run_cone_beam_demo(directory: Path, device: str | None, overwrite: bool) -> Path:
    from igrt.io.files import stage_directory
    from igrt.pipelines.cone_beam_demo import run_cone_beam_demo
    from igrt.report.cone_beam_demo import format_error_rows, write_cone_beam_demo
    from igrt.report.phases import OUTPUT_FILES, REPORT

    with show_progress() as progress, stage_directory(directory, overwrite, *OUTPUT_FILES) as staging_directory:
        result = run_cone_beam_demo(device, progress)
        write_cone_beam_demo(result, staging_directory)
    print_table(format_error_rows(result))
    return directory / REPORT
