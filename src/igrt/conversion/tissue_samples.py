"""Smoothed samples of a scan's tissue, from which its calibration is estimated."""

import math
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from torch import Tensor
from torch.nn import functional as F

from igrt.conversion.calibration import Calibration, compute_shading_terms, interpolate_piecewise_linear
from igrt.conversion.streaming import RegisteredPlan
from igrt.core.geometry import create_grid, get_index_to_physical, shift_origin
from igrt.core.hounsfield import AIR_HU, BODY_THRESHOLD_HU, MIN_HU, PATIENT_RESPONSE
from igrt.core.orientation import Orientation
from igrt.models.arrays import to_array, to_tensor
from igrt.models.tensor_operations import blur_planes, resize_planes

_SLICE_COUNT = 16
_SLICE_PROFILE_MM = 4.1
_CELL_MM = 2.3
_SMOOTHING_MM = 1.8
_MAX_SAMPLE_COUNT = 30_000
_NORMAL_AIR_HU = -985


@dataclass(frozen=True, eq=False)
class TissueSamples:
    """Each array has one row for each sampled point of the body."""

    hu: np.ndarray
    slope: np.ndarray
    """The magnitude of the in-plane gradient, in HU/mm."""
    terms: np.ndarray
    """The columns are those of ``compute_shading_terms``."""
    air_hu: float
    """``AIR_HU``, or the level of air if that is abnormal. ``MIN_HU`` means that air is clipped."""
    planned_hu: np.ndarray | None = None
    """What a matched scanner would read in the planning CT; NaN outside that scan."""
    planned_slope: np.ndarray | None = None


def sample_tissue(
    mvct: sitk.Image,
    site: Calibration | None = None,
    plan: RegisteredPlan | None = None,
) -> TissueSamples:
    """Sample ``mvct`` after the ``site`` calibration, and ``plan`` at the same points."""
    orientation = Orientation.from_image(mvct)
    voxels = orientation.to_axial(sitk.GetArrayViewFromImage(mvct))
    indices = np.unique(((np.arange(_SLICE_COUNT) + 0.5) * len(voxels) / _SLICE_COUNT).astype(int))
    pixel_mm = orientation.spacing[1:]
    shape = [max(round(count * mm / _CELL_MM), 2) for count, mm in zip(voxels.shape[1:], pixel_mm, strict=True)]
    cell_mm = [count * mm / cells for count, mm, cells in zip(voxels.shape[1:], pixel_mm, shape, strict=True)]
    cells = _resize_slices(to_tensor(voxels[indices].astype(np.float32)).clamp_(MIN_HU, 3000), shape)
    if site:
        cells = site(cells, cell_mm)
    hu, slope = _smooth_slices(cells, cell_mm)
    selection = np.flatnonzero(hu > BODY_THRESHOLD_HU)
    if len(selection) > _MAX_SAMPLE_COUNT:
        selection = np.random.default_rng(0).choice(selection, _MAX_SAMPLE_COUNT, replace=False)

    planned_hu = planned_slope = None
    if plan is not None:
        planned = _resample_plan(plan, mvct, indices, [2 * count for count in shape])
        planned = interpolate_piecewise_linear(planned.clamp(min=AIR_HU), PATIENT_RESPONSE).mean(1)
        planned = _resize_slices(planned, shape)
        is_outside = to_array(F.max_pool2d(planned.isnan().float(), 5, 1, 2)) > 0
        planned_hu, planned_slope = (
            np.where(is_outside, np.nan, each).take(selection)
            for each in _smooth_slices(planned.nan_to_num(AIR_HU), cell_mm)
        )
    terms = to_array(resize_planes(compute_shading_terms(cells, cell_mm).flatten(0, 1), shape, "bilinear", False))
    return TissueSamples(
        hu=hu.take(selection),
        slope=slope.take(selection),
        terms=terms.reshape(-1, hu.size)[:, selection].T,
        air_hu=_estimate_air_level(hu),
        planned_hu=planned_hu,
        planned_slope=planned_slope,
    )


def _resize_slices(slices: Tensor, shape: list[int]) -> Tensor:
    return F.adaptive_avg_pool2d(slices, (shape[0], shape[1]))


def _smooth_slices(cells: Tensor, cell_mm: list[float]) -> tuple[np.ndarray, np.ndarray]:
    hu = to_array(blur_planes(cells, [_SMOOTHING_MM / mm for mm in cell_mm]))
    return hu, np.hypot(*np.gradient(hu, *cell_mm, axis=(1, 2)))


def _resample_plan(plan: RegisteredPlan, mvct: sitk.Image, indices: np.ndarray, shape: list[int]) -> Tensor:
    """Return the plan as ``(slice, 2, *shape)`` over the extent of the axial slices ``indices`` of ``mvct``.

    The mean of the two planes about each slice has the width of the MVCT's slice profile.
    """
    orientation = Orientation.from_image(mvct)
    matrix = orientation.get_axial_matrix(get_index_to_physical(mvct), mvct.GetSize())
    scale = np.array([mvct.GetSize()[2 - axis] for axis in orientation.axes[:0:-1]]) / shape[::-1]
    slice_mm, planning_slice_mm = orientation.spacing[0], Orientation.from_image(plan.image).spacing[0]
    half_gap = math.sqrt(max(max(slice_mm, _SLICE_PROFILE_MM) ** 2 - planning_slice_mm**2, 0.1)) / 2.355 / slice_mm
    planes = []
    for index in indices:
        to_lps = shift_origin(matrix, [*(scale - 1) / 2, index - half_gap]) * [*scale, 2 * half_gap, 1]
        grid = create_grid([*shape[::-1], 2], to_lps)
        pair = sitk.Resample(plan.image, grid, plan.transform, sitk.sitkLinear, np.nan, sitk.sitkFloat32)
        planes.append(sitk.GetArrayFromImage(pair))
    return to_tensor(np.stack(planes))


def _estimate_air_level(hu: np.ndarray) -> float:
    """Use the air inside the field of view, and a low percentile, because foam and masks are denser than air."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, count) for count in hu.shape[1:]), indexing="ij")
    air = hu[(hu < -820) & (np.hypot(y, x) < 0.95)]
    if air.size < 100:
        return AIR_HU
    lower, upper = np.percentile(air, (5, 50))
    if upper < MIN_HU + 0.5:
        return MIN_HU
    return float(lower) + 10 if lower > _NORMAL_AIR_HU else AIR_HU
