"""Building synthetic anatomy in kV HU from ellipsoids and tubes."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from igrt.core.hounsfield import AIR_HU
from igrt.simulation.phantoms import get_coordinates

FAT_HU = -100
GLAND_HU = -15
BRAIN_HU = 35
MUSCLE_HU = 55
MARROW_HU = 280
BONE_HU = 1100
TOOTH_HU = 2000

type Point = Sequence[float]


class PhantomBuilder:
    """Paints shapes into ``hu``. A shape is an approximate signed distance field in mm, positive inside.

    The first coordinate of a point is its distance from the midline, so each shape is mirrored left and right.
    """

    def __init__(self, grid: sitk.Image, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self._shape = grid.GetSize()[::-1]
        scales = self._rng.uniform(0.95, 1.05, 3).astype(np.float32)
        # A small random warp makes the body asymmetric, and different for each seed.
        x, self.y, self.z = (
            axis / scale + 1.3 * self.create_texture(7)
            for axis, scale in zip(get_coordinates(grid), scales, strict=True)
        )
        self.midline_distance = np.abs(x)
        self.is_left = x > 0
        self.hu = np.full(self._shape, AIR_HU, np.float32)

    def create_texture(self, knot_count: int) -> np.ndarray:
        """Return a smooth random field: a cubic spline through ``knot_count`` normal samples along each axis."""
        field = self._rng.standard_normal((knot_count,) * 3).astype(np.float32)
        identity = np.eye(knot_count, dtype=np.float32)
        for axis, count in enumerate(self._shape):
            weights = ndimage.zoom(identity, (count / knot_count, 1), order=3, mode="nearest")
            field = np.moveaxis(np.tensordot(weights, field, (1, axis)), 0, axis)
        return np.ascontiguousarray(field)

    def create_ellipsoid(self, centre: Point, radii: Point) -> np.ndarray:
        axes = zip((self.midline_distance, self.y, self.z), centre, radii, strict=True)
        squared_radius = np.asarray(sum(((axis - origin) / radius) ** 2 for axis, origin, radius in axes))
        return (1 - np.sqrt(squared_radius)) * min(radii)

    def create_tube(self, start: Point, end: Point, radius: float, lateral_scale: float = 1.0) -> np.ndarray:
        """Return a tube with rounded ends. ``lateral_scale`` stretches its cross-section along x."""
        offsets = [axis - origin for axis, origin in zip((self.midline_distance, self.y, self.z), start, strict=True)]
        direction = [float(last - first) for first, last in zip(start, end, strict=True)]
        dot_product = sum(offset * step for offset, step in zip(offsets, direction, strict=True))
        ratio = np.clip(dot_product / sum(step * step for step in direction), 0, 1)
        radial = [offset - ratio * step for offset, step in zip(offsets, direction, strict=True)]
        return radius - np.sqrt((radial[0] / lateral_scale) ** 2 + radial[1] ** 2 + radial[2] ** 2)

    def paint_shape(self, signed_distance: np.ndarray, hu: float | np.ndarray) -> None:
        self.hu += (hu - self.hu) * np.clip(signed_distance / 1.4 + 0.5, 0, 1)

    def paint_bone(self, signed_distance: np.ndarray, cortex_mm: float) -> None:
        self.paint_shape(signed_distance, BONE_HU)
        self.paint_shape(signed_distance - cortex_mm, MARROW_HU)
