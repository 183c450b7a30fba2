"""Template matching of a target and a thin shell around it, with sub-voxel refinement."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from scipy import ndimage, optimize, signal

from igrt.conebeam.motion.target import MAX_TISSUE_HU, create_box_grid, sample_box
from igrt.core.geometry import get_corners, get_index_to_physical, transform_points
from igrt.core.hounsfield import AIR_HU
from igrt.core.structures import Structure
from igrt.errors import IgrtError
from igrt.progress import Progress

_VOXEL_MM = 1.5
_SEARCH_MM = np.array([15, 21, 42])  # from phase 0, along L, P and S
_SHELL_MM = 4
_MIN_SCORE = 0.5
_MIN_SCORE_MARGIN = 0.1  # over every other match
_MAX_POINT_COUNT = 4000


def track_target(phases: Sequence[sitk.Image], target: Structure, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    """Return the target's LPS shift in mm from phase 0 to each phase, and the score of each match."""
    grid = create_box_grid(target, _SEARCH_MM + 2 * _SHELL_MM, _VOXEL_MM)
    distances_mm = ndimage.distance_transform_edt(~target.create_mask(grid)) * _VOXEL_MM
    weights = (1.5 - distances_mm / _SHELL_MM).clip(0, 1)
    template = _Template(_prepare_phase(phases[0], grid)[0], weights)
    shifts, scores, failures = [], [], []
    for index, phase in enumerate(phases):
        progress(index / len(phases), "Tracking the target")
        hu, is_outside = _prepare_phase(phase, grid)
        start, rival_score = template.search_volume(hu)
        shift, score = template.refine_shift(hu, start)
        if is_outside[tuple((np.argwhere(distances_mm <= _VOXEL_MM) + start).T)].any():
            failures.append(f"it leaves the field of view in phase {index}")
        elif score < _MIN_SCORE or (np.abs(shift[::-1]) * _VOXEL_MM > _SEARCH_MM).any():
            failures.append(f"nothing within reach matches it in phase {index}")
        elif score - rival_score < _MIN_SCORE_MARGIN:
            failures.append(f"several positions match it in phase {index}")
        shifts.append(shift[::-1] * _VOXEL_MM)
        scores.append(score)
    if failures:
        raise IgrtError(f"Tracking the target failed: {'; '.join(failures)}. Check the phases and the target.")
    return np.array(shifts), np.array(scores)


def _prepare_phase(phase: sitk.Image, grid: sitk.Image) -> tuple[np.ndarray, np.ndarray]:
    """Return smoothed HU without bone, and the mask of the voxels outside the field of view."""
    is_outside = np.isnan(sample_box(phase, grid))
    indices = transform_points(np.linalg.inv(get_index_to_physical(phase)), get_corners(grid)).astype(int)
    box = tuple(map(slice, (indices.min(0) - 3).clip(0).tolist(), (indices.max(0) + 4).tolist()))
    hu = sample_box(phase[box], grid, sitk.sitkBSpline)  # the spline is fitted to its whole input
    return ndimage.gaussian_filter(np.nan_to_num(hu, nan=AIR_HU).clip(max=MAX_TISSUE_HU), 0.8), is_outside


class _Template:
    """A score is 1 minus the variance of the difference over that of the template, so a faint vessel scores low."""

    def __init__(self, hu: np.ndarray, weights: np.ndarray) -> None:
        (box,) = ndimage.find_objects((weights > 0).view(np.uint8))
        self._start = np.array([span.start for span in box])
        self._weights = weights[box] / weights.sum()
        self._values = hu[box] - (hu[box] * self._weights).sum()
        self._variance = max((self._values**2 * self._weights).sum(), 1)

    def search_volume(self, hu: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the best shift in whole voxels, and the highest score of a different position."""
        hu = hu.astype(float)
        mean, square, product = (
            signal.correlate(values, kernel, "valid", "fft")
            for values, kernel in ((hu, self._weights), (hu**2, self._weights), (hu, self._weights * self._values))
        )
        scores = (2 * product - square + mean**2) / self._variance
        best = np.array(np.unravel_index(scores.argmax(), scores.shape))
        distances_mm = np.linalg.norm(np.indices(scores.shape).T - best, axis=-1).T * _VOXEL_MM
        # The distance also exposes a ridge of equal scores, as along a vessel or the chest wall.
        is_rival = distances_mm > max(0.35 * min(self._weights.shape) * _VOXEL_MM, 6)
        return best - self._start, float(scores[is_rival].max(initial=0))

    def refine_shift(self, hu: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, float]:
        indices = np.argwhere(self._weights > 0)
        indices = indices[np.random.default_rng(0).permutation(len(indices))[:_MAX_POINT_COUNT]]
        values, weights = self._values[tuple(indices.T)], self._weights[tuple(indices.T)]
        weights = weights / weights.sum()
        coefficients = ndimage.spline_filter(hu, mode="mirror")

        def compute_residuals(step: np.ndarray) -> np.ndarray:
            points = (indices + self._start + start + step).T
            differences = ndimage.map_coordinates(coefficients, points, mode="mirror", prefilter=False) - values
            return (differences - differences @ weights) * np.sqrt(weights / self._variance)

        solution = optimize.least_squares(compute_residuals, np.zeros(3), bounds=(-2, 2), xtol=1e-3, ftol=1e-5)
        return start + solution.x, 1 - 2 * solution.cost
