"""A cone-beam scan in memory, as line integrals on an upright detector."""

from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor
from torch.nn import functional as F

from igrt.conebeam.arcs import Arc
from igrt.conebeam.dead_pixels import replace_dead_pixels
from igrt.conebeam.field_of_view import FieldOfView
from igrt.conebeam.virtual_detector import VirtualDetector
from igrt.core.hounsfield import WATER_PER_MM
from igrt.core.limits import check_size
from igrt.core.projection_values import detect_transmission
from igrt.core.projections import Detector, Projections, compute_line_integrals
from igrt.core.trajectory import Trajectory
from igrt.errors import IgrtError
from igrt.progress import Progress, ignore_progress

_PIXELS_PER_VOXEL = 1.5  # finer pixels only add noise and computation time
_SAMPLE_COUNT = 7  # odd, so that no two samples are from opposite angles


def get_grid_axes(grid: sitk.Image, device: torch.device) -> list[Tensor]:
    """Return the voxel positions along x, y and z, in mm."""
    geometry = zip(grid.GetSize(), grid.GetSpacing(), grid.GetOrigin(), strict=True)
    return [torch.arange(count, device=device) * spacing + origin for count, spacing, origin in geometry]


@dataclass(frozen=True, eq=False, kw_only=True)
class ConeBeamScan:
    views: Tensor
    """Line integrals ``[projection, v, u]``."""
    detector: Detector
    trajectory: Trajectory
    arc: Arc
    field: FieldOfView
    virtual_detector: VirtualDetector | None
    """What the projections were resampled onto, unless their geometry was ideal."""
    was_transmission: bool

    @classmethod
    def load(
        cls,
        stack: Projections,
        trajectory: Trajectory,
        voxel_mm: float,
        device: torch.device,
        progress: Progress = ignore_progress,
        water_per_mm: float = WATER_PER_MM,
    ) -> "ConeBeamScan":
        """Read all projections onto ``device``, with the pixels binned to suit ``voxel_mm``."""
        trajectory.check_count(stack.count)
        if stack.is_raw:
            stack = replace_dead_pixels(stack)
        field = FieldOfView.from_geometry(stack.detector, trajectory)
        detector, factors = _bin_detector(stack.detector, trajectory, voxel_mm)
        virtual = None if trajectory.is_ideal else VirtualDetector(detector, trajectory)
        if virtual:
            detector, trajectory = virtual.detector, virtual.trajectory
        arc = Arc.from_angles(trajectory.degrees)
        if field.is_half_fan and not arc.is_full:
            raise IgrtError(
                f"The detector or its collimation is offset, but the scan covers only {arc.length:.0f}°. "
                "A half fan needs a full rotation."
            )
        check_size((*detector.size, stack.count), "The scan")

        def read_view(source: Projections, index: int, extrapolation_per_mm: float | None) -> Tensor:
            view = _bin_views(torch.from_numpy(source.view(index))[None], factors)[0]
            return virtual.resample_view(view, index, extrapolation_per_mm) if virtual else view

        samples = np.array([read_view(stack, index, None).numpy() for index in stack.get_sample_indices(_SAMPLE_COUNT)])
        u_mm = detector.get_pixel_positions(0) + trajectory.offset_u_mm.mean()
        positions_mm = u_mm * np.mean(trajectory.source_mm / trajectory.detector_mm)
        was_transmission = not stack.is_raw and detect_transmission(samples, positions_mm, water_per_mm)
        line_integrals = compute_line_integrals(stack, 1) if was_transmission else stack
        views = torch.empty((stack.count, *detector.size[::-1]), device=device)
        for index in range(stack.count):
            progress(index / stack.count, "Reading the projections")
            views[index] = read_view(line_integrals, index, water_per_mm)
        return cls(
            views=views,
            detector=detector,
            trajectory=trajectory,
            arc=arc,
            field=field,
            virtual_detector=virtual,
            was_transmission=was_transmission,
        )

    def create_field_mask(self, grid: sitk.Image) -> Tensor:
        """Return ``[slice, y, x]``, true for the voxels of ``grid`` within the field of view."""
        return self.field.create_mask(*get_grid_axes(grid, self.views.device))

    def select_views(self, stride: int) -> "ConeBeamScan":
        """Return every ``stride``-th projection, and the last one of a short scan."""
        count = len(self.views)
        indices = np.unique(np.r_[0:count:stride, 0 if self.arc.is_full else count - 1])
        trajectory = self.trajectory.select_projections(indices)
        return replace(self, views=self.views[indices], trajectory=trajectory, arc=Arc.from_angles(trajectory.degrees))

    def bin_for_voxels(self, voxel_mm: float) -> "ConeBeamScan":
        """Return the scan with its pixels binned to suit ``voxel_mm``."""
        detector, factors = _bin_detector(self.detector, self.trajectory, voxel_mm)
        return replace(self, views=_bin_views(self.views, factors), detector=detector)


def _bin_detector(detector: Detector, trajectory: Trajectory, voxel_mm: float) -> tuple[Detector, list[int]]:
    """Return the binned detector, and the binning factors along u and v."""
    target_pixel_mm = voxel_mm * float(np.mean(trajectory.detector_mm / trajectory.source_mm)) / _PIXELS_PER_VOXEL
    size, pixel_mm = np.array(detector.size), np.array(detector.pixel_mm)
    factors = np.minimum(target_pixel_mm / pixel_mm + 1e-6, size / 8).astype(int).clip(1)
    origin_mm = detector.origin_mm + (size % factors // 2 + (factors - 1) / 2) * pixel_mm
    binned = Detector(
        size=tuple((size // factors).tolist()),
        pixel_mm=tuple((pixel_mm * factors).tolist()),
        origin_mm=tuple(origin_mm.tolist()),
    )
    return binned, factors.tolist()


def _bin_views(views: Tensor, factors: list[int]) -> Tensor:
    top, left = (count % factor // 2 for count, factor in zip(views.shape[1:], factors[::-1], strict=True))
    return views if factors == [1, 1] else F.avg_pool2d(views[:, top:, left:], factors[::-1])
