"""``igrt convert`` and ``igrt quality``."""

from pathlib import Path
from typing import Annotated

import typer

from igrt.cli.common import (
    Device,
    Force,
    GeneratorModel,
    Json,
    Mvct,
    Overwrite,
    VolumeOutput,
    print_json,
    print_notes,
    print_table,
    show_progress,
)
from igrt.core.options import ConversionMethod


def run_convert_command(
    mvct: Mvct,
    output_path: VolumeOutput,
    model: GeneratorModel = None,
    device: Device = None,
    method: Annotated[
        ConversionMethod, typer.Option(help="nlm is non-local means. nlm-hm adds histogram matching.")
    ] = ConversionMethod.GENERATOR,
    planning_ct: Annotated[
        Path | None,
        typer.Option("--planning-ct", "--match", metavar="CT", help="The reference for calibration, or for nlm-hm."),
    ] = None,
    calibration: Annotated[bool, typer.Option(help="Correct the scanner's offset, gain and cupping.")] = True,
    force: Force = False,
    overwrite: Overwrite = False,
) -> None:
    """Convert an MVCT to a kVCT-like image on the same grid."""
    from igrt.pipelines.conversion import ConversionOptions, convert_file

    options = ConversionOptions(method=method, model_path=model, device=device, calibrate=calibration, force=force)
    with show_progress() as progress:
        notes = convert_file(mvct, output_path, options, planning_ct, overwrite, progress)
    print_notes(notes)


def run_quality_command(
    mvct: Mvct,
    converted: Annotated[Path, typer.Argument(metavar="CONVERTED", help="The conversion of that MVCT.")],
    reference: Annotated[Path | None, typer.Option(metavar="KVCT", help="A kVCT to compare both with.")] = None,
    transform: Annotated[Path | None, typer.Option(help="Maps MVCT points to reference points.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="OUT.html", help="Also write a report with images.")] = None,
    json: Json = False,
    force: Force = False,
    overwrite: Overwrite = False,
) -> None:
    """Measure noise, contrast and structure change before and after conversion."""
    from igrt.io.files import check_inputs_preserved, check_output
    from igrt.pipelines.quality import QualityOptions, measure_file_quality
    from igrt.report.tables import format_quality_rows

    options = QualityOptions(
        mvct_path=mvct, converted_path=converted, reference_path=reference, transform_path=transform, force=force
    )
    if report:
        check_inputs_preserved(report, *options.input_paths)
        check_output(report, overwrite)
    with show_progress() as progress:
        quality = measure_file_quality(options, progress)
    if report:
        from igrt.core.provenance import identify_files
        from igrt.report.quality import write_quality_report

        roles = ("MVCT file", "Converted file", "Reference file", "Transform file")
        files = identify_files(dict(zip(roles, options.input_paths, strict=True)))
        write_quality_report(quality, report, overwrite, files=files)
    if json:
        print_json(quality.figures)
    else:
        print_table(format_quality_rows(quality.figures))
