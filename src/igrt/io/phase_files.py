"""The phases of a 4D scan, as a directory of volume files or as DICOM."""

import re
from collections.abc import Mapping
from pathlib import Path

import SimpleITK as sitk

from igrt.core.header import DESCRIPTION, FRAME, MODALITY, POSITION, get_header, has_unknown_position, set_header
from igrt.core.structures import StructureSet
from igrt.errors import IgrtError
from igrt.io.contour_files import write_contours
from igrt.io.volumes import open_scan, read_volume

_PHASE_NAME = re.compile(r"(.*phase)[-_ ]?(\d+)\.(nrrd|nhdr|mha|mhd|nii|nii\.gz)", re.IGNORECASE)


def read_phases(directory: str | Path) -> list[sitk.Image]:
    """Read the phases that ``igrt reconstruct --phases`` or ``igrt simulate cbct`` wrote.

    Args:
        directory: Has a volume file for each phase, such as ``phase_00.nrrd``.

    Returns:
        The volumes, in the order of their numbers.

    Raises:
        IgrtError: There are fewer than two phases, or their numbers repeat or are not evenly spaced from 0 or 1.
    """
    matches = [match for path in Path(directory).glob("[!.]*") if (match := _PHASE_NAME.fullmatch(path.name))]
    matches.sort(key=lambda match: int(match[2]))
    numbers = [int(match[2]) for match in matches]
    if len(numbers) < 2:
        raise IgrtError(f"{directory} must have at least 2 files such as phase_00.nrrd, got {len(numbers)}.")
    step = numbers[1] - numbers[0]
    if not step or numbers[0] > 1 or numbers != list(range(numbers[0], numbers[-1] + 1, step)):
        raise IgrtError(f"{directory} has the phases {numbers}. Give every phase once.")
    return [read_volume(Path(directory, match[0])) for match in matches]


def check_dicom_position(phase: sitk.Image) -> None:
    if has_unknown_position(get_header(phase)):
        raise IgrtError("DICOM states the patient's left and right. Reconstruct again with the patient position.")


def write_dicom_phases(images: Mapping[str, sitk.Image], contours: StructureSet, directory: Path) -> None:
    """Write a series for each of ``images``, in one study and frame of reference, and ``contours`` on the first."""
    from igrt.io.dicom.ct_writer import write_series

    first = None
    for number, (name, image) in enumerate(images.items(), start=900):
        check_dicom_position(image)
        header = {MODALITY: "CT", DESCRIPTION: f"4D {name} - research only"}
        if first:
            header[FRAME] = get_header(first.image)[FRAME]
        attributes = {"SeriesNumber": str(number), "PatientPosition": get_header(image).get(POSITION, "HFS")}
        oriented = set_header(sitk.DICOMOrient(image, "LPS"), header)
        write_series(oriented, directory / name, False, first.series if first else None, attributes)
        first = first or open_scan(directory / name)
    write_contours(StructureSet(contours.structures, contours.grid), directory / "contours.dcm", scan=first)
