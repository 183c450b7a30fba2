"""Batches of patches from a pool of slabs, which are replaced during training."""

import numpy as np
import torch
from torch import Tensor

from igrt.conversion.network import get_context_indices
from igrt.core.hounsfield import BODY_THRESHOLD_HU
from igrt.training.datasets.slabs import SLAB_SHAPE, SlabMaker
from igrt.training.loop import seed_generators

PATCHES_PER_SLAB = 384
_CENTRES_PER_SLAB = 128
_PATCH_SIZE = 128


class PatchPool:
    """A ring buffer of simulated slabs. A batch depends only on the seed and the step."""

    def __init__(self, simulator: SlabMaker, size: int, device: torch.device, seed: int) -> None:
        self._simulator, self._device, self._seed = simulator, device, seed
        self._mvct = torch.empty((size, *SLAB_SHAPE), device=device)
        self._target = torch.empty_like(self._mvct)
        self._weight = torch.empty_like(self._mvct, dtype=torch.float16)
        self._centres = torch.empty((size, _CENTRES_PER_SLAB), dtype=torch.long, device=device)
        self._slab_count = 0

    def _replace_slab(self, slab_index: int) -> None:
        slot = slab_index % len(self._mvct)
        self._mvct[slot], self._target[slot], self._weight[slot] = self._simulator.make_slab(
            seed_generators(self._seed, 0, slab_index)
        )
        # Most patch centres are in the body, and a few are in air.
        cumulative_weights = ((self._target[slot, SLAB_SHAPE[0] // 2] > BODY_THRESHOLD_HU).flatten() + 0.04).cumsum(0)
        samples = torch.rand(_CENTRES_PER_SLAB, device=self._device) * cumulative_weights[-1]
        self._centres[slot] = torch.searchsorted(cumulative_weights, samples)

    def sample_batch(self, step: int, count: int, context: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return inputs ``(count, context, y, x)``, and targets and loss weights ``(count, y, x)``."""
        required_slab_count = (len(self._mvct) + 3) // 4 + step * count // PATCHES_PER_SLAB
        for slab_index in range(max(self._slab_count, required_slab_count - len(self._mvct)), required_slab_count):
            self._replace_slab(slab_index)
        self._slab_count = required_slab_count
        rng = np.random.default_rng([self._seed, 1, step])
        depth, width, _ = SLAB_SHAPE
        size = _PATCH_SIZE
        slots = rng.integers(min(required_slab_count, len(self._mvct)), size=count)
        context_radius = context // 2
        allows_end_slice = rng.random(count) < 0.25
        centres = np.where(
            allows_end_slice,
            rng.integers(depth, size=count),
            rng.integers(context_radius, depth - context_radius, size=count),
        )
        slices = get_context_indices(centres, depth, context)
        slices = np.where(rng.random((count, 1)) < 0.5, slices, slices[:, ::-1])
        slices = np.where(rng.random((count, 1)) < 0.02, centres[:, None], slices)  # single-slice scans
        patch_offsets = np.where(rng.random((2, count, 1)) < 0.5, np.arange(size), np.arange(size)[::-1])

        slot, centre_index, z, offsets = (
            torch.from_numpy(values).to(self._device, non_blocking=True)
            for values in (
                slots,
                rng.integers(_CENTRES_PER_SLAB, size=count),
                slices,
                patch_offsets,
            )
        )
        centre = self._centres[slot, centre_index]
        y, x = (torch.stack([centre // width, centre % width]) - size // 2).clamp(0, width - size)[..., None] + offsets
        pixels = y[:, :, None] * width + x[:, None, :]
        indices = ((slot[:, None] * depth + z) * width**2)[:, :, None, None] + pixels[:, None]
        target_indices = indices[:, context_radius]
        return self._mvct.take(indices), self._target.take(target_indices), self._weight.take(target_indices).float()
