"""Conversion of whole slices by a generator that is limited to one HU window, pixel size and crop size."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional as F

from igrt.conversion.network import map_dense_material
from igrt.conversion.paper_network import PIXEL_MM, PaperGenerator, denormalise_hu, normalise_hu
from igrt.core.hounsfield import AIR_HU, AIR_THRESHOLD_HU, BODY_THRESHOLD_HU, MIN_HU
from igrt.models.tensor_operations import resize_planes

_OVERLAP_RATIO = 0.3
_MAX_BATCH_PIXELS = 500_000


def convert_slice(network: PaperGenerator, mv: Tensor, pixel_mm: Sequence[float]) -> Tensor:
    """Return the MVCT slice ``mv`` converted to kV HU."""
    mv = mv.float().clamp(min=MIN_HU)
    shape = [max(round(count * mm / PIXEL_MM), 1) for count, mm in zip(mv.shape, pixel_mm, strict=True)]
    normalised = _resize_plane(normalise_hu(mv), shape)
    learned = denormalise_hu(_resize_plane(_run_tiled(network, normalised), mv.shape))
    # The window ends at about 200 HU in the MVCT. Outside the window, the result is derived from the MVCT values.
    smoothed = _smooth_plane(mv)
    dense_weight = torch.maximum((torch.minimum(mv, smoothed) - 170) / 80, (mv - 330) / 70).clamp(0, 1)
    air_weight = ((-520 - mv) / 80).clamp(0, 1)
    air = torch.where(torch.maximum(smoothed, mv - 100) < AIR_THRESHOLD_HU, AIR_HU, mv)
    return learned.lerp(map_dense_material(mv), dense_weight).lerp(air, air_weight)


def _run_tiled(network: PaperGenerator, plane: Tensor) -> Tensor:
    """Run ``network`` on one tile centred on the body if it fits, and otherwise blend overlapping tiles."""
    height, width = network.crop
    padded = F.pad(plane, (width, width, height, height), value=-1)
    body = (_smooth_plane(padded) > normalise_hu(torch.tensor(float(BODY_THRESHOLD_HU))).item()).cpu().numpy()
    if not body.any():
        return plane
    corners = product(_compute_tile_starts(body.any(1), height), _compute_tile_starts(body.any(0), width))
    boxes = [(slice(top, top + height), slice(left, left + width)) for top, left in corners]
    boxes = [box for box in boxes if body[box].any()]
    blend_window = torch.outer(
        *(torch.hann_window(side + 2, False, device=plane.device)[1:-1] + 1e-3 for side in network.crop)
    )
    weighted_sum = padded * 1e-12
    weights = torch.full_like(padded, 1e-12)
    batch_size = max(_MAX_BATCH_PIXELS // blend_window.numel(), 1)
    precision = next(network.parameters()).dtype
    for start in range(0, len(boxes), batch_size):
        batch_boxes = boxes[start : start + batch_size]
        tiles = network(torch.stack([padded[box] for box in batch_boxes])[:, None].to(precision))
        for box, tile in zip(batch_boxes, tiles, strict=True):
            weighted_sum[box] += tile[0] * blend_window
            weights[box] += blend_window
    return (weighted_sum / weights)[height:-height, width:-width]


def _compute_tile_starts(is_occupied: ArrayLike, tile_size: int) -> list[int]:
    first, last = np.flatnonzero(is_occupied)[[0, -1]] + (-4, 5)
    if (excess := last - first - tile_size) <= 0:
        return [int(first + excess // 2)]
    return (
        np.linspace(first, first + excess, math.ceil(excess / (tile_size * (1 - _OVERLAP_RATIO))) + 1)
        .astype(int)
        .tolist()
    )


def _smooth_plane(plane: Tensor) -> Tensor:
    return F.avg_pool2d(plane[None], 3, 1, 1, count_include_pad=False)[0]


def _resize_plane(plane: Tensor, shape: Sequence[int]) -> Tensor:
    return resize_planes(plane[None], shape, antialias=False)[0].clamp(-1, 1)
