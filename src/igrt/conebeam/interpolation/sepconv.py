"""The network of Dweek et al.: adaptive separable convolution (Niklaus et al.), with 51-tap kernels."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from igrt.models.tensor_operations import blur_planes

TAPS = 51
_OUTPUT_SCALE = 0.05
_CONTRAST_SD_PIXELS = 12
_TILE_COLUMNS = 32
_MAX_CPU_BAND_PIXELS = 4096  # keeps the partial sums in the CPU cache


def apply_separable_convolution(padded: Tensor, vertical: Tensor, horizontal: Tensor) -> Tensor:
    """Filter ``(batch, y, x)`` with a different pair of 1D kernels ``(batch, y, x, tap)`` at each pixel.

    The horizontal kernels of adjacent pixels form a banded matrix, so that most of the work is a matrix product.
    """
    batch_size, rows, columns, tap_count = vertical.shape
    extra_columns = -columns % _TILE_COLUMNS
    tile_width = _TILE_COLUMNS + tap_count - 1
    windows = F.pad(padded, (0, extra_columns)).unfold(2, tile_width, _TILE_COLUMNS).unfold(1, tap_count, 1)
    band_rows = max(1, _MAX_CPU_BAND_PIXELS // (batch_size * columns)) if padded.is_cpu else rows
    bands = []
    for band_windows, band_vertical, band_horizontal in zip(
        *(tensor.split(band_rows, 1) for tensor in (windows, vertical, horizontal)), strict=True
    ):
        # Rows that are read back one element shorter are each shifted by one more column.
        tiles = F.pad(band_horizontal, (0, _TILE_COLUMNS, 0, extra_columns)).unflatten(2, (-1, _TILE_COLUMNS))
        banded = tiles.flatten(3)[..., :-_TILE_COLUMNS].unflatten(3, (_TILE_COLUMNS, tile_width))
        with torch.autocast(padded.device.type, enabled=False):
            bands.append(((banded @ band_windows).flatten(2, 3)[:, :, :columns] * band_vertical).sum(3))
    return torch.cat(bands, 1)


def _build_convolution_block(*widths: int) -> nn.Sequential:
    return nn.Sequential(*(layer for pair in pairwise(widths) for layer in (nn.Conv2d(*pair, 3, padding=1), nn.ReLU())))


def _build_upsampling_layers(width: int) -> list[nn.Module]:
    return [nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True), nn.Conv2d(width, width, 3, padding=1)]


def _normalise_contrast(pair: Tensor) -> Tensor:
    """Return the difference and the mean's detail, at a local RMS of 1. Both are about 1% of a projection's range."""
    with torch.autocast(pair.device.type, enabled=False):
        mean = pair.mean(1)
        channels = torch.stack([pair[:, 1] - pair[:, 0], mean - blur_planes(mean, (3, 3))], 1)
        variance = blur_planes(channels.square().mean(1, keepdim=True), (_CONTRAST_SD_PIXELS,) * 2)
        return channels / (variance + 1e-7).sqrt()


class SepConv(nn.Module):
    stride = 32

    def __init__(self, width: int = 32, is_conditioned: bool = False) -> None:
        """``is_conditioned`` rescales the inputs and the taps, without which training stays at linear interpolation.

        A model file that omits it was trained without it.
        """
        super().__init__()
        self.settings = {"width": width, "is_conditioned": is_conditioned}
        self._is_conditioned = is_conditioned
        widths = [width * 2**level for level in range(5)]
        self.encode = nn.ModuleList(
            _build_convolution_block(inputs, outputs, outputs, outputs) for inputs, outputs in pairwise([2, *widths])
        )
        self.decode = nn.ModuleList(
            nn.Sequential(
                _build_convolution_block(inputs, outputs, outputs, outputs),
                *_build_upsampling_layers(outputs),
                nn.ReLU(),
            )
            for inputs, outputs in pairwise([widths[-1], *widths[:0:-1]])
        )
        self.heads = nn.ModuleList(
            nn.Sequential(_build_convolution_block(*[widths[1]] * 3, TAPS), *_build_upsampling_layers(TAPS))
            for _ in range(4)
        )
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):  # torch's default lowers the variance sixfold in each layer
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
                nn.init.zeros_(layer.get_parameter("bias"))
        for head in self.heads:
            nn.init.zeros_(head.get_parameter("2.weight"))

    def forward(self, views: Tensor, offsets: Sequence[float]) -> Tensor:
        """Return the correction to linear interpolation, like ``PlaneSweepNetwork``, from the inner two projections."""
        pair = views[:, 1:3]
        low, high = pair.amin((1, 2, 3), keepdim=True), pair.amax((1, 2, 3), keepdim=True)
        scaled = (pair - low) / (high - low).clamp(min=1e-20)
        features = _normalise_contrast(scaled) if self._is_conditioned else scaled
        features = features.to(next(self.parameters()).dtype, memory_format=torch.channels_last)
        skips = []
        for encode in self.encode:
            skips.append(encode(features))
            features = F.avg_pool2d(skips[-1], 2)
        for decode in self.decode:
            features = decode(features) + skips.pop()
        # Predicting small residuals to linear interpolation keeps AdaMax stable at the published learning rate.
        distance = (torch.arange(TAPS, device=views.device) - TAPS // 2).abs()
        # Distant taps multiply large intensity differences, so their noise would hide the gradient of the near ones.
        scale = _OUTPUT_SCALE * (3 / (1 + (distance / 4) ** 2)) ** int(self._is_conditioned)
        impulse = (distance == 0) * 0.5**0.5
        kernels = [torch.addcmul(impulse, head(features).permute(0, 2, 3, 1), scale) for head in self.heads]
        padded = F.pad(scaled, (TAPS // 2,) * 4, mode="replicate")
        total = sum(apply_separable_convolution(padded[:, view], *kernels[2 * view : 2 * view + 2]) for view in (0, 1))
        # Where the kernels do not sum to 1, linear interpolation supplies the rest, so that flat regions stay flat.
        kernel_sum = sum(kernels[2 * view].sum(3) * kernels[2 * view + 1].sum(3) for view in (0, 1))
        return (total - kernel_sum * scaled.mean(1)) * (high - low)[:, 0] * (-4 * offsets[1] * offsets[2])
