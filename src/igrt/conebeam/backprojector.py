"""Voxel-driven back-projection for a circular trajectory, on any device.

A column of voxels projects onto one detector column, at one magnification. The rows of each projection are therefore
resampled into a look-up table for a few magnification levels, and whole columns are then looked up and summed.
"""

import math
from functools import lru_cache

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor
from torch.nn import functional as F

from igrt.conebeam.scan import get_grid_axes
from igrt.core.projections import Detector

_MAX_CPU_TABLE_SIZE = 1 << 20  # values; keeps the look-up table in the CPU cache


class Backprojector:
    def __init__(self, grid: sitk.Image, radius_mm: float, height_mm: float, device: torch.device) -> None:
        """Only the voxels of ``grid`` within the given cylinder about the isocentre are filled."""
        x, y, z = get_grid_axes(grid, device)
        self._shape = grid.GetSize()[::-1]
        self._slice_mm = grid.GetSpacing()[2]
        self._column_mask = torch.hypot(x, y[:, None]) <= radius_mm
        self._x, self._y = (axis[self._column_mask] for axis in torch.broadcast_tensors(x, y[:, None]))
        self._slice_mask = z.abs() <= max(height_mm / 2, float(z.abs().min()))
        self._z = z[self._slice_mask]
        self._radius_mm = float(torch.hypot(self._x, self._y).max()) + 1e-3
        self._get_row_taps = lru_cache(maxsize=1)(self._compute_row_taps)

    def create_accumulator(self) -> Tensor:
        """Return zeros ``[voxel column, slice]`` for ``add_views``."""
        return self._z.new_zeros((len(self._x), len(self._z)))

    def add_views(self, accumulator: Tensor, views: Tensor, detector: Detector, geometry: np.ndarray) -> None:
        """Back-project ``views`` with FDK's distance weight. ``geometry`` is from ``Trajectory.upright_table``."""
        # Adjacent magnification levels differ by at most one slice in a voxel's projected height.
        max_height_mm = float(self._z.abs().max()) + np.abs(geometry[:, 5]).max()
        level_count = math.ceil(2 * self._radius_mm / geometry[:, 1].min() * max_height_mm / self._slice_mm) + 2
        column_count = detector.size[0]
        slice_count = len(self._z)
        batch_size = len(views)
        if views.device.type == "cpu":
            batch_size = max(1, _MAX_CPU_TABLE_SIZE // (level_count * column_count * slice_count))
        for start in range(0, len(views), batch_size):
            batch_geometry = geometry[start : start + batch_size]
            table = views.new_empty((len(batch_geometry), level_count, column_count, slice_count))
            for view, view_table, view_geometry in zip(views[start:], table, batch_geometry, strict=False):
                _, source_mm, detector_mm, _, offset_v, height_mm = view_geometry
                rows, weights = self._get_row_taps(detector, level_count, source_mm, detector_mm, offset_v, height_mm)
                resampled = F.embedding_bag(rows, view, mode="sum", per_sample_weights=weights)
                view_table.copy_(resampled.view(level_count, slice_count, column_count).transpose(1, 2))
            taps, weights = self._compute_table_taps(detector, level_count, views.new_tensor(batch_geometry))
            accumulator += F.embedding_bag(taps, table.view(-1, slice_count), mode="sum", per_sample_weights=weights)

    def to_volume(self, accumulator: Tensor) -> Tensor:
        planes = accumulator.new_zeros((len(self._z), *self._shape[1:]))
        planes[:, self._column_mask] = accumulator.T
        volume = accumulator.new_zeros(self._shape)
        volume[self._slice_mask] = planes
        return volume

    def _compute_row_taps(
        self,
        detector: Detector,
        level_count: int,
        source_mm: float,
        detector_mm: float,
        offset_v: float,
        source_height_mm: float,
    ) -> tuple[Tensor, Tensor]:
        """Return the two detector rows and their linear weights for each magnification level and slice.

        The outer rows are repeated beyond the detector, because the patient continues there.
        """
        depth_mm = torch.linspace(-self._radius_mm, self._radius_mm, level_count, device=self._z.device)[:, None]
        v_mm = (self._z - source_height_mm) * (detector_mm / (source_mm - depth_mm)) - offset_v - detector.origin_mm[1]
        row = (v_mm.flatten() / detector.pixel_mm[1]).clamp(0, detector.size[1] - 1.001)
        return torch.stack([row.int(), row.int() + 1], 1), torch.stack([1 - row.frac(), row.frac()], 1)

    def _compute_table_taps(self, detector: Detector, level_count: int, geometry: Tensor) -> tuple[Tensor, Tensor]:
        """Return the look-up table's indices and bilinear weights, four per projection, for each voxel column."""
        degrees, source_mm, detector_mm, offset_u, _, _ = geometry.T[..., None]
        sin, cos = degrees.deg2rad().sin(), degrees.deg2rad().cos()
        column_count = detector.size[0]
        depth_mm = self._x * sin - self._y * cos  # towards the source
        magnification = detector_mm / (source_mm - depth_mm)
        u_mm = (self._x * cos + self._y * sin) * magnification - (offset_u + detector.origin_mm[0])
        column = u_mm.div_(detector.pixel_mm[0]).clamp_(0, column_count - 1.001)
        level = depth_mm.add_(self._radius_mm).mul_((level_count - 1) / 2 / self._radius_mm)
        view_offsets = torch.arange(len(geometry), device=geometry.device, dtype=torch.int32)[:, None] * level_count
        first = (level.int() + view_offsets) * column_count + column.int()
        distance_weight = magnification.square_().mul_(source_mm / detector_mm)
        upper = distance_weight * level.frac_()
        lower = distance_weight - upper
        right = column.frac_()
        lower_right, upper_right = lower * right, upper * right
        taps = torch.stack([*first, *(first + 1), *(first + column_count), *(first + (column_count + 1))], 1)
        return taps, torch.stack([*(lower - lower_right), *lower_right, *(upper - upper_right), *upper_right], 1)
