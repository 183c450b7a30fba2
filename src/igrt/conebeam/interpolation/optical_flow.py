"""Compensation of large breathing motion between two projections, by pyramidal Lucas-Kanade optical flow."""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

from igrt.models.tensor_operations import blur_planes, resize_planes

_PYRAMID_COLUMNS = (32, 64, 128)
_ITERATIONS_PER_LEVEL = 3
_WINDOW_SD_PIXELS = 3.5  # at each pyramid level
_MAX_RESIDUAL_RATIO = 0.5  # of the difference's variance, relative to no motion or to motion along u only


def compensate_motion(pair: Tensor, ratio: float) -> Tensor | None:
    """Return both projections warped to ``ratio``, or None unless motion along v explains most of their difference."""
    rows, columns = pair.shape[1:]
    if columns < _PYRAMID_COLUMNS[0] or not 0.25 < rows / columns < 4:
        return None
    finest = resize_planes(pair, (round(_PYRAMID_COLUMNS[-1] * rows / columns), _PYRAMID_COLUMNS[-1]))
    flow = pair.new_zeros((2, 2, 2))
    for level_columns in _PYRAMID_COLUMNS:
        level = resize_planes(finest, (round(level_columns * rows / columns), level_columns))
        flow = _refine_flow(level, resize_planes(flow, level.shape[1:]), ratio)
    u_residual, v_residual = (
        _warp_pair(finest, flow * axis_mask.view(2, 1, 1), ratio).diff(dim=0).var() for axis_mask in torch.eye(2)
    )
    if v_residual >= _MAX_RESIDUAL_RATIO * min(finest.diff(dim=0).var(), u_residual):
        return None
    return _warp_pair(pair, resize_planes(flow, pair.shape[1:]), ratio, "bicubic")


def _refine_flow(pair: Tensor, flow: Tensor, ratio: float) -> Tensor:
    """Return the Lucas-Kanade flow ``[u or v, row, column]``, in units where the detector spans -1 to 1."""
    spacing = [2 / count for count in pair.shape[1:]]
    for _ in range(_ITERATIONS_PER_LEVEL):
        first, second = _warp_pair(pair, flow, ratio)
        gradient_v, gradient_u = torch.gradient((first + second) / 2, spacing=spacing)
        # Solving for the total flow instead of an increment keeps the result smooth.
        target = first - second + gradient_u * flow[0] + gradient_v * flow[1]
        structure_tensor = [gradient_u * gradient_u, gradient_u * gradient_v, gradient_v * gradient_v]
        terms = torch.stack([*structure_tensor, gradient_u * target, gradient_v * target])
        uu, uv, vv, u, v = blur_planes(terms, (_WINDOW_SD_PIXELS, _WINDOW_SD_PIXELS))
        damping = 1e-3 * (uu + vv).mean() + 1e-30
        uu, vv = uu + damping, vv + damping
        flow = torch.stack([vv * u - uv * v, uu * v - uv * u]) / (uu * vv - uv * uv).clamp(min=1e-30)
    return flow


def _warp_pair(pair: Tensor, flow: Tensor, ratio: float, mode: str = "bilinear") -> Tensor:
    flow_scales = torch.tensor([-ratio, 1 - ratio]).view(2, 1, 1, 1)
    points = torch.addcmul(_get_identity_grid(*pair.shape[1:]), flow_scales, flow)
    return F.grid_sample(pair[:, None], points.permute(0, 2, 3, 1), mode, "border", align_corners=False)[:, 0]


@lru_cache(maxsize=len(_PYRAMID_COLUMNS) + 1)
def _get_identity_grid(rows: int, columns: int) -> Tensor:
    grid = F.affine_grid(torch.eye(2, 3)[None], [1, 1, rows, columns], align_corners=False)
    return grid[0].movedim(2, 0).contiguous()
