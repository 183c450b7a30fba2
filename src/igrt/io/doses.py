"""Reading and writing doses, as DICOM or as volume files in Gy."""

from collections.abc import Sequence
from pathlib import Path

import SimpleITK as sitk

from igrt.core.dose import Dose, check_dose_values
from igrt.core.header import DESCRIPTION, FRAME, Header, get_header, get_identity_fields, set_header
from igrt.errors import IgrtError
from igrt.io.dicom import is_dicom, resolve_dicomdir
from igrt.io.files import check_output
from igrt.io.image_files import IMAGE_SUFFIXES, read_image_file, write_image_file
from igrt.io.source_series import list_source_series


def read_dose(path: str | Path, header: Header | None = None, chosen_paths: Sequence[Path] = ()) -> Dose:
    """Read the dose of a whole plan.

    Args:
        path: An RTDOSE, a DICOM directory, or a volume file in Gy. Beam doses are summed, and the number of fractions
            is read from the RTPLAN, if these are in the same directory.
        header: The header of the planning CT or its contours, which selects the dose in a directory.
        chosen_paths: Answers to earlier ``AmbiguousInputError``s.

    Returns:
        The dose. Its ``image`` is in Gy, with its geometry in LPS millimetres.

    Raises:
        AmbiguousInputError: The directory has several doses.
        IgrtError: The file is damaged or not in Gy, or the dose of a beam is missing.
    """
    path = resolve_dicomdir(Path(path))
    if not path.is_dir() and not is_dicom(path):
        return _read_volume_file(path)
    from igrt.io.dicom.catalogue import read_catalogue  # pydicom is slow to import
    from igrt.io.dicom.plan_doses import find_planned_doses, list_plan_doses, read_plan_dose

    catalogue = read_catalogue(path if path.is_dir() else path.parent, path.is_dir())
    catalogue.doses.sort(key=lambda entry: entry.path != path)
    doses = list_plan_doses(catalogue)
    if path.is_dir():
        candidates = find_planned_doses(doses, header or {}) or doses
        return read_plan_dose(catalogue.choose_entry(candidates, "dose", chosen_paths))
    for dose in doses:
        if path in dict(dose.parts):
            return read_plan_dose(dose)
    return read_dose_file(path)


def read_dose_file(path: Path) -> Dose:
    """Return the dose in exactly this file, which may be that of one beam."""
    if not is_dicom(path):
        return _read_volume_file(path)
    from igrt.io.dicom.rtdose import read_dose_grid, read_dose_scope

    image = read_dose_grid(path)
    is_partial = read_dose_scope(path).is_partial
    return Dose(image, notes=[f"{path.name} has the dose of only part of its plan."] if is_partial else [])


def write_dose(dose: Dose, path: str | Path, overwrite: bool = False) -> None:
    """Write a dose.

    Args:
        dose: The dose.
        path: Ends in ``.dcm`` (RTDOSE) or a volume extension. An RTDOSE joins the patient and study of the CT in its
            frame of reference, if that was read from DICOM. Otherwise the patient is a placeholder.
        overwrite: Replace an existing output.

    Raises:
        OutputExistsError: ``path`` exists.
        IgrtError: ``path`` has another extension.
    """
    path = Path(path)
    if not path.name.endswith((".dcm", *IMAGE_SUFFIXES)):
        raise IgrtError(
            f"Cannot write a dose as {path}. The extension must be .dcm or one of {', '.join(IMAGE_SUFFIXES)}."
        )
    check_output(path, overwrite)
    if path.suffix == ".dcm":
        from igrt.io.dicom.rtdose_writer import write_rtdose

        sources = (each for each in list_source_series() if each.header.get(FRAME) == dose.header.get(FRAME, ""))
        write_rtdose(dose, path, overwrite, next(sources, None))
    else:
        write_image_file(dose.image, path, overwrite)


def _read_volume_file(path: Path) -> Dose:
    image = read_image_file(path, is_volume=False)
    header = get_header(image)
    if image.GetDimension() == 2:
        image = sitk.JoinSeries([image])
    if image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
        raise IgrtError(f"{path} is not an image with one value per voxel. Give a dose in Gy.")
    image = sitk.Cast(image, sitk.sitkFloat32)
    check_dose_values(sitk.GetArrayViewFromImage(image), path)
    return Dose(set_header(image, get_identity_fields(header) | {DESCRIPTION: header.get(DESCRIPTION, "")}))
