"""Resampling, warping and smoothing of tensors. The last axes are ``[slice, y, x]``."""

from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F


def resize_planes(planes: Tensor, shape: Sequence[int], mode: str = "bicubic", antialias: bool = True) -> Tensor:
    """Resample ``[plane, y, x]`` to ``shape`` over the same extent."""
    if tuple(shape) == planes.shape[1:]:
        return planes
    return F.interpolate(planes[None], list(shape), mode=mode, antialias=antialias)[0]


def resize_volumes(volumes: Tensor, shape: Sequence[int]) -> Tensor:
    """Resample ``[..., slice, y, x]`` to ``shape`` over the same extent."""
    if tuple(volumes.shape[-3:]) == tuple(shape):
        return volumes
    channels = volumes.reshape(1, -1, *volumes.shape[-3:])
    mode = "area" if shape[-1] < volumes.shape[-1] else "trilinear"
    return F.interpolate(channels, list(shape), mode=mode).view(*volumes.shape[:-3], *shape)


def warp_volume(volumes: Tensor, displacement: Tensor) -> Tensor:
    """Return ``volumes`` sampled at each voxel's position plus ``displacement``.

    ``displacement`` is ``[x or y or z, slice, y, x]`` at any resolution, in units where the volume spans -1 to 1.
    """
    shape = volumes.shape[-3:]
    points = resize_volumes(displacement, shape).permute(1, 2, 3, 0).contiguous()
    for axis, count in enumerate(shape):
        centres = torch.linspace(1 / count - 1, 1 - 1 / count, count, device=volumes.device)
        points[..., 2 - axis] += centres.view(-1, *[1] * (2 - axis))
    batch_size = len(points) if volumes.is_cpu else 1  # on a CPU, grid_sample parallelises only over the batch
    sources = volumes.reshape(1, -1, *shape).expand(batch_size, -1, *shape)
    warped = F.grid_sample(sources, points.unflatten(0, (batch_size, -1)), padding_mode="border", align_corners=False)
    return warped.transpose(0, 1).reshape(volumes.shape)


def invert_displacement(displacement: Tensor) -> Tensor:
    """Return the approximate inverse field, by fixed-point iteration."""
    inverse = -displacement
    for _ in range(2):
        inverse = -warp_volume(displacement, inverse)
    return inverse


def blur_planes(planes: Tensor, sds: Sequence[float]) -> Tensor:
    """Apply a Gaussian filter to the last two axes. ``sds`` are their SDs in pixels; the second may be 0."""
    if sds[1]:
        planes = planes @ _get_gaussian_matrix(planes.shape[-1], sds[1], planes.device)
    return _get_gaussian_matrix(planes.shape[-2], sds[0], planes.device).T @ planes


@lru_cache(maxsize=8)
def _get_gaussian_matrix(size: int, sd: float, device: torch.device) -> Tensor:
    indices = torch.arange(size, device=device)
    kernel = torch.exp(-((indices[:, None] - indices) ** 2) / (2 * sd**2))
    kernel = torch.where(kernel > 1e-4, kernel, 0)  # subnormal numbers are slow to multiply
    return kernel / kernel.sum(0)


def denoise_total_variation(volume: Tensor, weight: float, iteration_count: int = 12) -> Tensor:
    """Remove streaks and keep edges, by projected gradient on the dual problem. ``weight`` is in the volume's units."""
    dual = volume.new_zeros((3, *volume.shape))
    components = [component.narrow(axis, 0, volume.shape[axis] - 1) for axis, component in enumerate(dual)]
    denoised = volume
    for _ in range(iteration_count):
        for axis, component in enumerate(components):
            component.add_(denoised.diff(dim=axis), alpha=1 / 7)
        dual /= dual.square().sum(0).sqrt_().div_(weight).clamp_(min=1)
        denoised = volume + dual.sum(0)
        for axis, component in enumerate(components):
            denoised.narrow(axis, 1, component.shape[axis]).sub_(component)
    return denoised


def blur_volume(volume: Tensor, sds: Sequence[float]) -> Tensor:
    """Apply a Gaussian filter to the last three axes. ``sds`` are their SDs in voxels, and may be 0."""
    for axis, sd in zip((-3, -2, -1), sds, strict=True):
        if sd > 0.2:
            kernel = _get_gaussian_matrix(volume.shape[axis], sd, volume.device)
            volume = (volume.movedim(axis, -1) @ kernel).movedim(-1, axis)
    return volume
