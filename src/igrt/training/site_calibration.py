"""A site's calibration: the mean of its patients' calibrations, shrunk towards none by its uncertainty."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from igrt.contours.registration.rigid import MIN_CORRELATION, register_rigid
from igrt.conversion.calibration import Calibration, CalibrationCurve
from igrt.conversion.calibration_fit import DEPTH_TERM, CalibrationFit, fit_to_plan, fit_to_tissue
from igrt.conversion.streaming import RegisteredPlan
from igrt.conversion.tissue_samples import sample_tissue
from igrt.core.correction import CalibrationSource
from igrt.core.hounsfield import AIR_HU, PATIENT_RESPONSE
from igrt.errors import IgrtError
from igrt.progress import ignore_progress
from igrt.training.datasets.site_scans import SliceBlock, get_central_block

type Patient = Sequence[SliceBlock]

_SLICES_PER_PATIENT = 40
_MAX_CANDIDATE_COUNT = 3
_MAX_REFERENCE_COUNT = 24
# For the offset in HU and the shading: the SD between scanners, and the SD of one patient's estimate.
_SCANNER_SDS = np.array([50, 0.04])
_PATIENT_SDS = {CalibrationSource.PLANNING_CT: np.array([3, 0.005]), CalibrationSource.TISSUE: np.array([11, 0.03])}


def estimate_site_calibration(
    mv: Sequence[Patient], kv: Sequence[Patient], curve: CalibrationCurve | None = None
) -> tuple[Calibration, list[str]]:
    """Return the calibration, and notes. If ``curve`` is given, only the shading is estimated."""
    table_calibration = Calibration(curve) if curve else None
    fits = [fit for patient in mv if (fit := _fit_patient(patient, kv, table_calibration))]
    if not fits:
        return table_calibration or Calibration(), ["The scans contain too little soft tissue for calibration."]
    is_paired = np.array([fit.source == CalibrationSource.PLANNING_CT for fit in fits])
    values = np.array([(fit.offset_hu, fit.field[0]) for fit in fits])
    if not is_paired.all():
        values[~is_paired, 0] -= _estimate_population_offset(kv)
    sds = np.array([_PATIENT_SDS[fit.source] for fit in fits])
    (offset_hu, offset_error), (shading, shading_error) = map(_estimate_mean, values.T, sds.T)
    errors = np.array([offset_error, shading_error])
    kept_offset_hu, kept_shading = (np.array([offset_hu, shading]) / (1 + (errors / _SCANNER_SDS) ** 2)).tolist()
    notes = [
        f"Calibration: {is_paired.sum()} patients against their planning CT, "
        f"and {(~is_paired).sum()} against fat and muscle.",
        f"Shading: {100 * shading:+.1f} ± {100 * shading_error:.1f}% in 100 mm of depth; "
        f"{100 * kept_shading:+.1f}% is corrected.",
    ]
    if curve is None:
        notes.append(f"Offset: {offset_hu:+.0f} ± {offset_error:.0f} HU; {kept_offset_hu:+.0f} HU is corrected.")
        medians = np.median([(fit.air_hu, fit.contrast_hu, fit.bone_hu) for fit in fits], 0).tolist()
        typical = replace(fits[0], air_hu=medians[0], contrast_hu=medians[1], bone_hu=medians[2], offset_hu=offset_hu)
        curve = replace(typical.remove_insignificant(), offset_hu=kept_offset_hu).create_calibration().curve
    return Calibration(curve, round(kept_shading, 4)), notes


def _fit_patient(mv: Patient, kv: Sequence[Patient], site: Calibration | None) -> CalibrationFit | None:
    mvct = get_central_block(mv, _SLICES_PER_PATIENT).to_image()
    own_blocks = [block for patient in kv for block in patient if block.patient == mv[0].patient]
    # Volume files have no patient IDs. If they are few, registration shows whether one is this patient's.
    blocks = own_blocks or [block for patient in kv if len(kv) <= _MAX_CANDIDATE_COUNT for block in patient]
    for block in sorted(blocks, key=lambda block: -len(block.hu))[:_MAX_CANDIDATE_COUNT]:
        planning = block.to_image()
        try:
            registration = register_rigid(mvct, planning, None, None, ignore_progress)
        except IgrtError:  # too little of the patient
            continue
        if registration.correlation >= MIN_CORRELATION and (own_blocks or not registration.failure_reason):
            samples = sample_tissue(mvct, site, RegisteredPlan(planning, registration.transform))
            if fit := fit_to_plan(samples, DEPTH_TERM):
                return fit
    return fit_to_tissue(sample_tissue(mvct, site), DEPTH_TERM, is_patient=True)


def _estimate_population_offset(kv: Sequence[Patient]) -> float:
    """Return the offset that a matched scanner would show, because the site's patients or kVCTs are not typical."""
    offsets = []
    for patient in kv[:_MAX_REFERENCE_COUNT]:
        block = get_central_block(patient, 8)
        mv_hu = np.interp(block.hu.clip(min=AIR_HU), *np.transpose(PATIENT_RESPONSE)).astype(np.float32)
        if fit := fit_to_tissue(sample_tissue(replace(block, hu=mv_hu).to_image()), DEPTH_TERM, is_patient=True):
            offsets.append(fit.offset_hu)
    return float(np.median(offsets)) * len(offsets) / (len(offsets) + 1) if offsets else 0.0


def _estimate_mean(values: np.ndarray, sds: np.ndarray) -> tuple[float, float]:
    """Return the mean and its standard error. Scatter beyond ``sds`` is daily drift. Outliers are clipped."""
    median = np.median(values)
    variances = np.maximum(sds, 1.48 * np.median(np.abs(values - median))) ** 2
    limits = 2.5 * np.sqrt(variances)
    mean = np.average(values.clip(median - limits, median + limits), weights=1 / variances)
    return float(mean), 1 / math.sqrt((1 / variances).sum())
