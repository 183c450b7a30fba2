"""The motion of a target and the images that summarise a 4D scan."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from igrt.conebeam.motion import Motion, create_summary_image, measure_motion, project_phases
from igrt.contours.registration.deformable import estimate_deformation
from igrt.core.geometry import create_centred_grid, create_image_like, get_bounds, get_centre, get_voxel_points
from igrt.core.organs import get_match_key
from igrt.core.structures import Structure, StructureSet
from igrt.errors import IgrtError
from igrt.progress import Progress, ignore_progress, scale_progress

_FIELD_VOXEL_MM = 5


@dataclass(frozen=True, eq=False)
class MotionResult:
    motion: Motion
    images: dict[str, sitk.Image]
    """``mip``, ``average`` and ``mid_position``."""


def analyse_phases(
    phases: Sequence[sitk.Image], target: Structure | Sequence[float], progress: Progress = ignore_progress
) -> MotionResult:
    motion = measure_motion(phases, target, scale_progress(progress, 0, 0.4))
    progress(0.4, "Computing the mid-position")
    return MotionResult(motion, project_phases(phases) | {"mid_position": _compute_mid_position(phases, motion)})


def choose_target(contours: StructureSet, name: str | None = None) -> Structure:
    """Return the structure called ``name``, or else the only one that is not empty."""
    drawn = [each for each in contours.structures if each.voxels.size]
    matches = [each for each in drawn if name is None or get_match_key(each.name) == get_match_key(name)]
    if len(matches) != 1:
        names = ", ".join(each.name for each in drawn) or "nothing"
        raise IgrtError(f"The target must be one structure, but the contours have {names}. Choose one.")
    return matches[0]


def _compute_mid_position(phases: Sequence[sitk.Image], motion: Motion) -> sitk.Image:
    """Return the mean of the phases, each warped to the mean position.

    The deformation between the two extreme phases is scaled by the target's amplitude. Near the target, the tracked
    path replaces it.
    """
    offsets_mm = motion.path_mm - motion.mid_position_mm
    depths = offsets_mm @ np.linalg.svd(offsets_mm)[2][0]
    amplitudes = depths / max(np.ptp(depths), 1)
    first, last = phases[int(depths.argmin())], phases[int(depths.argmax())]
    low, high = get_bounds(first)
    size = np.ceil((high - low) / _FIELD_VOXEL_MM).astype(int) + 1
    grid = create_centred_grid(size, [_FIELD_VOXEL_MM] * 3, get_centre(first))
    vectors = sitk.Resample(estimate_deformation(first, last, np.eye(4)).displacement, grid)
    to_first = sitk.DisplacementFieldTransform(create_image_like(_get_vectors(vectors) * amplitudes.min(), grid))
    field = _get_vectors(sitk.Resample(vectors, to_first))
    radius_mm = np.ptp(motion.target.corners, axis=0).max() / 2
    distances_mm = np.linalg.norm(get_voxel_points(grid) - motion.mid_position_mm, axis=-1, keepdims=True)
    weights = (1 - (distances_mm - radius_mm - _FIELD_VOXEL_MM) / 15).clip(0, 1)
    total = np.zeros(first.GetSize()[::-1], np.float32)
    for phase, amplitude, offset_mm in zip(phases, amplitudes, offsets_mm, strict=True):
        displacements = (1 - weights) * amplitude * field + weights * offset_mm
        warp = sitk.DisplacementFieldTransform(create_image_like(displacements, grid))
        total += sitk.GetArrayFromImage(sitk.Resample(phase, warp, useNearestNeighborExtrapolator=True))
    return create_summary_image(total / len(phases), phases[0], "Mid-position of the phases")


def _get_vectors(image: sitk.Image) -> np.ndarray:
    return sitk.GetArrayFromImage(image).astype(float)
