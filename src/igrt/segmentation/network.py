"""The organ segmenter: a residual 3D U-Net with one sigmoid output for each structure."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

VOXEL_MM = 2.5
STRUCTURES = ("Parotid_L", "Parotid_R", "Brainstem", "SpinalCord", "Bone_Mandible", "Larynx", "Esophagus")
"""The output channels. A label map for training numbers them from 1."""
MIRRORED_CHANNELS = [1, 0, 2, 3, 4, 5, 6]

# The level and half width of each input window, in HU.
_WINDOWS = ((-600, 300), (-200, 150), (-80, 60), (-20, 60), (40, 60), (120, 100), (350, 250), (900, 600))


def _apply_windows(hu: Tensor, dtype: torch.dtype) -> Tensor:
    """Return one channel for each window, in the channels-last layout."""
    windows = [(hu - level).div_(width).tanh_().nan_to_num_(0).to(dtype) for level, width in _WINDOWS]
    return torch.stack(windows, -1).movedim(-1, 1)


def _build_convolution(input_width: int, output_width: int, stride: int = 1) -> nn.Sequential:
    # Unlike instance normalisation, batch normalisation makes a voxel's result independent of the scan's length.
    return nn.Sequential(nn.Conv3d(input_width, output_width, 3, stride, 1, bias=False), nn.BatchNorm3d(output_width))


class _EncoderStage(nn.Module):
    def __init__(self, input_width: int, width: int) -> None:
        super().__init__()
        self.down = _build_convolution(input_width, width, stride=2)
        self.first = _build_convolution(width, width)
        self.second = _build_convolution(width, width)

    def forward(self, features: Tensor) -> Tensor:
        features = self.down(features).relu_()
        return (self.second(self.first(features).relu_()) + features).relu_()


class Segmenter(nn.Module):
    """Maps HU ``(batch, S, P, L)`` at ``VOXEL_MM`` to logits ``(batch, structure, S, P, L)``.

    Sizes are multiples of ``stride``. NaN marks voxels that were not scanned, which differ from air.
    """

    def __init__(self, widths: Sequence[int] = (16, 48, 96, 128, 128)) -> None:
        super().__init__()
        self.settings = {"widths": list(widths)}
        self.stride = 2 ** (len(widths) - 1)
        self.stem = _build_convolution(len(_WINDOWS), widths[0])
        self.encode = nn.ModuleList(_EncoderStage(fine, coarse) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(nn.ConvTranspose3d(coarse, fine, 2, stride=2) for fine, coarse in pairwise(widths))
        self.decode = nn.ModuleList(_build_convolution(width, width) for width in widths[:-1])
        self.head = nn.Conv3d(widths[0], len(STRUCTURES), 1)
        if self.head.bias is not None:  # most voxels are background
            nn.init.constant_(self.head.bias, -5)

    def forward(self, hu: Tensor) -> Tensor:
        skips = [self.stem(_apply_windows(hu, self.head.weight.dtype)).relu_()]
        for stage in self.encode:
            skips.append(stage(skips[-1]))
        features = skips.pop()
        for level in reversed(range(len(self.up))):
            features = self.up[level](features).add_(skips.pop())
            for layer in self.decode[level].children():  # unlike a Sequential call, this frees each layer's input
                features = layer(features)
            features.relu_()
        return self.head(features).float()
