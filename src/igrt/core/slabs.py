"""The thickness of contour planes, which neither an RTSTRUCT nor a SEG records reliably.

Each plane represents a slab. A gap between two planes is either one slice interval, which their slabs fill, or a break
between two parts of the structure. Offsets are in millimetres along the plane normal.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from igrt.core.limits import MAX_VOXELS

TOLERANCE_SLICES = 0.15
SAME_PLANE_MM = 0.1
MAX_SLICE_INTERVAL_MM = 10.5
_MIN_RESAMPLED_STEP_MM = 0.5


@dataclass(frozen=True, eq=False)
class PlaneStack:
    """The parallel planes of one structure."""

    offsets: np.ndarray
    """Ascending."""
    is_continuous: np.ndarray
    """For each gap, whether the shapes on its two sides look like sections of one object."""
    thickness_mm: float = 0
    """The thickness that the file declares, or 0."""
    is_dense: bool = False
    """True if the writer is known to store a plane on every slice that the structure occupies."""


@dataclass(frozen=True, eq=False)
class ScanSlices:
    """The slices of a scan on which the planes may lie. Beyond its ends, the outermost intervals repeat."""

    offsets: np.ndarray
    """Ascending, and at least two."""
    is_source: bool = False
    """True if the planes are known to have been drawn on this scan."""

    def find_indices(self, offsets: np.ndarray) -> np.ndarray | None:
        """Return the slice index of each of ``offsets``, or None if any lies between slices."""
        coordinates = _interpolate(offsets, self.offsets, np.arange(len(self.offsets)))
        indices = np.round(coordinates)
        return indices.astype(int) if np.abs(coordinates - indices).max() <= TOLERANCE_SLICES else None

    def get_offsets(self, indices: np.ndarray) -> np.ndarray:
        return _interpolate(indices, np.arange(len(self.offsets)), self.offsets)


@dataclass(frozen=True, eq=False)
class Slabs:
    """The bounds of the slab of each plane."""

    lower: np.ndarray
    upper: np.ndarray

    def fit_slices(self, slice_pixel_count: int) -> tuple[float, float, int]:
        """Return the first offset, the step and the count of regular slices that represent the slabs."""
        thicknesses = self.upper - self.lower
        extent_mm = float(self.upper[-1] - self.lower[0])
        centres = (self.lower + self.upper) / 2
        typical_mm = float(thicknesses.mean())
        if len(centres) == 1:
            return float(centres[0]), typical_mm, 1
        indices = np.r_[0, np.round(np.diff(centres) / typical_mm).clip(1).cumsum()]
        step = float((centres[-1] - centres[0]) / indices[-1])
        errors = np.r_[centres - centres[0] - step * indices, thicknesses - step]
        if np.abs(errors).max() <= TOLERANCE_SLICES * step:
            return float(centres[0]), step, int(indices[-1]) + 1

        # Use the coarsest slices whose faces match the bounds, within a memory budget.
        affordable_mm = min(4 * slice_pixel_count * extent_mm / MAX_VOXELS, typical_mm)
        steps = np.maximum(thicknesses.min() / np.arange(1, 7), max(affordable_mm, _MIN_RESAMPLED_STEP_MM))
        steps = extent_mm / np.round(extent_mm / steps).clip(1)
        bounds = (np.r_[self.lower, self.upper] - self.lower[0])[:, None] / steps
        errors_mm = np.abs(bounds - np.round(bounds)).max(0) * steps
        step = float(steps[errors_mm.clip(SAME_PLANE_MM).argmin()])
        return float(self.lower[0] + step / 2), step, round(extent_mm / step)

    def find_planes(self, offsets: np.ndarray) -> np.ndarray:
        """Return the index of the slab that contains each of ``offsets``, or -1."""
        indices = np.searchsorted(self.lower, offsets, side="right") - 1
        return np.where(offsets < self.upper[indices] + 1e-9, indices, -1)  # adjacent bounds differ by rounding


def group_planes(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct ``offsets`` in ascending order, and the index among them of each of ``offsets``."""
    distinct: list[float] = []
    for offset in np.unique(offsets).tolist():
        if not distinct or offset - distinct[-1] > SAME_PLANE_MM + 1e-6:
            distinct.append(offset)
    return np.array(distinct), np.searchsorted(distinct, offsets, side="right") - 1


def find_continuous_gaps(offsets: np.ndarray, lower_mm: np.ndarray, upper_mm: np.ndarray) -> np.ndarray:
    """Return ``PlaneStack.is_continuous`` from each plane's 2D bounding box. Markers are narrow, or do not overlap."""
    overlap_lower_mm = np.maximum(lower_mm[1:], lower_mm[:-1])
    overlap_upper_mm = np.minimum(upper_mm[1:], upper_mm[:-1])
    is_overlapping = (overlap_lower_mm <= overlap_upper_mm).all(1)
    widths_mm = (upper_mm - lower_mm).max(1)
    return is_overlapping & (np.maximum(widths_mm[1:], widths_mm[:-1]) >= 0.6 * np.diff(offsets))


def compute_slabs(stacks: Sequence[PlaneStack], scans: Sequence[ScanSlices]) -> list[Slabs | None]:
    """Return the slabs of each of ``stacks``, or None where nothing indicates a thickness.

    The stacks are parallel. Each uses the first of ``scans`` on whose slices it lies. Stacks that share planes are
    evidence of the slices of the original scan, but a finer stack never splits an evenly spaced one.
    """
    if not stacks:
        return []
    planes, plane_indices = group_planes(np.concatenate([stack.offsets for stack in stacks]))
    indices_by_stack = np.split(plane_indices, np.cumsum([len(stack.offsets) for stack in stacks])[:-1])
    # For each stack and plane: the plane's rank in the stack or -1, and whether the gap above it is continuous.
    ranks = np.full((len(stacks), len(planes)), -1, np.int32)
    is_continuous = np.zeros(ranks.shape, bool)
    for row, (stack, indices) in enumerate(zip(stacks, indices_by_stack, strict=True)):
        ranks[row, indices] = np.arange(len(indices))
        is_continuous[row, indices[:-1]] = stack.is_continuous

    # For each stack and plane: the slice intervals below and above the plane, where known.
    intervals = np.full((*ranks.shape, 2), np.nan)
    fits = [_ScanFit.find(stack, scans) for stack in stacks]
    for row, (stack, indices, fit) in enumerate(zip(stacks, indices_by_stack, fits, strict=True)):
        below, above = ranks[:, indices[:-1]], ranks[:, indices[1:]]
        rank_steps = np.where((below >= 0) & (above >= 0), above - below, 0)
        rank_steps[row] = 0
        agreeing_counts = ((rank_steps == 1) & is_continuous[:, indices[:-1]]).sum(0)
        is_filled = _classify_gaps(stack, fit, agreeing_counts, (rank_steps > 1).sum(0))
        gaps = np.where(is_filled, np.diff(fit.offsets if fit else stack.offsets), np.nan)
        intervals[row, indices[1:], 0] = intervals[row, indices[:-1], 1] = gaps
    return [
        _complete_slabs(stack, fit, intervals[row, indices], intervals[:, indices], scans)
        for row, (stack, indices, fit) in enumerate(zip(stacks, indices_by_stack, fits, strict=True))
    ]


@dataclass(frozen=True, eq=False)
class _ScanFit:
    """The slices on which the planes of a stack lie."""

    is_source: bool
    indices: np.ndarray
    offsets: np.ndarray
    intervals: np.ndarray
    """For each plane, the distances to the slices below and above."""

    @classmethod
    def find(cls, stack: PlaneStack, scans: Sequence[ScanSlices]) -> "_ScanFit | None":
        for scan in scans:
            indices = scan.find_indices(stack.offsets)
            if indices is not None and np.diff(indices).all():
                neighbours = scan.get_offsets(indices[:, None] + (-1, 0, 1))
                return cls(scan.is_source, indices, neighbours[:, 1], np.diff(neighbours))
        return None


def _classify_gaps(
    stack: PlaneStack, fit: _ScanFit | None, agreeing_counts: np.ndarray, finer_counts: np.ndarray
) -> np.ndarray:
    """Return whether each gap is one slice interval.

    ``agreeing_counts`` are the other stacks with the same gap, and ``finer_counts`` those with a plane inside it.
    """
    gaps = np.diff(stack.offsets)
    is_adjacent = np.diff(fit.indices) == 1 if fit else np.zeros(len(gaps), bool)
    is_on_source = fit is not None and fit.is_source
    if is_adjacent.all() or (stack.is_dense and is_on_source):
        return is_adjacent

    # Repeated gaps are the structure's own spacing, unless they separate markers.
    median_mm = np.sort(gaps)[(len(gaps) - 1) // 2]
    is_median = np.isclose(gaps, median_mm, rtol=TOLERANCE_SLICES)
    run_labels = np.r_[1, ~np.isclose(gaps[1:], gaps[:-1], rtol=TOLERANCE_SLICES)].cumsum() * ~is_median
    run_lengths = np.bincount(run_labels)[run_labels]
    is_regular = (run_lengths > 1) & (2 * np.bincount(run_labels, stack.is_continuous)[run_labels] >= run_lengths)
    if stack.is_dense:
        is_regular &= finer_counts == 0

    # A break omits whole slices, so it is a multiple of the neighbouring intervals.
    previous_gaps, next_gaps = np.r_[np.inf, gaps[:-1]], np.r_[gaps[1:], np.inf]
    neighbour_gaps = np.minimum(previous_gaps, next_gaps)
    multiples = gaps / neighbour_gaps.clip(min=median_mm)
    is_multiple = (multiples > 1.5) & (np.abs(multiples - np.round(multiples)) <= TOLERANCE_SLICES)
    has_finer_slices = is_multiple | (finer_counts > 0) | (fit is not None)
    is_shared = (agreeing_counts > finer_counts) & (not is_on_source)
    is_plausible = gaps <= MAX_SLICE_INTERVAL_MM
    return is_adjacent | np.where(has_finer_slices, is_plausible & (is_regular | is_shared), is_plausible | is_regular)


def _complete_slabs(
    stack: PlaneStack, fit: _ScanFit | None, own: np.ndarray, others: np.ndarray, scans: Sequence[ScanSlices]
) -> Slabs | None:
    """Return the slabs, after estimating the intervals that ``own`` lacks at the ends of each part of the stack."""
    intervals = own.copy()
    known = own[~np.isnan(own)]
    is_scan_spacing = fit is not None and bool(
        np.isclose(own, fit.intervals).any() or (not len(known) and (fit.is_source or np.isnan(others).all()))
    )
    for plane, side in np.argwhere(np.isnan(own)).tolist():
        inner_mm = own[plane, 1 - side]
        candidates = others[:, plane]
        if fit and is_scan_spacing:
            scan_mm = fit.intervals[plane]
            inner_mm = scan_mm[1 - side] if np.isnan(inner_mm) else inner_mm
            candidates = np.vstack([candidates, scan_mm])
        if not np.isnan(inner_mm):
            # Only a stack or scan with the same inner interval indicates where the next slice is.
            matches = candidates[np.isclose(candidates[:, 1 - side], inner_mm, rtol=TOLERANCE_SLICES), side]
            intervals[plane, side] = min(matches[~np.isnan(matches)], default=inner_mm)
            continue
        for estimates in (known, candidates[~np.isnan(candidates)], [stack.thickness_mm]):
            if len(estimates) and (estimate_mm := np.sort(estimates)[(len(estimates) - 1) // 2]) > 0:
                break
        else:
            if not scans:
                return None
            estimate_mm = np.median(np.diff(scans[0].offsets))
        intervals[plane, side] = estimate_mm
    offsets = fit.offsets if fit else stack.offsets
    gaps = np.r_[np.inf, np.diff(offsets), np.inf]
    halves = np.minimum(intervals, np.c_[gaps[:-1], gaps[1:]]) / 2
    return Slabs(offsets - halves[:, 0], offsets + halves[:, 1])


def _interpolate(x: np.ndarray, known_x: np.ndarray, known_y: np.ndarray) -> np.ndarray:
    """Interpolate linearly, and extrapolate the first and last segments."""
    index = (np.searchsorted(known_x, x) - 1).clip(0, len(known_x) - 2)
    return known_y[index] + (x - known_x[index]) * np.diff(known_y)[index] / np.diff(known_x)[index]
