"""Estimation of how a site's MVCT differs from the generator's training data: its noise, and its calibration."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import torch
from scipy import ndimage, optimize, special

from igrt.conversion.calibration import Calibration, CalibrationCurve
from igrt.core.hounsfield import AIR_HU, PATIENT_RESPONSE
from igrt.errors import IgrtError
from igrt.io.density_tables import DensityTable, select_common_density
from igrt.simulation.scanner import Scanner
from igrt.simulation.sinogram import compute_noise_power
from igrt.training.datasets.site_scans import SliceBlock, get_central_block, group_by_patient
from igrt.training.site_calibration import estimate_site_calibration

_MAX_PATIENTS = 24
_SLICES_PER_PATIENT = 8
_SOFT_TISSUE_LIMIT_HU = 250
_TABLE_ANCHORS_HU = (-1000, -500, -100, 0, 50, 400, 1000, 2200)  # none on the response's plateau, which has no inverse
_LAGS = np.arange(1, 7)


def compute_curve_from_tables(mv: DensityTable, kv: DensityTable) -> CalibrationCurve:
    """Return pairs of the site's MV HU and the MV HU that the generator expects, at the density of each anchor."""
    (mv_hu, mv_density), (kv_hu, kv_density) = select_common_density(mv, kv)
    anchors = np.array(_TABLE_ANCHORS_HU, float)
    density = np.interp(anchors, kv_hu, kv_density)
    is_covered = (anchors >= kv_hu[0] - 30) & (anchors <= kv_hu[-1]) & (density <= mv_density[-1])
    is_covered &= density >= mv_density[0] - 0.03
    site = np.interp(density, mv_density, mv_hu)
    expected = np.interp(anchors, *np.transpose(PATIENT_RESPONSE))
    if not is_covered[0]:
        site[0] = AIR_HU
        is_covered[0] = True
    curve = np.column_stack([site, expected])[is_covered]
    site_steps, expected_steps = np.diff(curve, axis=0).T
    is_plausible = (site_steps > 0.4 * expected_steps) & (site_steps < 2.2 * expected_steps)
    if not is_covered[2:5].all() or not is_plausible.all():
        raise IgrtError(
            "The density tables must cover fat to muscle, with slopes that are plausible for an MVCT and a kVCT. "
            "Check that the tables are not swapped."
        )
    return curve.round(1).tolist()


def estimate_scanner(
    mv: Sequence[SliceBlock], kv: Sequence[SliceBlock], curve: CalibrationCurve | None = None
) -> tuple[Calibration, Scanner, float, list[str]]:
    """Return the calibration, a scanner with the site's grid and noise spectrum, the noise SD in HU, and notes."""
    mv_blocks = [_sample_slices(blocks) for blocks in _select_patients(mv)]
    scanner, noise_sd = _estimate_noise(mv_blocks)
    if noise_sd < _estimate_noise([_sample_slices(blocks) for blocks in _select_patients(kv)])[1] * 0.7:
        raise IgrtError("The MVCTs are less noisy than the kVCTs. Check that the two directories are not swapped.")
    notes = [f"Noise: SD {noise_sd:.0f} HU in soft tissue."]
    calibration, calibration_notes = estimate_site_calibration(_select_patients(mv), group_by_patient(kv), curve)
    return calibration, scanner, noise_sd, notes + calibration_notes


def _select_patients(blocks: Sequence[SliceBlock]) -> list[list[SliceBlock]]:
    return group_by_patient(blocks)[:_MAX_PATIENTS]


def _sample_slices(blocks: Sequence[SliceBlock]) -> SliceBlock:
    return get_central_block(blocks, _SLICES_PER_PATIENT)


def _find_homogeneous_tissue(hu: np.ndarray, spacing: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """Return the smoothed image, and a mask of the soft tissue that is not near an edge."""
    smooth = ndimage.gaussian_filter(hu, [0, *(2.5 / mm for mm in spacing[1:])])
    slope = np.hypot(*np.gradient(smooth, *spacing[1:], axis=(1, 2)))
    return smooth, (np.abs(smooth) < _SOFT_TISSUE_LIMIT_HU) & (slope < 7)


def _estimate_noise(blocks: Sequence[SliceBlock]) -> tuple[Scanner, float]:
    """Fit the simulator's noise spectrum to the variogram of soft tissue. Return the scanner and the noise SD."""
    pixel_mm, slice_mm = (float(np.median([block.spacing[axis] for block in blocks])) for axis in (2, 0))
    variances, correlations = [], []
    for block in sorted(blocks, key=lambda block: abs(block.spacing[2] - pixel_mm))[: len(blocks) // 2 + 1]:
        hu = block.hu.astype(np.float32)
        mask = _find_homogeneous_tissue(hu, block.spacing)[1]
        differences = [(hu[..., lag:] - hu[..., :-lag])[mask[..., lag:] & mask[..., :-lag]] for lag in _LAGS]
        if differences[-1].size < 200:
            continue
        variances.append(
            [np.abs(each).clip(max=5 * np.abs(each).mean()).mean() ** 2 * np.pi / 4 for each in differences]
        )
        gradient = np.diff(hu)
        overlap = (mask[1:] & mask[:-1])[..., 1:]
        if overlap.sum() > 200:
            below, above = gradient[:-1][overlap], gradient[1:][overlap]
            correlations.append(2 * below @ above / max(below @ below + above @ above, 1e-9))
    if not variances:
        raise IgrtError("The scans contain too little soft tissue to measure the noise. Use scans of patients.")
    frequencies = np.linspace(0, 0.675, 100)
    variogram = np.median(variances, axis=0)
    bessel_kernel = special.j0(2 * np.pi * np.outer(_LAGS * pixel_mm, frequencies))

    def fit_spectrum(peak: float, floor: float) -> tuple[float, float, float, float]:
        power = compute_noise_power(torch.from_numpy(frequencies), Scanner(noise_peak=peak, noise_floor=floor)).numpy()
        (variance, *_), residual = optimize.nnls(
            np.c_[1 - bessel_kernel @ power / power.sum(), _LAGS, _LAGS**2], variogram
        )
        return residual, peak, floor, variance

    _, peak, floor, variance = min(
        fit_spectrum(*each) for each in product(np.geomspace(0.04, 0.5, 24), (0, 0.25, 0.7, 2, 6))
    )
    scanner = Scanner(pixel_mm=float(np.clip(pixel_mm, 0.55, 2)), slice_mm=float(np.clip(slice_mm, 0.5, 10)))
    correlation = float(np.clip(np.median(correlations), 0, 0.9)) if correlations else 0.25
    return replace(scanner, noise_peak=float(peak), noise_floor=floor, slice_correlation=correlation), math.sqrt(
        variance
    )
