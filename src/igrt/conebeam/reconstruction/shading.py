"""An empirical correction of scatter and beam hardening, which needs no calibration of the scanner.

Both change a line integral by a sum of a few terms that follow from the projection itself. Their weights are fitted so
that the reconstruction matches a planning CT, or else so that its soft tissue is uniform and its air is empty. The
weights apply to the whole scan, so no anatomy can be copied from the planning CT.
"""

import numpy as np
import SimpleITK as sitk
import torch
from scipy import ndimage, optimize, signal
from torch import Tensor
from torch.nn import functional as F

from igrt.conebeam.reconstruction.fdk import Fdk
from igrt.conebeam.reconstruction.reprojection import create_model_grid
from igrt.conebeam.scan import ConeBeamScan, get_grid_axes
from igrt.contours.registration import register
from igrt.core.geometry import create_image_like
from igrt.core.hounsfield import AIR_HU, WATER_PER_MM
from igrt.core.projections import Detector, Projections
from igrt.models.tensor_operations import blur_volume

_VOXEL_MM = 5.0
_VIEW_COUNT = 110
_SCATTER_SDS_MM = (30, 70, 160)
_DIFFERENCE_VOXELS = 3
_MIN_TISSUE_VOXELS = 2000
_MIN_SHADING = 0.015  # SD, relative to water
_TYPICAL_LINE_INTEGRAL = 4
_MUSCLE_HU = 40
_RIDGE = 1e-4


def correct_shading(
    scan: ConeBeamScan, stack: Projections, planning: sitk.Image | None, reversed_axes: tuple[int, ...]
) -> list[str]:
    """Correct ``scan``, which was loaded from ``stack``, in place, and return notes.

    ``reversed_axes`` turn the room's axes into LPS.
    """
    coarse = scan.bin_for_voxels(_VOXEL_MM).select_views(max(len(scan.views) // _VIEW_COUNT, 1))
    field = scan.field
    grid = create_model_grid(np.array([2 * field.radius_mm] * 2 + [field.height_mm]), _VOXEL_MM)
    fdk = Fdk(coarse, grid)
    x, y, _ = get_grid_axes(grid, scan.views.device)
    is_valid = _erode_mask(scan.create_field_mask(grid), 2) & (torch.hypot(x, y[:, None]) < 0.9 * field.radius_mm)

    def reconstruct(views: Tensor) -> Tensor:
        """Return the density relative to water."""
        return blur_volume(fdk(lambda batch: views[batch]) / WATER_PER_MM, (0.6,) * 3)

    density = reconstruct(coarse.views)
    terms = _compute_terms(coarse.views, coarse, stack)
    # Differences, because the extrapolation of a truncated projection is not linear.
    effects = torch.stack([(reconstruct(coarse.views + 0.05 * term) - density) / 0.05 for term in terms])
    weights = _fit_uniformity(density, effects, is_valid)
    corrected = density + torch.tensordot(weights, effects, 1)
    is_tissue = _select_tissue(corrected, is_valid)
    if planning is not None:
        expected = _register_planning_ct(corrected * scan.create_field_mask(grid), grid, planning, reversed_axes)
        is_flat = _erode_mask(is_valid & expected.isfinite(), 1) & (_compute_local_range(corrected) < 0.3)
        weights = _solve_robustly(effects[:, is_flat].T, (expected - density)[is_flat], 0.03)
        reference = "the planning CT"
    elif is_tissue.sum() < _MIN_TISSUE_VOXELS:
        return ["The scan shows too little soft tissue for correcting scatter and beam hardening."]
    elif (corrected - density)[is_tissue].std() < _MIN_SHADING:
        return ["The scan shows no shading, so scatter and beam hardening were not corrected."]
    else:
        level, expected_hu = _measure_tissue_level(corrected, is_tissue, is_valid)
        gain = (1 + expected_hu / 1000) / level
        weights *= gain
        weights[0] += (gain - 1) * _TYPICAL_LINE_INTEGRAL
        reference = f"uniform soft tissue of {expected_hu} HU"
    for views in scan.views.split(16):
        views += torch.tensordot(weights, _compute_terms(views, scan, stack), 1)
    change_hu = 1000 * torch.tensordot(weights, effects, 1)[is_valid & (density > 0.6)].abs().mean()
    return [f"Scatter and beam hardening were corrected against {reference}, by {change_hu:.0f} HU on average."]


def _compute_terms(views: Tensor, scan: ConeBeamScan, stack: Projections) -> Tensor:
    """Return ``[term, projection, v, u]``. The first is the gain. Physics makes the weights of the others positive."""
    relative, views = views / _TYPICAL_LINE_INTEGRAL, views.clamp(0, 9)
    u_mm, stack_u_mm = (each.detector.get_pixel_positions(0) for each in (scan, stack))
    bow_tie = views.new_tensor(np.interp(u_mm, stack_u_mm, stack.bow_tie or np.zeros_like(stack_u_mm)))
    intensity = torch.exp(-views - bow_tie)
    terms = [relative, relative.square(), relative * bow_tie]
    for sd_mm in _SCATTER_SDS_MM:
        rows, columns = (_create_blur_matrix(scan.detector, axis, sd_mm, views) for axis in (1, 0))
        terms.append((rows @ (views * intensity) @ columns / intensity).clamp(max=40) / 10)
    # The logarithm makes the error grow faster than the scatter.
    total = sum(terms[3:], views.new_zeros(()))
    return torch.stack([*terms, total**2, total**3])


def _create_blur_matrix(detector: Detector, axis: int, sd_mm: float, like: Tensor) -> Tensor:
    """Return a Gaussian without edge normalisation, because nothing outside the field scatters."""
    positions = like.new_tensor(detector.get_pixel_positions(axis) / sd_mm)
    kernel = torch.exp(-(positions[:, None] - positions).square().clamp(max=50) / 2)
    return kernel * (detector.pixel_mm[axis] / sd_mm / (2 * np.pi) ** 0.5)


def _fit_uniformity(density: Tensor, effects: Tensor, is_valid: Tensor) -> Tensor:
    """Return the weights of ``effects`` that keep the tissue's mean. Steps between fat and muscle are outliers."""
    weights = effects.new_zeros(len(effects))
    volumes = torch.cat([density[None], effects])
    for _ in range(3):
        corrected = density + torch.tensordot(weights, effects, 1)
        is_tissue = _select_tissue(corrected, is_valid)
        if is_tissue.sum() < _MIN_TISSUE_VOXELS:
            break
        is_air = is_valid & _erode_mask(corrected < 0.08, 2)
        rows = [volumes[:, is_air][:, ::4]]
        for axis in (0, 1, 2):
            is_pair = is_tissue & is_tissue.roll(_DIFFERENCE_VOXELS, axis)
            rows.append((volumes - volumes.roll(_DIFFERENCE_VOXELS, axis + 1))[:, is_pair])
        system = torch.cat(rows, 1).T
        # Each term is offset by a gain, or else a darker image would count as more uniform.
        means = effects[:, is_tissue].mean(1)
        offsets = means / means[0] * (torch.arange(len(means), device=means.device) > 0)
        matrix = system[:, 1:] - system[:, 1:2] * offsets
        matrix[:, 0] = 0
        weights = _solve_robustly(matrix, -system[:, 0], 0.015)
        weights[0] = -weights @ offsets
    return weights


def _select_tissue(density: Tensor, is_valid: Tensor) -> Tensor:
    return is_valid & (_compute_local_range(density) < 0.2) & (density > 0.5) & (density < 1.3)


def _measure_tissue_level(density: Tensor, is_tissue: Tensor, is_valid: Tensor) -> tuple[float, int]:
    """Return the density of the brightest common tissue, and its HU: muscle if there is fat or lung, else water."""
    values = density[is_tissue].cpu().numpy()
    counts, edges = np.histogram(values, 160, (0.5, 1.3))
    counts = ndimage.gaussian_filter1d(counts.astype(float), 3)
    level = edges[signal.find_peaks(np.r_[0, counts, 0], height=counts.max() / 2)[0][-1] - 1] + 0.0025
    lung_count = int(_erode_mask(is_valid & (density > 0.07) & (density < 0.45), 2).sum())
    is_patient = np.mean(values < 0.92 * level) > 0.05 or lung_count > 0.05 * len(values)
    return float(level), _MUSCLE_HU if is_patient else 0


def _solve_robustly(matrix: Tensor, values: Tensor, scale: float) -> Tensor:
    """Minimise a Cauchy loss by reweighted least squares. Only the first weight may be negative."""
    design, targets = (tensor.cpu().double().numpy() for tensor in (matrix, values))
    solution = np.zeros(design.shape[1])
    bounds = (np.r_[-np.inf, solution[1:]], np.inf)
    for factor in (16, 8, 4, 2, 1, 1, 1, 1):
        weighted = design.T / (1 + ((design @ solution - targets) / (factor * scale)) ** 2)
        normal = weighted @ design
        root = np.linalg.cholesky(normal + np.diag(_RIDGE * normal.diagonal() + 1e-9))
        solution = optimize.lsq_linear(root.T, np.linalg.solve(root, weighted @ targets), bounds, "bvls").x
    return matrix.new_tensor(solution)


def _register_planning_ct(
    density: Tensor, grid: sitk.Image, planning: sitk.Image, reversed_axes: tuple[int, ...]
) -> Tensor:
    """Return the planning CT's density on ``grid``, with NaN outside it."""
    image = create_image_like((1000 * density + AIR_HU).flip(reversed_axes).cpu().numpy(), grid)
    transform = register(image, planning, force=True).trusted()
    smoothed = sitk.SmoothingRecursiveGaussian(sitk.Maximum(sitk.Cast(planning, sitk.sitkFloat32), -1000.0), 3)
    hu = sitk.GetArrayFromImage(sitk.Resample(smoothed, grid, transform, sitk.sitkLinear, np.nan))
    return (density.new_tensor(hu) / 1000 + 1).flip(reversed_axes)


def _compute_local_range(volume: Tensor) -> Tensor:
    return F.max_pool3d(torch.stack([volume, -volume]), 3, 1, 1).sum(0)


def _erode_mask(mask: Tensor, radius: int) -> Tensor:
    return F.max_pool3d((~mask).float()[None], 2 * radius + 1, 1, radius)[0] == 0
