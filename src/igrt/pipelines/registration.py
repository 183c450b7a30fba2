"""Rigid registration from files to a transform file."""

from dataclasses import dataclass
from pathlib import Path

from igrt.contours.registration import register
from igrt.contours.registration.parameters import RigidParameters
from igrt.core.geometry import Region, get_centre
from igrt.core.header import get_header
from igrt.io.files import check_inputs_preserved
from igrt.io.transforms import check_transform_output, read_transform, write_transform
from igrt.io.volumes import open_scan_pair
from igrt.progress import Progress, ignore_progress


@dataclass(frozen=True, kw_only=True)
class RegistrationOptions:
    mvct_path: Path
    planning_path: Path
    output_path: Path
    region: Region | None = None
    initial_path: Path | None = None
    force: bool = False
    overwrite: bool = False


def register_files(options: RegistrationOptions, progress: Progress = ignore_progress) -> tuple[RigidParameters, float]:
    """Write the transform, and return its parameters and the edge correlation."""
    check_inputs_preserved(options.output_path, options.mvct_path, options.planning_path, options.initial_path)
    check_transform_output(options.output_path, options.overwrite)
    fixed, moving = open_scan_pair(options.mvct_path, options.planning_path)
    check_inputs_preserved(options.output_path, *fixed.dicom_files, *moving.dicom_files)
    initial = None
    if options.initial_path:
        initial = read_transform(options.initial_path, get_header(fixed.image), get_header(moving.image), force=True)
    result = register(fixed.image, moving.image, options.region, initial, options.force, progress)
    write_transform(result.trusted(), options.output_path, options.overwrite, (fixed, moving))
    return RigidParameters.from_transform(result.transform, get_centre(fixed.image)), result.correlation
