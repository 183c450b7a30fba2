"""Resampling of a scan to the grid and resolution on which the segmenter was trained."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor
from torch.nn import functional as F

from igrt.core.geometry import create_centred_grid, get_bounds, get_index_to_physical, shift_origin
from igrt.core.hounsfield import AIR_HU
from igrt.core.orientation import Orientation
from igrt.models.arrays import to_tensor
from igrt.segmentation.network import VOXEL_MM

_TRAINING_SPACING_MM = (2.5, 3.9, 3.9)
_MAX_HU = 3000
_SLICES_PER_BATCH = 16


@dataclass(frozen=True, eq=False)
class CoarseVolume:
    hu: Tensor
    """Indexed ``[superior, posterior, left]``. NaN outside the scan."""
    grid: sitk.Image


def resample_for_network(image: sitk.Image, device: torch.device) -> CoarseVolume:
    """Return ``image`` on a grid of ``VOXEL_MM`` along the patient's axes, whatever its stored orientation."""
    orientation = Orientation.from_image(image)
    voxels = orientation.to_axial(sitk.GetArrayViewFromImage(image))
    # The scan is first reduced along its own axes, in batches, so that memory does not grow with its resolution.
    filters = [
        _create_filter(count, mm, training_mm).to(device)
        for count, mm, training_mm in zip(voxels.shape, orientation.spacing, _TRAINING_SPACING_MM, strict=True)
    ]
    dtype = np.int16 if voxels.dtype == np.int16 else np.float32
    # One preallocated result: a list of small ones would fragment the heap between the batches.
    planes = torch.empty((len(voxels), len(filters[1]), len(filters[2])), device=device)
    for start in range(0, len(voxels), _SLICES_PER_BATCH):
        batch = to_tensor(voxels[start : start + _SLICES_PER_BATCH].astype(dtype)).to(device)
        planes[start : start + len(batch)] = filters[1] @ (batch.float().clamp_(AIR_HU, _MAX_HU) @ filters[2].T)
    reduced = torch.tensordot(filters[0], planes, dims=1)

    low, high = get_bounds(image)
    size = np.maximum(np.round((high - low) / VOXEL_MM), 1).astype(int).tolist()
    grid = create_centred_grid(size, (VOXEL_MM,) * 3, (low + high) / 2)
    to_axial = np.linalg.inv(_get_extent_matrix(image)) @ _get_extent_matrix(grid)
    points = F.affine_grid(reduced.new_tensor(to_axial[None, :3].tolist()), [1, 1, *size[::-1]], align_corners=False)
    hu = F.grid_sample(reduced[None, None], points, padding_mode="border", align_corners=False)[0, 0]
    return CoarseVolume(hu.masked_fill_(points[0].abs_().amax(-1) > 1, torch.nan), grid)


def _get_extent_matrix(image: sitk.Image) -> np.ndarray:
    """Return the matrix to LPS from coordinates in which the axial view of ``image`` spans -1 to 1."""
    orientation = Orientation.from_image(image)
    size = np.array([image.GetSize()[2 - axis] for axis in orientation.axes[::-1]])
    matrix = orientation.get_axial_matrix(get_index_to_physical(image), image.GetSize())
    return shift_origin(matrix, (size - 1) / 2) @ np.diag([*size / 2, 1])


def _create_filter(count: int, spacing_mm: float, training_mm: float) -> Tensor:
    """Return weights ``(output, input)`` that keep the extent, and blur as interpolation of training voxels does."""
    if spacing_mm > 0.9 * VOXEL_MM:
        return torch.eye(count)
    output_count = max(round(count * spacing_mm / VOXEL_MM), 1)
    centres = (torch.arange(output_count) + 0.5) * count / output_count - 0.5
    weights = (1 - (centres[:, None] - torch.arange(count)).abs() * spacing_mm / training_mm).clamp(min=0)
    return weights / weights.sum(1, keepdim=True)
