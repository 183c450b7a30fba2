"""A course as DICOM, for a planning system."""

from pathlib import Path

import numpy as np

from igrt.contours.completion import complete_ct
from igrt.core.dose import label_estimate
from igrt.core.header import FRAME, get_header, is_megavoltage
from igrt.core.transforms import create_rigid_transform
from igrt.errors import IgrtError
from igrt.io.contour_files import read_contours, write_contours
from igrt.io.deformations import write_deformation
from igrt.io.dicom.rtdose_writer import write_rtdose
from igrt.io.dicom.series import read_series
from igrt.io.files import check_output_directory, stage_directory
from igrt.io.transforms import write_transform
from igrt.io.volumes import Scan, read_volume, write_volume
from igrt.pipelines.completion import write_completed_ct
from igrt.pipelines.course import Course
from igrt.pipelines.course.dosimetry import compute_fraction_dose
from igrt.pipelines.course.fraction import Fraction
from igrt.pipelines.course.fraction_store import CONTOURS_FILE, CONVERTED_FILE, read_stored_deformation
from igrt.progress import Progress, ignore_progress

_OUTPUT_PATTERNS = ("*_dose.dcm", "fraction_[0-9][0-9]*")


def check_dicom_output(directory: Path, overwrite: bool) -> None:
    check_output_directory(directory, overwrite, *_OUTPUT_PATTERNS)


def export_course(course: Course, directory: Path, overwrite: bool, progress: Progress = ignore_progress) -> list[str]:
    """Write each fraction that is in the export, and the accumulated doses. Return notes for the user."""
    assert course.export is not None
    planning = course.export.planning
    if planning.series is None:
        raise IgrtError("A course can be written as DICOM only if its planning CT is DICOM.")
    notes = []
    with stage_directory(directory, overwrite, *_OUTPUT_PATTERNS) as staging:
        for index, fraction in enumerate(course.fractions):
            progress(index / len(course.fractions), "Writing DICOM")
            if fraction.series is None or fraction.quality is None:
                notes.append(f"{fraction.label} is not written as DICOM, because its scan or its result is missing.")
            else:
                _export_fraction(course, fraction, staging / f"fraction_{fraction.number:02}_{fraction.directory.name}")
        if course.dose is not None:
            last_number = max(fraction.number for fraction in course.fractions if fraction.dose_source)
            titles = (f"fractions 1 to {last_number}", f"projected to {course.dose.fraction_count} fractions")
            for name, title in zip(("accumulated", "projected"), titles, strict=True):
                dose = label_estimate(getattr(course.dose, name), title, planning.image)
                write_rtdose(dose, staging / f"{name}_dose.dcm", False, planning.series)
    return notes


def _export_fraction(course: Course, fraction: Fraction, directory: Path) -> None:
    assert course.export is not None and fraction.series is not None
    planning, daily = course.export.planning, Scan(read_series(fraction.series), fraction.series)
    deformation = read_stored_deformation(fraction.directory)
    write_contours(read_contours(fraction.directory / CONTOURS_FILE), directory / "contours.dcm", scan=daily)
    write_deformation(deformation, directory / "deformation.dcm", scans=(daily, planning))
    if fraction.series.header.get(FRAME) != get_header(planning.image).get(FRAME):
        write_transform(
            create_rigid_transform(deformation.rigid_matrix), directory / "registration.dcm", scans=(daily, planning)
        )
    treated_matrix = deformation.rigid_matrix
    if course.dose is not None:
        count = course.dose.fraction_count
        today = compute_fraction_dose(course.export, course.dose.planned, fraction, count)
        treated_matrix = today.anatomy.treated_matrix
        dose = label_estimate(
            today.dose.replace_values(today.dose.values / np.float32(count)),
            f"fraction {fraction.number}",
            planning.image,
        )
        write_rtdose(dose, directory / "dose.dcm", False, planning.series)
    if is_megavoltage(fraction.series.header) and (fraction.directory / CONVERTED_FILE).exists():
        converted = read_volume(fraction.directory / CONVERTED_FILE)
        write_volume(converted, directory / "converted_ct", source=fraction.series)
        completed = complete_ct(converted, planning.image, create_rigid_transform(treated_matrix))
        write_completed_ct(completed, planning, fraction.date, directory / "completed_ct", False)
