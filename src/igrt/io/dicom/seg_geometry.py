"""The voxel grid of a DICOM Segmentation, from the positions of its frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset

from igrt.core.geometry import shift_origin, transform_points
from igrt.core.limits import check_size
from igrt.core.origin import Origin
from igrt.core.slabs import (
    MAX_SLICE_INTERVAL_MM,
    PlaneStack,
    ScanSlices,
    compute_slabs,
    find_continuous_gaps,
    group_planes,
)
from igrt.errors import IgrtError
from igrt.io.dicom.rois import parse_length

_WHOLE_PLANE = ((-np.inf, -np.inf), (np.inf, np.inf))
"""The bounding box of an empty frame. A writer that stores empty frames omits no slices."""


@dataclass(frozen=True, eq=False)
class FrameLayout:
    matrix: np.ndarray
    """From the indices of the grid to LPS."""
    size: tuple[int, int, int]
    slice_ranges: np.ndarray
    """For each frame, the start and stop of the slices that it fills."""
    pixel_starts: np.ndarray
    """For each frame, the column and row of its first pixel."""


def get_functional_group(dataset: Dataset, frame_index: int, keyword: str) -> Dataset:
    """Return the per-frame functional group ``keyword``, or else the shared one, or else ``dataset`` itself."""
    for sequence, index in (("PerFrameFunctionalGroupsSequence", frame_index), ("SharedFunctionalGroupsSequence", 0)):
        if (groups := dataset.get(sequence)) and (items := groups[index].get(keyword)):
            group: Dataset = items[0]
            return group
    return dataset


def read_frame_layout(
    dataset: Dataset, frames: np.ndarray, frames_by_segment: Sequence[Sequence[int]], path: Path
) -> FrameLayout:
    """Return the grid of ``frames``. Files usually omit empty slices, and their spacing attributes may be wrong."""
    basis = _read_basis(dataset, len(frames), path)
    positions = [
        get_functional_group(dataset, index, "PlanePositionSequence").ImagePositionPatient
        for index in range(len(frames))
    ]
    coordinates = transform_points(np.linalg.inv(basis), np.array(positions, float))
    offsets, plane_indices = group_planes(coordinates[:, 2])
    # Frames are shifted in their plane if they are cropped, or if the gantry was tilted.
    first_pixel = coordinates[coordinates[:, 2].argmin(), :2]
    pixel_starts = np.round(coordinates[:, :2] - first_pixel).astype(int)
    first_pixel = first_pixel + pixel_starts.min(0)
    pixel_starts -= pixel_starts.min(0)
    column_count, row_count = (pixel_starts.max(0) + frames.shape[:0:-1]).tolist()

    measures = get_functional_group(dataset, 0, "PixelMeasuresSequence")
    spacing_mm = parse_length(measures.get("SpacingBetweenSlices"))
    declared_mm = spacing_mm or parse_length(measures.get("SliceThickness"))
    is_continuous = np.ones(len(offsets) - 1, bool)
    if not np.allclose(np.diff(offsets), declared_mm, rtol=0.1):
        pixel_mm = np.linalg.norm(basis[:3, :2], axis=0)
        is_continuous = _find_continuous_gaps(frames, frames_by_segment, offsets, plane_indices, pixel_starts, pixel_mm)
    # The thickness need not be the spacing, so it matters only between separate objects.
    is_declared_used = declared_mm and (
        spacing_mm or not is_continuous.any() or np.diff(offsets).min() > MAX_SLICE_INTERVAL_MM
    )
    is_dense = all(segment.get("SegmentDescription") in Origin for segment in dataset.SegmentSequence)
    scans = [ScanSlices(offsets[0] + np.array([0, declared_mm]), is_source=True)] if is_declared_used else []
    (slabs,) = compute_slabs([PlaneStack(offsets, is_continuous, declared_mm, is_dense)], scans)
    if slabs is None:
        raise IgrtError(f"The frames of {path} have no known thickness. Export the SEG with SpacingBetweenSlices.")

    first_offset, step_mm, slice_count = slabs.fit_slices(column_count * row_count)
    size = (column_count, row_count, slice_count)
    check_size(size, path)
    bounds = np.c_[slabs.lower, slabs.upper][plane_indices]
    slice_ranges = np.searchsorted(first_offset + step_mm * np.arange(slice_count), bounds)
    matrix = shift_origin(basis, (*first_pixel, first_offset)) @ np.diag([1, 1, step_mm, 1])
    return FrameLayout(matrix, size, slice_ranges, pixel_starts)


def _read_basis(dataset: Dataset, frame_count: int, path: Path) -> np.ndarray:
    """Return the matrix from the column, the row and the offset in millimetres along the normal to LPS."""
    is_per_frame = any(
        keyword in groups
        for groups in dataset.get("PerFrameFunctionalGroupsSequence") or []
        for keyword in ("PlaneOrientationSequence", "PixelMeasuresSequence")
    )
    values = np.array(
        [
            (
                *get_functional_group(dataset, index, "PlaneOrientationSequence").ImageOrientationPatient,
                *get_functional_group(dataset, index, "PixelMeasuresSequence").PixelSpacing,
            )
            for index in range(frame_count if is_per_frame else 1)
        ],
        float,
    )
    if not np.allclose(values, values[0], rtol=0, atol=1e-3):
        raise IgrtError(f"The frames of {path} differ in orientation or pixel size. Export the SEG on one grid.")
    row_direction, column_direction, (row_mm, column_mm) = np.split(values[0], (3, 6))
    normal = np.cross(row_direction, column_direction)
    basis = np.eye(4)
    basis[:3, :3] = np.c_[row_direction * column_mm, column_direction * row_mm, normal / np.linalg.norm(normal)]
    return basis


def _find_continuous_gaps(
    frames: np.ndarray,
    frames_by_segment: Sequence[Sequence[int]],
    offsets: np.ndarray,
    plane_indices: np.ndarray,
    pixel_starts: np.ndarray,
    pixel_mm: np.ndarray,
) -> np.ndarray:
    """Return, for each gap between planes, whether any segment continues across it."""
    is_continuous = np.zeros(len(offsets) - 1, bool)
    for frame_indices in frames_by_segment:
        lower, upper = np.full((len(offsets), 2), np.nan), np.full((len(offsets), 2), np.nan)
        for index in frame_indices:
            columns, rows = (np.flatnonzero(frames[index].any(axis)) for axis in (0, 1))
            box = np.array([(columns[0], rows[0]), (columns[-1] + 1, rows[-1] + 1)] if len(rows) else _WHOLE_PLANE)
            lower[plane_indices[index]], upper[plane_indices[index]] = (box + pixel_starts[index]) * pixel_mm
        is_continuous |= find_continuous_gaps(offsets, lower, upper)
    return is_continuous
