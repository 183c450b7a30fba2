"""Sequences of cone-beam projections of randomised chests, for training an interpolator."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor
from torch.nn import functional as F

from igrt.conebeam.projector import Projector
from igrt.conebeam.scan import get_grid_axes
from igrt.core.geometry import create_centred_grid, create_image_like
from igrt.core.hounsfield import WATER_PER_MM
from igrt.core.projections import Detector
from igrt.core.trajectory import Trajectory
from igrt.models.tensor_operations import resize_planes
from igrt.simulation.breathing import compute_depth
from igrt.training.datasets.random_anatomy import sample_log_uniform

SEQUENCE_SHAPE = (40, 64, 160)
STEPS_PER_GAP = 4
_OVERSAMPLING = 1.5
_PIXEL_MM_PER_DEGREE = 0.26  # approximately the scale of a chest at inference
_FIELD_MM = 400


@dataclass(frozen=True)
class Anatomy:
    density: Tensor
    """Relative to water, ``[slice, y, x]``."""
    extent_mm: np.ndarray
    """Along x, y and z."""

    @classmethod
    def from_image(cls, ct: sitk.Image) -> "Anatomy":
        ct = sitk.DICOMOrient(ct, "LPS")
        hu = torch.from_numpy(sitk.GetArrayFromImage(ct).astype(np.float32))
        return cls((hu / 1000 + 1).clamp(min=0), np.multiply(ct.GetSize(), ct.GetSpacing()))


def simulate_sequence(anatomy: Anatomy, rng: np.random.Generator, device: torch.device) -> Tensor:
    """Return noiseless line integrals ``[projection, v, u]``, with ``STEPS_PER_GAP`` projections in each gap."""
    projection_count, rows, columns = SEQUENCE_SHAPE
    has_breathing = rng.random() < 0.3
    is_narrow_gap = rng.random() < (0.9 if has_breathing else 0.2)
    gap_degrees = sample_log_uniform(
        rng, *((5, 28) if not is_narrow_gap else (0.7, 3.5) if has_breathing else (0.5, 5))
    )
    pixel_mm = max(
        gap_degrees * _PIXEL_MM_PER_DEGREE * sample_log_uniform(rng, 0.7, 1.4),
        rng.uniform(1.8 if has_breathing else 1.3, 2.9),
    )
    voxel_mm = float(np.clip(pixel_mm / 1.7, 1.6, 3))
    height_mm = rng.uniform(-90, -10) if has_breathing else rng.uniform(-1, 1) * max(150 - rows * pixel_mm / 3, 0)
    half_height_mm = abs(height_mm) * 0.2 + rows * pixel_mm * 0.4 + voxel_mm
    size = [round(mm / voxel_mm) for mm in (_FIELD_MM, 0.8 * _FIELD_MM, min(2 * half_height_mm, _FIELD_MM))]
    grid = create_centred_grid(size, (voxel_mm,) * 3, (0, 0, height_mm))
    body = _Body(anatomy, grid, rng)

    angles = rng.uniform(0, 360) + np.arange(projection_count) * gap_degrees / STEPS_PER_GAP * rng.choice([-1, 1])
    lateral_offset_mm = rng.uniform(-1, 1) * max((150 if has_breathing else 260) - columns * pixel_mm / 2, 30)
    trajectory = Trajectory.create_circular(angles, offset_u_mm=lateral_offset_mm)
    trajectory.offset_v_mm[:] = 1.5 * height_mm
    oversampled_size = (round(columns * _OVERSAMPLING), round(rows * _OVERSAMPLING))
    detector = Detector.create_centred(oversampled_size, (pixel_mm / _OVERSAMPLING,) * 2)
    period = rng.choice([12, 24, 40], p=[0.6, 0.3, 0.1])  # in projections
    depths = (
        compute_depth(np.arange(projection_count) / period).round(2) if has_breathing else np.zeros(projection_count)
    )
    projections = torch.empty((projection_count, *oversampled_size[::-1]), device=device)
    for depth in np.unique(depths):
        projector = Projector(
            create_image_like(body.compute_density(depth).numpy() * np.float32(WATER_PER_MM), grid), detector, device
        )
        for index in np.flatnonzero(depths == depth).tolist():
            projections[index] = projector.project_view(trajectory, index)
    return resize_planes(projections, (rows, columns))


class _Body:
    """The anatomy after a random deformation, with random inserts. Its breathing model is independent of ``Chest``."""

    def __init__(self, anatomy: Anatomy, grid: sitk.Image, rng: np.random.Generator) -> None:
        self._anatomy = anatomy
        self._rng = rng
        self._shape = grid.GetSize()[::-1]
        self._voxel_mm = grid.GetSpacing()[0]
        x, y, z = self._axes = get_grid_axes(grid, torch.device("cpu"))
        linear_map = np.diag(rng.uniform(0.88, 1.25, 3) * [rng.choice([-1, 1]), 1, 1]) + rng.normal(0, 0.04, (3, 3))
        if rng.random() >= 0.5:
            linear_map[2, :2] = 0  # without tilt, the ends of the CT stay horizontal
        coarse = torch.stack(
            torch.meshgrid(*(torch.linspace(axis[0], axis[-1], 6) for axis in (z, y, x)), indexing="ij")[::-1]
        )
        knots = torch.einsum("ij,jzyx->izyx", torch.from_numpy(linear_map).float(), coarse)
        knots += torch.from_numpy(rng.normal(0, 14, (3, 1, 1, 1))).float()
        knots[:2] += torch.from_numpy(rng.normal(0, rng.uniform(0, 7), (2, 1, 6, 6))).float()
        self._scale = torch.from_numpy(2 / anatomy.extent_mm).float()
        source = F.interpolate(knots[None], self._shape, mode="trilinear", align_corners=True)[0]
        self._source = source.permute(1, 2, 3, 0) * self._scale
        self._bone_gain = rng.uniform(-0.3, 0.8)
        self._density_gain = rng.uniform(0.85, 1.15)
        self._inserts = self._create_random_inserts()

        centre = rng.normal((0, -10), 10)
        radii = rng.uniform((105, 70), (150, 105))
        radius = torch.hypot((x - centre[0]) / radii[0], (y[:, None] - centre[1]) / radii[1])
        interior_weight = ((1 - radius) * rng.uniform(3, 12) + 0.5).clamp(0, 1)
        inferior_weight = ((rng.uniform(80, 160) - z) / rng.uniform(130, 260)).clamp(0, 1)[:, None, None]
        motion_mm = rng.triangular(3, 22, 28)
        self._axial_motion = inferior_weight * interior_weight * (motion_mm * self._scale[2])
        self._anterior_motion = (
            inferior_weight * (-y[:, None] / 90).clamp(0, 1) * (motion_mm * rng.uniform(0, 0.25) * self._scale[1])
        )

    def compute_density(self, depth: float) -> Tensor:
        """Return the relative density at the breathing amplitude ``depth``."""
        source = self._source
        if depth:
            source = source.clone()
            source[..., 1].add_(self._anterior_motion, alpha=depth)
            source[..., 2].add_(self._axial_motion, alpha=depth)
        volume = self._anatomy.density[None, None]
        density = F.grid_sample(volume, source[None], padding_mode="border", align_corners=False)[0, 0]
        # The ends of the CT do not move, as in a simulated scan.
        density *= self._source.abs().amax(-1) < 1
        return (density + (density - 1.1).relu() * self._bone_gain + self._inserts).mul_(self._density_gain)

    def _create_random_inserts(self) -> Tensor:
        """Return random spheres, rods and wires, from low contrast to metal, so that the network tracks any object."""
        rng = self._rng
        inserts = torch.zeros(self._shape)
        low, high = (float(self._axes[2][end]) for end in (0, -1))
        insert_count = rng.integers(1, 12)
        if rng.random() >= 0.6:
            return inserts
        for _ in range(insert_count):
            is_metal = rng.random() < 0.45
            radius = rng.uniform(1, 4) if is_metal else sample_log_uniform(rng, 3, 25)
            centre = rng.uniform((-110, -85, low), (110, 95, high))
            half_axis = rng.normal(0, (8, 8, 70) if rng.random() < 0.6 else 18, 3) * (rng.random() < 0.6) + 1e-3
            box = [
                slice(
                    *torch.searchsorted(
                        axis, torch.tensor([centre_mm - extent_mm, centre_mm + extent_mm]).float()
                    ).tolist()
                )
                for axis, centre_mm, extent_mm in zip(self._axes, centre, np.abs(half_axis) + radius + 3, strict=True)
            ]
            x, y, z = (axis[span] - centre_mm for axis, span, centre_mm in zip(self._axes, box, centre, strict=True))
            offsets = torch.stack(torch.meshgrid(z, y, x, indexing="ij")[::-1], -1)
            direction = torch.from_numpy(half_axis).float()
            distance = (
                offsets - (offsets @ direction / direction.square().sum()).clamp(-1, 1)[..., None] * direction
            ).norm(dim=-1)
            coverage = ((radius - distance) / self._voxel_mm + 0.5).clamp(0, 1)
            inserts[box[2], box[1], box[0]] += coverage * (rng.uniform(1.5, 5) if is_metal else rng.uniform(0.2, 0.9))
        return inserts
