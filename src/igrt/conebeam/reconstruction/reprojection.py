"""Forward projection of a reconstructed volume with the geometry of its scan."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor

from igrt.conebeam.projector import Projector
from igrt.conebeam.reconstruction.fdk import Fdk, ViewProvider
from igrt.conebeam.scan import ConeBeamScan, get_grid_axes
from igrt.core.geometry import create_centred_grid
from igrt.core.hounsfield import WATER_PER_MM
from igrt.models.tensor_operations import blur_planes

MARGIN_MM = 20
_COARSE_VOXEL_MM = 10


def estimate_patient_extent(scan: ConeBeamScan) -> np.ndarray:
    """Return the size in mm, along x, y and z, of a box about the isocentre that contains the irradiated anatomy.

    The box is at most ``MARGIN_MM`` wider than the field of view on each side.
    """
    field = scan.field
    width_mm = 2 * (field.radius_mm + MARGIN_MM)
    height_mm = field.height_mm * (1 + field.radius_mm / field.source_mm)
    grid = create_model_grid(np.array([width_mm, width_mm, height_mm]), _COARSE_VOXEL_MM)
    body_mask = Fdk(scan.bin_for_voxels(_COARSE_VOXEL_MM), grid, MARGIN_MM)().mean(0) > WATER_PER_MM / 5
    x, y, _ = get_grid_axes(grid, body_mask.device)
    half_extent_mm = [float((axis.abs() * body_mask).max()) + MARGIN_MM for axis in (x, y[:, None])]
    return np.array([*np.minimum(2 * np.array(half_extent_mm), width_mm), height_mm])


def create_model_grid(extent_mm: np.ndarray, voxel_mm: float) -> sitk.Image:
    """Return a grid about the isocentre that spans exactly ``extent_mm``, with a spacing close to ``voxel_mm``."""
    size = np.maximum(np.round(extent_mm / voxel_mm), 4)
    return create_centred_grid(size, extent_mm / size, (0, 0, 0))


def reproject_volume(volume: Tensor, grid: sitk.Image, scan: ConeBeamScan) -> ViewProvider:
    projector = Projector(grid, scan.detector, volume.device, volume)
    return partial(projector.project_views, scan.trajectory)


def average_over_breathing_cycle(views: Tensor, period: float, sds: Sequence[float] = ()) -> Tensor:
    """Return a Gaussian moving average over about ``period`` projections, in which breathing cancels.

    ``sds`` also blur each projection, in pixels. The average is computed at a few knots, and interpolated.
    """
    sd = 0.43 * period
    indices = torch.arange(len(views), device=views.device)
    knots = torch.linspace(0, len(views) - 1, math.ceil(1.5 * len(views) / sd) + 1, device=views.device)
    distances = (knots[:, None] - indices).abs()
    kernel = torch.exp(-((distances / sd) ** 2) / 2) * (distances < 4 * sd)
    means = (kernel / kernel.sum(1, keepdim=True) @ views.flatten(1)).unflatten(1, views.shape[1:])
    if sds:
        means = blur_planes(means, sds)
    return ((1 - distances.T / knots[1]).relu() @ means.flatten(1)).view(views.shape)
