"""Deformable registration after the rigid one: a multi-resolution cubic B-spline deformation."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy import ndimage, optimize

from igrt.contours.registration.fields import remove_folding
from igrt.contours.registration.guidance import ContourGuide
from igrt.contours.registration.sampling import SampledVolume, compute_patient_mask, restrict_to_region
from igrt.core.deformation import Deformation
from igrt.core.geometry import Region, create_grid, set_geometry, shift_origin
from igrt.core.hounsfield import AIR_HU, MIN_HU
from igrt.core.structures import Structure
from igrt.errors import IgrtError
from igrt.progress import Progress, ignore_progress

_MAX_DISPLACEMENT_MM = 30.0
_MAX_VOXEL_MM = 3.2
_MARGIN_MM = 10
_EXTRAPOLATION_MM = 15
_MIN_POINT_COUNT = 100
_BATCH_SIZE = 16_000
_STIFFNESS = 3.0
_DATA_WEIGHT = 1.8
_GUIDE_WEIGHT = 12
_HU_KNOTS = np.array([MIN_HU, -500, -100, 50, 200, 500, 1000, 3071.0])


@dataclass(frozen=True)
class _Level:
    knot_mm: float
    blur_mm: float
    max_evaluations: int
    points_per_knot: int


_LEVELS = (
    _Level(knot_mm=56, blur_mm=5, max_evaluations=15, points_per_knot=200),
    _Level(knot_mm=28, blur_mm=2.5, max_evaluations=20, points_per_knot=150),
    _Level(knot_mm=14, blur_mm=1.2, max_evaluations=30, points_per_knot=70),
)


def estimate_deformation(
    mvct: sitk.Image,
    planning: sitk.Image,
    rigid_matrix: np.ndarray,
    region: Region | None = None,
    progress: Progress = ignore_progress,
    contour_pairs: Sequence[tuple[Structure, Structure]] = (),
) -> Deformation:
    """Fit the deformation that remains after ``rigid_matrix``, in ``region`` or by default in the whole patient.

    The result does not fold. Each of ``contour_pairs`` is a planned structure and a daily one, which are made to match.
    """
    fixed, fixed_mask = select_fitted_voxels(mvct, region)
    to_mvct = np.linalg.inv(rigid_matrix)
    moving = SampledVolume.from_image(planning, (1.5, 1.5, 2))
    corners = Structure("", fixed_mask, fixed.matrix).corners
    moving = SampledVolume(moving.values, to_mvct @ moving.matrix).crop_around(corners, _MAX_DISPLACEMENT_MM)
    moving = moving.split_coarse_voxels(_MAX_VOXEL_MM)
    grid = create_grid(fixed_mask.shape[::-1], fixed.matrix)
    guides = [
        ContourGuide.from_structures(planned.apply_matrix(to_mvct), daily, grid)
        for planned, daily in contour_pairs
        if planned.voxels.size and daily.voxels.size
    ]
    field = fit_field(fixed, moving, fixed_mask, guides, progress)
    # Contours may extend beyond the ends of the scan, so the field is extrapolated there.
    padding_slices = int(np.ceil(_EXTRAPOLATION_MM / fixed.spacing[0]))
    field = np.pad(field, ((0, 0), (padding_slices, padding_slices), (0, 0), (0, 0)), mode="edge")
    matrix = shift_origin(fixed.matrix, (0, 0, -padding_slices))
    vectors = np.moveaxis(remove_folding(field, matrix), 0, -1).astype(float)
    return Deformation(rigid_matrix, set_geometry(sitk.GetImageFromArray(vectors, isVector=True), matrix))


def select_fitted_voxels(mvct: sitk.Image, region: Region | None = None) -> tuple[SampledVolume, np.ndarray]:
    """Return ``mvct`` binned and cropped to the patient, and the patient's mask."""
    fixed = SampledVolume.from_image(mvct, (2, 2, 2.5))
    mask = SampledVolume(restrict_to_region(compute_patient_mask(fixed, margin_mm=8), fixed, region), fixed.matrix)
    if not mask.values.any():
        raise IgrtError("The MVCT contains too little of the patient for deformable registration. Choose another scan.")
    corners = Structure.from_mask("", mask.values, mask.matrix).corners
    return fixed.crop_around(corners, _MARGIN_MM), mask.crop_around(corners, _MARGIN_MM).values


def fit_field(
    fixed: SampledVolume,
    moving: SampledVolume,
    fixed_mask: np.ndarray,
    guides: Sequence[ContourGuide] = (),
    progress: Progress = ignore_progress,
) -> np.ndarray:
    """Return the displacements ``(LPS, slice, y, x)`` from the voxels of ``fixed`` to their points in ``moving``."""
    field = np.zeros((3, *fixed_mask.shape), np.float32)
    for index, level in enumerate(_LEVELS):
        progress(index / len(_LEVELS), "Fitting the deformation")
        field = _fit_level(fixed, moving, fixed_mask, field, level, guides)
    return field * (_MAX_DISPLACEMENT_MM / np.maximum(np.linalg.norm(field, axis=0), _MAX_DISPLACEMENT_MM))


@dataclass(frozen=True, eq=False)
class _Term:
    """Voxels whose ``values`` should equal those of ``source`` at their displaced points."""

    indices: np.ndarray
    start_points: np.ndarray
    values: np.ndarray
    source: SampledVolume
    scale: float
    weight: float

    def add_gradient(self, correction: np.ndarray, voxel_gradients: np.ndarray) -> float:
        """Add the cost's gradient to ``voxel_gradients``, and return the cost. Both arrays are ``(LPS, voxel)``."""
        values, gradients = _sample_in_batches(self.source, self.start_points + correction.take(self.indices, axis=1).T)
        residuals = (values[:, 0] - self.values) / self.scale
        # The pseudo-Huber loss grows linearly, so that a dental filling or swallowing does not dominate.
        losses = np.sqrt(1 + residuals**2)
        voxel_gradients[:, self.indices] += gradients[:, :, 0] * (self.weight / self.scale * residuals / losses)
        return self.weight * float(losses.sum(dtype=np.float64))


def _fit_level(
    fixed: SampledVolume,
    moving: SampledVolume,
    fixed_mask: np.ndarray,
    field: np.ndarray,
    level: _Level,
    guides: Sequence[ContourGuide],
) -> np.ndarray:
    """Return ``field`` ``(LPS, slice, y, x)`` plus the B-spline correction fitted at ``level``."""
    voxels_per_knot = level.knot_mm**3 / fixed.spacing.prod()
    # Only a sublattice is sampled, so that the spline is evaluated there alone.
    strides = np.maximum((level.knot_mm / level.points_per_knot ** (1 / 3) / fixed.spacing).round(), 1).astype(int)
    lattice = tuple(slice(None, None, stride) for stride in strides)
    lattice_indices = np.full(fixed_mask.shape, -1, np.int32)
    lattice_shape = lattice_indices[lattice].shape
    lattice_indices[lattice] = np.arange(np.prod(lattice_shape)).reshape(lattice_shape)

    def get_start_points(mask: np.ndarray) -> np.ndarray:
        return fixed.get_points(mask).astype(np.float32) + field[:, mask].T

    mask = fixed_mask & (lattice_indices >= 0)
    mask[mask.copy()] = moving.sample_points(get_start_points(mask))[2]
    if mask.sum() < _MIN_POINT_COUNT:
        return field
    start_points = get_start_points(mask)
    fixed_values, source = _normalise_intensities(fixed, moving, mask, start_points, level.blur_mm)
    # Residuals are scaled by their median, so a noisy scan deforms the contours less than a clean one.
    scale = 1.5 * float(np.median(np.abs(source.sample_points(start_points)[0][:, 0] - fixed_values))) + 4
    weight = float(strides.prod() / voxels_per_knot)
    terms = [_Term(lattice_indices[mask], start_points, fixed_values, source, scale, _DATA_WEIGHT * weight)]
    for guide in guides:
        is_sampled = lattice_indices.ravel()[guide.indices] >= 0
        mask = np.zeros_like(fixed_mask)
        mask.flat[guide.indices[is_sampled]] = True
        if mask.any():
            values, source = guide.distances_mm[is_sampled], guide.planned_distances_mm
            terms.append(
                _Term(lattice_indices[mask], get_start_points(mask), values, source, 1, _GUIDE_WEIGHT * weight)
            )
    bases = [
        _compute_bspline_basis(voxel_count, mm, level.knot_mm)
        for voxel_count, mm in zip(fixed_mask.shape, fixed.spacing, strict=True)
    ]
    shape = (3, *(basis.shape[1] for basis in bases))
    lattice_bases = [basis[span].copy() for basis, span in zip(bases, lattice, strict=True)]

    def compute_cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        knots = parameters.reshape(shape).astype(np.float32)
        correction = _apply_bases(knots, lattice_bases).reshape(3, -1)
        voxel_gradients = np.zeros_like(correction)
        total = sum(term.add_gradient(correction, voxel_gradients) for term in terms)
        gradient = _apply_bases(voxel_gradients.reshape(3, *lattice_shape), [basis.T for basis in lattice_bases])
        penalty_gradient = -ndimage.laplace(knots, mode="nearest", axes=(1, 2, 3)) * (_STIFFNESS / level.knot_mm**2)
        total += 0.5 * float((knots * penalty_gradient).sum(dtype=np.float64))
        return total, (gradient + penalty_gradient).ravel().astype(np.float64)

    solution = optimize.minimize(
        compute_cost, np.zeros(np.prod(shape)), jac=True, method="L-BFGS-B", options={"maxfun": level.max_evaluations}
    )
    return field + _apply_bases(solution.x.reshape(shape).astype(np.float32), bases)


def _sample_in_batches(source: SampledVolume, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return values and gradients at ``points``. Each batch fits the CPU cache, and BLAS runs it on one thread."""
    batches = [
        source.sample_points(points[start : start + _BATCH_SIZE]) for start in range(0, len(points), _BATCH_SIZE)
    ]
    return np.concatenate([batch[0] for batch in batches]), np.concatenate([batch[1] for batch in batches], axis=1)


def _normalise_intensities(
    fixed: SampledVolume, moving: SampledVolume, fixed_mask: np.ndarray, moving_points: np.ndarray, blur_mm: float
) -> tuple[np.ndarray, SampledVolume]:
    """Return the fixed values in ``fixed_mask`` and the whole moving scan, on one scale that emphasises soft tissue."""
    hu = moving.match_slice_thickness(fixed)
    # Quantile matching gives the HU curve between the scanners. Unlike regression, it needs no alignment.
    moving_sorted = np.sort(
        SampledVolume(moving.blur_values(hu, 2), moving.matrix).sample_points(moving_points)[0][:, 0]
    )
    fixed_sorted = np.sort(fixed.blur_values(fixed.values, 2)[fixed_mask])
    ranks = np.searchsorted(moving_sorted, _HU_KNOTS[2:-1])
    is_supported = (ranks > 0.01 * len(moving_sorted)) & (ranks < 0.998 * len(moving_sorted))
    offsets = fixed_sorted[ranks[is_supported]] - moving_sorted[ranks[is_supported]]
    hu = hu + np.interp(hu, [AIR_HU, *_HU_KNOTS[2:-1][is_supported]], [0, *offsets]).astype(np.float32)

    def compress_and_blur(scan: SampledVolume, values: np.ndarray) -> np.ndarray:
        return scan.blur_values(150 * np.arcsinh(values / 150), blur_mm)

    return compress_and_blur(fixed, fixed.values)[fixed_mask], SampledVolume(
        compress_and_blur(moving, hu), moving.matrix
    )


def _compute_bspline_basis(voxel_count: int, voxel_mm: float, knot_mm: float) -> np.ndarray:
    """Return the cubic B-spline weights ``(voxel, knot)`` along one axis."""
    positions = np.arange(voxel_count) * voxel_mm / knot_mm
    distance = np.abs(positions[:, None] - np.arange(-1, int(positions[-1]) + 3))
    return ((np.clip(2 - distance, 0, None) ** 3 - 4 * np.clip(1 - distance, 0, None) ** 3) / 6).astype(np.float32)


def _apply_bases(values: np.ndarray, bases: list[np.ndarray]) -> np.ndarray:
    """Contract each spatial axis with its basis.

    Many small single-threaded products are used, because numpy's and scipy's BLAS pools would compete for cores.
    """
    along_z, along_y, along_x = bases
    if len(along_z) > along_z.shape[1]:  # from knots to voxels: the most expensive axis is last
        return along_y @ (along_z @ values.swapaxes(1, 2)).swapaxes(1, 2) @ along_x.T
    return (along_z @ (along_y @ (values @ along_x.T)).swapaxes(1, 2)).swapaxes(1, 2)
