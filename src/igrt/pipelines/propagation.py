"""Contour propagation from files to a contour file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from igrt.contours.pairing import select_structures
from igrt.conversion.checks import check_scan_pair
from igrt.errors import IgrtError
from igrt.io.contour_files import check_contours_output, find_contours, read_contours, write_contours
from igrt.io.deformations import check_deformation_output, write_deformation
from igrt.io.files import check_inputs_preserved
from igrt.io.volumes import open_scan_pair
from igrt.pipelines.fraction import FractionOptions, process_fraction
from igrt.progress import Progress, ignore_progress


@dataclass(frozen=True, kw_only=True)
class PropagationOptions:
    mvct_path: Path
    planning_path: Path
    contours_path: Path
    output_path: Path
    transform_path: Path | None = None
    deformation_path: Path | None = None
    """Where to write the deformation, if it is needed."""
    rigid: bool = False
    structures: Sequence[str] = ()
    label_names: Mapping[int, str] | None = None
    force: bool = False
    overwrite: bool = False


def propagate_files(options: PropagationOptions, progress: Progress = ignore_progress) -> list[str]:
    """Write the propagated contours, and return notes for the user."""
    input_paths = (options.mvct_path, options.planning_path, options.contours_path, options.transform_path)
    check_inputs_preserved(options.output_path, *input_paths)
    check_contours_output(options.output_path, options.overwrite)
    if options.deformation_path:
        if options.rigid:
            raise IgrtError("A rigid propagation has no deformation to write. Omit one of the two options.")
        check_inputs_preserved(options.deformation_path, *input_paths)
        check_deformation_output(options.deformation_path, options.overwrite)
    fixed, moving = open_scan_pair(options.mvct_path, options.planning_path)
    check_scan_pair(fixed.image, moving.image, options.force)  # with swapped scans, the contours would not be found
    contours_path = find_contours(options.contours_path, moving)
    check_inputs_preserved(options.output_path, contours_path, *fixed.dicom_files, *moving.dicom_files)
    if options.deformation_path and options.deformation_path.suffix == ".dcm" and not (fixed.series and moving.series):
        raise IgrtError("A DICOM deformation must refer to DICOM series. Give both scans as DICOM, or write a .nrrd.")
    planning_contours = read_contours(contours_path, moving, options.label_names)
    if options.structures:
        planning_contours = select_structures(planning_contours, options.structures)

    fraction_options = FractionOptions(transform=options.transform_path, rigid=options.rigid, force=options.force)
    result = process_fraction(fixed.image, moving.image, planning_contours, fraction_options, progress)
    assert result.contours is not None
    notes = write_contours(result.contours, options.output_path, options.overwrite, fixed)
    if options.deformation_path and result.deformation:
        write_deformation(result.deformation, options.deformation_path, options.overwrite, (fixed, moving))
    return notes
