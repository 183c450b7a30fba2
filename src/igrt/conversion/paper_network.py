"""The generator of Ozaki et al.: an encoder and a decoder, on single slices within a window of HU."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from igrt.core.hounsfield import PAPER_WINDOW_HU

PIXEL_MM = 0.7462
STRIDE = 4
_WINDOW_CENTRE_HU = sum(PAPER_WINDOW_HU) / 2
_WINDOW_HALF_WIDTH_HU = (PAPER_WINDOW_HU[1] - PAPER_WINDOW_HU[0]) / 2


def normalise_hu(hu: Tensor) -> Tensor:
    return ((hu - _WINDOW_CENTRE_HU) / _WINDOW_HALF_WIDTH_HU).clamp(-1, 1)


def denormalise_hu(values: Tensor) -> Tensor:
    return values * _WINDOW_HALF_WIDTH_HU + _WINDOW_CENTRE_HU


class InstanceNorm(nn.Module):
    """A batch norm of each image separately, which is much faster than torch's for channels-last tensors."""

    def forward(self, features: Tensor) -> Tensor:
        normalised = [F.batch_norm(sample, None, None, training=True) for sample in features.split(1)]
        return torch.cat(normalised) if len(normalised) > 1 else normalised[0]


def _build_conv_layer(
    input_channels: int, output_channels: int, kernel_size: int = 3, stride: int = 1
) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(input_channels, output_channels, kernel_size, stride, kernel_size // 2), InstanceNorm(), nn.ReLU(True)
    )


class _ResidualBlock(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(*_build_conv_layer(width, width), nn.Conv2d(width, width, 3, padding=1), InstanceNorm())

    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


class Encoder(nn.Sequential):
    def __init__(self, width: int) -> None:
        downsampling = (
            _build_conv_layer(width, 2 * width, stride=2),
            _build_conv_layer(2 * width, 4 * width, stride=2),
        )
        super().__init__(_build_conv_layer(1, width, 7), *downsampling, *(_ResidualBlock(4 * width) for _ in range(5)))


class Decoder(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(
            *(_ResidualBlock(4 * width) for _ in range(4)),
            _build_conv_layer(4 * width, 2 * width),
            nn.Upsample(scale_factor=2),
            _build_conv_layer(2 * width, width),
            nn.Upsample(scale_factor=2),
            _build_conv_layer(width, width),
        )
        self.head = nn.Conv2d(width, 1, 7, padding=3)  # assigning a module appends it to the sequence

    def forward(self, latent: Tensor) -> Tensor:
        return super().forward(latent).float().tanh()  # half precision cannot distinguish -598 HU from -600


class PaperGenerator(nn.Module):
    """Maps normalised MVCT ``(batch, 1, *crop)`` to normalised kVCT of the same shape.

    Because of instance normalisation, the input must have the ``crop`` size that was used in training.
    """

    def __init__(self, width: int = 32, crop: Sequence[int] = (300, 360)) -> None:
        super().__init__()
        if len(crop) != 2 or not all(32 <= side <= 1024 and side % STRIDE == 0 for side in crop):
            raise ValueError(f"crop must be two multiples of {STRIDE} between 32 and 1024, got {crop}.")
        self.settings = {"width": width, "crop": list(crop)}
        self.crop = (crop[0], crop[1])
        self.encoder, self.decoder = Encoder(width), Decoder(width)

    def forward(self, slices: Tensor) -> Tensor:
        return self.decoder(self.encoder(slices))
