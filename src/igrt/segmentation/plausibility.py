"""Checks of automatic contours, so that a wrong one is removed or flagged."""

from collections.abc import Mapping, Sequence

import numpy as np
import SimpleITK as sitk

from igrt.core.geometry import get_index_to_physical, transform_points
from igrt.core.organs import DEFAULT_STRUCTURES
from igrt.core.structures import Structure

_VOLUME_RANGES_CC = {  # beyond those of 98% of the training patients
    **dict.fromkeys(DEFAULT_STRUCTURES, (8, 60)),
    "Brainstem": (8, 45),
    "Bone_Mandible": (28, 115),
}
_MAX_VOLUME_RATIO = 1.8
_MIN_GLAND_CC = 1
_LATERAL_RANGE_MM = (30, 80)
_MAX_HEAD_DISTANCE_MM = 110
_MIN_CONFIDENCE = 0.76
_SIDES = dict(zip(DEFAULT_STRUCTURES, (1, -1), strict=True))


def remove_implausible(structures: Sequence[Structure]) -> list[Structure]:
    """Return ``structures`` without those that lie in no head, and without a gland on the wrong side."""
    by_name = {each.name: each for each in structures if each.voxels.size}
    centres = {name: structure.corners.mean(0) for name, structure in by_name.items()}

    def is_plausible(structure: Structure) -> bool:
        if structure.name == "SpinalCord":
            return True
        # A head shows at least two of these organs near each other.
        distances_mm = [
            np.linalg.norm(centre - centres[structure.name]) for name, centre in centres.items() if name != "SpinalCord"
        ]
        if (
            sum(distance_mm < 1.5 * _MAX_HEAD_DISTANCE_MM for distance_mm in distances_mm) < 2
            and structure.volume_cc < 15
        ):
            return False
        if structure.name not in _SIDES:
            return True
        lateral_mm = _measure_lateral_offset(structure, by_name)
        return structure.volume_cc >= _MIN_GLAND_CC and lateral_mm is not None and lateral_mm > 0

    return list(filter(is_plausible, by_name.values()))


def is_cut_by_scan(structure: Structure, image: sitk.Image) -> bool:
    """Return whether ``structure``, which is on the voxels of ``image``, reaches the edge of the scan."""
    indices = transform_points(np.linalg.inv(get_index_to_physical(image)), structure.corners)
    return bool((indices.min(0) < 0).any() or (indices.max(0) > np.array(image.GetSize()) - 1).any())


def list_warnings(structures: Sequence[Structure], confidences: Mapping[str, float], names: Sequence[str]) -> list[str]:
    """Return what a reviewer should check in the structures ``names``."""
    by_name = {each.name: each for each in structures}
    warnings = []
    for name in names:
        if (structure := by_name.get(name)) is None:
            warnings.append(f"{name} was not found. It is absent, outside the scan, or not recognised.")
            continue
        low_cc, high_cc = _VOLUME_RANGES_CC.get(name, (0, np.inf))
        if structure.cut and name != "SpinalCord":  # the cord always continues
            warnings.append(f"{name} is cut by the edge of the scan, so its volume is incomplete.")
        if structure.volume_cc > high_cc or (structure.volume_cc < low_cc and not structure.cut):
            warnings.append(f"Check {name}: {structure.volume_cc:.0f} cm³ is outside the usual {low_cc} to {high_cc}.")
        if name in _SIDES and confidences[name] < _MIN_CONFIDENCE:
            warnings.append(f"Check {name}: the network is uncertain about its outline.")
        lateral_mm = _measure_lateral_offset(structure, by_name) if name in _SIDES else None
        if lateral_mm is not None and not _LATERAL_RANGE_MM[0] < lateral_mm < _LATERAL_RANGE_MM[1]:
            warnings.append(f"Check {name}: it is {lateral_mm:.0f} mm from the midline, which is unusual.")
    volumes_cc = [
        by_name[name].volume_cc for name in _SIDES if name in by_name and name in names and not by_name[name].cut
    ]
    if len(volumes_cc) == 2 and max(volumes_cc) > _MAX_VOLUME_RATIO * min(volumes_cc):
        warnings.append("Check the parotids: their volumes differ greatly ({:.0f} and {:.0f} cm³).".format(*volumes_cc))
    return warnings


def _measure_lateral_offset(gland: Structure, by_name: Mapping[str, Structure]) -> float | None:
    """Return the distance from the midline towards the gland's own side, or None if no midline organ is near."""
    centre = gland.centroid
    for name in ("Brainstem", "SpinalCord", "Bone_Mandible"):
        if (organ := by_name.get(name)) is not None:
            points = transform_points(organ.matrix, np.argwhere(organ.voxels)[::5, ::-1])
            points = points[np.linalg.norm(points - centre, axis=1) < _MAX_HEAD_DISTANCE_MM]
            if len(points):
                midline_mm = organ.corners[:, 0].mean() if name == "Bone_Mandible" else points[:, 0].mean()
                return float(_SIDES[gland.name] * (centre[0] - midline_mm))
    return None
