"""Local rigid registration: robust Gauss-Newton on band-pass images, weighted towards bone like a clinical match."""

from dataclasses import dataclass

import numpy as np

from igrt.contours.registration import filters
from igrt.contours.registration.sampling import SampledVolume
from igrt.core.geometry import transform_points
from igrt.core.hounsfield import AIR_HU

_MIN_BONE_HU = 100
_MIN_POINT_COUNT = 50
_LEVER_ARM_MM = 60  # scales rotations to be comparable with translations


@dataclass(frozen=True)
class MatchScale:
    detail_mm: float
    """Smaller structures are treated as noise."""
    background_mm: float
    """Larger structures are treated as shading."""
    point_count: int
    air_weight: float
    """Skin and airway edges widen the capture range, but they move with weight loss and swallowing."""


class EdgeMatcher:
    """Models the fixed scan's edges as a weighted sum of the moving scan's tissue and bone edges.

    The weights are fitted with the motion, so raw MVCT, converted MVCT and CBCT need no settings of their own.
    """

    def __init__(self, fixed: SampledVolume, fixed_mask: np.ndarray, moving: SampledVolume, scale: MatchScale) -> None:
        edges = _apply_band_pass(fixed, _extract_tissue(fixed.values, scale) + _extract_bone(fixed.values), scale)
        # Uniform tissue does not constrain the position, so points are sampled in proportion to edge strength.
        strength = filters.apply_mean_filter(np.abs(edges), (1, 3, 3))[fixed_mask] + 1.0
        is_sampled = np.random.default_rng(0).random(len(strength)) < scale.point_count * strength / strength.sum()
        sample_mask = np.zeros_like(fixed_mask)
        sample_mask[fixed_mask] = is_sampled
        self._points = fixed.get_points(sample_mask)
        self._fixed_edges = edges[sample_mask]
        self.centre = self._points.mean(0)
        hu = moving.match_slice_thickness(fixed)
        channels = [
            _apply_band_pass(moving, channel, scale) for channel in (_extract_tissue(hu, scale), _extract_bone(hu))
        ]
        # The slice profiles are not known exactly. A multiple of the second derivative along z models the difference.
        channels.append(filters.correlate_axis(channels[0] + channels[1], 0, (1, -2, 1)))
        self._moving = SampledVolume(np.stack(channels, -1), moving.matrix)

    def refine_matrix(
        self, matrix: np.ndarray, max_iterations: int, tolerance_mm: float, stride: int = 1
    ) -> np.ndarray:
        """Return ``matrix`` after Gauss-Newton iterations. A ``stride`` above 1 subsamples the points for speed."""
        points = self._points[::stride].copy()
        fixed_edges = self._fixed_edges[::stride]
        lever_arms = ((points - self.centre) / _LEVER_ARM_MM).astype(np.float32)
        for _ in range(max_iterations):
            values, gradients, inside = self._moving.sample_points(transform_points(matrix, points))
            if inside.sum() < _MIN_POINT_COUNT:
                break
            weights = inside.astype(np.float32)
            for _ in range(2):
                coefficients = _fit_coefficients(values, fixed_edges, weights)
                residual = fixed_edges - values @ coefficients
                # Cauchy weights suppress outliers such as gas, a moved jaw or a different couch.
                weights = inside / (1 + (residual / (3 * np.median(np.abs(residual[inside][::4])) + 1)) ** 2)
            gradient = (gradients @ coefficients).T @ matrix[:3, :3].astype(np.float32)
            jacobian = np.hstack([np.cross(lever_arms, gradient), gradient])
            weighted = jacobian.T * weights
            normal_matrix = weighted @ jacobian
            step = np.linalg.solve(
                normal_matrix + (1e-4 * np.trace(normal_matrix) + 1e-6) * np.eye(6), weighted @ residual
            )
            # Reweighting shortens steps, so they are over-relaxed.
            step *= min(1.5, 8 / max(float(np.linalg.norm(step)), 1e-9))
            matrix = matrix @ create_rigid_matrix(step[:3] / _LEVER_ARM_MM, step[3:], self.centre)
            if np.linalg.norm(step) < tolerance_mm:
                break
        return matrix

    def assess_matrix(self, matrix: np.ndarray) -> tuple[float, float]:
        """Return the correlation of the scans' edges, and the ratio of the fixed points inside the moving scan."""
        values, _, inside = self._moving.sample_points(transform_points(matrix, self._points))
        fitted = (values @ _fit_coefficients(values, self._fixed_edges, inside.astype(np.float32)))[inside]
        fixed_edges = self._fixed_edges[inside]
        if len(fixed_edges) < _MIN_POINT_COUNT or fitted.std() * fixed_edges.std() == 0:
            return 0.0, float(inside.mean())
        return float(np.corrcoef(fitted, fixed_edges)[0, 1]), float(inside.mean())


def _fit_coefficients(values: np.ndarray, fixed_edges: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the bounded ridge-regression coefficients of the moving scan's channels."""
    weighted = values.T * weights
    coefficients = np.linalg.solve(weighted @ values + 1e3 * np.eye(3), weighted @ fixed_edges)
    return coefficients.clip((0.25, 0.25, -0.3), (3, 3, 1)).astype(np.float32)


def create_rigid_matrix(rotation: np.ndarray, shift: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Return the matrix of a rotation about ``centre`` (a rotation vector in radians), followed by ``shift``."""
    angle = np.linalg.norm(rotation)
    cross = np.cross(np.eye(3), rotation / max(angle, 1e-12))
    matrix = np.eye(4)
    matrix[:3, :3] += np.sin(angle) * cross + (1 - np.cos(angle)) * cross @ cross
    matrix[:3, 3] = centre + shift - matrix[:3, :3] @ centre
    return matrix


def _extract_tissue(hu: np.ndarray, scale: MatchScale) -> np.ndarray:
    return hu.clip(-120, _MIN_BONE_HU) + scale.air_weight * hu.clip(AIR_HU, -120)


def _extract_bone(hu: np.ndarray) -> np.ndarray:
    return hu.clip(_MIN_BONE_HU, 1500) - _MIN_BONE_HU


def _apply_band_pass(scan: SampledVolume, values: np.ndarray, scale: MatchScale) -> np.ndarray:
    """Filter in the plane only: a scan of twelve slices is too short for a filter along z."""
    detail = scan.blur_values(values, scale.detail_mm)
    return detail - filters.apply_mean_filter(detail, scan.get_window_size(scale.background_mm))
