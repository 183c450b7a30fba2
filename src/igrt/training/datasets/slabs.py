"""Paired training slabs: a random object, scanned by a random scanner."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from igrt.core.hounsfield import AIR_HU, BODY_THRESHOLD_HU, PATIENT_RESPONSE, Response
from igrt.simulation.physics import apply_slice_profile, blur, compute_slice_profile, simulate_acquisition
from igrt.simulation.scanner import AxisArtefact, Scanner
from igrt.training.datasets.random_anatomy import Canvas, sample_log_uniform
from igrt.training.datasets.target_scans import TargetScan

SLAB_SHAPE = (12, 320, 320)
NOISE_RANGE_HU = (13.0, 95.0)
_SYNTHETIC_SLICE_MM = 1.5
_PLANNING_PIXEL_MM = 1.15
_SITE_PROBABILITY = 0.8


class SlabMaker:
    def __init__(self, scans: list[TargetScan], device: torch.device, site: Scanner | None = None) -> None:
        """If ``site`` is given, most slabs use its grid and noise. Its ``noise_hu`` is the SD in the body."""
        self._device = device
        self._site = site
        self._scans = [(torch.from_numpy(scan.hu).to(device), scan.spacing) for scan in scans]
        # The square root of the volume favours large scans without letting them dominate.
        weights = np.array([(scan.hu > BODY_THRESHOLD_HU).sum() * np.prod(scan.spacing) for scan in scans]) ** 0.5
        self._scan_probabilities = weights / weights.sum()

    def make_slab(self, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """Return an MVCT slab, its kV target, and the loss weight of each voxel."""
        kind = rng.choice(["real", "body", "phantom"], p=[0.78, 0.07, 0.15])
        scanner = _sample_scanner(rng, is_real=kind == "real")
        noise_sd = sample_log_uniform(rng, *(NOISE_RANGE_HU if rng.random() < 0.5 else (18, 42)))
        if self._site is not None and rng.random() < _SITE_PROBABILITY:
            scanner = _match_site(scanner, self._site, rng)
            noise_sd = self._site.noise_hu * sample_log_uniform(rng, 0.7, 1.4)
        scan_z = (np.arange(SLAB_SHAPE[0]) - (SLAB_SHAPE[0] - 1) / 2) * scanner.slice_mm
        depth_mm = 2 * (scan_z[-1] + scanner.slice_profile_mm)
        if kind == "real":
            hu, source_mm = self._sample_real_block(depth_mm, scanner.pixel_mm, rng)
        else:
            source_mm = _SYNTHETIC_SLICE_MM
            hu = torch.empty((math.ceil(depth_mm / source_mm), *SLAB_SHAPE[1:]), device=self._device)
        canvas = Canvas(hu, source_mm, scanner.pixel_mm, rng)
        if kind == "body":
            canvas.paint_body()
        elif kind == "phantom":
            canvas.paint_uniform_phantom()
        for probability, add_objects in (
            (0 if kind == "phantom" else 0.15, canvas.add_vessels_and_septa),
            (0.7 if kind == "phantom" else 0.35, canvas.add_lesions),
            (0.08, canvas.add_metal),
            (0.2, canvas.add_couch_and_mask),
        ):
            if rng.random() < probability:
                add_objects()

        source_z = (np.arange(len(hu)) - (len(hu) - 1) / 2) * source_mm
        profile = compute_slice_profile(source_z, source_mm, scan_z, scanner).to(self._device, non_blocking=True)
        beyond_mm = rng.normal(0, 110, 2) * (rng.random() < 0.35)
        scan = simulate_acquisition(canvas.hu, profile, scanner, beyond_mm=(beyond_mm[0], beyond_mm[1]))
        # The target keeps the HU drift. Inferring the drift from the anatomy would hallucinate contrast.
        target = torch.where(scan.field, apply_slice_profile(profile, canvas.hu) + scan.drift, AIR_HU)
        body = scan.signal > BODY_THRESHOLD_HU
        simulated_sd = (((scan.noise * body) ** 2).sum() / body.sum().clamp(min=1)).sqrt().clamp(min=10)
        # In a noisy scan a small lesion cannot be told from noise, so emphasising it would teach false spots.
        emphasis = torch.tensordot(profile, canvas.emphasis, dims=1) * min(32 / noise_sd, 1) ** 3
        return (
            replace(scan, noise=scan.noise * (noise_sd / simulated_sd)).compose_image(),
            target.clamp(min=AIR_HU),
            # Without the second factor the noisiest slabs, which are rare in the clinic, would dominate the loss.
            (1 + emphasis) * (30 / noise_sd) ** 0.75,
        )

    def _sample_real_block(self, depth_mm: float, pixel_mm: float, rng: np.random.Generator) -> tuple[Tensor, float]:
        """Return a randomly rotated, scaled and translated part of a real scan, and its slice spacing."""
        hu, spacing = self._scans[rng.choice(len(self._scans), p=self._scan_probabilities)]
        if spacing[0] <= 1.2 and rng.random() < 0.3:  # thin slices allow coronal and sagittal sections
            order = (1, 0, 2) if rng.random() < 0.5 else (2, 0, 1)
            hu, spacing = hu.permute(order), tuple(spacing[axis] for axis in order)
        source_mm = spacing[0] * rng.uniform(0.8, 1.4)
        slice_count = math.ceil(depth_mm / source_mm) + 1
        first_slice = rng.integers(max(len(hu) - slice_count, 0) + 1)
        indices = np.pad(np.arange(len(hu)), (0, slice_count), mode="reflect")[first_slice : first_slice + slice_count]
        block = hu[torch.from_numpy(indices).to(self._device, non_blocking=True)]

        angle = rng.uniform(0, 2 * math.pi)
        rotation = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        # A coarse scan is shrunk until its detail is as fine as a planning CT's.
        zoom = sample_log_uniform(rng, 0.8, 1.25) * rng.uniform(0.93, 1.07, 2) * max(spacing[2] / _PLANNING_PIXEL_MM, 1)
        extent_mm = np.array([hu.shape[2] * spacing[2], hu.shape[1] * spacing[1]])
        linear = rotation * zoom * SLAB_SHAPE[1] * pixel_mm / extent_mm[:, None]
        affine = torch.from_numpy(np.c_[linear, rng.uniform(-0.2, 0.2, 2)]).float().to(self._device, non_blocking=True)
        grid = F.affine_grid(affine[None], [1, 1, *SLAB_SHAPE[1:]], align_corners=False)
        # Reflection padding avoids an unrealistically sharp skin edge where a scan is cropped through the body.
        block = F.grid_sample(block[None], grid, "bicubic", "reflection", align_corners=False)[0]
        block = blur(block, rng.triangular(0.1, 0.45, 0.9) / pixel_mm)  # planning CTs use soft kernels
        # Cadavers and old scanners show less contrast between fat and muscle than patients do.
        block += (rng.triangular(-0.1, 0, 0.3) * block + rng.normal(0, 4)) * torch.exp(-(((block + 30) / 130) ** 4))
        if rng.random() < 0.5:  # older patients have less dense bone
            block -= (block - 70).relu() * rng.uniform(0, 0.45) * torch.exp(-block.relu() / 2000)
        return block.clamp(min=AIR_HU), source_mm


def _sample_scanner(rng: np.random.Generator, is_real: bool) -> Scanner:
    pixel_mm = rng.uniform(0.7, 0.82) if rng.random() < 0.8 else sample_log_uniform(rng, 0.55, 1.6)
    is_iterative = rng.random() < 0.25
    slice_mm = rng.uniform(1, 6)
    profile_mm = max(slice_mm, rng.uniform(2.5, 6.7) if rng.random() < 0.5 else 4.1)
    return Scanner(
        pixel_mm=pixel_mm,
        matrix=SLAB_SHAPE[1],
        field_radius_mm=SLAB_SHAPE[1] * pixel_mm * (rng.uniform(0.3, 0.5) if rng.random() < 0.15 else 0.75),
        slice_mm=slice_mm,
        slice_profile_mm=profile_mm,
        blur_mm=rng.triangular(0.4, 0.6, 0.8),
        response=_sample_response(rng, has_plateau=rng.random() < (0.9 if is_real else 0.5)),
        offset_hu=float(np.clip(rng.normal(0, 4 if rng.random() < 0.6 else 14), -35, 35)),
        cupping_hu=rng.normal(0, 5) if rng.random() < 0.85 else rng.uniform(0, 50),
        shading=rng.normal(0.018, 0.012),
        truncation=rng.triangular(0, 0.04, 0.08),
        rings_hu=rng.exponential(4),
        axis_artefact=_sample_axis_artefact(rng) if rng.random() < 0.4 else None,
        noise_peak=rng.uniform(0.07, 0.16) if is_iterative else rng.uniform(0.15, 0.32),
        noise_floor=rng.uniform(0, 2 if is_iterative else 0.5),
        slice_correlation=rng.uniform(0, 0.45 if slice_mm > 2.5 else 0.75),
        views=int(rng.choice([200, 300, 400])),
    )


def _sample_axis_artefact(rng: np.random.Generator) -> AxisArtefact:
    """Return an artefact that the network can tell from anatomy. A strong static spot would resemble a vessel."""
    x_mm, y_mm = rng.uniform(-40, 40, 2).tolist()
    return AxisArtefact(
        core_hu=rng.uniform(-220, 20),
        spot_hu=rng.uniform(-10, 30),
        dipole_hu=rng.uniform(0, 130),
        width_mm=rng.uniform(1.5, 4),
        start_degrees=rng.uniform(0, 360),
        degrees_per_slice=float(rng.choice([180, 180, 90, -90])),
        position_mm=(x_mm, y_mm),
    )


def _sample_response(rng: np.random.Generator, has_plateau: bool) -> Response:
    """Return the measured HU response with random variation. Only patients show its plateau."""
    fat_offset_hu, bone_gain = rng.normal(0, 4), rng.normal(1, 0.02)
    return tuple(
        (kv, mv + fat_offset_hu if kv == -100 else mv * bone_gain if 400 <= kv <= 2200 else mv)
        for kv, mv in PATIENT_RESPONSE
        if has_plateau or kv != 192
    )


def _match_site(scanner: Scanner, site: Scanner, rng: np.random.Generator) -> Scanner:
    return replace(
        scanner,
        pixel_mm=site.pixel_mm,
        field_radius_mm=scanner.field_radius_mm * site.pixel_mm / scanner.pixel_mm,
        slice_mm=site.slice_mm,
        noise_peak=min(site.noise_peak * rng.uniform(0.85, 1.15), 0.5),
        noise_floor=site.noise_floor * rng.uniform(0.5, 1.2),
        slice_correlation=site.slice_correlation * rng.uniform(0.8, 1),
    )
