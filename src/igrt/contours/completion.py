"""A CT for dose recalculation: today's anatomy, completed from the planning CT."""

import numpy as np
import SimpleITK as sitk

from igrt.contours.registration import filters
from igrt.contours.registration.sampling import SampledVolume, compute_patient_mask
from igrt.core.geometry import (
    create_grid,
    create_image_like,
    get_corners,
    get_index_to_physical,
    get_voxel_points,
    set_geometry,
    transform_points,
)
from igrt.core.header import DESCRIPTION, FRAME, KVP, PATIENT, get_header, set_header
from igrt.core.hounsfield import AIR_HU, MIN_HU
from igrt.core.scanned_field import ScannedField
from igrt.core.transforms import create_rigid_transform, get_transform_matrix

_BLEND_MM = 4
_BODY_MARGIN_MM = 8


def complete_ct(converted: sitk.Image, planning: sitk.Image, transform: sitk.Transform) -> sitk.Image:
    """Complete a converted MVCT beyond its field of view and its slices, from the registered planning CT.

    Args:
        converted: The converted MVCT in HU.
        planning: The planning CT in HU. The couch is taken from it too.
        transform: The treated position, from MVCT points to planning CT points, in LPS millimetres.

    Returns:
        The CT on the grid and in the frame of reference of ``planning``, so that the plan applies unchanged.

    Raises:
        IgrtError: ``transform`` is not linear.
    """
    to_daily = np.linalg.inv(get_transform_matrix(transform))
    plan = SampledVolume.from_image(planning, (2, 2, 2))
    grid = create_grid(plan.values.shape[::-1], plan.matrix)
    inverse = create_rigid_transform(to_daily)
    daily = sitk.GetArrayFromImage(sitk.Resample(converted, grid, inverse, sitk.sitkLinear, AIR_HU, sitk.sitkFloat32))
    # Both bodies, so that tissue which has been lost becomes air.
    is_patient = np.any(
        [compute_patient_mask(SampledVolume(hu, plan.matrix), _BODY_MARGIN_MM) for hu in (plan.values, daily)], 0
    )
    field = ScannedField(converted.GetSize(), get_index_to_physical(converted))
    weights = filters.apply_mean_filter(is_patient.astype(np.float32), (1, 3, 3))
    for index, plane in enumerate(weights):
        points = transform_points(to_daily, get_voxel_points(grid[:, :, index : index + 1])[0])
        plane *= (field.compute_depths(points) / _BLEND_MM).clip(0, 1)
    weight_image = set_geometry(sitk.GetImageFromArray(weights), plan.matrix)

    completed = sitk.GetArrayFromImage(sitk.Cast(planning, sitk.sitkInt16))
    indices = transform_points(np.linalg.inv(to_daily @ get_index_to_physical(planning)), get_corners(converted))[:, 2]
    for index in range(max(int(indices.min()), 0), min(int(indices.max()) + 2, len(completed))):
        target = planning[:, :, index : index + 1]
        today = sitk.Resample(converted, target, inverse, sitk.sitkLinear, AIR_HU, sitk.sitkFloat32, True)
        weight = sitk.GetArrayFromImage(sitk.Resample(weight_image, target, useNearestNeighborExtrapolator=True))[0]
        planned_hu = np.where(weight > 0, completed[index].clip(MIN_HU), completed[index])
        completed[index] = np.round(planned_hu + weight * (sitk.GetArrayViewFromImage(today)[0] - planned_hu))
    header, planning_header = get_header(converted), get_header(planning)
    header |= {key: planning_header.get(key, "") for key in (FRAME, PATIENT, KVP)} | {DESCRIPTION: "Completed CT"}
    return set_header(create_image_like(completed, planning), header)
