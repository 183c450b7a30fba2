"""MVCT noise, generated for each ray of the sinogram, and then filtered and back-projected.

Tensors are ``(slice, y, x)`` images on a square grid centred on the axis, or ``(slice, projection, detector)``
sinograms over 180 degrees whose detector spans the grid's diagonal.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from igrt.models.tensor_operations import resize_planes
from igrt.simulation.scanner import Scanner

# SD grows by this much per mm of water crossed: 21 HU in a neck, 36 in 30 cm of water, 81 in 30 cm of Teflon.
_NOISE_GROWTH_PER_MM = 0.003
_REFERENCE_PATH_MM = 300.0
_DETECTOR_PITCH_MM = 0.74
_OVERSAMPLING = 4
_COARSE_SIZE = 64
_COARSE_VIEWS = 48


def compute_path_lengths(density: Tensor, width_mm: float) -> Tensor:
    """Return each ray's water-equivalent length in mm. Noise and shading vary slowly, so the sinogram is coarse."""
    coarse = F.adaptive_avg_pool2d(density, _COARSE_SIZE)
    sample_count = round(_COARSE_SIZE * math.sqrt(2))
    steps = _compute_cell_centres(sample_count, density.device) * math.sqrt(2)
    cos, sin = (component[:, None, None] for component in _compute_view_directions(_COARSE_VIEWS, density.device))
    lateral, depth = steps[None, :, None], steps[None, None, :]
    rays = torch.stack([lateral * cos - depth * sin, lateral * sin + depth * cos], dim=-1)
    sampled = F.grid_sample(coarse[None], rays.flatten(0, 1)[None], align_corners=False)[0]
    return sampled.sum(-1).unflatten(1, (_COARSE_VIEWS, sample_count)) * (width_mm * math.sqrt(2) / sample_count)


def extend_paths(paths: Tensor, along_mm: tuple[float, float]) -> Tensor:
    """Lengthen rays parallel to the (x, y) vector ``along_mm`` by its length. Perpendicular rays are unchanged."""
    cos, sin = _compute_view_directions(paths.shape[1], paths.device)
    return paths + ((along_mm[1] * cos - along_mm[0] * sin) ** 2 / max(math.hypot(*along_mm), 1))[:, None]


def compute_mean_path_length(paths: Tensor, size: int) -> Tensor:
    """Return the mean length of the rays through each pixel."""
    oversampled = resize_planes(paths, (paths.shape[1], paths.shape[2] * _OVERSAMPLING), "bilinear", antialias=False)
    coarse_sums = _back_project(oversampled, _COARSE_SIZE)
    return resize_planes(coarse_sums, (size, size), "bilinear", antialias=False) / paths.shape[1]


def simulate_noise(paths: Tensor, scanner: Scanner, generator: torch.Generator | None) -> Tensor:
    """Return reconstructed noise in HU. Long rays are noisier, which causes streaks and more noise at the centre."""
    diagonal_mm = scanner.matrix * scanner.pixel_mm * math.sqrt(2)
    detector_count = 2 * math.ceil(diagonal_mm / _DETECTOR_PITCH_MM / 2)
    rays = torch.randn((len(paths), scanner.views, detector_count), generator=generator, device=paths.device)
    innovation_weight = math.sqrt(1 - scanner.slice_correlation**2)
    for index in range(1, len(rays)):
        rays[index].mul_(innovation_weight).add_(rays[index - 1], alpha=scanner.slice_correlation)
    lengths = resize_planes(paths, (scanner.views, detector_count), "bilinear", antialias=False)
    rays *= scanner.noise_hu * torch.exp(_NOISE_GROWTH_PER_MM * (lengths - _REFERENCE_PATH_MM))

    frequency = torch.fft.rfftfreq(detector_count, diagonal_mm / detector_count, device=paths.device)
    power = compute_noise_power(frequency, scanner)
    spectrum = torch.fft.rfft(rays) * (power / power.mean()).sqrt()
    filtered = torch.fft.irfft(spectrum, detector_count * _OVERSAMPLING) * _OVERSAMPLING
    return _back_project(filtered, scanner.matrix) / math.sqrt(scanner.views)


def compute_noise_power(frequency: Tensor, scanner: Scanner) -> Tensor:
    """Return the noise power spectrum of a filtered projection.

    Back-projection divides it by frequency, which gives an image spectrum with its peak at ``noise_peak``.
    """
    peak, floor = scanner.noise_peak, scanner.noise_floor * scanner.noise_peak
    return frequency * (frequency + floor) * torch.exp(-(frequency**2) / (2 * peak * (peak + floor)))


def _back_project(sinogram: Tensor, size: int) -> Tensor:
    """Return the sum over projections. All slices have the same rays, so one look-up adds a column of voxels."""
    slice_count, view_count, detector_count = sinogram.shape
    table = sinogram.flatten(1).T.contiguous()
    cos, sin = _compute_view_directions(view_count, sinogram.device)
    position = _compute_cell_centres(size, sinogram.device)[:, None] * (detector_count / 2 / math.sqrt(2))
    x_term = position * cos + detector_count / 2
    view_start = torch.arange(view_count, device=sinogram.device, dtype=torch.int32) * detector_count
    rows_per_batch = 8 if sinogram.device.type == "cpu" else size  # keeps the indices in the CPU cache
    rows = [
        F.embedding_bag(((y_term[:, None] + x_term).int() + view_start).flatten(0, 1), table, mode="sum")
        for y_term in (position * sin).split(rows_per_batch)
    ]
    return torch.cat(rows).T.reshape(slice_count, size, size)


def _compute_cell_centres(count: int, device: torch.device) -> Tensor:
    return (torch.arange(count, device=device) + 0.5) * (2 / count) - 1


def _compute_view_directions(view_count: int, device: torch.device) -> tuple[Tensor, Tensor]:
    angles = (_compute_cell_centres(view_count, device) + 1) * (math.pi / 2)
    return angles.cos(), angles.sin()
