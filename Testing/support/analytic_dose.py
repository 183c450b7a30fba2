"""Contours of solids, and their true DVH in a linear dose, in the manner of Nelms et al. (2015)."""

import numpy as np
import SimpleITK as sitk

from igrt.core.contour_planes import create_basis, find_planes
from igrt.core.contour_stack import ContourStack
from igrt.core.dose import Dose
from igrt.core.geometry import create_centred_grid, create_image_like
from igrt.core.slabs import Slabs
from igrt.simulation.phantoms import get_coordinates

METRICS = ("Dmean", "D99", "D95", "D5", "D1", "D0.03cc")
RADIUS_MM = 12
# The squared half width along x at (y, z), in units of the radius. It is negative outside the solid.
SOLIDS = {
    "sphere": lambda y, z: 1 - y**2 - z**2,
    "cylinder": lambda y, z: 1 - y**2 + 0 * z,
    "lying cylinder": lambda y, z: 1 - z**2 + 0 * y,
    "cone": lambda y, z: ((1 - z) / 2) ** 2 - y**2,
    "lying cone": lambda y, z: ((1 - y) / 2) ** 2 - z**2,
}


def create_linear_dose(axis, spacing_mm):
    """Return 16 Gy at the origin, rising by 1 Gy/mm along an LPS ``axis``."""
    grid = create_centred_grid([round(42 / spacing_mm) + 1] * 3, [spacing_mm] * 3, (0, 0, 0))
    values = np.broadcast_to(16 + get_coordinates(grid)[axis], grid.GetSize()).clip(0)
    return Dose(sitk.Cast(create_image_like(values, grid), sitk.sitkFloat32))


def create_stack(solid, slice_mm):
    outlines = []
    for z in np.arange(-RADIUS_MM, RADIUS_MM + 0.01, slice_mm):
        y = np.linspace(-1, 1, 4001)
        y = y[SOLIDS[solid](y, z / RADIUS_MM) >= -1e-9]
        y = y[0] + (y[-1] - y[0]) * (1 - np.cos(np.linspace(0, np.pi, 100))) / 2
        x = np.sqrt(SOLIDS[solid](y, z / RADIUS_MM).clip(1e-7))
        outlines.append(np.c_[np.r_[x, -x[::-1]] * RADIUS_MM, np.r_[y, y[::-1]] * RADIUS_MM, np.full(200, z)])
    planes = find_planes(outlines, [create_basis(np.eye(3)[2])])
    return ContourStack(solid, planes, Slabs(planes.offsets - slice_mm / 2, planes.offsets + slice_mm / 2))


def compute_true_values(solid, slice_mm, axis, gradient=1):
    """Return the volume and ``METRICS``. The solid continues for half a slice beyond its end contours."""
    y, z = (((np.arange(2000) + 0.5) / 1000 - 1) * half_mm for half_mm in (RADIUS_MM, RADIUS_MM + slice_mm / 2))
    half_widths = np.sqrt(SOLIDS[solid](y[:, None] / RADIUS_MM, (z / RADIUS_MM).clip(-1, 1)).clip(0)) * RADIUS_MM
    volumes_cc = (2 * half_widths * (y[1] - y[0]) * (z[1] - z[0]) / 1000).sum(2 - axis)
    doses = 16 + gradient * (y, z)[axis - 1]
    order, total_cc = doses.argsort()[::-1], volumes_cc.sum()
    at_volumes = np.interp(
        [*total_cc * np.array([0.99, 0.95, 0.05, 0.01]), 0.03], volumes_cc[order].cumsum(), doses[order]
    )
    return np.array([total_cc, doses @ volumes_cc / total_cc, *at_volumes])
