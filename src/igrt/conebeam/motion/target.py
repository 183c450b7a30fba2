"""Finding a lung target around a point, and rejecting what cannot be tracked."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from igrt.core.geometry import create_centred_grid, get_bounds, get_index_to_physical
from igrt.core.header import POSITION, get_header, has_unknown_position
from igrt.core.hounsfield import AIR_HU, BODY_THRESHOLD_HU
from igrt.core.origin import Origin
from igrt.core.structures import Structure
from igrt.errors import IgrtError

MAX_TISSUE_HU = 80
"""Higher values are clipped, so that a rib cannot be told from the muscle around it."""
_BONE_HU = 170
_VOXEL_MM = 1.5
_BOX_MM = 120
_RADII_MM = 3 * 1.25 ** np.arange(11)
_MIN_CONTRAST_HU = 200
_MIN_CURVATURE_RATIO = 0.2  # of the flattest to the sharpest axis; a wall or a vessel has 0
_MAX_VOLUME_CC = 500


def sample_box(image: sitk.Image, grid: sitk.Image, interpolator: int = sitk.sitkLinear) -> np.ndarray:
    """Return HU on ``grid``, with NaN outside the volume and outside the field of view of a cone-beam scan."""
    hu = sitk.GetArrayFromImage(sitk.Resample(image, grid, sitk.Transform(), interpolator, np.nan, sitk.sitkFloat32))
    if POSITION in (header := get_header(image)) or has_unknown_position(header):  # padded with exactly -1000 HU
        hu[ndimage.binary_opening((hu == AIR_HU) | np.isnan(hu), iterations=2, border_value=1)] = np.nan
    return hu


def segment_target(phase: sitk.Image, point_mm: np.ndarray) -> tuple[Structure, list[str]]:
    """Return the mass around ``point_mm``, and notes for the user."""
    low, high = get_bounds(phase)
    if point_mm.shape != (3,) or not ((low <= point_mm) & (point_mm <= high)).all():
        raise IgrtError(f"The point must be between {low.round()} and {high.round()} mm in LPS, got {point_mm}.")
    grid = create_centred_grid([2 * round(_BOX_MM / _VOXEL_MM / 2) + 1] * 3, [_VOXEL_MM] * 3, point_mm)
    hu = np.nan_to_num(sample_box(phase, grid), nan=AIR_HU)
    clicked = (len(hu) // 2,) * 3
    if ndimage.gaussian_filter(hu, 1)[clicked] > _BONE_HU:
        raise IgrtError("The point is on bone or metal. Choose a point inside the tumour on phase 0.")
    hu = hu.clip(max=MAX_TISSUE_HU)
    centre, radius_mm = _find_blob(hu, clicked)
    distances_mm = _compute_distances(hu.shape, centre)
    core_hu = np.median(hu[distances_mm < radius_mm / 2])
    lung_hu = np.percentile(hu[(distances_mm > 1.4 * radius_mm) & (distances_mm < 1.4 * radius_mm + 8)], 25)
    is_solid = hu > (core_hu + lung_hu) / 2
    # An opening detaches the vessels.
    opening_voxels = 0.4 * radius_mm / _VOXEL_MM
    cores = ndimage.label(ndimage.distance_transform_edt(is_solid) > opening_voxels)[0]
    label = cores[centre]
    mask = is_solid & (ndimage.distance_transform_edt(cores != label) < opening_voxels + 1)
    if core_hu - lung_hu < _MIN_CONTRAST_HU or not label or not ndimage.binary_dilation(mask, iterations=2)[clicked]:
        raise _create_no_target_error()
    notes = []
    if distances_mm[mask].max() > 2.5 * radius_mm:
        # The free surface of the mass gives its radius.
        free_radius_mm = np.percentile(distances_mm[~is_solid & (distances_mm < 1.5 * radius_mm + _VOXEL_MM)], 15)
        mask &= distances_mm < free_radius_mm
        notes.append("The target touches other tissue, where its border is assumed round. Contour it for an exact ITV.")
    return Structure.from_mask("GTV", mask, get_index_to_physical(grid), Origin.SEGMENTED), notes


def check_target(phase: sitk.Image, target: Structure) -> None:
    """Reject a target that is empty, is cut by the scan, is bone, or has no lung beside it."""
    if not 0 < target.volume_cc <= _MAX_VOLUME_CC:
        raise IgrtError(f"The target must be from 0 to {_MAX_VOLUME_CC} cm³, got {target.volume_cc:.3g}. Contour it.")
    grid = create_box_grid(target, np.full(3, 8), _VOXEL_MM)
    hu, mask = sample_box(phase, grid), target.create_mask(grid)
    if not mask.any() or np.isnan(hu[mask]).any():
        raise IgrtError("The target extends beyond the field of view of phase 0, and cannot be tracked.")
    if np.percentile(hu[mask], 70) > _BONE_HU:
        raise IgrtError("The target is bone or metal. Choose the tumour on phase 0.")
    if np.mean(hu[ndimage.binary_dilation(mask, iterations=3) & ~mask] < BODY_THRESHOLD_HU) < 0.15:
        raise IgrtError("Too little of the target borders on lung for it to be tracked in a cone-beam CT.")


def create_box_grid(target: Structure, margins_mm: np.ndarray, voxel_mm: float) -> sitk.Image:
    low, high = target.corners.min(0) - margins_mm, target.corners.max(0) + margins_mm
    return create_centred_grid(np.ceil((high - low) / voxel_mm).astype(int), [voxel_mm] * 3, (low + high) / 2)


def _find_blob(hu: np.ndarray, clicked: tuple[int, ...]) -> tuple[tuple[int, ...], float]:
    """Return the centre and the radius in mm of the strongest round, bright blob that contains ``clicked``."""
    distances_mm = _compute_distances(hu.shape, clicked)
    blobs = []
    for radius_mm in _RADII_MM:
        sd = radius_mm / 3**0.5 / _VOXEL_MM
        blurred = ndimage.gaussian_filter(hu, sd)
        centres = np.argwhere(distances_mm < radius_mm + _VOXEL_MM)
        gradients = np.gradient(blurred)
        hessians = np.array([[each[tuple(centres.T)] for each in np.gradient(gradient)] for gradient in gradients])
        curvatures = -np.linalg.eigvalsh(hessians.T) * sd**2
        best = curvatures[:, 2].argmax()
        if curvatures[best, 2] > _MIN_CURVATURE_RATIO * curvatures[best, 0]:
            blobs.append((curvatures[best, 2], tuple(centres[best].tolist()), float(radius_mm)))
    if not blobs:
        raise _create_no_target_error()
    return max(blobs)[1:]


def _compute_distances(shape: tuple[int, ...], centre: tuple[int, ...]) -> np.ndarray:
    k, j, i = (axis - index for axis, index in zip(np.indices(shape, sparse=True), centre, strict=True))
    return np.sqrt(k**2 + j**2 + i**2) * _VOXEL_MM


def _create_no_target_error() -> IgrtError:
    return IgrtError(
        "No mass beside lung was found at the point. Choose a point inside the tumour on phase 0, or contour it."
    )
