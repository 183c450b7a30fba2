"""The MVCT image formation model, from kV HU. It runs on any device, for both simulation and training."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from igrt.conversion.calibration import interpolate_piecewise_linear
from igrt.core.hounsfield import AIR_HU, MIN_HU
from igrt.simulation import sinogram
from igrt.simulation.scanner import AxisArtefact, Scanner

_FWHM_PER_SD = 2.3548
# In 30 cm of Teflon (570 mm of water) the mean ray through the centre is this much longer than at the rim.
_TEFLON_PATH_CONTRAST_MM = 570 * (1 - 2 / math.pi)
_WATER_PATH_CONTRAST_MM = 300 * (1 - 2 / math.pi)
_CORE_SD_MM = 0.6


@dataclass(frozen=True)
class Acquisition:
    """The components of a scan, each ``(slice, y, x)`` in HU, which training and benchmarks use separately."""

    signal: Tensor
    drift: Tensor
    """The calibration error, which cannot be separated from anatomy in a single scan."""
    noise: Tensor
    field: Tensor
    """True inside the field of view; ``(y, x)``."""

    def compose_image(self) -> Tensor:
        return torch.where(self.field, self.signal + self.drift + self.noise, MIN_HU).clamp(min=MIN_HU)


def compute_slice_profile(source_z: np.ndarray, source_mm: float, scan_z: np.ndarray, scanner: Scanner) -> Tensor:
    """Return weights ``(scan slice, source slice)``. The profile's width includes the source slice thickness."""
    width = max(scanner.slice_profile_mm, scanner.slice_mm)
    sd = math.sqrt(max(width**2 - source_mm**2, 0)) / _FWHM_PER_SD
    offsets = np.linspace(-3, 3, 49)
    distance = scan_z[:, None, None] + sd * offsets - source_z[None, :, None]
    weights = np.clip(1 - np.abs(distance) / source_mm, 0, None) @ np.exp(-(offsets**2) / 2)
    return torch.from_numpy(weights / weights.sum(1, keepdims=True).clip(1e-9)).float()


def apply_slice_profile(profile: Tensor, source: Tensor) -> Tensor:
    """Return the scan slices. A scan slice that overlaps no source slice is air."""
    return torch.tensordot(profile, source - AIR_HU, dims=1) + AIR_HU


def blur(planes: Tensor, sd_pixels: float) -> Tensor:
    """Apply an in-plane Gaussian filter to ``(slice, y, x)``."""
    radius = math.ceil(3 * sd_pixels)
    if radius == 0:
        return planes
    taps = np.exp(-(np.arange(-radius, radius + 1) ** 2) / (2 * sd_pixels**2))
    planes = F.pad(planes[None], (radius,) * 4, mode="replicate")[0]
    for axis in (1, 2):
        length = planes.shape[axis] - 2 * radius
        total = torch.zeros_like(planes.narrow(axis, 0, length))
        for start, tap in enumerate(taps / taps.sum()):
            total.add_(planes.narrow(axis, start, length), alpha=float(tap))
        planes = total
    return planes


def simulate_acquisition(
    kv: Tensor,
    profile: Tensor,
    scanner: Scanner,
    generator: torch.Generator | None = None,
    beyond_mm: tuple[float, float] = (0, 0),
    first_index: int = 0,
) -> Acquisition:
    """Scan ``kv``, which lies on the scanner's in-plane grid, with the axis at its centre.

    ``beyond_mm`` is an (x, y) vector: the extra path length through anatomy outside the grid, such as the shoulders.
    It causes streaks in its direction. ``first_index`` is the index of the first slice in the whole scan.
    """
    signal = apply_slice_profile(profile, interpolate_piecewise_linear(kv.clamp(min=AIR_HU), scanner.response))
    signal = blur(signal, scanner.blur_mm / scanner.pixel_mm)
    density = (signal / 1000 + 1).clamp(min=0)
    paths = sinogram.compute_path_lengths(density, scanner.matrix * scanner.pixel_mm)
    mean_path_mm = sinogram.compute_mean_path_length(paths, scanner.matrix)
    axis = (torch.arange(scanner.matrix, device=kv.device) - (scanner.matrix - 1) / 2) * scanner.pixel_mm
    radius = torch.hypot(axis[:, None], axis[None, :])

    slice_mass = density.sum((1, 2), keepdim=True).clamp(min=1)
    slice_mean_path_mm = (mean_path_mm * density).sum((1, 2), keepdim=True) / slice_mass
    shallowness_mm = slice_mean_path_mm - mean_path_mm
    gain = scanner.shading * shallowness_mm / _TEFLON_PATH_CONTRAST_MM
    gain += scanner.truncation * torch.exp((radius - scanner.field_radius_mm).clamp(max=0) / 6)
    # Air reads -1024 in an empty slice, and scatter raises it to about -1000 near an object.
    air_offset = (MIN_HU - AIR_HU) * torch.exp(-mean_path_mm / 15) * (1 - density).clamp(min=0)
    signal = signal + air_offset + density * (1000 * gain)
    if scanner.axis_artefact:
        slice_indices = torch.arange(len(signal), device=kv.device) + first_index
        # The detector errors grow with attenuation, so empty slices have no artefact.
        signal += _simulate_axis_artefact(scanner.axis_artefact, axis, slice_indices) * (mean_path_mm / 80).clamp(max=1)
    return Acquisition(
        signal=signal,
        drift=density * (scanner.offset_hu + scanner.cupping_hu * shallowness_mm / _WATER_PATH_CONTRAST_MM),
        noise=sinogram.simulate_noise(sinogram.extend_paths(paths, beyond_mm), scanner, generator)
        + _simulate_rings(radius, scanner.rings_hu, generator),
        field=radius <= scanner.field_radius_mm,
    )


def _simulate_rings(radius_mm: Tensor, amplitude_hu: float, generator: torch.Generator | None) -> Tensor:
    """Return ring artefacts from fixed detector errors: strongest near the axis, and equal in every slice."""
    errors = torch.randn(200, generator=generator, device=radius_mm.device)
    position = (radius_mm / 1.2).clamp(max=len(errors) - 2)
    index = position.long()
    return torch.lerp(errors[index], errors[index + 1], position - index) * amplitude_hu * torch.exp(-radius_mm / 35)


def _simulate_axis_artefact(artefact: AxisArtefact, pixel_positions_mm: Tensor, slice_indices: Tensor) -> Tensor:
    x, y = pixel_positions_mm - artefact.position_mm[0], pixel_positions_mm[:, None] - artefact.position_mm[1]
    squared_radius = (x**2 + y**2) / artefact.width_mm**2
    static = artefact.spot_hu * torch.exp(-squared_radius / 2)
    static += artefact.core_hu * torch.exp(-(x**2 + y**2 - _CORE_SD_MM**2) / (2 * _CORE_SD_MM**2)).clamp(max=1)
    angle = torch.deg2rad(artefact.start_degrees + artefact.degrees_per_slice * slice_indices)[:, None, None]
    lobe_coordinate = (x * angle.cos() + y * angle.sin()) / artefact.width_mm
    return static + artefact.dipole_hu * lobe_coordinate * ((1 + squared_radius / 3) * 0.75) ** -2
