"""Displacement fields as arrays ``(LPS, k, j, i)`` in millimetres: their Jacobian, and their inverse."""

import numpy as np
from scipy import ndimage

from igrt.core.geometry import transform_points

_MIN_JACOBIAN = 0.1
_MAX_SMOOTHING_PASSES = 60
_INVERSION_TOLERANCE_MM = 0.15  # of the last step, which is still taken
_MAX_INVERSION_STEPS = 60


def compute_jacobian(field: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return the Jacobian determinant of ``p + field(p)``: the local volume ratio, at most 0 where it folds."""
    in_voxels = np.tensordot(np.linalg.inv(matrix[:3, :3])[::-1].astype(np.float32), field, 1)
    (a, b, c), (d, e, f), (g, h, i) = (
        [
            (np.gradient(component, axis=axis) if count > 1 else 0 * component) + (axis == row)
            for axis, count in enumerate(component.shape)
        ]
        for row, component in enumerate(in_voxels)
    )
    return a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g)


def remove_folding(field: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return ``field``, smoothed wherever it compresses tissue to less than a tenth of its volume."""
    for pass_index in range(_MAX_SMOOTHING_PASSES):
        if not (is_folded := compute_jacobian(field, matrix) < _MIN_JACOBIAN).any():
            return field
        radius = 3 + pass_index // 2
        weight = ndimage.uniform_filter(
            ndimage.maximum_filter(is_folded, 2 * radius + 1).astype(np.float32), 2 * radius
        )
        field = field + weight * (ndimage.uniform_filter(field, 2 * radius + 1, axes=(1, 2, 3), mode="nearest") - field)
    return remove_folding(0.8 * field, matrix)


def sample_field(field: np.ndarray, matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the vectors ``(n, 3)`` at LPS ``points`` ``(n, 3)``. Beyond the grid, its edge continues."""
    indices = transform_points(np.linalg.inv(matrix), points).T[::-1].copy()
    return np.stack([ndimage.map_coordinates(component, indices, order=1, mode="nearest") for component in field], -1)


def invert_at_points(field: np.ndarray, matrix: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the points ``p`` with ``p + field(p) == targets``."""
    nearest = (
        transform_points(np.linalg.inv(matrix), targets).round().astype(int).clip(0, np.array(field.shape[:0:-1]) - 1)
    )
    points, pending = targets - field[(slice(None), *nearest.T[::-1])].T, np.arange(len(targets))
    for step in range(_MAX_INVERSION_STEPS):
        residuals = targets[pending] - points[pending] - sample_field(field, matrix, points[pending])
        points[pending] += residuals * (1 if step < 3 else 0.5)  # a full step diverges where tissue doubles in length
        if not len(pending := pending[np.abs(residuals).max(1) > _INVERSION_TOLERANCE_MM]):
            break
    return points
