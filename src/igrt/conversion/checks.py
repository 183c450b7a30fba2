"""Checks that an image is a CT in HU, and an MVCT. Converting other images gives plausible but false results."""

import numpy as np
import SimpleITK as sitk

from igrt.conversion.beam_energy import has_kilovoltage_bone, measure_dense_bone_ratio
from igrt.core.header import MODALITY, MODEL, check_same_patient, get_header, is_megavoltage
from igrt.errors import IgrtError, SafetyCheckError

_PADDING_THRESHOLD_HU = -1500
_SAMPLE_COUNT = 200_000


def check_mvct(image: sitk.Image, name: str = "The image", force: bool = False) -> None:
    header = get_header(image)
    check_hounsfield(image, name)
    if not force:
        if MODEL in header:
            raise SafetyCheckError(f"{name} is already converted (by {header[MODEL]}). Choose the raw MVCT.")
        if is_megavoltage(header) is False:
            raise SafetyCheckError(f"{name} is a kVCT according to its header. Choose the treatment-day MVCT.")
        if is_megavoltage(header) is None and has_kilovoltage_bone(image):
            raise SafetyCheckError(
                f"{name} is a kVCT: its bone is too bright for an MVCT. Choose the treatment-day MVCT."
            )


def check_planning_ct(image: sitk.Image, name: str = "The planning CT") -> None:
    header = get_header(image)
    if MODEL in header:
        raise SafetyCheckError(f"{name} is a converted MVCT. Check the order of the scans: the MVCT comes first.")
    if is_megavoltage(header):
        raise SafetyCheckError(
            f"{name} is an MVCT according to its header. Check the order of the scans: the MVCT comes first."
        )


def check_scan_pair(daily: sitk.Image, planning: sitk.Image, force: bool = False) -> None:
    """Refuse two patients, or swapped scans. The daily scan may be raw or converted MVCT, or a kV cone-beam CT."""
    if force:
        return
    check_same_patient(get_header(daily), get_header(planning), "The MVCT and the planning CT")
    check_planning_ct(planning)
    if is_megavoltage(get_header(planning)) is None and not is_megavoltage(get_header(daily)):
        is_kilovoltage = MODEL not in get_header(daily) and has_kilovoltage_bone(daily)
        # The ratio must be zero, because a long kVCT may have a lower ratio than a short scan of the head.
        if is_kilovoltage and measure_dense_bone_ratio(planning) == 0:
            raise SafetyCheckError(
                "The scans look swapped: the MVCT has the bright bone of a kVCT, and the planning CT does not. "
                "Give the MVCT first."
            )


def check_calibration_reference(mvct: sitk.Image, planning: sitk.Image, force: bool = False) -> None:
    check_hounsfield(planning, "The planning CT")
    check_scan_pair(mvct, planning, force)


def check_hounsfield(image: sitk.Image, name: str) -> None:
    if (modality := get_header(image).get(MODALITY, "CT")).upper() != "CT":
        raise IgrtError(f"{name} has modality {modality}, not CT. Choose a CT.")
    if image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
        raise IgrtError(f"{name} is not a 3D image with one value per voxel. Give a CT volume.")
    voxels = sitk.GetArrayViewFromImage(image).ravel()
    if voxels.dtype.kind == "f" and not np.isfinite([voxels.min(), voxels.max()]).all():
        raise IgrtError(f"{name} contains NaN or infinite values. Export the image again as a CT in HU.")
    sample = voxels[np.random.default_rng(0).integers(len(voxels), size=_SAMPLE_COUNT)].astype(np.float32)
    if reason := _find_scale_error(sample):
        raise IgrtError(f"{name} is not a CT in HU: {reason}")


def _find_scale_error(sample: np.ndarray) -> str | None:
    """Return why the values in ``sample`` are not HU, or None if they are."""
    padding = sample[sample < _PADDING_THRESHOLD_HU]
    if len(padding) > 0.2 * len(sample) and len(np.unique(padding)) > 10:
        return "air reads about -2000. The rescale intercept was probably applied twice. Export the image again."
    values = sample[sample >= _PADDING_THRESHOLD_HU]
    if len(values) == 0:
        return "all voxels are padding. Export the image again."
    if np.mean(values < -800) > 0.002:
        return None
    low_percentile, lower_quartile, median, upper_quartile = np.percentile(values, [0.5, 25, 50, 75])
    if low_percentile > -120 and np.mean((values > 850) & (values < 1200)) > max(
        0.005, 3 * np.mean(abs(values - 500) < 150)
    ):
        return "air reads about 0 and tissue about 1000. Apply the rescale intercept (about -1000) and try again."
    if len(padding) or (values.min() < 0 and abs(median) < 150 and 5 < upper_quartile - lower_quartile < 300):
        return None  # padded, or cropped to within the body
    return (
        f"the values range from {values.min():g} to {values.max():g}, with no air near -1000. "
        "The image may be an MR or may be rescaled. Choose a CT."
    )
