"""Anatomical change that neither the treatment-day simulator nor the deformable registration models."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from igrt.core.geometry import create_image_like, get_index_to_physical
from igrt.core.hounsfield import AIR_HU, BODY_THRESHOLD_HU
from igrt.core.structures import Structure, StructureSet

FAT_HU = -90


def simulate_change(
    planning: sitk.Image, glands: StructureSet, rng: np.random.Generator
) -> tuple[sitk.Image, list[Structure]]:
    """Return the changed CT and its glands, at a voxel size of 1.5 mm.

    Part of each gland becomes fat without moving its neighbours, and the rest loses density. Tissue disappears from
    under the skin. The neck then bends, with a random local deformation.
    """
    size = [round(count * mm / 1.5) for count, mm in zip(planning.GetSize(), planning.GetSpacing(), strict=True)]
    grid = sitk.Resample(
        planning,
        size,
        sitk.Transform(),
        sitk.sitkLinear,
        planning.GetOrigin(),
        (1.5,) * 3,
        planning.GetDirection(),
        AIR_HU,
        sitk.sitkFloat32,
    )
    hu = sitk.GetArrayFromImage(grid)

    def sample_field(knots: tuple[int, ...]) -> np.ndarray:
        return ndimage.zoom(rng.normal(size=knots), np.divide(hu.shape, knots), np.float32, order=1)

    lost_skin = ndimage.distance_transform_edt(ndimage.binary_fill_holes(hu > BODY_THRESHOLD_HU), 1.5) < rng.uniform(
        1, 4
    )
    masks = []
    for gland in glands.structures:
        mask = gland.create_mask(grid)
        depth_mm = ndimage.distance_transform_edt(mask, 1.5) + 2 * sample_field(tuple(np.array(hu.shape) // 20 + 2))
        remaining = mask & (depth_mm > np.quantile(depth_mm[mask], rng.uniform(0.1, 0.35)))
        hu[mask & ~remaining & (np.abs(hu) < 150)] = FAT_HU
        hu[remaining] -= rng.uniform(0, 15)
        masks.append(remaining & ~lost_skin)
    hu[lost_skin] = AIR_HU

    field = np.stack([2.5 * sample_field(tuple(np.array(hu.shape) // 25 + 2)) for _ in range(3)], -1).astype(float)
    height_mm = grid.GetOrigin()[2] + 1.5 * np.arange(len(hu)) - glands.structures[0].centroid[2]
    field += (height_mm[:, None] ** 2).clip(max=80**2)[:, None, None] * [*rng.normal(0, 1e-3, 2), 0]
    warp = sitk.DisplacementFieldTransform(create_image_like(field, grid))

    def warp_voxels(voxels: np.ndarray, outside: float) -> sitk.Image:
        return sitk.Resample(create_image_like(voxels.astype(np.float32), grid), warp, sitk.sitkLinear, outside)

    return warp_voxels(hu, AIR_HU), [
        Structure.from_mask(gland.name, sitk.GetArrayFromImage(warp_voxels(mask, 0)) > 0.5, get_index_to_physical(grid))
        for gland, mask in zip(glands.structures, masks, strict=True)
    ]
