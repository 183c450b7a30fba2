"""Loading the inputs of one fraction for an interactive session."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import SimpleITK as sitk

from igrt.conversion.checks import check_hounsfield
from igrt.core.dose import Dose, check_planned_dose
from igrt.core.header import get_header
from igrt.core.structures import StructureSet
from igrt.errors import IgrtError, SafetyCheckError
from igrt.io.contour_files import read_contours, resample_to_scan
from igrt.io.transforms import read_transform
from igrt.io.volumes import Role, Scan, open_scan
from igrt.progress import Progress, ignore_progress


@dataclass(frozen=True, eq=False)
class LoadedScan:
    image: sitk.Image
    """For a job that needs only the geometry and the header, an empty grid."""
    dicom_file: Path | None = None
    """One file of the series that it was read from."""
    notes: Sequence[str] = ()
    """What was resampled or skipped when the series was read."""

    @classmethod
    def from_scan(cls, scan: Scan, role: Role) -> "LoadedScan":
        return cls(scan.image, scan.series.path if scan.series else None, scan.describe_resampling(role))


@dataclass(frozen=True, eq=False)
class LoadedPatient:
    mvct: LoadedScan
    planning: LoadedScan | None = None
    contours: StructureSet | None = None
    transform: sitk.Transform | None = None
    notes: Sequence[str] = ()
    """Includes the notes of both scans."""
    dose: Dose | None = None


def load_scan(path: Path, role: Role, force: bool = False) -> LoadedScan:
    scan = open_scan(path, role, log_notes=False)
    _check_scan(scan.image, role, force)
    return LoadedScan.from_scan(scan, role)


def load_contours(path: Path, image: sitk.Image, role: Role, force: bool = False) -> StructureSet:
    """Read contours, and resample them to the grid of ``image``."""
    scan = Scan(image)
    return resample_to_scan(read_contours(path, scan), scan, f"the {role}", force)


def load_patient(
    directory: Path, chosen_paths: Sequence[Path] = (), force: bool = False, progress: Progress = ignore_progress
) -> LoadedPatient:
    """Read a DICOM export. ``chosen_paths`` are the answers to earlier ``AmbiguousInputError``s."""
    from igrt.io.dicom.patient import find_patient  # pydicom is slow to import
    from igrt.io.dicom.plan_doses import read_plan_dose
    from igrt.io.dicom.series import read_series

    progress(0, "Reading the patient's directory")
    files = find_patient(directory, chosen_paths)
    mvct = LoadedScan.from_scan(Scan(read_series(files.mvct), files.mvct), "MVCT")
    _check_scan(mvct.image, "MVCT", force)
    if files.planning is None:
        return LoadedPatient(mvct, notes=[*mvct.notes, "No planning CT was found."])
    progress(0.4, "Reading the planning CT")
    planning = LoadedScan.from_scan(Scan(read_series(files.planning), files.planning), "planning CT")

    # The scans are usable without the contours or the registration, so an error in those becomes a note.
    contours, transform, notes = None, None, [*mvct.notes, *planning.notes]
    if files.contours is None:
        notes.append("No planning contours were found.")
    else:
        progress(0.8, "Reading the contours")
        try:
            contours = load_contours(files.contours.path, planning.image, "planning CT")
        except IgrtError as error:
            notes.append(str(error))
    if files.registration is not None:
        try:
            transform = read_transform(files.registration.path, get_header(mvct.image), get_header(planning.image))
        except IgrtError as error:
            notes.append(str(error))
    dose = None
    if len(files.doses) > 1:
        notes.append(f"The export has {len(files.doses)} doses of this planning CT. Open the treated one.")
    elif files.doses:
        try:
            dose = read_plan_dose(files.doses[0])
            check_planned_dose(dose, planning.image)
            notes += dose.notes
        except IgrtError as error:
            dose = None
            notes.append(str(error))
    return LoadedPatient(mvct, planning, contours, transform, notes, dose)


def _check_scan(image: sitk.Image, role: Role, force: bool) -> None:
    check_hounsfield(image, f"The file opened as the {role}")
    if not force and min(image.GetSize()) == 1:
        raise SafetyCheckError(f"The {role} has only one slice. For a DICOM series, give all its files.")
