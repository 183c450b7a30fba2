"""The bundled interpolator: a small plane-sweep network that weights shifted blends of four projections.

As the gantry rotates, each depth in the patient moves along u at a different velocity, and breathing moves tissue along
v. Blending the projections at one velocity brings one such layer into focus. From a cost volume, which shows where each
velocity aligns the projections, a U-Net predicts the weights of the blends. Their sum corrects linear interpolation.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from igrt.models.networks import ResidualBlock

_MAX_SPEED = 32  # pixels per half gap


class PlaneSweepNetwork(nn.Module):
    def __init__(
        self, across: int = 9, along: Sequence[int] = (1, 2, 3, 4, 6, 8), widths: Sequence[int] = (48, 64, 80, 96)
    ) -> None:
        """``across`` is the highest speed along u, and ``along`` lists the speeds along v, in pixels per half gap."""
        super().__init__()
        if not 0 < min(across, *along) <= max(across, *along) <= _MAX_SPEED:
            raise ValueError(f"across and along must be between 1 and {_MAX_SPEED}, got {across} and {along}")
        self.settings = {"across": across, "along": list(along), "widths": list(widths)}
        self.stride = 2 ** len(widths)
        # As (v, u), in pixels per half gap.
        self._velocities = [(0, u) for u in range(-across, across + 1)]
        self._velocities += [(sign * v, 0) for v in along for sign in (-1, 1)]
        velocity_count = len(self._velocities)
        self.stem = nn.Conv2d(4 * velocity_count + 18, widths[0], 1)
        self.encode = nn.ModuleList(ResidualBlock(width) for width in widths)
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 2, stride=2) for fine, coarse in pairwise(widths))
        self.middle = ResidualBlock(widths[-1])
        self.up = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, stride=2) for fine, coarse in pairwise(widths))
        self.decode = nn.ModuleList(ResidualBlock(width) for width in widths[:-1])
        self.weigh = nn.Conv2d(widths[0], 2 * velocity_count, 1)
        self.look = nn.Conv2d(4, widths[0], 3, padding=1)
        self.refine = ResidualBlock(widths[0])
        self.head = nn.Conv2d(widths[0], 4, 3, padding=1)
        for output_layer in (self.weigh, self.head):
            for parameter in output_layer.parameters():
                nn.init.zeros_(parameter)

    def forward(self, views: Tensor, offsets: Sequence[float]) -> Tensor:
        """Return the correction ``(batch, v, u)`` to add to linear interpolation.

        ``views`` is ``(batch, 4, v, u)``, with v and u multiples of ``stride``. ``offsets`` are their signed distances
        from the new projection, in gaps. The result scales with ``views``, and is invariant to an added constant.
        """
        ratio = -offsets[1]
        scale = (views[:, 1:2] - views[:, 2:3]).square().mean((2, 3), keepdim=True).sqrt()
        views = (views - views.mean((1, 2, 3), keepdim=True)) / scale.clamp(min=1e-20)
        linear = torch.lerp(views[:, 1:2], views[:, 2:3], ratio)
        detail = views - _apply_box_filter(views)
        inner, outer = self._blend_pairs(views, linear, offsets)
        unshifted = torch.cat([(views - linear)[:, [0, 2, 3]], torch.lerp(detail[:, 1:2], detail[:, 2:3], ratio)], 1)
        spacing = views.new_tensor([2 * ratio - 1, (offsets[0] - offsets[1]) * (offsets[2] - offsets[3]) - 1])
        diagonal_means = [
            _apply_softsign((blends[..., ::2, ::2] + blends[..., 1::2, 1::2]).div_(2)) for blends in (inner, outer)
        ]
        features = self._extract_features(
            self._concatenate_channels(
                self._compute_cost_volume(detail, offsets),
                _interleave_channels(*diagonal_means),
                _apply_softsign(F.pixel_unshuffle(unshifted, 2)),
                spacing[:, None, None].expand(len(views), -1, *(count // 2 for count in views.shape[2:])),
            )
        )
        initial = _sum_weighted_blends(inner, outer, self.weigh(features)) * 0.1
        refined = self.refine(features + self.look(self._concatenate_channels(_apply_softsign(initial))))
        return (F.pixel_shuffle(initial + self.head(refined) * 0.2, 2) * scale)[:, 0] * (4 * ratio * (1 - ratio))

    def _concatenate_channels(self, *tensors: Tensor) -> Tensor:
        """Concatenate in the network's precision and memory format."""
        concatenated = torch.cat([tensor.to(self.stem.weight.dtype) for tensor in tensors], 1)
        return concatenated.contiguous(memory_format=torch.channels_last)

    def _extract_features(self, inputs: Tensor) -> Tensor:
        skips = [self.encode[0](self.stem(inputs))]
        for down, encode in zip(self.down, self.encode[1:], strict=True):
            skips.append(encode(down(skips[-1])))
        features = self.middle(skips.pop())
        for level in reversed(range(len(self.up))):
            features = self.decode[level](self.up[level](features).add_(skips.pop()))
        return features

    def _blend_pairs(self, views: Tensor, linear: Tensor, offsets: Sequence[float]) -> tuple[Tensor, Tensor]:
        """Return the blends of the inner pair and of the outer pair at each velocity, minus ``linear``."""
        first, second, third, fourth = self._shift_views(views, offsets)
        outer = first.lerp_(fourth, offsets[0] / (offsets[0] - offsets[3])).sub_(linear).mul_(0.3)
        return second.lerp_(third, -offsets[1]).sub_(linear), outer

    def _compute_cost_volume(self, detail: Tensor, offsets: Sequence[float]) -> Tensor:
        """Return the log absolute differences between the shifted projections, at half resolution."""
        first, second, third, fourth = self._shift_views(detail, offsets)
        outer = first.sub_(second).abs_().add_(fourth.sub_(third).abs_())
        return _interleave_channels(_sum_2x2_blocks(second.sub_(third).abs_()), _sum_2x2_blocks(outer)).add_(0.1).log_()

    def _shift_views(self, views: Tensor, offsets: Sequence[float]) -> Iterator[Tensor]:
        """Yield each of the four projections as ``(batch, velocity, v, u)``, shifted to the new projection's angle."""
        rows, columns = views.shape[2:]
        margin = math.ceil(2 * max(map(abs, offsets)) * max(map(max, self._velocities))) + 1
        padded = F.pad(views, (margin,) * 4, mode="replicate")
        velocities = np.array(self._velocities)
        for view, offset in zip(padded.unbind(1), offsets, strict=True):
            windows = view.unfold(1, rows, 1).unfold(2, columns, 1).permute(1, 2, 0, 3, 4)
            positions = margin + 2 * offset * velocities
            shifted = torch.stack([windows[v, u] for v, u in np.floor(positions).astype(int).tolist()], 1)
            subpixel_shifts = (positions % 1).sum(1)
            if subpixel_shifts.any():
                neighbours = torch.stack([windows[v, u] for v, u in np.ceil(positions).astype(int).tolist()], 1)
                shifted.lerp_(neighbours, views.new_tensor(subpixel_shifts)[:, None, None])
            yield shifted


def _sum_weighted_blends(inner: Tensor, outer: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted sum over velocities. ``inner`` is overwritten.

    Each weight applies to 2 x 2 pixels, which are the four channels of the result.
    """
    weights = weights.contiguous().to(inner.dtype)
    weights = torch.stack([weights, weights], -1).flatten(3)[:, :, :, None]
    total = inner.unflatten(2, (-1, 2)).mul_(weights[:, ::2]).addcmul_(outer.unflatten(2, (-1, 2)), weights[:, 1::2])
    return F.pixel_unshuffle(total.sum(1, keepdim=True).flatten(2, 3), 2)


def _interleave_channels(inner: Tensor, outer: Tensor) -> Tensor:
    return torch.stack([inner, outer], 2).flatten(1, 2)


def _apply_softsign(values: Tensor) -> Tensor:
    """Compress ``values`` to the range -4 to 4."""
    return values / values.abs().div_(4).add_(1)


def _sum_2x2_blocks(planes: Tensor) -> Tensor:
    rows = planes[..., ::2, :] + planes[..., 1::2, :]
    return rows[..., ::2] + rows[..., 1::2]


def _apply_box_filter(views: Tensor) -> Tensor:
    padded = F.pad(views, (4, 4, 4, 4), mode="replicate")
    return padded.unfold(2, 9, 1).mean(-1).unfold(3, 9, 1).mean(-1)
