"""The augmentation of Ozaki et al.: random translation, rotation, scaling and cropping, at their pixel size."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from igrt.conversion.paper_network import PIXEL_MM, normalise_hu
from igrt.training.datasets.site_scans import SliceBlock

MAX_SHIFT_PIXELS, MAX_ROTATION_DEGREES, MAX_ZOOM = 50, 20, 0.1


class CropSampler:
    def __init__(self, blocks: Sequence[SliceBlock], crop: tuple[int, int], device: torch.device) -> None:
        self._crop = crop
        self._slices = [
            (plane, block.spacing[1:]) for block in blocks for plane in torch.from_numpy(block.hu).to(device)
        ]

    def __len__(self) -> int:
        return len(self._slices)

    def sample_crop(self, index: int, rng: np.random.Generator) -> Tensor:
        """Return a random crop of slice ``index``. Small crops shift more than in the paper, to cover the body."""
        plane, pixel_mm = self._slices[index]
        extent = (np.multiply(plane.shape, pixel_mm) / PIXEL_MM)[::-1]
        crop = np.array(self._crop[::-1])
        max_shift = np.maximum(MAX_SHIFT_PIXELS, (extent - crop) / 2)
        angle = math.radians(rng.uniform(-1, 1) * MAX_ROTATION_DEGREES)
        zoom = 1 + rng.uniform(-1, 1) * MAX_ZOOM
        rotation = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        affine = np.c_[rotation * crop / zoom, 2 * rng.uniform(-max_shift, max_shift)] / extent[:, None]
        theta = torch.from_numpy(affine[None]).float().to(plane.device, non_blocking=True)
        grid = F.affine_grid(theta, [1, 1, *self._crop], align_corners=False)
        # Bicubic interpolation preserves the noise that is present at inference. Bilinear would smooth it.
        sampled = F.grid_sample(normalise_hu(plane.float())[None, None] + 1, grid, "bicubic", align_corners=False)
        return (sampled - 1).clamp_(-1, 1)
