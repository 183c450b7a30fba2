"""The regular grid of a series, and its relation to the source slices. It depends only on the patient positions.

The planes of the grid are parallel to the slices, so a tilted series has an oblique grid without shear.
"""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from igrt.core.geometry import shift_origin, transform_points
from igrt.core.limits import check_size, check_spacing
from igrt.errors import IgrtError
from igrt.io.dicom.entries import Series, Slice
from igrt.io.dicom.pixels import read_planes

_MAX_GAP_MM = 10
"""A wider gap is interpolated only if it is at most twice the slice spacing, as for one missing slice."""
_SAME_POSITION_MM = 0.01
_MAX_IN_PLANE_SHIFT_MM = 0.2


@dataclass(frozen=True, eq=False)
class SeriesGeometry:
    slices: list[Slice]
    """Sorted along the normal, without duplicates."""
    size: tuple[int, int, int]
    matrix: np.ndarray
    """From voxel indices to LPS."""
    slice_coordinates: np.ndarray
    """The continuous index ``k`` of each slice."""
    is_resampled_in_plane: bool
    notes: list[str]
    """Predicates for a sentence whose subject is the scan."""

    def find_sources(self, coordinate: float) -> list[tuple[int, float]]:
        """Return the indices in ``slices`` and the weights that interpolate the plane at index ``coordinate``."""
        distances = np.abs(self.slice_coordinates - coordinate)
        nearest = int(distances.argmin())
        upper = int(np.searchsorted(self.slice_coordinates, coordinate))
        step_mm = float(np.linalg.norm(self.matrix[:3, 2]))
        if distances[nearest] * step_mm <= _get_tolerance_mm(step_mm) or upper in (0, len(self.slices)):
            return [(nearest, 1.0)]
        weight = float(distances[upper] / (distances[upper - 1] + distances[upper]))
        return [(upper - 1, weight), (upper, 1 - weight)]

    def list_source_slices(self, coordinate: float) -> list[Slice]:
        return [self.slices[index] for index, _ in self.find_sources(coordinate)]


def compute_geometry(series: Series) -> SeriesGeometry:
    """Return the grid of ``series``. Raise ``IgrtError`` if its slices are damaged or do not form one volume."""
    if series.failure_reason:
        raise _create_error(series, series.failure_reason)
    main = next(dicom_slice for dicom_slice in series.slices if dicom_slice.path == series.path)
    axes = _get_axes(series, main)
    slices = _remove_duplicates(series, sorted(series.slices, key=lambda each: float(axes[:, 2] @ each.position)), axes)
    offsets_mm = np.array([dicom_slice.position for dicom_slice in slices]) @ axes[:, 2]
    step_mm, first_offset_mm, plane_count = _choose_planes(series, slices, offsets_mm)

    matrix = np.eye(4)
    matrix[:3, :3] = axes * (*main.pixel_mm[::-1], step_mm)
    matrix[:3, 3] = slices[0].position + axes[:, 2] * (first_offset_mm - offsets_mm[0])
    in_plane_note = _describe_in_plane_differences(slices, axes[:, 2])
    width, height = main.shape[::-1]
    if in_plane_note:
        matrix, (width, height) = _cover_slices(slices, matrix)
    size = (width, height, plane_count)
    check_size(size, series.path.parent)
    check_spacing(np.linalg.norm(matrix[:3, :3], axis=0).tolist(), size, series.path.parent)

    notes = [in_plane_note] if in_plane_note else []
    if not _is_evenly_spaced(offsets_mm):
        gaps_mm = np.diff(offsets_mm)
        widest = int(gaps_mm.argmax())
        notes.append(
            f"has missing or unevenly spaced slices, {gaps_mm.min():.3g} to {gaps_mm.max():.3g} mm apart (widest from "
            f"{offsets_mm[widest]:.1f} to {offsets_mm[widest + 1]:.1f} mm). Its {len(slices)} slices were resampled "
            f"to {plane_count} at {step_mm:.3g} mm by linear interpolation."
        )
    if series.skipped_image_count:
        notes.append(f"contains reference images outside its volume; {series.skipped_image_count} skipped.")
    return SeriesGeometry(slices, size, matrix, (offsets_mm - first_offset_mm) / step_mm, bool(in_plane_note), notes)


def _create_error(series: Series, cause: str) -> IgrtError:
    return IgrtError(f"The series in {series.path.parent} cannot be read: {cause}. Export the series again.")


def _get_tolerance_mm(step_mm: float) -> float:
    return max(0.1, 0.02 * step_mm) + 1e-9  # exports round positions to as little as 0.1 mm


def _get_axes(series: Series, main: Slice) -> np.ndarray:
    """Return the row direction, the column direction and the normal, as columns."""
    if not np.allclose([each.orientation for each in series.slices], main.orientation, rtol=0, atol=1e-3):
        raise _create_error(series, "its slices differ in orientation")
    row_direction, column_direction = np.reshape(main.orientation, (2, 3))
    normal = np.cross(row_direction, column_direction)
    if not abs(np.linalg.norm(normal) - 1) < 0.01 or not min(min(each.pixel_mm) for each in series.slices) > 1e-6:
        raise _create_error(series, "its orientation or pixel size is invalid")
    return np.c_[row_direction, column_direction, normal / np.linalg.norm(normal)]


def _remove_duplicates(series: Series, slices: list[Slice], axes: np.ndarray) -> list[Slice]:
    """Remove slices that were exported again under a new UID. Reject different images at one position."""
    unique = slices[:1]
    tolerance_mm = min(_SAME_POSITION_MM, *slices[0].pixel_mm)  # a series in metres is rejected for its spacing
    for dicom_slice in slices[1:]:
        if np.subtract(dicom_slice.position, unique[-1].position) @ axes[:, 2] > tolerance_mm:
            unique.append(dicom_slice)
            continue
        previous_plane, plane = read_planes([unique[-1], dicom_slice])
        if not np.array_equal(previous_plane, plane):
            raise _create_error(
                series,
                f"two different slices lie at the same position, {axes[:, 2] @ dicom_slice.position:.1f} mm, "
                "so it contains more than one acquisition or phase",
            )
    return unique


def _is_evenly_spaced(offsets_mm: np.ndarray) -> bool:
    return len(offsets_mm) < 3 or _fits_planes(offsets_mm, np.arange(len(offsets_mm)))


def _fits_planes(offsets_mm: np.ndarray, indices: np.ndarray) -> bool:
    """Return True if the slices lie on the planes ``indices`` of an even grid from the first slice to the last."""
    step_mm = (offsets_mm[-1] - offsets_mm[0]) / indices[-1]
    return bool(np.abs(offsets_mm - offsets_mm[0] - step_mm * indices).max() <= _get_tolerance_mm(step_mm))


def _choose_planes(series: Series, slices: list[Slice], offsets_mm: np.ndarray) -> tuple[float, float, int]:
    """Return the spacing, the first offset and the number of the grid's planes."""
    gaps_mm = np.diff(offsets_mm)
    if _is_evenly_spaced(offsets_mm):
        return float(gaps_mm.mean()) if len(gaps_mm) else slices[0].thickness_mm, offsets_mm[0], len(slices)
    _check_gaps(series, slices, offsets_mm)
    step_mm, anchor_mm = _find_finest_run(offsets_mm)
    indices = np.r_[0, np.round(gaps_mm / step_mm).clip(1).cumsum()]
    if _fits_planes(offsets_mm, indices):
        return float(gaps_mm.sum() / indices[-1]), offsets_mm[0], int(indices[-1]) + 1
    first, last = np.round((offsets_mm[[0, -1]] - anchor_mm) / step_mm)
    return step_mm, anchor_mm + first * step_mm, int(last - first) + 1


def _check_gaps(series: Series, slices: list[Slice], offsets_mm: np.ndarray) -> None:
    gaps_mm = np.diff(offsets_mm)
    median_mm = np.quantile(gaps_mm, 0.5, method="lower")
    for index, gap_mm in enumerate(gaps_mm):
        thickness_mm = min(slices[index].thickness_mm, slices[index + 1].thickness_mm, _MAX_GAP_MM)
        limit_mm = max(_MAX_GAP_MM, 2 * median_mm, 2 * thickness_mm)
        if gap_mm > limit_mm + _get_tolerance_mm(limit_mm):
            raise _create_error(
                series,
                f"there is a gap of {gap_mm:.1f} mm between the slices at {offsets_mm[index]:.1f} and "
                f"{offsets_mm[index + 1]:.1f} mm, and at most {limit_mm:.1f} mm can be interpolated",
            )


def _find_finest_run(offsets_mm: np.ndarray) -> tuple[float, float]:
    """Return the spacing and first offset of the finest run of 3 or more evenly spaced slices, which is kept exactly.

    A single short gap, as between two acquisitions, does not set the spacing.
    """
    gaps_mm = np.diff(offsets_mm)
    run_labels = np.r_[0, np.cumsum(np.abs(np.diff(gaps_mm)) > 0.11)]
    runs = [list(indices) for _, indices in groupby(range(len(gaps_mm)), run_labels.__getitem__)]
    runs = [run for run in runs if len(run) > 1] or [[int(gaps_mm.argsort()[(len(gaps_mm) - 1) // 2])]]
    finest_mm = min(gaps_mm[run].mean() for run in runs)
    longest = max((run for run in runs if gaps_mm[run].mean() < finest_mm + 0.1), key=len)
    return float(gaps_mm[longest].mean()), float(offsets_mm[longest[0]])


def _describe_in_plane_differences(slices: list[Slice], normal: np.ndarray) -> str:
    """Return a note if the pixels of the slices are not aligned along ``normal``, and otherwise an empty string."""
    layouts = np.array([(*dicom_slice.pixel_mm, *dicom_slice.shape) for dicom_slice in slices])
    if not np.allclose(layouts, layouts[0], rtol=0, atol=1e-3):
        return "has slices that differ in pixel size or matrix. They were resampled in plane to one grid."
    displacements = np.array([dicom_slice.position for dicom_slice in slices]) - slices[0].position
    offsets_mm = displacements @ normal
    shifts = displacements - np.outer(offsets_mm, normal)
    if np.linalg.norm(shifts, axis=1).max() <= _MAX_IN_PLANE_SHIFT_MM:
        return ""
    if np.abs(shifts - np.outer(offsets_mm / offsets_mm[-1], shifts[-1])).max() > _MAX_IN_PLANE_SHIFT_MM:
        return "has slices that are shifted against each other. They were resampled in plane to one grid."
    tilt = np.degrees(np.arctan2(np.linalg.norm(shifts[-1]), offsets_mm[-1]))
    return f"has a gantry tilt of {tilt:.1f} degrees. Its slices were resampled in plane to remove the shear."


def _cover_slices(slices: list[Slice], matrix: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Return ``matrix`` shifted in plane, and the width and height, so that the grid contains every slice."""
    first_indices = transform_points(np.linalg.inv(matrix), np.array([each.position for each in slices]))[:, :2]
    extents_mm = np.array([np.multiply(np.subtract(each.shape, 1), each.pixel_mm)[::-1] for each in slices])
    last_indices = first_indices + extents_mm / np.linalg.norm(matrix[:3, :2], axis=0)
    start = first_indices.min(0).round()
    return shift_origin(matrix, (*start, 0)), [int(count) for count in last_indices.max(0).round() - start + 1]
