"""Estimation of one scan's offset, gain and cupping, from its planning CT or from its own fat and muscle.

There are at most nine global parameters, and the fit is robust, so no anatomy can be copied from the plan.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from igrt.conversion.calibration import Calibration
from igrt.conversion.tissue_samples import TissueSamples
from igrt.core.correction import CalibrationSource, Correction
from igrt.core.hounsfield import AIR_HU, MIN_HU

# On the MVCT that the generator expects. Fat and muscle are the medians of the living training patients.
FAT_HU, WATER_HU, MUSCLE_HU, BONE_HU = -75.0, 22.0, 68.0, 600.0
_KNOTS_HU = np.array([FAT_HU, MUSCLE_HU, BONE_HU])
_BASELINE_SHADING = -0.01  # the generator itself corrects this much
_MAX_OFFSET_HU = 220
_MAX_SLOPE_HU_PER_MM = 7
_MIN_SAMPLE_COUNT = 200
_MIN_PLAN_AGREEMENT = 0.82
_AGREEMENT_HU = 40
_MIN_TISSUE_RATIO = 0.02
_TISSUE_SEPARATION_HU = (98, 178)
# Neighbouring samples share their systematic errors, so all samples together weigh as much as this many.
_EFFECTIVE_SAMPLE_COUNT = 400
_ERROR_SD_HU = 8
_TERM_SD = 0.05
_PLAN_TERMS, _TISSUE_TERMS, DEPTH_TERM = [0, 2, 3, 4, 5], [0, 5], [0]


@dataclass(frozen=True, eq=False)
class CalibrationFit:
    """How a scan differs from that of a matched scanner."""

    source: CalibrationSource
    air_hu: float
    offset_hu: float
    """At the density of water."""
    contrast_hu: float = 0
    """The excess of the difference between muscle and fat, beyond what the offset implies."""
    bone_hu: float = 0
    """The excess at ``BONE_HU``, beyond what the offset implies."""
    field: tuple[float, ...] = (0,) * 6
    field_limits: tuple[float, float] = (0, 0)
    cupping_hu: float = 0
    """The shallowest tenth of the tissue minus the deepest tenth."""

    def remove_insignificant(self) -> "CalibrationFit":
        """Return the fit without the parts that the anatomy of a patient on a matched scanner could cause."""
        has_plan = self.source == CalibrationSource.PLANNING_CT
        offset_ratio = _compute_kept_ratio(self.offset_hu, 3 if has_plan else 20)
        if has_plan or offset_ratio == 1:  # a scanner with an offset probably has other errors too
            field_ratio = _compute_kept_ratio(1000 * (self.field_limits[1] - self.field_limits[0]), 12)
        else:  # scatter and beam hardening darken the centre, whereas contrast agent and blood brighten it
            field_ratio = _compute_kept_ratio(max(self.cupping_hu, 0), 25)
        return replace(
            self,
            air_hu=self.air_hu if offset_ratio == 1 else AIR_HU,
            offset_hu=self.offset_hu * offset_ratio,
            contrast_hu=self.contrast_hu * _compute_kept_ratio(self.contrast_hu, 4),
            bone_hu=self.bone_hu * _compute_kept_ratio(self.bone_hu, 45),
            field=tuple(field_ratio * weight for weight in self.field),
            cupping_hu=self.cupping_hu * field_ratio,
        )

    def create_calibration(self) -> Calibration:
        knots = np.round(_KNOTS_HU + self._compute_knot_errors(), 1).tolist()
        curve = [[max(self.air_hu, AIR_HU), AIR_HU], *map(list, zip(knots, _KNOTS_HU.tolist(), strict=True))]
        if all(measured == expected for measured, expected in curve) and not any(self.field):
            return Calibration()
        return Calibration(curve, self.field[0], self.field[1:], self.field_limits)

    def describe_correction(self) -> Correction:
        fat_error, _, bone_error = self._compute_knot_errors()
        gain_percent = float(100 * (bone_error - fat_error) / (BONE_HU - FAT_HU))
        return Correction(self.source, round(self.offset_hu), round(gain_percent, 1), round(self.cupping_hu))

    def _compute_knot_errors(self) -> np.ndarray:
        return _compute_level_errors(_KNOTS_HU, self.air_hu, (self.offset_hu, self.contrast_hu, self.bone_hu))


def fit_to_plan(samples: TissueSamples, term_indices: list[int] = _PLAN_TERMS) -> CalibrationFit | None:
    """Return None if the scans have too little matching tissue."""
    planned, planned_slope = samples.planned_hu, samples.planned_slope
    if planned is None or planned_slope is None:
        return None
    is_flat = np.maximum(samples.slope, planned_slope) < _MAX_SLOPE_HU_PER_MM
    # Contrast agent in the plan gives values on the response's plateau.
    is_soft = is_flat & (planned > -200) & (planned < 88)
    if np.count_nonzero(is_soft) < _MIN_SAMPLE_COUNT:
        return None
    errors = samples.hu - planned
    offset_hu = float(np.median(errors[is_soft]))
    expected = np.clip(np.nan_to_num(planned), -200, None)
    # Bone is selected and binned by both scans alike, so that misregistration does not bias its gain.
    mean_hu = (np.nan_to_num(planned) + (samples.hu - AIR_HU) / (1 + offset_hu / 1000) + AIR_HU) / 2
    is_bone = np.isfinite(planned) & (mean_hu > 250) & (mean_hu < 1200)
    levels = np.where(is_bone, mean_hu, expected)
    selection = is_soft | is_bone
    error_scale = np.where(is_bone, 5, 1)[selection]
    fit, _ = _fit_robustly(
        samples, selection, levels[selection], errors[selection], error_scale, offset_hu, term_indices, (15, 60)
    )
    # Another patient, or a failed registration, puts other tissue under much of the MVCT's homogeneous tissue.
    fitted_errors = _compute_level_errors(expected, fit.air_hu, (fit.offset_hu, fit.contrast_hu, fit.bone_hu))
    fitted_errors += (samples.terms @ fit.field + _BASELINE_SHADING * samples.terms[:, 0]) * (samples.hu - AIR_HU)
    is_compared = (samples.slope < _MAX_SLOPE_HU_PER_MM) & np.isfinite(planned)
    agreement = np.mean(np.abs(errors - fitted_errors)[is_compared] < _AGREEMENT_HU)
    is_plausible = abs(fit.offset_hu) < _MAX_OFFSET_HU and agreement > _MIN_PLAN_AGREEMENT
    return replace(fit, source=CalibrationSource.PLANNING_CT) if is_plausible else None


def fit_to_tissue(
    samples: TissueSamples, term_indices: list[int] = _TISSUE_TERMS, is_patient: bool = False
) -> CalibrationFit | None:
    """Return None unless the scan shows muscle and more superficial fat. ``is_patient`` skips that check."""
    selection = (samples.slope < _MAX_SLOPE_HU_PER_MM) & (np.abs(samples.hu) < _MAX_OFFSET_HU + 100)
    if np.count_nonzero(selection) < _MIN_SAMPLE_COUNT:
        return None
    hu, depth = samples.hu[selection], samples.terms[selection, 0]
    offset_hu, shading = _search_tissue_peaks(hu, depth, samples.air_hu)
    midpoint_hu = (FAT_HU + MUSCLE_HU) / 2
    is_fat = (hu - AIR_HU) / (1 + shading * depth) + AIR_HU - offset_hu < midpoint_hu
    expected = np.where(is_fat, FAT_HU, MUSCLE_HU)
    # The separation of fat and muscle is fitted, so that it is not mistaken for cupping. It belongs to the patient.
    fit, residuals = _fit_robustly(
        samples, selection, expected, hu - expected, np.ones(len(hu)), offset_hu, term_indices, (50, 1), shading
    )
    fat_depths, muscle_depths = (depth[(np.abs(residuals) < 20) & mask] for mask in (is_fat, ~is_fat))
    is_identified = (
        min(len(fat_depths), len(muscle_depths)) > _MIN_TISSUE_RATIO * len(hu)
        and _TISSUE_SEPARATION_HU[0] < MUSCLE_HU - FAT_HU + fit.contrast_hu < _TISSUE_SEPARATION_HU[1]
        and np.median(fat_depths) < np.median(muscle_depths)
    )
    return replace(fit, contrast_hu=0, bone_hu=0) if is_identified or is_patient else None


def _search_tissue_peaks(hu: np.ndarray, depth: np.ndarray, air_hu: float) -> tuple[float, float]:
    """Return the offset and shading at which the histogram has a peak for both fat and muscle."""
    offsets = np.arange(-_MAX_OFFSET_HU, _MAX_OFFSET_HU + 1.0, 2)
    peaks = np.array([_KNOTS_HU[:2] + _compute_level_errors(_KNOTS_HU[:2], air_hu, (each, 0, 0)) for each in offsets])
    shadings = np.arange(-0.12, 0.05, 0.015)
    scores = []
    for shading in shadings:
        values = (hu - AIR_HU) / (1 + shading * depth) + AIR_HU
        counts = ndimage.gaussian_filter1d(np.histogram(values, 800, (-400, 400))[0].astype(float), 10)
        scores.append(counts[peaks.round().astype(int) + 400].prod(1))
    shading_index, offset_index = np.unravel_index(np.argmax(scores), (len(shadings), len(offsets)))
    return float(offsets[offset_index]), float(shadings[shading_index])


def _fit_robustly(
    samples: TissueSamples,
    selection: np.ndarray,
    levels: np.ndarray,
    errors: np.ndarray,
    error_scale: np.ndarray,
    offset_hu: float,
    term_indices: list[int],
    level_sds_hu: tuple[float, float],
    initial_shading: float = _BASELINE_SHADING,
) -> tuple[CalibrationFit, np.ndarray]:
    """Return the ridge regression of ``errors`` with Tukey's biweight, and its residuals divided by ``error_scale``.

    ``level_sds_hu`` are the prior SDs of ``contrast_hu`` and ``bone_hu``.
    """
    air_error = _compute_level_errors(levels, samples.air_hu, (0, 0, 0))
    level_columns = [_compute_level_errors(levels, samples.air_hu, unit) - air_error for unit in np.eye(3)]
    density = samples.hu[selection] - AIR_HU
    terms = samples.terms[selection].astype(float)
    terms[:, [0, 2]] /= 1 + offset_hu / 1000  # the depth after the offset is corrected
    term_means = terms[:, term_indices].mean(0)
    centred_terms = terms[:, term_indices] - term_means
    design = np.c_[np.transpose(level_columns), centred_terms * density[:, None]] / error_scale[:, None]
    targets = (errors - air_error - _BASELINE_SHADING * terms[:, 0] * density) / error_scale
    prior = np.diag((_ERROR_SD_HU / np.array([1e3, *level_sds_hu, *[_TERM_SD] * len(term_indices)])) ** 2)
    solution = np.zeros(design.shape[1])
    solution[[0, 3]] = offset_hu, initial_shading - _BASELINE_SHADING
    for cutoff_hu in (70, 50, 40, 30, 30, 30):
        weights = np.clip(1 - ((targets - design @ solution) / cutoff_hu) ** 2, 0, None) ** 2
        weighted = design.T * (weights * _EFFECTIVE_SAMPLE_COUNT / len(weights))
        solution = np.linalg.solve(weighted @ design + prior, weighted @ targets)

    field = np.zeros(terms.shape[1])
    field[term_indices] = solution[3:]
    field[1] = -term_means @ solution[3:]
    shading = terms @ field
    is_shallow, is_deep = terms[:, 0] <= np.percentile(terms[:, 0], 10), terms[:, 0] >= np.percentile(terms[:, 0], 90)
    fit = CalibrationFit(
        source=CalibrationSource.TISSUE,
        air_hu=samples.air_hu,
        offset_hu=float(solution[0]),
        contrast_hu=float(solution[1]),
        bone_hu=float(solution[2]),
        field=tuple(field.tolist()),
        field_limits=(float(shading.min()), float(shading.max())),
        cupping_hu=float(1000 * (shading[is_shallow].mean() - shading[is_deep].mean())),
    )
    return fit, targets - design @ solution


def _compute_level_errors(hu: np.ndarray, air_hu: float, parameters: np.ndarray | tuple[float, ...]) -> np.ndarray:
    """Return the scanner's error at the expected values ``hu``, given its offset, contrast and bone errors."""
    offset_hu, contrast_hu, bone_hu = parameters
    # The error is linear in density between air and water. Clipped air means that all values are shifted alike.
    air_error = offset_hu if air_hu == MIN_HU else air_hu - AIR_HU
    errors = air_error + (offset_hu - air_error) * (hu - AIR_HU) / (WATER_HU - AIR_HU)
    errors += contrast_hu * (np.minimum(hu, MUSCLE_HU) - WATER_HU) / (MUSCLE_HU - FAT_HU)
    return errors + bone_hu * np.maximum(hu - MUSCLE_HU, 0) / (BONE_HU - MUSCLE_HU)


def _compute_kept_ratio(value: float, threshold: float) -> float:
    """Return the factor of firm thresholding: 0 up to ``threshold``, and 1 from 1.6 times that."""
    return float(np.clip((abs(value) / threshold - 1) / 0.6, 0, 1))
