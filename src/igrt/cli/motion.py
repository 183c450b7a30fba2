"""``igrt motion``."""

from pathlib import Path
from typing import Annotated

import typer

from igrt.cli.common import Json, Overwrite, print_json, print_notes, print_table, show_progress
from igrt.errors import IgrtError


def run_motion_command(
    phase_directory: Annotated[Path, typer.Argument(metavar="PHASE_DIRECTORY", help="From reconstruct --phases.")],
    output_directory: Annotated[Path, typer.Argument(metavar="OUT", help="A directory for the results.")],
    point: Annotated[
        tuple[float, float, float] | None, typer.Option(metavar="L P S", help="In the target on phase 0, in mm.")
    ] = None,
    contours: Annotated[Path | None, typer.Option(metavar="FILE", help="The target, contoured on phase 0.")] = None,
    structure: Annotated[str | None, typer.Option(metavar="NAME", help="The target among several contours.")] = None,
    dicom: Annotated[bool, typer.Option("--dicom", help="Also write the images and the ITV as DICOM.")] = False,
    json: Json = False,
    overwrite: Overwrite = False,
) -> None:
    """Track a lung target through the breathing phases, and write its path, the ITV and summary images."""
    from igrt.io.contour_files import read_contours
    from igrt.io.files import check_inputs_preserved, check_output_directory, stage_directory
    from igrt.io.phase_files import check_dicom_position, read_phases
    from igrt.pipelines.motion import analyse_phases, choose_target
    from igrt.report.motion import OUTPUT_FILES, REPORT, write_motion
    from igrt.report.tables import format_motion_rows

    if (point is None) == (contours is None) or (structure and not contours):
        raise IgrtError("Give the target with either --point, or --contours and optionally --structure.")
    check_inputs_preserved(output_directory, phase_directory, contours)
    check_output_directory(output_directory, overwrite, *OUTPUT_FILES)
    phases = read_phases(phase_directory)
    if dicom:
        check_dicom_position(phases[0])
    target = choose_target(read_contours(contours, phases[0]), structure) if contours else point
    assert target is not None
    with show_progress() as progress:
        result = analyse_phases(phases, target, progress)
        with stage_directory(output_directory, overwrite, *OUTPUT_FILES) as directory:
            write_motion(phases, result, directory, dicom)
    motion = result.motion
    print_notes([*motion.notes, f"Check the tracking in {output_directory / REPORT}."])
    if json:
        print_json(
            {"axes": "LPS" if motion.is_position_known else "room"}
            | {
                name: getattr(motion, name).tolist()
                for name in ("range_mm", "mid_position_mm", "path_mm", "match_scores")
            }
            | {"target_volume_cc": motion.target.volume_cc, "itv_volume_cc": motion.itv.volume_cc}
        )
    else:
        print_table(format_motion_rows(motion))
