"""Feldkamp-Davis-Kress (FDK) reconstruction: weighting, ramp filtering and back-projection."""

import math
from collections.abc import Callable

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor
from torch.nn import functional as F

from igrt.conebeam.backprojector import Backprojector
from igrt.conebeam.scan import ConeBeamScan
from igrt.conebeam.truncation import EXTRAPOLATION_MM, extrapolate_water_cylinder
from igrt.core.hounsfield import WATER_PER_MM
from igrt.core.projections import Detector
from igrt.progress import Progress, ignore_progress

type ViewProvider = Callable[[np.ndarray], Tensor]
"""Returns the projections ``[projection, v, u]`` at the given indices of a scan."""

_VIEWS_PER_BATCH = 12


class Fdk:
    def __init__(self, scan: ConeBeamScan, grid: sitk.Image, margin_mm: float = 0) -> None:
        """``margin_mm`` extends the reconstruction beyond the field of view, where values are approximate."""
        self._scan = scan
        field, trajectory = scan.field, scan.trajectory
        device = scan.views.device
        radius_mm = field.radius_mm + margin_mm + grid.GetSpacing()[0]
        self._backprojector = Backprojector(grid, radius_mm, field.height_mm + 4 * margin_mm, device)

        columns, rows = scan.detector.size
        pixel_mm = scan.detector.pixel_mm[0]
        self._extrapolated_columns = math.ceil(EXTRAPOLATION_MM / pixel_mm)
        self._padding = [self._extrapolated_columns, self._extrapolated_columns]
        if field.is_half_fan:
            # The filter spreads a half fan's rows to the unmeasured side, where back-projection needs them.
            asymmetry = sum(field.u_tangents)
            unmeasured_side = 0 if asymmetry > 0 else 1
            self._padding[unmeasured_side] += math.ceil(abs(asymmetry) * trajectory.detector_mm.max() / pixel_mm)
        origin_mm = (scan.detector.origin_mm[0] - self._padding[0] * pixel_mm, scan.detector.origin_mm[1])
        padded_detector = Detector((columns + sum(self._padding), rows), scan.detector.pixel_mm, origin_mm)
        self._u, self._v = (scan.views.new_tensor(padded_detector.get_pixel_positions(axis)) for axis in (0, 1))

        # After filtering, only the columns onto which the volume projects are kept.
        u_mm = padded_detector.get_pixel_positions(0)
        max_u_mm = math.tan(math.asin(min(radius_mm / field.source_mm, 0.9))) * trajectory.detector_mm.max()
        kept = np.flatnonzero(
            np.abs(u_mm + trajectory.offset_u_mm.mean()) <= max_u_mm + np.ptp(trajectory.offset_u_mm) + 2 * pixel_mm
        )
        self._kept_columns = slice(kept[0], kept[-1] + 1)
        self._cropped_detector = Detector((len(kept), rows), padded_detector.pixel_mm, (u_mm[kept[0]], origin_mm[1]))
        self._fft_length = 128 * math.ceil(2 * max(kept[-1], padded_detector.size[0] - kept[0]) / 128)
        distance = torch.fft.fftfreq(self._fft_length, 1 / self._fft_length, device=device).round()
        ram_lak_kernel = torch.where(distance == 0, 0.25, -(distance % 2) / (math.pi * distance) ** 2)
        self._ramp = torch.fft.rfft(ram_lak_kernel).real / pixel_mm

    def __call__(
        self,
        get_views: ViewProvider | None = None,
        indices: np.ndarray | None = None,
        is_partial_sum: bool = False,
        is_residual: bool = False,
        progress: Progress = ignore_progress,
    ) -> Tensor:
        """Return attenuation per mm ``[slice, y, x]``.

        Args:
            get_views: The source of the projections. By default, the measured ones.
            indices: The projections to use. By default, all.
            is_partial_sum: Keep the angular weights of the whole scan, so that the results of disjoint ``indices``
                add up. Otherwise, ``indices`` are weighted to cover the whole arc.
            is_residual: The projections are differences, so pad them with zeros instead of correcting truncation.
            progress: Called with the fraction done and the current step.
        """
        scan = self._scan
        all_indices = np.arange(len(scan.views))
        if indices is None:
            indices = all_indices
        if is_partial_sum:
            angular_weights = scan.arc.compute_angular_weights(all_indices)[indices]
        else:
            angular_weights = scan.arc.compute_angular_weights(indices)
        geometry = scan.trajectory.upright_table
        accumulator = self._backprojector.create_accumulator()
        for start in range(0, len(indices), _VIEWS_PER_BATCH):
            progress(start / len(indices), "Reconstructing")
            batch = slice(start, start + _VIEWS_PER_BATCH)
            batch_indices = indices[batch]
            batch_geometry = geometry[batch_indices]
            views = scan.views[batch_indices.tolist()] if get_views is None else get_views(batch_indices)
            views = F.pad(views, self._padding) if is_residual else self._correct_truncation(views)
            views *= self._compute_ray_weights(batch_geometry, scan.arc.degrees[batch_indices], angular_weights[batch])
            filtered = torch.fft.irfft(torch.fft.rfft(views, self._fft_length).mul_(self._ramp), self._fft_length)
            cropped = filtered[..., self._kept_columns].contiguous()
            self._backprojector.add_views(accumulator, cropped, self._cropped_detector, batch_geometry)
        return self._backprojector.to_volume(accumulator)

    def _correct_truncation(self, views: Tensor) -> Tensor:
        """Return ``views`` padded by water-cylinder extrapolation."""
        padded = F.pad(views, self._padding)
        trajectory = self._scan.trajectory
        column_count = self._extrapolated_columns
        step_mm = self._scan.detector.pixel_mm[0] * trajectory.source_mm[0] / trajectory.detector_mm[0]
        distance_mm = torch.arange(1, column_count + 1, device=views.device) * step_mm
        tails = extrapolate_water_cylinder(views[..., [0, -1], None], distance_mm, column_count * step_mm, WATER_PER_MM)
        start, stop = self._padding[0], padded.shape[2] - self._padding[1]
        padded[..., start - column_count : start] = tails[..., 0, :].flip(-1)
        padded[..., stop : stop + column_count] = tails[..., 1, :]
        return padded

    def _compute_ray_weights(self, geometry: np.ndarray, degrees: np.ndarray, angular_weights: np.ndarray) -> Tensor:
        """Return the product of each ray's cosine weight, angular weight and redundancy weight."""
        _, _, detector_mm, offset_u, offset_v, _ = self._u.new_tensor(geometry).T[..., None, None]
        u_tangents = (self._u + offset_u) / detector_mm
        v_tangents = (self._v[:, None] + offset_v) / detector_mm
        fan_angle = u_tangents.atan()
        field, arc = self._scan.field, self._scan.arc
        if not arc.is_full:  # Parker weights
            gantry_angle = self._u.new_tensor(np.radians(degrees))[:, None, None]
            overscan = math.radians(arc.length - 180)
            redundancy = _compute_taper(gantry_angle / (overscan + 2 * fan_angle).clamp(min=1e-6))
            remaining_angle = math.pi + overscan - gantry_angle
            redundancy *= _compute_taper(remaining_angle / (overscan - 2 * fan_angle).clamp(min=1e-6))
        elif field.is_half_fan:  # Wang weights
            overlap = math.copysign(math.atan(min(map(abs, field.u_tangents))), sum(field.u_tangents))
            redundancy = _compute_taper((fan_angle / overlap + 1) / 2)
        else:
            redundancy = torch.full_like(fan_angle, 0.5)
        cosine = (1 + u_tangents**2 + v_tangents**2).rsqrt_()
        return cosine.mul_(redundancy * self._u.new_tensor(angular_weights)[:, None, None])


def _compute_taper(position: Tensor) -> Tensor:
    """Return a squared sine that rises from 0 to 1 as ``position`` does."""
    return (position.clamp(0, 1) * (math.pi / 2)).sin() ** 2
