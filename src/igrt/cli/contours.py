"""``igrt contours``, ``igrt segment`` and ``igrt compare``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from igrt.cli.common import (
    Device,
    Force,
    Json,
    Labels,
    Overwrite,
    SegmenterModel,
    Structures,
    parse_label_names,
    print_json,
    print_notes,
    print_table,
    show_progress,
)
from igrt.core.options import DEFAULT_SURFACE_TOLERANCE_MM

_FORMATS = ".dcm (RTSTRUCT), .seg.dcm (SEG), .seg.nrrd, or .nrrd, .mha or .nii(.gz) (label map)."
_IMAGE_HELP = "The scan of the contours. DICOM requires it. For OUT.dcm, a volume file is also written to OUT_ct."


def run_contours_command(
    input_path: Annotated[Path, typer.Argument(metavar="IN", help="RTSTRUCT, SEG, .seg.nrrd or label map.")],
    output_path: Annotated[Path, typer.Argument(metavar="OUT", help=_FORMATS)],
    image: Annotated[Path | None, typer.Option(metavar="CT", help=_IMAGE_HELP)] = None,
    structure: Structures = None,
    label: Labels = None,
    overwrite: Overwrite = False,
) -> None:
    """Convert contours between RTSTRUCT, SEG, .seg.nrrd and label maps."""
    from igrt.pipelines.contour_conversion import ContourConversionOptions, convert_contour_file

    options = ContourConversionOptions(
        input_path=input_path,
        output_path=output_path,
        image_path=image,
        structures=structure or (),
        label_names=parse_label_names(label),
        overwrite=overwrite,
    )
    print_notes(convert_contour_file(options))


def run_segment_command(
    image: Annotated[Path, typer.Argument(metavar="IMAGE", help="A raw MVCT, a converted one, or a kVCT.")],
    output_path: Annotated[Path, typer.Argument(metavar="OUT", help=_FORMATS)],
    structure: Structures = None,
    model: SegmenterModel = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Contour the parotids, brainstem, spinal cord and mandible, as a starting point for editing."""
    from igrt.pipelines.segmentation import SegmentationOptions, segment_file

    options = SegmentationOptions(
        image_path=image,
        output_path=output_path,
        structures=structure or (),
        model_path=model,
        device=device,
        overwrite=overwrite,
    )
    with show_progress() as progress:
        notes = segment_file(options, progress)
    print_notes(notes)


def run_compare_command(
    reference: Annotated[Path, typer.Argument(metavar="REFERENCE", help="Contours, usually of the plan.")],
    test: Annotated[Path, typer.Argument(metavar="TEST", help="Contours, usually of the treatment day.")],
    image: Annotated[Path | None, typer.Option(metavar="CT", help="The scan of TEST, if TEST is DICOM.")] = None,
    transform: Annotated[Path | None, typer.Option(help="Maps TEST points to REFERENCE points.")] = None,
    tolerance: Annotated[
        float, typer.Option(metavar="MM", help="The tolerance of surface Dice.")
    ] = DEFAULT_SURFACE_TOLERANCE_MM,
    label: Labels = None,
    csv: Annotated[Path | None, typer.Option(metavar="OUT.csv", help="Also write the table.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="OUT.html", help="Also write a report with overlays.")] = None,
    json: Json = False,
    force: Force = False,
    overwrite: Overwrite = False,
) -> None:
    """Compute Dice, surface distances and volumes, inside the scanned range."""
    from igrt.io.files import check_inputs_preserved, check_output
    from igrt.pipelines.comparison import ComparisonOptions, compare_files
    from igrt.report.tables import format_score_rows

    options = ComparisonOptions(
        reference_path=reference,
        test_path=test,
        image_path=image,
        transform_path=transform,
        tolerance_mm=tolerance,
        label_names=parse_label_names(label),
        csv_path=csv,
        force=force,
        overwrite=overwrite,
    )
    if report:
        check_inputs_preserved(report, *options.input_paths)
        check_output(report, overwrite)
    result = compare_files(options)
    comparison = result.comparison
    if report:
        from igrt.core.provenance import identify_files
        from igrt.report.comparison import write_comparison_report

        files = identify_files({"Reference": reference, "Test": test, "Transform": transform})
        write_comparison_report(result, report, overwrite, files)
    print_notes(comparison.notes)
    if json:
        print_json([asdict(score) for score in comparison.scores])
    else:
        print_table(format_score_rows(comparison.scores), transpose=True)
