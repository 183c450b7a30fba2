"""Scoring a course. The scores of a fraction depend only on that fraction and the plan."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from igrt.contours.comparison import Score, compare
from igrt.contours.pairing import find_structure
from igrt.core.geometry import get_index_to_physical
from igrt.core.organs import get_match_key
from igrt.core.origin import mark_edited
from igrt.core.structures import Structure, StructureSet
from igrt.core.transforms import get_transform_matrix
from igrt.io.contour_files import read_contours
from igrt.io.transforms import read_transform
from igrt.pipelines.course.fraction_store import CONTOURS_FILE, TRANSFORM_FILE, FractionRecord

MIN_COVERAGE_PERCENT = 90


@dataclass(frozen=True)
class TrendPoint:
    score: Score
    coverage_percent: float
    """The percentage of the planned structure's volume inside this fraction's scan."""
    model: str
    exclusion: str = ""
    """Why the point is excluded from the structure's trend, or an empty string."""


def score_fraction(planned: StructureSet, directory: Path) -> list[TrendPoint]:
    """Score each planned structure on the planning CT's voxels, inside the range of this fraction's scan."""
    assert planned.grid is not None
    record = FractionRecord.read(directory)
    contours = read_contours(directory / CONTOURS_FILE)
    to_planning = get_transform_matrix(read_transform(directory / TRANSFORM_FILE, contours.header, planned.header))
    to_index = np.linalg.inv(to_planning @ record.matrix)
    lattice = get_index_to_physical(planned.grid)

    def clip_structure(structure: Structure) -> Structure:
        # Clip at the centres of the end slices, because a resampled mask is incomplete in their outer halves.
        return structure.resample_to_lattice(lattice).clip_to_scan(to_index, record.size, rim=0)

    points = {}
    clipped_pairs = []
    for structure in planned.structures:
        key = get_match_key(structure.name)
        reference = clip_structure(structure)
        daily = find_structure(contours, structure.name)
        coverage_percent = 100 * reference.volume_cc / structure.volume_cc if structure.volume_cc else 0.0
        exclusion = ""
        if coverage_percent < MIN_COVERAGE_PERCENT:
            exclusion = f"the scan covers only {coverage_percent:.0f}% of it"
        elif daily is None or not daily.voxels.size:
            exclusion = f"it is missing from {CONTOURS_FILE}"
        score = Score(structure.name, reference_cc=reference.volume_cc)
        points[key] = TrendPoint(score, coverage_percent, record.model, exclusion)
        if daily is not None and daily.voxels.size:
            # Slicer keeps a segment's origin tag when the segment is edited.
            if record.contours.get(key) and record.is_corrected(daily):
                daily = replace(daily, origin=mark_edited(daily.origin))
            clipped_pairs.append(
                (reference, replace(clip_structure(daily.apply_matrix(to_planning)), name=structure.name))
            )

    if clipped_pairs:
        references, tests = (replace(planned, structures=list(side)) for side in zip(*clipped_pairs, strict=True))
        for score in compare(references, tests, sitk.Transform()).scores:
            key = get_match_key(score.structure)
            points[key] = replace(points[key], score=score)
    return [_mark_excluded(point) if point.exclusion else point for point in points.values()]


def _mark_excluded(point: TrendPoint) -> TrendPoint:
    """Return ``point`` without volume change and shifts, which are unreliable for a partly scanned structure."""
    note = f"not in the trend: {point.exclusion}"
    score = replace(point.score, volume_change_percent=None, centroid_shift_mm=None, medial_shift_mm=None, note=note)
    return replace(point, score=score)
