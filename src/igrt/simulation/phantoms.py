"""Cylinder phantoms in kV HU, for the hallucination checks."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from igrt.core.geometry import create_centred_grid, create_image_like
from igrt.core.hounsfield import AIR_HU

_VOXEL_MM = 0.75


@dataclass(frozen=True)
class Sphere:
    centre: tuple[float, float, float]
    diameter_mm: float
    hu: float


def get_coordinates(image: sitk.Image) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the L, P and S coordinates of an axis-aligned image's voxels, shaped to broadcast over its array."""
    x, y, z = (
        (origin + np.arange(count) * mm).astype(np.float32)
        for origin, count, mm in zip(image.GetOrigin(), image.GetSize(), image.GetSpacing(), strict=True)
    )
    return x[None, None, :], y[None, :, None], z[:, None, None]


def create_cylinder_phantom(
    diameter_mm: float, hu: float, length_mm: float = 36, spheres: Sequence[Sphere] = ()
) -> sitk.Image:
    """Return a cylinder in air, along z and centred on the origin."""
    width = round((diameter_mm + 20) / _VOXEL_MM)
    grid = create_centred_grid((width, width, round(length_mm / _VOXEL_MM)), (_VOXEL_MM,) * 3, (0, 0, 0))
    x, y, z = get_coordinates(grid)
    cross_section = AIR_HU + (hu - AIR_HU) * _compute_partial_volume(diameter_mm / 2 - np.hypot(x, y))
    voxels = np.broadcast_to(cross_section, grid.GetSize()[::-1]).copy()
    for sphere in spheres:
        centre_x, centre_y, centre_z = sphere.centre
        distance_mm = np.sqrt((x - centre_x) ** 2 + (y - centre_y) ** 2 + (z - centre_z) ** 2)
        voxels += (sphere.hu - voxels) * _compute_partial_volume(sphere.diameter_mm / 2 - distance_mm)
    return create_image_like(voxels.astype(np.float32), grid)


def _compute_partial_volume(signed_distance_mm: np.ndarray) -> np.ndarray:
    return np.clip(signed_distance_mm / _VOXEL_MM + 0.5, 0, 1)
