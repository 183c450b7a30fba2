"""Augmented patches of labelled scans, as a planning CT, a raw MVCT or a converted one would show them."""

import math

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional as F

from igrt.conversion.calibration import interpolate_piecewise_linear
from igrt.core.hounsfield import AIR_HU, BODY_THRESHOLD_HU, PATIENT_RESPONSE
from igrt.models.tensor_operations import blur_volume
from igrt.segmentation.network import MIRRORED_CHANNELS, STRUCTURES, VOXEL_MM
from igrt.training.datasets.labelled_scans import LabelledScan

_CORD_CHANNELS = [STRUCTURES.index("SpinalCord"), STRUCTURES.index("Esophagus")]


class PatchSampler:
    """Holds one scan on the device."""

    def __init__(self, scan: LabelledScan, device: torch.device) -> None:
        self._device = device
        self._hu = torch.from_numpy(scan.hu).to(device)
        self._labels = torch.from_numpy(scan.labels).to(device)
        self._extent_mm = np.array(scan.spacing) * scan.hu.shape
        anchors = (np.isin(scan.labels, (1, 2)), scan.labels > 0, scan.hu > BODY_THRESHOLD_HU, scan.labels == 0)
        anchor = anchors[0] if scan.is_known[:2].all() and anchors[0].any() else next(filter(np.any, anchors[1:]))
        self._centre_mm = (np.argwhere(anchor).mean(0) + 0.5) * scan.spacing
        self._is_headless = not scan.labels.any()
        # Clinicians stop drawing the cord and the oesophagus at an arbitrary slice, so lower slices are unknown.
        first_slices = np.where(scan.is_known, 0, np.inf)
        for channel in _CORD_CHANNELS:
            if (is_drawn := (scan.labels == channel + 1).any((1, 2))).any():
                first_slices[channel] = max(is_drawn.argmax() - 8, 0)
        self._lowest_known = self._upload(first_slices / len(scan.hu) * 2 - 1).view(-1, 1, 1, 1)

    def sample_patch(self, shape: tuple[int, ...], rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """Return HU ``shape``, and the soft labels and loss mask, both ``(structure, *shape)``."""
        is_mirrored = rng.random() < 0.5
        points = self._sample_points(shape, is_mirrored, rng)
        channels = torch.arange(1, len(STRUCTURES) + 1, device=self._device, dtype=torch.uint8).view(-1, 1, 1, 1)
        source = torch.cat([self._hu[None].clamp(AIR_HU, 3000).float() - AIR_HU, self._labels == channels])
        sampled = F.grid_sample(source[None], points[None], padding_mode="zeros", align_corners=False)[0]
        # A half-voxel margin excludes the end slices, which interpolation has mixed with air.
        is_scanned = points[..., 2].abs() < 1 - 1 / len(self._hu)
        if rng.random() < 0.45:  # a short treatment-day scan
            length = int(rng.integers(12, shape[0]))
            first = int(rng.integers(shape[0] - length + 1))
            is_scanned[:first] = is_scanned[first + length :] = False
        hu = torch.where(is_scanned, _augment_intensity(sampled[0] + AIR_HU, rng), torch.nan)
        labels, mask = sampled[1:], is_scanned & (points[..., 2] >= self._lowest_known)
        if is_mirrored:
            labels, mask = (torch.stack([each[index] for index in MIRRORED_CHANNELS]) for each in (labels, mask))
        return hu, labels, mask

    def _sample_points(self, shape: tuple[int, ...], is_mirrored: bool, rng: np.random.Generator) -> Tensor:
        """Return the sampling grid of a random affine and elastic transform."""
        spread_mm = (25, 60, 60) if self._is_headless else (25, 14, 12)
        centre_mm = self._centre_mm + rng.normal((-10, 0, 0), spread_mm)
        if rng.random() < 0.2 or self._is_headless:
            centre_mm[0] = rng.uniform(0, self._extent_mm[0])
            centre_mm[2] += rng.normal(0, 50)
        rotation = Rotation.from_rotvec(rng.normal(0, (0.13, 0.06, 0.12)) * (2 if rng.random() < 0.1 else 1))
        scale = np.exp(rng.normal(0, 0.07) + rng.normal(0, 0.04, 3)) * (1, 1, -1 if is_mirrored else 1)
        linear = rotation.as_matrix() * scale * np.array(shape) * VOXEL_MM / self._extent_mm[:, None]
        affine = np.c_[linear[::-1, ::-1], (2 * centre_mm / self._extent_mm - 1)[::-1]]
        # The affine transform is applied to the coarse knots, because linear interpolation reproduces it exactly.
        axes = [np.linspace(1 / size - 1, 1 - 1 / size, count) for size, count in zip(shape, (6, 8, 7), strict=True)]
        knots = np.stack(np.meshgrid(*axes, indexing="ij")[::-1], -1) @ affine[:, :3].T + affine[:, 3]
        knots += rng.normal(0, rng.uniform(0, 3.5), knots.shape) * 2 / self._extent_mm[::-1]
        field = F.interpolate(self._upload(knots).movedim(-1, 0)[None], shape, mode="trilinear", align_corners=True)
        return field[0].movedim(0, -1)

    def _upload(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).float().to(self._device, non_blocking=True)


def _augment_intensity(hu: Tensor, rng: np.random.Generator) -> Tensor:
    if rng.random() < 0.3:  # no contrast agent
        hu = hu - (hu - 55).relu() * rng.uniform(0.3, 0.8) * torch.exp(-((hu / 220) ** 4))
    is_raw_mvct = rng.random() < 0.35
    if is_raw_mvct:
        hu = interpolate_piecewise_linear(hu, PATIENT_RESPONSE)
    if rng.random() < 0.3:
        hu = hu + (hu - blur_volume(hu, (0.8, 1, 1))) * rng.uniform(0, 0.8)
    elif rng.random() < 0.7:
        in_plane_sd = rng.uniform(0, 0.7)
        hu = blur_volume(hu, (rng.uniform(0, 1), in_plane_sd, in_plane_sd))
    offset_hu = rng.uniform(-140, 60) if is_raw_mvct and rng.random() < 0.25 else rng.normal(0, 10)
    offset = offset_hu + _sample_smooth_noise(hu, (4, 6, 5)) * rng.uniform(0, 10)
    hu = hu * math.exp(rng.normal(0, 0.06)) + (hu / 1000 + 1).clamp(max=1) * offset
    hu = hu + torch.randn_like(hu) * rng.uniform(0, 14)
    if rng.random() < 0.4:  # the training scans have no couch, head rest or mask
        shell = torch.exp(-((_sample_smooth_noise(hu, (2, 8, 7)) / rng.uniform(0.03, 0.15)) ** 2).clamp(max=30))
        is_outside = blur_volume(hu, (0, 3, 3)) < -650
        hu = torch.maximum(hu, AIR_HU + (shell * rng.uniform(100, 1000) + rng.uniform(0, 100)) * is_outside)
    return hu.clamp(min=AIR_HU)


def _sample_smooth_noise(like: Tensor, knot_shape: tuple[int, ...]) -> Tensor:
    return F.interpolate(torch.randn((1, 1, *knot_shape), device=like.device), like.shape, mode="trilinear")[0, 0]
