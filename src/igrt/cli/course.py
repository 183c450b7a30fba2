"""``igrt course``."""

from pathlib import Path
from typing import Annotated

import typer

from igrt.cli.common import (
    Device,
    Force,
    GeneratorModel,
    SegmenterModel,
    Structures,
    print_notes,
    show_progress,
)
from igrt.errors import IgrtError


def run_course_command(
    patient_directory: Annotated[Path, typer.Argument(metavar="PATIENT_DIRECTORY", help="One patient's DICOM export.")],
    output_directory: Annotated[Path, typer.Argument(metavar="OUT", help="Use the same directory again to resume.")],
    planning_ct: Annotated[Path | None, typer.Option(help="Default: the planning CT in the export.")] = None,
    contours: Annotated[Path | None, typer.Option(help="Default: the contours of the planning CT.")] = None,
    structure: Structures = None,
    dose: Annotated[Path | None, typer.Option(metavar="RTDOSE", help="Default: the dose of the planning CT.")] = None,
    fractions: Annotated[
        int | None, typer.Option(metavar="N", help="The number of fractions of the dose. Default: from its RTPLAN.")
    ] = None,
    action_levels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table that overrides the default action levels.")
    ] = None,
    dicom: Annotated[Path | None, typer.Option(metavar="DIRECTORY", help="Also write the course as DICOM.")] = None,
    model: GeneratorModel = None,
    segmenter: SegmenterModel = None,
    combine: Annotated[
        bool, typer.Option("--combine", help="Correct the propagated parotids with the segmenter.")
    ] = False,
    device: Device = None,
    force: Force = False,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Compute everything again, except your corrections.")
    ] = False,
) -> None:
    """Convert, register and contour every fraction, accumulate the dose, and flag what calls for replanning."""
    from igrt.conversion.methods import choose_method
    from igrt.pipelines.course import CourseOptions, process_course
    from igrt.pipelines.course.dicom_export import check_dicom_output, export_course
    from igrt.report.course import PAGE, write_course_report
    from igrt.segmentation.inference import OrganSegmenter

    if dicom:
        check_dicom_output(dicom, overwrite)
    options = CourseOptions(
        converter=choose_method(model=model, device=device),
        segmenter=OrganSegmenter(segmenter, device),
        combine=combine,
        planning_path=planning_ct,
        contours_path=contours,
        structures=structure or (),
        dose_path=dose,
        fraction_count=fractions,
        action_levels_path=action_levels,
        overwrite=overwrite,
        force=force,
    )
    with show_progress() as progress:
        course = process_course(patient_directory, output_directory, options, progress)
    summary, report_path = write_course_report(course), output_directory / PAGE
    print_notes(summary.notes)
    if dicom:
        with show_progress() as progress:
            print_notes(export_course(course, dicom, overwrite, progress))
    if summary.scored_count == 0:
        raise IgrtError(f"No fraction covers enough of a structure for a trend. See {report_path}.")
    print(summary.verdict)
    print(f"{summary.scored_count} of {len(course.fractions)} fractions are in the trends. Report: {report_path}")
