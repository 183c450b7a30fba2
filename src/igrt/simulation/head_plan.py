"""A treatment plan for the synthetic head. Its dose has a plausible shape, but is not calculated from beams."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from igrt.core.dose import Dose
from igrt.core.geometry import create_centred_grid, create_image_like, get_bounds, get_index_to_physical
from igrt.core.header import DESCRIPTION, set_header
from igrt.core.origin import Origin
from igrt.core.structures import Structure, StructureSet
from igrt.simulation.phantoms import get_coordinates

FRACTION_COUNT = 35
_DOSE_VOXEL_MM = 2.5
_FALL_OFF_MM = 15
# The prescription in Gy, and the centre and radii of each ellipsoid in LPS millimetres.
_TARGETS = {
    "PTV_70": (70, [((12, -16, -12), (24, 24, 26))]),
    "PTV_56": (56, [((27, 4, -35), (13, 19, 48)), ((-25, 4, -42), (12, 17, 42))]),
}
_ORGANS = {"SpinalCord": ((0, 33, -50), (6, 5, 82)), "Brainstem": ((0, 27, 48), (13, 12, 20))}


def create_head_plan(planning: sitk.Image, glands: StructureSet) -> tuple[StructureSet, Dose]:
    """Return ``glands`` with the targets, the cord and the brainstem, and a dose of 70 Gy in ``FRACTION_COUNT``."""
    low, high = get_bounds(planning)
    grid = create_centred_grid(np.ceil((high - low) / _DOSE_VOXEL_MM), (_DOSE_VOXEL_MM,) * 3, (low + high) / 2)
    lattice, doses_gy = get_index_to_physical(planning), np.zeros(grid.GetSize()[::-1])
    structures = [
        replace(Structure.from_mask(name, _create_mask(planning, [shape]), lattice, Origin.SIMULATED), roi_type="ORGAN")
        for name, shape in _ORGANS.items()
    ]
    for name, (prescription_gy, shapes) in _TARGETS.items():
        target = Structure.from_mask(name, _create_mask(planning, shapes), lattice, Origin.SIMULATED)
        structures.append(replace(target, roi_type="PTV"))
        distance_mm = (ndimage.distance_transform_edt(~_create_mask(grid, shapes), _DOSE_VOXEL_MM) - 2).clip(0)
        fall_off = 0.8 * np.exp(-((distance_mm / _FALL_OFF_MM) ** 1.3)) + 0.2 * np.exp(-distance_mm / 90)
        doses_gy = np.maximum(doses_gy, 1.02 * prescription_gy * fall_off)
    image = create_image_like(ndimage.gaussian_filter(doses_gy, 0.8).astype(np.float32), grid)
    dose = Dose(set_header(image, {DESCRIPTION: "Simulated dose"}), FRACTION_COUNT)
    return replace(glands, structures=[*glands.structures, *structures]), dose


def _create_mask(grid: sitk.Image, ellipsoids: Sequence[tuple[tuple[int, ...], tuple[int, ...]]]) -> np.ndarray:
    axes = get_coordinates(grid)
    return np.any(
        [
            sum(((axis - middle) / radius) ** 2 for axis, middle, radius in zip(axes, centre, radii, strict=True)) < 1
            for centre, radii in ellipsoids
        ],
        axis=0,
    )
