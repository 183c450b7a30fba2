"""Combination of a propagated contour with the network's.

The network contours both the plan and today's scan. Its style and its errors are much the same in both, so the
difference between its two contours is the change that registration missed. Only that difference is applied.
"""

from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from igrt.core.geometry import get_index_to_physical, shift_origin
from igrt.core.orientation import Orientation
from igrt.core.origin import Origin, format_origin, get_model_name
from igrt.core.structures import Structure, find_bounding_box

CHANGE_WEIGHT = 0.25
_MARGIN_MM = 8
_MAX_CHANGE_MM = 6
_SMOOTHING_MM = 4
_MIN_AGREEMENT_DICE = 0.8
_MIN_SLICE_DISAGREEMENT_MM2 = 120
_MIN_DISAGREEMENT_MM = 3


@dataclass(frozen=True, eq=False)
class Combination:
    structure: Structure
    warning: str = ""
    """Where registration and the network disagree, or an empty string."""


def combine_contours(
    propagated: Structure, expected: Structure, observed: Structure, grid: sitk.Image, weight: float = CHANGE_WEIGHT
) -> Combination:
    """Return ``propagated``, moved by ``weight`` times the step from ``expected`` to ``observed``.

    ``expected`` is the network's contour of the plan after propagation, and ``observed`` its contour of today's scan.
    All are on the voxels of ``grid``.
    """
    name, structures = propagated.name, (propagated, expected, observed)
    if not all(each.voxels.size for each in structures):
        is_missing = propagated.volume_cc > 3 and not observed.voxels.size
        return Combination(propagated, f"Check {name}: the network does not find it." if is_missing else "")
    lattice, spacing = get_index_to_physical(grid), np.array(grid.GetSpacing()[::-1])
    start, stop = find_bounding_box(structures, lattice)
    margin = np.ceil(_MARGIN_MM / spacing).astype(int)
    start, stop = np.maximum(start - margin, 0), np.minimum(stop + margin, grid.GetSize()[::-1])
    matrix = shift_origin(lattice, start[::-1])
    masks = np.zeros((len(structures), *stop - start), bool)
    for mask, structure in zip(masks, structures, strict=True):
        mask[structure.get_box(matrix)] = structure.voxels
    propagated_mm, expected_mm, observed_mm = (_compute_signed_distance(mask, spacing) for mask in masks)

    change_mm = observed_mm - expected_mm
    smooth_mm = ndimage.gaussian_filter(
        change_mm.clip(-_MAX_CHANGE_MM, _MAX_CHANGE_MM), _SMOOTHING_MM / spacing, truncate=2
    )
    combined = propagated.replace_mask(propagated_mm + weight * smooth_mm > 0, matrix)
    origin = format_origin(Origin.COMBINED, get_model_name(observed.origin) or "")
    dice = 2 * (masks[1] & masks[2]).sum() / masks[1:].sum()
    disagreement = (masks[1] != masks[2]) & (np.abs(change_mm) > _MIN_DISAGREEMENT_MM)
    slices = _list_slices_to_review(disagreement, start, grid)
    warning = ""
    if dice < _MIN_AGREEMENT_DICE:
        warning = (
            f"Check {name}{slices and f' on slices {slices}'}: registration and the network disagree (Dice {dice:.2f})."
        )
    return Combination(replace(combined, origin=origin), warning)


def _compute_signed_distance(mask: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Return the distance to the surface in mm, positive inside. The faces of the array are no surface."""
    if mask.all():
        return np.full(mask.shape, float(_MARGIN_MM))
    inside_mm, outside_mm = (ndimage.distance_transform_edt(each, spacing) for each in (mask, ~mask))
    return np.where(mask, inside_mm - spacing.min() / 2, spacing.min() / 2 - outside_mm)


def _list_slices_to_review(disagreement: np.ndarray, start: np.ndarray, grid: sitk.Image) -> str:
    """Return ranges of axial slice numbers, counted from 1 at the inferior end, such as "4-6, 9"."""
    orientation = Orientation.from_image(grid)
    axis = orientation.axes[0]
    areas_mm2 = np.moveaxis(disagreement, axis, 0).sum((1, 2)) * np.prod(orientation.spacing[1:])
    indices = start[axis] + np.flatnonzero(areas_mm2 >= min(_MIN_SLICE_DISAGREEMENT_MM2, max(areas_mm2.max() / 2, 1)))
    numbers = np.sort(grid.GetSize()[2 - axis] - indices if orientation.reversed[0] else indices + 1)
    runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs if len(run))
