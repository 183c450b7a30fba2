"""Distinguishing kVCT from MVCT by voxel values, for files whose header does not record the beam energy.

MV values follow electron density, so no bone exceeds about 780 HU. At kV, the photoelectric effect raises cortical bone
to 1000 HU and beyond. Teeth and implants exceed 780 HU at either energy, but only in a small part of the skeleton.
"""

from collections.abc import Sequence
from functools import partial
from itertools import permutations

import numpy as np
import SimpleITK as sitk
from numpy.lib.stride_tricks import sliding_window_view

from igrt.core.orientation import Orientation

_SLICE_COUNT = 16
_PIXEL_MM = 1.5
_PATCH_MM = 5
_CELL_MM = 15
_BONE_HU = 250
_DENSE_BONE_HU = 830
_METAL_HU = 1750
_MUSCLE_HU = 50
_FAT_BELOW_MUSCLE_HU = 90
# Box sizes along S, P and L. Each box is excluded at the position where it contains the most dense cells.
_DENTAL_ARCH_MM = (36, 90, 90)
_SPINAL_IMPLANT_MM = (1000, 45, 75)
_MIN_FAT_RATIO = 0.02
_MIN_DENSE_CELL_COUNT = 12
_MIN_KILOVOLTAGE_RATIO = 0.1
_MAX_IMPLANT_RATIO = 0.4


def has_kilovoltage_bone(image: sitk.Image) -> bool:
    """Return whether the bone is too bright for an MVCT.

    False does not prove an MVCT: a phantom, or a scan with little cortical bone, gives no evidence.
    """
    return measure_dense_bone_ratio(image) >= _MIN_KILOVOLTAGE_RATIO


def measure_dense_bone_ratio(image: sitk.Image) -> float:
    """Return the ratio of 15 mm cells with bone whose maximum is too high for MV, excluding teeth and metal."""
    orientation = Orientation.from_image(image)
    voxels = orientation.to_axial(sitk.GetArrayViewFromImage(image))
    pixel_mm = np.array(orientation.spacing[1:])
    slice_step = -(-len(voxels) // _SLICE_COUNT)
    binning = np.maximum(np.round(_PIXEL_MM / pixel_mm), 1).astype(int)
    hu = _split_into_blocks(voxels[::slice_step], binning).mean((2, 4), dtype=np.float32)
    pixel_mm = pixel_mm * binning

    patches = _split_into_blocks(hu, np.maximum(np.round(_PATCH_MM / pixel_mm), 2).astype(int))
    soft_tissue = patches.mean((2, 4))[(patches.min((2, 4)) > -350) & (patches.max((2, 4)) < 300)]
    if soft_tissue.size == 0:
        return 0.0
    muscle_hu = np.percentile(soft_tissue, 80)
    if np.mean(soft_tissue < muscle_hu - _FAT_BELOW_MUSCLE_HU) < _MIN_FAT_RATIO:
        return 0.0  # a phantom, whose Teflon or aluminium would count as dense bone

    peaks = _split_into_blocks(hu, np.maximum(np.round(_CELL_MM / pixel_mm), 1).astype(int)).max((2, 4))
    if peaks.size == 0:
        return 0.0
    peaks = (peaks + 1000) * (_MUSCLE_HU + 1000) / (muscle_hu + 1000) - 1000  # undo calibration drift
    is_bone = (peaks > _BONE_HU) & (_sum_windows(peaks > _METAL_HU, (1, 3, 3)) == 0)
    is_dense = is_bone & (peaks > _DENSE_BONE_HU)

    cell_mm = np.array([orientation.spacing[0] * slice_step, _CELL_MM, _CELL_MM])
    measure_outside = partial(_measure_ratio_outside, is_dense, is_bone, cell_mm)
    # A limb's only bone fits the implant's box, but no implant is such a large part of the skeleton.
    if (ratio := measure_outside([_DENTAL_ARCH_MM])) >= _MAX_IMPLANT_RATIO:
        return ratio
    return min(map(measure_outside, permutations([_DENTAL_ARCH_MM, _SPINAL_IMPLANT_MM])))


def _measure_ratio_outside(
    is_dense: np.ndarray, is_bone: np.ndarray, cell_mm: np.ndarray, boxes_mm: Sequence[Sequence[float]]
) -> float:
    is_dense, is_bone = is_dense.copy(), is_bone.copy()
    for box_mm in boxes_mm:
        radii = np.minimum(np.ceil(np.divide(box_mm, cell_mm) - 1e-6) // 2, is_dense.shape).astype(int)
        centre = np.unravel_index(_sum_windows(is_dense, 2 * radii + 1).argmax(), is_dense.shape)
        box = tuple(
            slice(max(index - radius, 0), index + radius + 1) for index, radius in zip(centre, radii, strict=True)
        )
        is_bone[box] = is_dense[box] = False
    return float(is_dense.sum() / is_bone.sum()) if is_dense.sum() >= _MIN_DENSE_CELL_COUNT else 0.0


def _split_into_blocks(slices: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Return ``[slice, block row, row, block column, column]``, without incomplete blocks."""
    row_count, column_count = slices.shape[1:] // size
    cropped = slices[:, : row_count * size[0], : column_count * size[1]]
    return cropped.reshape(len(slices), row_count, size[0], column_count, size[1])


def _sum_windows(mask: np.ndarray, size: Sequence[int] | np.ndarray) -> np.ndarray:
    """Count the true cells in the odd-sized window about each cell."""
    counts = np.pad(mask.astype(int), [(length // 2,) * 2 for length in size])
    for axis, length in enumerate(size):
        counts = sliding_window_view(counts, length, axis).sum(-1)
    return counts
