"""Triplets of consecutive projections. The middle one is predicted from the other two."""

from collections.abc import Sequence

import numpy as np

from igrt.conebeam.interpolation.evaluation import HeldOutView
from igrt.core.projections import Projections
from igrt.errors import IgrtError

_MIN_PROJECTIONS = 15


def split_triplets(
    stacks: Sequence[Projections], has_validation: bool
) -> tuple[list[HeldOutView], list[HeldOutView], list[HeldOutView]]:
    """Return the training, validation and test triplets: 60/20/20 of each scan, or 80/0/20 without validation.

    No projection is in two triplets. Each split is one contiguous arc, because adjacent projections are nearly equal.
    """
    splits: tuple[list[HeldOutView], list[HeldOutView], list[HeldOutView]] = ([], [], [])
    for stack in stacks:
        if stack.count < _MIN_PROJECTIONS:
            raise IgrtError(f"Each scan must have at least {_MIN_PROJECTIONS} projections, got {stack.count}.")
        triplets = [HeldOutView(stack, index) for index in range(1, stack.count - 1, 3)]
        test_count = round(len(triplets) / 5)
        validation_count = test_count if has_validation else 0
        test_start = len(triplets) - test_count
        boundaries = (0, test_start - validation_count, test_start, len(triplets))
        for index, split in enumerate(splits):
            split += triplets[boundaries[index] : boundaries[index + 1]]
    return splits


def get_triplet_views(triplet: HeldOutView) -> np.ndarray:
    """Return the three projections as ``[3, v, u]``, normalised to the range 0 to 1."""
    projections = np.stack([triplet.stack.view(triplet.index + step) for step in (-1, 0, 1)])
    return (projections - projections.min()) / (np.ptp(projections) or 1)


def augment_triplet(projections: np.ndarray, crop_size: int, rng: np.random.Generator) -> np.ndarray:
    """Return a random square crop with the paper's flips, 90-degree rotations and order reversal."""
    top, left = (rng.integers(count - crop_size + 1) for count in projections.shape[1:])
    crop = np.rot90(projections[:, top : top + crop_size, left : left + crop_size], int(rng.integers(-1, 2)), (1, 2))
    return np.flip(crop, tuple(axis for axis in range(3) if rng.random() < 0.5))
