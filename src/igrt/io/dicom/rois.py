"""Parsing the ROIs of an RT Structure Set into polygons."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
from pydicom import Dataset
from pydicom.dataelem import RawDataElement

from igrt.core.origin import Origin, is_known_origin
from igrt.core.structures import parse_colour, parse_roi_type
from igrt.errors import raise_if_out_of_memory

_MAX_COORDINATE_MM = 1e6
_XOR_TYPE = "CLOSEDPLANAR_XOR"
_CLOSED_TYPES = ("CLOSED_PLANAR", _XOR_TYPE)


@dataclass(frozen=True, eq=False)
class Roi:
    name: str
    frame: str
    """The frame of reference UID, or an empty string."""
    origin: str
    colour: tuple[float, ...] | None
    roi_type: str
    outlines: list[np.ndarray]
    """Closed polygons in LPS."""
    use_xor: bool
    thickness_mm: float
    """The slice thickness that the file declares, or 0."""
    is_written_by_igrt: bool


def parse_origin(description: object, algorithm_type: str | None) -> str:
    """Return the origin that igrt stored in ``description``, or else infer it from the DICOM algorithm type."""
    if is_known_origin(description):
        return str(description)
    return Origin.DRAWN if algorithm_type == "MANUAL" else Origin.UNKNOWN


def parse_length(value: object) -> float:
    """Return an optional attribute as a positive length in millimetres, or 0 if it is absent or invalid."""
    try:
        length_mm = abs(float(str(value)))
    except ValueError:
        return 0
    return length_mm if 0.01 <= length_mm <= 100 else 0


def read_rois(dataset: Dataset, notes: list[str], failures: list[str]) -> list[Roi]:
    """Return the ROIs that enclose a volume or are empty. Add damaged ROIs to ``failures``, and others to ``notes``."""
    element = dataset.get_item("ROIContourSequence")
    if isinstance(element, RawDataElement) and len(element.value or b"") < element.length < 0xFFFFFFFF:
        raise EOFError  # pydicom parses a truncated sequence without an error
    entries = defaultdict(list)
    for entry in dataset.ROIContourSequence:
        entries[entry.get("ReferencedROINumber")].append(entry)
    observations = dataset.get("RTROIObservationsSequence") or []
    roi_types = {entry.get("ReferencedROINumber"): entry.get("RTROIInterpretedType") for entry in observations}
    number_counts = Counter(item.get("ROINumber") for item in dataset.StructureSetROISequence)
    rois = []
    for item in dataset.StructureSetROISequence:
        number = item.get("ROINumber")
        name = str(item.get("ROIName") or f"ROI_{number}")
        if number is None or number_counts[number] > 1:
            failures.append(f"{name} has no unique ROI number")
            continue
        try:
            roi = _read_roi(name, item, entries[number], parse_roi_type(roi_types.get(number)))
        except Exception as error:  # pydicom parses lazily, and raises many types
            raise_if_out_of_memory(error)
            failures.append(f"{name} has damaged contour data")
            continue
        if roi is None:
            notes.append(f"{name} is a point or a line, and was skipped.")
            continue
        if not roi.outlines:
            notes.append(f"{name} has no contours, so it is empty.")
        rois.append(roi)
    return rois


def _read_roi(name: str, item: Dataset, entries: list[Dataset], roi_type: str) -> Roi | None:
    """Return None if the ROI has only points and lines."""
    contours = [contour for entry in entries for contour in entry.get("ContourSequence") or []]
    closed = [contour for contour in contours if contour.ContourGeometricType in _CLOSED_TYPES]
    if contours and not closed:
        return None
    description = item.get("ROIGenerationDescription")
    return Roi(
        name=name,
        frame=str(item.get("ReferencedFrameOfReferenceUID") or ""),
        origin=parse_origin(description, item.get("ROIGenerationAlgorithm")),
        colour=parse_colour(entries[0].get("ROIDisplayColor"), 255) if entries else None,
        roi_type=roi_type,
        outlines=[points for points in map(_parse_points, closed) if len(points)],
        use_xor=any(contour.ContourGeometricType == _XOR_TYPE for contour in closed),
        thickness_mm=_read_thickness(entries[0], closed[0]) if closed else 0,
        is_written_by_igrt=description in Origin,
    )


def _read_thickness(entry: Dataset, contour: Dataset) -> float:
    source_planes = (entry.get("SourcePixelPlanesCharacteristicsSequence") or [Dataset()])[0]
    return parse_length(source_planes.get("SpacingBetweenSlices")) or parse_length(contour.get("ContourSlabThickness"))


def _parse_points(contour: Dataset) -> np.ndarray:
    # Parse the raw bytes: pydicom creates an object per number, which takes seconds for a clinical structure set.
    text = (contour.get_item("ContourData").value or b"").strip(b" \0")
    points = np.array(text.split(b"\\") if text else [], float).reshape(-1, 3)
    if not (np.abs(points) < _MAX_COORDINATE_MM).all() or len(points) < int(contour.get("NumberOfContourPoints") or 0):
        raise ValueError("incomplete contour")
    return points
