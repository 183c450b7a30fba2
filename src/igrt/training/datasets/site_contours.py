"""The contoured CT scans in a site's DICOM exports."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import SimpleITK as sitk

from igrt.contours.pairing import find_structure, find_swapped_sides
from igrt.conversion.checks import check_hounsfield
from igrt.core.header import PATIENT
from igrt.core.organs import SEGMENTED_STRUCTURES
from igrt.core.origin import is_automatic
from igrt.core.structures import StructureSet
from igrt.errors import IgrtError
from igrt.io.contour_files import read_contours
from igrt.io.dicom.catalogue import read_catalogue
from igrt.io.dicom.series import read_series
from igrt.io.volumes import Scan
from igrt.progress import Progress

MAX_SCANS = 500


@dataclass(frozen=True, eq=False)
class ContouredScan:
    patient: str
    """Used only for grouping, and never stored."""
    image: sitk.Image
    contours: StructureSet
    """Those of ``SEGMENTED_STRUCTURES`` that a person has drawn or edited."""


def read_contoured_scans(directory: Path, excluded_counts: Counter[str], progress: Progress) -> Iterator[ContouredScan]:
    """Yield each CT series with its latest usable contours. Count the others in ``excluded_counts``, by reason."""
    if not directory.is_dir():
        raise IgrtError(f"{directory} is not a directory. Give a directory of DICOM exports with CT and RTSTRUCT.")
    catalogue = read_catalogue(directory)
    pairs = [
        (series, entries)
        for series in catalogue.series
        if (entries := catalogue.find_contours(series.header, series.uid))
    ]
    if len(pairs) > MAX_SCANS:
        raise IgrtError(f"{directory} has {len(pairs)} contoured scans, more than the limit of {MAX_SCANS}. Use fewer.")
    for index, (series, entries) in enumerate(pairs):
        progress(index / len(pairs), "Reading the scans")
        try:
            scan = Scan(read_series(series), series)
            check_hounsfield(scan.image, "The scan")
            latest_first = sorted(entries, key=lambda entry: entry.date, reverse=True)
            candidates = (_select_drawn(read_contours(entry.path, scan)) for entry in latest_first)
            contours = next((each for each in candidates if each.structures), None)
        except IgrtError:
            excluded_counts["scans that are damaged or ambiguous (run igrt contours on one to see the error)"] += 1
            continue
        if contours is None:
            excluded_counts["scans without a drawn parotid, brainstem, cord or mandible"] += 1
        elif find_swapped_sides(contours.structures):
            excluded_counts["scans whose left parotid is on the right"] += 1
        else:
            yield ContouredScan(series.header.get(PATIENT, series.uid), scan.image, contours)


def _select_drawn(contours: StructureSet) -> StructureSet:
    structures = [
        replace(structure, name=name)
        for name in SEGMENTED_STRUCTURES
        if (structure := find_structure(contours, name))
        and structure.voxels.size
        and not is_automatic(structure.origin)
    ]
    return replace(contours, structures=structures)
