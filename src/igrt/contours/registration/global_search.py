"""Exhaustive search over translations by FFT cross-correlation. It needs no initial transform."""

import math

import numpy as np

from igrt.contours.registration import filters
from igrt.contours.registration.sampling import SampledVolume
from igrt.core.geometry import transform_points
from igrt.core.hounsfield import AIR_HU, BODY_THRESHOLD_HU

_STEP_MM = np.array([6.0, 8.0, 8.0])  # S, P, L
_SUPPRESSION_RADII = (1, 3, 3)
_MIN_OVERLAP_RATIO = 0.4


def find_candidate_shifts(
    fixed: SampledVolume, fixed_mask: np.ndarray, moving: SampledVolume, count: int
) -> list[list[np.ndarray]]:
    """Return shifts from fixed to moving points: the best ``count`` for each of the two feature images."""
    fixed_origin, (mask, *fixed_features) = _resample_to_search_grid(
        fixed, fixed_mask, np.stack([fixed_mask, *_compute_features(fixed)], -1)
    )
    moving_origin, moving_features = _resample_to_search_grid(
        moving, moving.values > BODY_THRESHOLD_HU, np.stack(_compute_features(moving), -1)
    )
    mask = (mask > 0.6 * mask.max()).astype(np.float32)
    return [
        [
            moving_origin - fixed_origin + (peak * _STEP_MM)[::-1]
            for peak in _find_correlation_peaks(fixed_feature, moving_feature, mask, count)
        ]
        for fixed_feature, moving_feature in zip(fixed_features, moving_features, strict=True)
    ]


def _find_correlation_peaks(fixed: np.ndarray, moving: np.ndarray, mask: np.ndarray, count: int) -> list[np.ndarray]:
    """Return the highest peaks of the masked normalised cross-correlation, in steps of the search grid."""
    shape = [8 * math.ceil((first + second - 1) / 8) for first, second in zip(fixed.shape, moving.shape, strict=True)]

    def correlate(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.fft.irfftn(first.conj() * second, shape, (0, 1, 2))

    fixed_fft, mask_fft, moving_fft, moving_squared_fft = (
        np.fft.rfftn(array, shape, (0, 1, 2)) for array in (fixed * mask, mask, moving, moving**2)
    )
    # In the plane, the planning CT is surrounded by air. Beyond its end slices it is unknown, so the sums stop there.
    is_scanned = (np.arange(shape[0])[:, None] + np.arange(len(fixed))) % shape[0] < len(moving)
    overlap, fixed_sum, fixed_square_sum = (
        (is_scanned @ (mask * fixed**power).sum((1, 2)))[:, None, None] for power in range(3)
    )
    overlap = overlap.clip(1)
    moving_sum = correlate(mask_fft, moving_fft)
    covariance = correlate(fixed_fft, moving_fft) - fixed_sum * moving_sum / overlap
    variance_product = (fixed_square_sum - fixed_sum**2 / overlap) * (
        correlate(mask_fft, moving_squared_fft) - moving_sum**2 / overlap
    )
    score = covariance / np.sqrt(variance_product.clip(0) + 1e-6 * overlap**2)
    score[overlap[:, 0, 0] < _MIN_OVERLAP_RATIO * overlap.max()] = -1

    peaks = []
    for _ in range(count):
        peak = np.array(np.unravel_index(score.argmax(), score.shape))
        neighbourhood = (
            np.arange(index - radius, index + radius + 1) % length
            for index, radius, length in zip(peak, _SUPPRESSION_RADII, shape, strict=True)
        )
        score[np.ix_(*neighbourhood)] = -1
        peaks.append(np.where(peak < moving.shape, peak, peak - shape))
    return peaks


def _compute_features(scan: SampledVolume) -> list[np.ndarray]:
    """Return the body outline with bone, and the local contrast, which is robust to shading and a small field."""
    hu = scan.values
    tissue = scan.blur_values(hu.clip(-100, 700) / 700, 3)
    contrast = tissue - filters.apply_mean_filter(tissue, scan.get_window_size(35))
    return [scan.blur_values(0.4 * (hu.clip(AIR_HU, 0) / 1000 + 1) + hu.clip(0, 700) / 700, 3), contrast]


def _resample_to_search_grid(
    scan: SampledVolume, region: np.ndarray, channels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the LPS origin of an axis-aligned grid that covers ``region``, and ``channels`` sampled on it."""
    index_ranges = [np.flatnonzero(region.any(tuple({0, 1, 2} - {axis})))[[0, -1]] for axis in (2, 1, 0)]
    corners = transform_points(scan.matrix, np.stack(np.meshgrid(*index_ranges), -1).reshape(-1, 3))
    origin = corners.min(0)
    shape = ((corners.max(0) - origin)[::-1] // _STEP_MM).astype(int) + 1
    points = origin + (np.indices(tuple(shape)).reshape(3, -1).T * _STEP_MM)[:, ::-1]
    values, _, inside = SampledVolume(channels.astype(np.float32), scan.matrix).sample_points(points)
    return origin, (values * inside[:, None]).T.reshape(-1, *shape)
