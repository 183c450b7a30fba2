"""The generator: a small residual U-Net that corrects one slice from that slice and its neighbours."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from igrt.core.hounsfield import MIN_HU
from igrt.models.networks import ResidualBlock

# In this range of MVCT values, the output is blended from the network to a fixed curve, which preserves metal.
_BLEND_RANGE_HU = (1400.0, 1800.0)
_INPUT_SCALE_HU = 250.0
_OUTPUT_SCALE_HU = 100.0


def map_dense_material(mv: Tensor) -> Tensor:
    """Return kV HU for dense material: the bone segment of the HU response up to 3071, then a slope of 1."""
    return torch.minimum(1000 + (mv - 527) * (1200 / 642), mv + 1436)


def preserve_dense_material(learned: Tensor, mv: Tensor) -> Tensor:
    """Return ``learned``, blended into ``map_dense_material`` where ``mv`` is very dense."""
    curve = map_dense_material(mv)
    learned = torch.maximum(learned, 2 * mv - _BLEND_RANGE_HU[0])  # an isolated dense voxel is a marker, not noise
    return torch.lerp(
        learned, curve, ((mv - _BLEND_RANGE_HU[0]) / (_BLEND_RANGE_HU[1] - _BLEND_RANGE_HU[0])).clamp(0, 1)
    )


def get_context_indices(centres: np.ndarray, count: int, context: int) -> np.ndarray:
    """Return the ``context`` input slice indices for each centre, reflected at the ends of the ``count`` slices."""
    radius = context // 2
    return np.pad(np.arange(count), radius, mode="reflect")[centres[:, None] + np.arange(context)]


class Generator(nn.Module):
    """Maps MVCT HU ``(batch, context, y, x)`` to kV HU ``(batch, y, x)``; y and x are multiples of ``stride``.

    The first layer halves the resolution, because full-resolution layers would dominate the CPU time. There are no
    normalisation layers, so a pixel's result depends only on its receptive field.
    """

    def __init__(
        self, context: int = 5, widths: Sequence[int] = (32, 48, 64, 96), blocks: Sequence[int] = (1, 1, 1)
    ) -> None:
        super().__init__()
        self.settings = {"context": context, "widths": list(widths), "blocks": list(blocks)}
        self.context = context
        self.stride = 2 ** len(widths)

        def build_stages(level_widths: Sequence[int]) -> list[nn.Module]:
            pairs = zip(level_widths, blocks, strict=False)
            return [nn.Sequential(*(ResidualBlock(width) for _ in range(count))) for width, count in pairs]

        self.stem = nn.Conv2d(context, widths[0], 4, stride=2, padding=1)
        self.encode = nn.ModuleList([nn.Conv2d(widths[0], widths[0], 3, padding=1), *build_stages(widths[1:])])
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 2, stride=2) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(coarse, fine, 2, stride=2) for fine, coarse in pairwise(widths))
        self.decode = nn.ModuleList([nn.Conv2d(widths[0], widths[0], 3, padding=1), *build_stages(widths[1:-1])])
        self.head = nn.Conv2d(widths[0], 4, 3, padding=1)

    def forward(self, slices: Tensor) -> Tensor:
        clamped = slices.clamp(MIN_HU, int(_BLEND_RANGE_HU[1]))
        scaled = (clamped / _INPUT_SCALE_HU).to(self.stem.weight.dtype, memory_format=torch.channels_last)
        # The sum stays in single precision: half precision cannot represent bone to 1 HU.
        learned = clamped[:, self.context // 2] + self._predict_correction(scaled).float() * _OUTPUT_SCALE_HU
        return preserve_dense_material(learned, slices[:, self.context // 2].float())

    def _predict_correction(self, scaled: Tensor) -> Tensor:
        stem = self.stem(scaled)
        skips = [self.encode[0](stem.relu()).relu_()]
        for level, down in enumerate(self.down, start=1):
            skips.append(self.encode[level](down(skips[-1])))
        features = skips.pop()
        for level in reversed(range(len(self.up))):
            features = self.decode[level](self.up[level](features).add_(skips.pop()))
        # The linear path from the stem lets the head cancel the noise of a pixel exactly.
        return F.pixel_shuffle(self.head(stem.add_(features.relu_())), 2)[:, 0]
