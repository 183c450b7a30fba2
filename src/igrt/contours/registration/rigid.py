"""Rigid registration: a global search, coarse-to-fine refinement, and checks of the result."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
import SimpleITK as sitk

from igrt.contours.registration.edge_matching import EdgeMatcher, MatchScale
from igrt.contours.registration.global_search import find_candidate_shifts
from igrt.contours.registration.sampling import SampledVolume, compute_patient_mask, crop_image, restrict_to_region
from igrt.core.geometry import Region, shift_origin, transform_points
from igrt.core.hounsfield import BODY_THRESHOLD_HU
from igrt.core.transforms import create_rigid_transform, get_transform_matrix
from igrt.errors import IgrtError
from igrt.progress import Progress

_COARSE = MatchScale(detail_mm=3, background_mm=45, point_count=2100, air_weight=0.2)
_FINE = MatchScale(detail_mm=1.2, background_mm=20, point_count=16_000, air_weight=0.05)
_CANDIDATE_COUNT = 7
_FINALIST_COUNT = 2
_MAX_SCORE_GAP = 0.3
_MAX_VOXEL_MM = 2.2
MIN_CORRELATION = 0.7
_MIN_COVERAGE = 0.3
_MAX_ROTATION_DEGREES = 15
_MIN_SEPARATION_MM = 6
_MIN_RESIDUAL_RATIO = 1.15
_MIN_VOXEL_COUNT = 100


@dataclass(frozen=True)
class Registration:
    transform: sitk.Transform
    """Maps MVCT points to planning CT points."""
    correlation: float
    failure_reason: str = ""
    """The quality check that failed, or an empty string."""

    def trusted(self) -> sitk.Transform:
        """Return the transform, or raise ``IgrtError`` if the registration failed a quality check."""
        if self.failure_reason:
            raise IgrtError(
                f"The registration is poor: {self.failure_reason}. "
                "Check that the scans show the same part of one patient. "
                "Otherwise give a region or an initial transform, or use the clinical registration."
            )
        return self.transform


def register_rigid(
    mvct: sitk.Image, planning: sitk.Image, region: Region | None, initial: sitk.Transform | None, progress: Progress
) -> Registration:
    progress(0, "Searching the planning CT")
    fixed, moving = (SampledVolume.from_image(image, (4, 4, 3)) for image in (mvct, planning))
    fixed_mask = _compute_fixed_mask(fixed, None)
    if not (moving.values > BODY_THRESHOLD_HU).any():
        raise IgrtError("The planning CT contains only air. Choose another scan.")
    if initial is None:
        coarse_matcher = EdgeMatcher(fixed, fixed_mask, moving, _COARSE)
        groups = [
            list(map(_create_translation, shifts))
            for shifts in find_candidate_shifts(fixed, fixed_mask, moving, _CANDIDATE_COUNT)
        ]
    else:
        coarse_matcher = EdgeMatcher(fixed, _compute_fixed_mask(fixed, region), moving, _COARSE)
        groups = [[get_transform_matrix(initial)]]
    # Each feature image keeps separate finalists: at low resolution, the edge of a small field resembles skin.
    finalists = _suppress_non_maxima(
        coarse_matcher, [matrix for group in groups for matrix in _select_finalists(coarse_matcher, group)]
    )
    finalists = _prune_candidates(coarse_matcher, finalists)

    progress(0.5, "Refining the match")
    body_points = fixed.get_points(fixed_mask)[::7]
    mapped_points = np.concatenate([transform_points(matrix, body_points) for matrix in finalists])
    fine_fixed = SampledVolume.from_image(crop_image(mvct, body_points, 12), (1.7, 1.7, 2))
    fine_moving = SampledVolume.from_image(crop_image(planning, mapped_points, 20), (1.7, 1.7, 2))
    fine_matcher = EdgeMatcher(
        fine_fixed, _compute_fixed_mask(fine_fixed, region), fine_moving.split_coarse_voxels(_MAX_VOXEL_MM), _FINE
    )
    alternatives = _suppress_non_maxima(
        fine_matcher,
        [fine_matcher.refine_matrix(matrix, 6, 0.1, stride=4) for matrix in _prune_candidates(fine_matcher, finalists)],
    )
    best = fine_matcher.refine_matrix(alternatives[0], 25, 0.02)
    progress(1, "Registered")
    return Registration(
        create_rigid_transform(best),
        fine_matcher.assess_matrix(best)[0],
        _find_failure_reason(fine_matcher, best, alternatives[1:]),
    )


def _select_finalists(matcher: EdgeMatcher, candidates: list[np.ndarray]) -> list[np.ndarray]:
    """Refine ``candidates`` in two passes, keeping only the best ones after each."""
    for max_iterations, stride, kept_count in ((4, 3, _FINALIST_COUNT + 1), (10, 1, _FINALIST_COUNT)):
        candidates = _suppress_non_maxima(
            matcher, [matcher.refine_matrix(matrix, max_iterations, 0.5, stride) for matrix in candidates]
        )[:kept_count]
    return candidates


def _prune_candidates(matcher: EdgeMatcher, candidates: list[np.ndarray]) -> list[np.ndarray]:
    scores = np.array([_score_candidate(matcher, matrix) for matrix in candidates])
    return list(compress(candidates, scores >= scores.max() - _MAX_SCORE_GAP))


def _create_translation(mm: np.ndarray) -> np.ndarray:
    return shift_origin(np.eye(4), mm)


def _compute_fixed_mask(scan: SampledVolume, region: Region | None) -> np.ndarray:
    fixed_mask = restrict_to_region(compute_patient_mask(scan, margin_mm=4), scan, region)
    if fixed_mask.sum() < _MIN_VOXEL_COUNT:
        subject = "The MVCT" if region is None else "The region"
        raise IgrtError(
            f"{subject} contains too little of the patient: {fixed_mask.sum()} voxels, where "
            f"registration needs {_MIN_VOXEL_COUNT}. Choose a larger one."
        )
    return fixed_mask


def _score_candidate(matcher: EdgeMatcher, matrix: np.ndarray) -> float:
    correlation, coverage = matcher.assess_matrix(matrix)
    return correlation * min(1, coverage / 0.6) ** 0.5  # a small overlap can correlate well by chance


def _suppress_non_maxima(matcher: EdgeMatcher, candidates: list[np.ndarray]) -> list[np.ndarray]:
    """Return ``candidates`` from best to worst, without those that are close to a better one."""
    maxima: list[np.ndarray] = []
    for matrix in sorted(candidates, key=lambda matrix: _score_candidate(matcher, matrix), reverse=True):
        if all(_measure_distance_mm(matcher, matrix, other) > _MIN_SEPARATION_MM for other in maxima):
            maxima.append(matrix)
    return maxima


def _measure_distance_mm(matcher: EdgeMatcher, first: np.ndarray, second: np.ndarray) -> float:
    return float(np.linalg.norm(transform_points(first, matcher.centre) - transform_points(second, matcher.centre)))


def _find_failure_reason(matcher: EdgeMatcher, best: np.ndarray, alternatives: list[np.ndarray]) -> str:
    """Return the quality check that ``best`` fails, or an empty string."""
    correlation, coverage = matcher.assess_matrix(best)
    if coverage < _MIN_COVERAGE:
        return f"the planning CT covers only {coverage:.0%} of the MVCT"
    if correlation < MIN_CORRELATION:
        return f"the edges of the two scans correlate at {correlation:.2f}, below the minimum of {MIN_CORRELATION}"
    if (degrees := np.degrees(np.arccos(min((np.trace(best) - 2) / 2, 1)))) > _MAX_ROTATION_DEGREES:
        return f"the rotation is {degrees:.0f} degrees, above the maximum of {_MAX_ROTATION_DEGREES}"
    # Cylindrical anatomy fits equally well at any position along its axis.
    shifted = [_create_translation(np.array([0, 0, mm])) @ best for mm in (-_MIN_SEPARATION_MM, _MIN_SEPARATION_MM)]
    distinct = [
        alternative
        for alternative in alternatives
        if _measure_distance_mm(matcher, alternative, best) > _MIN_SEPARATION_MM
    ]
    for other_correlation, other_coverage in map(matcher.assess_matrix, shifted + distinct):
        if other_coverage > coverage / 2 and 1 - other_correlation < _MIN_RESIDUAL_RATIO * (1 - correlation) + 0.002:
            return "another position fits about as well"
    return ""
