"""Reading a registration, and checking it against its scans."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from igrt.contours.registration import register
from igrt.core.geometry import get_centre
from igrt.core.header import get_header
from igrt.errors import SafetyCheckError
from igrt.io.transforms import read_linked_scans, read_transform

_MAX_DISAGREEMENT_MM = 15


def read_registration(path: Path, mvct: sitk.Image, planning: sitk.Image, force: bool = False) -> sitk.Transform:
    """Read a transform. One that does not record its scans must roughly agree with a good automatic registration."""
    transform = read_transform(path, get_header(mvct), get_header(planning), force)
    if force or read_linked_scans(path):
        return transform
    automatic = register(mvct, planning)
    centre = get_centre(mvct).tolist()
    offset = np.subtract(transform.TransformPoint(centre), automatic.transform.TransformPoint(centre))
    distance_mm = np.linalg.norm(offset)
    if not automatic.failure_reason and distance_mm > _MAX_DISAGREEMENT_MM:
        raise SafetyCheckError(
            f"{path} differs from the automatic registration by {distance_mm:.0f} mm; the limit is "
            f"{_MAX_DISAGREEMENT_MM} mm. The transform may be inverted or from another day. "
            "Give one that maps points of this MVCT to planning CT points."
        )
    return transform
