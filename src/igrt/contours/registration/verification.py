"""The checks of a deformation that AAPM TG-132 recommends, and the change of the skin."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial import KDTree

from igrt.contours.registration import filters
from igrt.contours.registration.deformable import fit_field, select_fitted_voxels
from igrt.contours.registration.fields import compute_jacobian, sample_field
from igrt.contours.registration.guidance import ContourGuide
from igrt.contours.registration.sampling import SampledVolume
from igrt.core.deformation import Deformation
from igrt.core.geometry import create_grid, get_index_to_physical, set_geometry, transform_points
from igrt.core.hounsfield import AIR_HU, BODY_THRESHOLD_HU
from igrt.core.scanned_field import ScannedField
from igrt.core.structures import Structure
from igrt.errors import IgrtError

_SAMPLE_COUNT = 40_000
_MIN_BODY_VOXELS = 100
_SKIN_PERCENTILE = 95
_END_MARGIN_MM = 4
_OPENING_MM = 12


@dataclass(frozen=True)
class DeformationQuality:
    """Measured inside the scanned body."""

    rigid_correlation: float
    deformed_correlation: float
    """Pearson's correlation of the two scans' HU, after each registration."""
    min_jacobian: float
    max_jacobian: float
    mean_inconsistency_mm: float
    p95_inconsistency_mm: float
    """How far a point is from its start, after this deformation and a separate registration in reverse."""
    skin_loss_mm: float | None
    """The 95th percentile of the distance from the planned skin inwards to today's."""


def verify_deformation(
    deformation: Deformation,
    mvct: sitk.Image,
    planning: sitk.Image,
    contour_pairs: Sequence[tuple[Structure, Structure]] = (),
) -> DeformationQuality:
    """``contour_pairs`` are those of ``estimate_deformation``, and guide the reverse registration too."""
    to_mvct = np.linalg.inv(deformation.rigid_matrix)
    plan = SampledVolume.from_image(planning, (2, 2, 2))
    plan = SampledVolume(plan.values, to_mvct @ plan.matrix)
    daily, mask = select_fitted_voxels(mvct)
    planned_hu, grid = _resample_volume(plan, daily), create_grid(mask.shape[::-1], daily.matrix)
    guides = [
        ContourGuide.from_structures(today, planned.apply_matrix(to_mvct), grid)
        for planned, today in contour_pairs
        if planned.voxels.size and today.voxels.size
    ]
    mask = mask & np.isfinite(planned_hu)
    if np.count_nonzero(mask & (daily.values > BODY_THRESHOLD_HU)) < _MIN_BODY_VOXELS:
        raise IgrtError("The registered planning CT does not overlap the scanned body. Check the registration.")
    reverse_field = fit_field(SampledVolume(np.nan_to_num(planned_hu, nan=AIR_HU), daily.matrix), daily, mask, guides)

    indices = np.argwhere(mask)
    indices = indices[np.random.default_rng(0).integers(len(indices), size=_SAMPLE_COUNT)]
    points, hu = transform_points(daily.matrix, indices[:, ::-1]), daily.values[tuple(indices.T)]
    field, matrix, is_body = deformation.field, get_index_to_physical(deformation.displacement), hu > BODY_THRESHOLD_HU
    mapped = points + sample_field(field, matrix, points)
    errors_mm = np.linalg.norm(mapped + sample_field(reverse_field, daily.matrix, mapped) - points, axis=1)[is_body]
    jacobians = sample_field(
        compute_jacobian(field, matrix)[None], matrix, daily.get_points(mask & (daily.values > BODY_THRESHOLD_HU))
    )
    rigid, deformed = (np.corrcoef(hu, plan.sample_points(each)[0][:, 0])[0, 1] for each in (points, mapped))
    return DeformationQuality(
        rigid_correlation=float(rigid),
        deformed_correlation=float(deformed),
        min_jacobian=float(jacobians.min()),
        max_jacobian=float(jacobians.max()),
        mean_inconsistency_mm=float(errors_mm.mean()),
        p95_inconsistency_mm=float(np.percentile(errors_mm, 95)),
        skin_loss_mm=_measure_skin_loss(mvct, plan),
    )


def _measure_skin_loss(mvct: sitk.Image, plan: SampledVolume) -> float | None:
    """The scans are compared directly, so the result does not depend on the deformation."""
    daily = SampledVolume.from_image(mvct, (2, 2, 2.5))
    planned_hu = _resample_volume(plan, daily)
    planned_body, daily_body = (_find_body(hu, daily) for hu in (planned_hu, daily.values))
    window = (1, 3, 3)
    planned_skin, daily_skin = (body & filters.dilate_mask(~body, window) for body in (planned_body, daily_body))
    planned_skin &= ~filters.dilate_mask(np.isnan(planned_hu), (3, 3, 3))  # the planning CT's own edge is not skin
    points = daily.get_points(planned_skin)
    is_scanned = ScannedField(mvct.GetSize(), get_index_to_physical(mvct)).compute_depths(points) > _END_MARGIN_MM
    if not is_scanned.any() or not daily_skin.any():
        return None
    distances_mm = KDTree(daily.get_points(daily_skin)).query(points)[0] * ~daily_body[planned_skin]
    return round(float(np.percentile(distances_mm[is_scanned], _SKIN_PERCENTILE)), 1)


def _resample_volume(source: SampledVolume, target: SampledVolume) -> np.ndarray:
    """Return ``source`` on the grid of ``target``, and NaN outside it."""
    image = set_geometry(sitk.GetImageFromArray(source.values), source.matrix)
    grid = create_grid(target.values.shape[::-1], target.matrix)
    return sitk.GetArrayFromImage(sitk.Resample(image, grid, sitk.Transform(), sitk.sitkLinear, np.nan))


def _find_body(hu: np.ndarray, scan: SampledVolume) -> np.ndarray:
    """Return the largest solid object with its cavities, which excludes the couch and the mask."""
    window = scan.get_window_size(_OPENING_MM)
    solid = filters.dilate_mask(~filters.dilate_mask(~(hu > BODY_THRESHOLD_HU), window), window)
    labels, _ = ndimage.label(solid)
    body = labels == np.bincount(labels[solid], minlength=2)[1:].argmax() + 1
    in_plane = ndimage.generate_binary_structure(3, 1) * np.array([False, True, False])[:, None, None]
    air_labels, _ = ndimage.label(~np.pad(body, ((0, 0), (1, 1), (1, 1))), in_plane)
    return (air_labels != air_labels[:, :1, :1])[:, 1:-1, 1:-1]
