"""Dose-volume histograms from files."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from igrt.core.contour_stack import Shape
from igrt.core.dose import DOSE_CLOUD_NOTE, Dose
from igrt.core.header import FRAME, check_same_patient, get_header, has_conflict
from igrt.core.organs import get_match_key
from igrt.dose.dvh import Dvh, compute_dvh
from igrt.errors import IgrtError
from igrt.io.contour_files import read_shapes
from igrt.io.doses import read_dose
from igrt.io.transforms import read_transform
from igrt.io.volumes import open_scan


@dataclass(frozen=True, kw_only=True)
class DvhOptions:
    dose_path: Path
    contours_path: Path
    image_path: Path | None = None
    transform_path: Path | None = None
    """Maps points of the contours to points of the dose."""
    structures: Sequence[str] = ()
    label_names: Mapping[int, str] | None = None
    force: bool = False


@dataclass(frozen=True, eq=False)
class DvhResult:
    dose: Dose
    histograms: list[Dvh]
    notes: list[str]


def compute_file_histograms(options: DvhOptions) -> DvhResult:
    scan = open_scan(options.image_path, contours=options.contours_path) if options.image_path else None
    shapes, header, notes = read_shapes(options.contours_path, scan, options.label_names)
    header = (get_header(scan.image) if scan else {}) | header
    dose = read_dose(options.dose_path, None if options.transform_path else header)
    check_same_patient(dose.header, header, "The dose and the contours", options.force)
    transform = None
    if options.transform_path:
        transform = read_transform(options.transform_path, header, dose.header, options.force)
        notes.append(DOSE_CLOUD_NOTE)
    elif has_conflict(dose.header, header, FRAME):
        raise IgrtError(
            "The dose and the contours are in different frames of reference. Give a transform between them."
        )
    if not (shapes := _select_shapes(shapes, options.structures)):
        raise IgrtError(f"{options.contours_path} has no structure with a contour.")
    with ThreadPoolExecutor(2) as pool:
        histograms = list(pool.map(lambda shape: compute_dvh(dose, shape, transform), shapes))
    if not any(histogram.volumes_cc[0] for histogram in histograms):
        raise IgrtError("Every structure is outside the dose grid. Give the matching dose, or a transform.")
    return DvhResult(dose, histograms, [*dose.notes, *notes, *filter(None, (each.note for each in histograms))])


def _select_shapes(shapes: list[Shape], names: Sequence[str]) -> list[Shape]:
    keys = [get_match_key(shape.name) for shape in shapes]
    for name in names:
        if get_match_key(name) not in keys:
            raise IgrtError(
                f"There is no {name} among the contours. Choose from: {', '.join(each.name for each in shapes)}."
            )
    selected_keys = set(map(get_match_key, names) if names else keys)
    return [shape for shape, key in zip(shapes, keys, strict=True) if key in selected_keys]
