"""Consensus of several observers' contours on one lattice."""

from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk

from igrt.core.geometry import shift_origin
from igrt.core.structures import Structure, find_bounding_box

_STAPLE_MARGIN_MM = 10
_MAX_STAPLE_ITERATIONS = 100


def stack_masks(
    structures: Sequence[Structure], lattice: np.ndarray, margin: int | np.ndarray = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Return the masks ``[structure, k, j, i]`` in their common box plus ``margin``, and the box's start index."""
    start, stop = find_bounding_box(structures, lattice)
    box_start, box_stop = start - margin, stop + margin
    masks = np.zeros((len(structures), *(box_stop - box_start)), bool)
    for mask, structure in zip(masks, structures, strict=True):
        if structure.voxels.size:
            start = structure.get_start_index(lattice)[::-1] - box_start
            mask[tuple(map(slice, start, start + structure.voxels.shape))] = structure.voxels
    return masks, box_start


def compute_majority_vote(structures: Sequence[Structure], lattice: np.ndarray) -> Structure:
    """Return the voxels that at least half of ``structures`` contain, so a tie counts as inside."""
    masks, box_start = stack_masks(structures, lattice)
    return Structure.from_mask(
        structures[0].name, 2 * masks.sum(0) >= len(masks), shift_origin(lattice, box_start[::-1])
    )


def compute_staple(structures: Sequence[Structure], lattice: np.ndarray) -> Structure:
    """Return the STAPLE estimate (Warfield et al.). It depends on the amount of background, so the margin is fixed."""
    if len(non_empty := [structure for structure in structures if structure.voxels.size]) < 2:
        return (non_empty or structures)[0]
    margin = np.ceil(_STAPLE_MARGIN_MM / np.linalg.norm(lattice[:3, :3], axis=0)).astype(int)[::-1]
    masks, box_start = stack_masks(non_empty, lattice, margin)
    estimate = sitk.STAPLE(
        [sitk.GetImageFromArray(mask.view(np.uint8)) for mask in masks], 1.0, 1.0, _MAX_STAPLE_ITERATIONS
    )
    return Structure.from_mask(
        non_empty[0].name, sitk.GetArrayFromImage(estimate) >= 0.5, shift_origin(lattice, box_start[::-1])
    )


def compute_pairwise_dice(structures: Sequence[Structure], lattice: np.ndarray) -> np.ndarray:
    """Return the matrix of Dice coefficients, with NaN where both structures are empty."""
    masks = stack_masks(structures, lattice)[0].reshape(len(structures), -1)
    masks = masks[:, masks.any(0)].astype(float)
    intersections = masks @ masks.T
    size_sums = np.add.outer(intersections.diagonal(), intersections.diagonal())
    return 2 * intersections / np.where(size_sums > 0, size_sums, np.nan)
