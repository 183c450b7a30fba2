"""Corrected contours as a constraint on deformable registration."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from igrt.contours.registration.sampling import SampledVolume
from igrt.core.geometry import create_centred_grid, get_index_to_physical
from igrt.core.structures import Structure

_BAND_MM = 4
_MARGIN_MM = 25
_PLANNED_VOXEL_MM = 1.5


@dataclass(frozen=True, eq=False)
class ContourGuide:
    """The voxels near a daily contour must map to the same signed distance from the planned contour."""

    indices: np.ndarray
    """Into the flattened grid of the fixed image."""
    distances_mm: np.ndarray
    planned_distances_mm: SampledVolume

    @classmethod
    def from_structures(cls, planned: Structure, daily: Structure, fixed_grid: sitk.Image) -> "ContourGuide":
        """Both structures are in the MVCT's coordinates. The ends of the scan are not a surface of ``daily``."""
        mask = daily.create_mask(fixed_grid)
        box = (
            ndimage.find_objects(ndimage.maximum_filter(mask, 7).view(np.uint8))[0] if mask.any() else np.s_[:0, :0, :0]
        )
        distances = np.full(mask.shape, np.inf, np.float32)
        if mask.any():
            distances[box] = _compute_signed_distance(mask[box], fixed_grid.GetSpacing()[::-1])
        indices = np.flatnonzero(np.abs(distances) < _BAND_MM)
        size = (np.ptp(planned.corners, axis=0) + 2 * _MARGIN_MM) // _PLANNED_VOXEL_MM
        grid = create_centred_grid(size, (_PLANNED_VOXEL_MM,) * 3, planned.corners.mean(0))
        planned_distances = _compute_signed_distance(planned.create_mask(grid), grid.GetSpacing())
        return cls(indices, distances.ravel()[indices], SampledVolume(planned_distances, get_index_to_physical(grid)))


def _compute_signed_distance(mask: np.ndarray, spacing: tuple[float, ...]) -> np.ndarray:
    """The distance is to the voxels' faces, so that it is comparable between grids."""
    inside, outside = (ndimage.distance_transform_edt(each, spacing) for each in (mask, ~mask))
    distances = np.where(mask, inside - min(spacing) / 2, min(spacing) / 2 - outside)
    return ndimage.gaussian_filter(distances.astype(np.float32), 1 / np.array(spacing))
