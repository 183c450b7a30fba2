"""Forward projection for a circular trajectory, on any device.

The rays of one detector column lie in one vertical plane, so they cross the same columns of voxels. Whole voxel columns
are summed in layers that are thin enough to have one magnification. Each layer is then resampled to the detector rows.
"""

import math
from functools import reduce

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor
from torch.nn import functional as F

from igrt.core.geometry import get_bounds
from igrt.core.projections import Detector
from igrt.core.trajectory import Trajectory
from igrt.errors import IgrtError

_MAX_GPU_SUM_COUNT = 1 << 26
_MAX_CPU_SUM_COUNT = 3 << 17  # keeps the sums in the CPU cache
_MAX_LAYER_BLUR_SLICES = 2.0  # the change in a ray's height between the two faces of a layer


class Projector:
    def __init__(
        self,
        attenuation: sitk.Image,
        detector: Detector,
        device: torch.device | str = "cpu",
        voxels: Tensor | None = None,
    ) -> None:
        """``attenuation`` is per mm, in LPS about the isocentre. ``voxels``, if given, replaces its values."""
        volume = sitk.DICOMOrient(attenuation, "LPS")
        if not np.allclose(volume.GetDirection(), np.eye(3).ravel(), atol=1e-4):
            raise IgrtError(
                "The volume must be aligned with the patient axes, but is oblique. Resample to axial slices."
            )
        self._spacing, self._origin, self._size = volume.GetSpacing(), volume.GetOrigin(), volume.GetSize()
        if voxels is None:
            voxels = torch.from_numpy(sitk.GetArrayFromImage(volume)).to(device, torch.float32)
        # The padding gives the last row of voxels neighbours for bilinear interpolation.
        self._voxel_columns = F.pad(voxels.flatten(1).T, (0, 0, 0, self._size[0] + 1)).contiguous()
        self._max_indices = voxels.new_tensor(self._size[:2]).view(2, 1, 1, 1) - 1
        half_extent_mm = np.abs(get_bounds(volume)).max(0)
        self._radius_mm = math.hypot(*half_extent_mm[:2])
        self._half_height_mm = half_extent_mm[2]
        self._u, self._v = (
            torch.from_numpy(detector.get_pixel_positions(axis)).to(device, torch.float32) for axis in (0, 1)
        )

    def project_view(self, trajectory: Trajectory, index: int) -> Tensor:
        """Return the line integrals ``[v, u]`` of one projection."""
        return self.project_views(trajectory, np.array([index]))[0]

    def project_views(self, trajectory: Trajectory, indices: np.ndarray) -> Tensor:
        """Return line integrals ``[projection, v, u]``. Those that differ only in angle are batched."""
        geometry = trajectory.upright_table[indices]
        batches = np.split(geometry, np.flatnonzero(np.diff(geometry[:, 1:], axis=0).any(1)) + 1)
        return torch.cat([self._project_angles(batch[:, 0], *batch[0, 1:].tolist()) for batch in batches])

    def _project_angles(
        self,
        degrees: np.ndarray,
        source_mm: float,
        detector_mm: float,
        offset_u_mm: float,
        offset_v_mm: float,
        source_height_mm: float,
    ) -> Tensor:
        if source_mm <= self._radius_mm:
            raise IgrtError(
                f"The source-to-isocentre distance must exceed the volume's radius of {self._radius_mm:.0f} mm, "
                f"got {source_mm:g} mm. Crop the volume."
            )
        u_tangents = (self._u + offset_u_mm) / detector_mm
        v_tangents = (self._v + offset_v_mm) / detector_mm
        device, slice_count = v_tangents.device, self._size[2]
        step_mm = min(self._spacing[:2])
        max_rise_mm = self._half_height_mm + abs(source_height_mm)
        max_slope = max(min(float(v_tangents.abs().max()), max_rise_mm / (source_mm - self._radius_mm)), 0.01)
        steps_per_layer = max(1, int(_MAX_LAYER_BLUR_SLICES * self._spacing[2] / max_slope / step_mm))
        layer_count = math.ceil(2 * self._radius_mm / step_mm / steps_per_layer)
        step_count = layer_count * steps_per_layer
        depths = step_mm * (torch.arange(step_count, device=device) - (step_count - 1) / 2)
        depths = depths.view(layer_count, steps_per_layer)

        heights = v_tangents[:, None] * (source_mm + depths.mean(1)) + source_height_mm
        lower, upper_weight, inside = _locate_cells((heights - self._origin[2]) / self._spacing[2], slice_count - 1)
        lower += torch.arange(layer_count, device=device, dtype=torch.int32) * slice_count
        rows = torch.cat([lower, (lower + 1).clamp_(max=layer_count * slice_count - 1)], 1)
        weights = torch.cat([(1 - upper_weight) * inside, upper_weight * inside], 1)

        max_sum_count = _MAX_CPU_SUM_COUNT if v_tangents.is_cpu else _MAX_GPU_SUM_COUNT
        batch_size = max(max_sum_count // (layer_count * slice_count) // 16, 2) * 16
        ray_sums = [
            F.embedding_bag(rows, self._sum_layers(rays, depths), mode="sum", per_sample_weights=weights)
            for rays in self._compute_rays(degrees, source_mm, u_tangents).split(batch_size, 2)
        ]
        step_lengths = step_mm * (1 + u_tangents**2 + v_tangents[:, None] ** 2).sqrt()
        return torch.cat(ray_sums, 1).view(len(v_tangents), len(degrees), -1).transpose(0, 1) * step_lengths

    def _compute_rays(self, degrees: np.ndarray, source_mm: float, u_tangents: Tensor) -> Tensor:
        """Return each ray's position at depth 0 and its slope, in voxels: ``[position or slope, i or j, ray, 1]``.

        Rays are ordered by projection, then by u. At angle 0 the source is anterior, and u runs to the patient's left.
        """
        sin, cos = (u_tangents.new_tensor(function(np.radians(degrees)))[:, None] for function in (np.sin, np.cos))
        lateral = torch.stack([u_tangents * cos, u_tangents * sin])
        origin, spacing = (u_tangents.new_tensor(values[:2])[:, None, None] for values in (self._origin, self._spacing))
        rays = torch.stack([lateral * source_mm - origin, lateral + torch.stack([-sin, cos])]) / spacing
        return rays.flatten(2)[..., None]

    def _sum_layers(self, rays: Tensor, depths: Tensor) -> Tensor:
        """Return the sum of the voxel columns along each ray within each layer: ``[layer and slice, ray]``."""
        width = self._size[0]
        step_count = depths.shape[1]
        positions = torch.addcmul(rays[0, :, None], rays[1, :, None], depths[:, None])
        (i, j), (right, back), inside = _locate_cells(positions, self._max_indices)
        first = i.add_(j, alpha=width).view(-1, step_count)
        inside = inside[0].mul_(inside[1])
        back *= inside
        front = inside.sub_(back)
        front_right = front * right
        back_right = right.mul_(back)
        corner_weights = (front.sub_(front_right), front_right, back.sub_(back_right), back_right)
        corner_sums = (
            F.embedding_bag(
                first, self._voxel_columns[offset:], mode="sum", per_sample_weights=weights.view(-1, step_count)
            )
            for offset, weights in zip((0, 1, width, width + 1), corner_weights, strict=True)
        )
        return reduce(Tensor.add_, corner_sums).view(len(depths), -1, self._size[2]).transpose(1, 2).flatten(0, 1)


def _locate_cells(position: Tensor, max_index: Tensor | int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the integer part of ``position``, its fractional part, and a mask. ``position`` is overwritten.

    The mask is 1 between the outermost voxel centres, as in RTK.
    """
    clamped = position.clamp(min=0).clamp_(max=max_index)
    inside = position.eq_(clamped)
    return clamped.int(), clamped.frac_(), inside
