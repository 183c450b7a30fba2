"""Rigid registration of the planning CT to a treatment-day scan. See docs/methods.md."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from igrt.contours.registration.rigid import Registration, register_rigid
from igrt.conversion.checks import check_hounsfield, check_scan_pair
from igrt.core.geometry import Region, get_index_to_physical, set_geometry
from igrt.progress import Progress, ignore_progress

_MAX_MIRRORED_CORRELATION = 0.94  # the mirrored scans of the training patients reached 0.88
_MIRROR_RESIDUAL_RATIO = 0.8


def register(
    mvct: sitk.Image,
    planning: sitk.Image,
    region: Region | None = None,
    initial: sitk.Transform | None = None,
    force: bool = False,
    progress: Progress = ignore_progress,
) -> Registration:
    """Register the planning CT rigidly to the daily image.

    Args:
        mvct: The daily (fixed) image in HU, raw or converted.
        planning: The planning CT (moving image) in HU.
        region: Use only this box of ``mvct``: ``(L0, L1, P0, P1, S0, S1)`` in LPS millimetres.
        initial: Refine this transform instead of searching the whole planning CT.
        force: Skip the checks of scan type and patient ID.
        progress: Called with the completed fraction and the current step.

    Returns:
        The result. Its ``trusted()`` returns the transform from MVCT points to planning CT points, or raises
        ``IgrtError`` if the registration failed its quality checks.

    Raises:
        SafetyCheckError: The scans are swapped, or are of different patients.
        IgrtError: An image is not a CT in HU, or contains too little of the patient.
    """
    check_hounsfield(mvct, "The MVCT")
    check_hounsfield(planning, "The planning CT")
    check_scan_pair(mvct, planning, force)
    result = register_rigid(mvct, planning, region, initial, progress)
    # A head is symmetric enough for its mirror image to pass all other quality checks.
    if result.correlation < _MAX_MIRRORED_CORRELATION:
        mirrored = _register_mirrored(mvct, planning, region)
        if not mirrored.failure_reason and 1 - mirrored.correlation < _MIRROR_RESIDUAL_RATIO * (1 - result.correlation):
            return replace(
                result,
                failure_reason="the MVCT matches clearly better when mirrored, so one scan has left and right swapped",
            )
    return result


def _register_mirrored(mvct: sitk.Image, planning: sitk.Image, region: Region | None) -> Registration:
    mirrored = set_geometry(sitk.Image(mvct), np.diag([-1.0, 1, 1, 1]) @ get_index_to_physical(mvct))
    return register_rigid(mirrored, planning, region and (-region[1], -region[0], *region[2:]), None, ignore_progress)
