"""The region that a daily scan has measured."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from igrt.core.geometry import transform_points
from igrt.core.orientation import Orientation

_RIM_MM = 8  # the edge of the field of view is too bright
_MIN_CIRCULAR_FIELD_MM = 200


@dataclass(frozen=True, eq=False)
class ScannedField:
    """The slices of a scan, within the inscribed circle if they are square, as a scanner reconstructs them."""

    size: Sequence[int]
    matrix: np.ndarray

    def compute_depths(self, points: np.ndarray) -> np.ndarray:
        """Return how far LPS ``points`` ``(..., 3)`` are inside the field, in millimetres. It is negative outside."""
        axes = [2 - axis for axis in Orientation.from_matrix(self.matrix).axes]
        spacing = np.linalg.norm(self.matrix[:3, :3], axis=0)[axes]
        size = np.array(self.size)[axes]
        indices = transform_points(np.linalg.inv(self.matrix), points)[..., axes]
        z, y, x = np.moveaxis(np.abs(indices - (size - 1) / 2) * spacing, -1, 0)
        half_length, half_height, half_width = size * spacing / 2
        if np.isclose(half_height, half_width, rtol=0.01) and 2 * half_width >= _MIN_CIRCULAR_FIELD_MM:
            return np.minimum(half_length - z, half_width - _RIM_MM - np.hypot(y, x))
        return np.minimum(half_length - z, np.minimum(half_height - y, half_width - x))
