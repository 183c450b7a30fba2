"""Scoring of a study's readings against the consensus reference."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations, product
from typing import Any

import numpy as np
import SimpleITK as sitk

from igrt.contours.comparison import Score, compare
from igrt.contours.consensus import compute_majority_vote, compute_pairwise_dice, compute_staple
from igrt.core.options import StudyReference
from igrt.core.structures import Structure, StructureSet
from igrt.errors import IgrtError
from igrt.progress import Progress, ignore_progress
from igrt.study.folder import PLANNING, Study, StudyCase, StudyKey
from igrt.study.readings import Readings
from igrt.study.statistics import ScoreTable

REFERENCES: dict[str, str] = {
    StudyReference.MEAN: (
        "the majority vote of the observers on the registered planning CT, with ties counted as inside"
    ),
    StudyReference.STAPLE: "the STAPLE estimate from the observers on the registered planning CT, thresholded at 0.5",
    StudyReference.LEAVE_ONE_OUT: (
        "the majority vote of the other observers on the registered planning CT, with ties counted as inside"
    ),
}
NOT_SUBMITTED = "not submitted"

type Record = dict[str, Any]
type _CaseContours = Mapping[str, Mapping[str, list[Structure]]]
"""The structures of one case, by condition and then by observer."""


@dataclass(frozen=True)
class ScoredReading:
    case: StudyCase
    observer: str
    condition: str
    score: Score
    contour: Structure
    reference: Structure
    is_swapped: bool = False
    """The contour is nearer to the reference of the other side than to its own."""


@dataclass
class StudyResults:
    study: Study
    key: StudyKey
    reference: str
    scored: list[ScoredReading] = field(default_factory=list)
    agreement: list[Record] = field(default_factory=list)
    times: list[Record] = field(default_factory=list)
    missing: list[Record] = field(default_factory=list)

    @property
    def tested(self) -> list[str]:
        """All conditions except the planning CT, whose scores are biased because it provides the reference."""
        return [name for name in self.key.conditions if name != PLANNING]

    def list_blocks(self) -> list[tuple[StudyCase, str, str]]:
        return list(product(self.key.cases, self.study.observers, self.study.design.structures))

    def create_dice_table(self) -> ScoreTable:
        dice = {
            (reading.case.name, reading.observer, reading.score.structure, reading.condition): reading.score.dice
            for reading in self.scored
        }
        blocks = self.list_blocks()
        scores = [
            [dice.get((case.name, observer, structure, name)) for name in self.tested]
            for case, observer, structure in blocks
        ]
        names = [", ".join([case.name, observer, structure]) for case, observer, structure in blocks]
        return ScoreTable(self.tested, np.array(scores, float), names, [str(case.patient) for case, *_ in blocks])


def score_study(
    study: Study, reference: str = StudyReference.MEAN, progress: Progress = ignore_progress
) -> StudyResults:
    reference = StudyReference.parse_value(reference, "reference")
    results = StudyResults(study, study.read_key(), reference)
    observers = [
        (readings, set(readings.get_submitted_codes()))
        for readings in (Readings(study, name) for name in study.observers)
    ]
    if not any(submitted for _, submitted in observers):
        raise IgrtError("No reading has been submitted yet, so there is nothing to report.")
    for index, case in enumerate(results.key.cases):
        progress(index / len(results.key.cases), "Scoring the contours")
        contours: dict[str, dict[str, list[Structure]]] = {condition: {} for condition in case.codes}
        grid = case.place.create_grid()
        for (condition, code), (readings, submitted) in product(case.codes.items(), observers):
            keys = {"case": case.name, "observer": readings.observer, "condition": condition}
            if code not in submitted:
                results.missing.append(keys | {"cause": NOT_SUBMITTED})
                continue
            contours[condition][readings.observer] = readings.read_contours(code).resample_to_grid(grid).structures
            results.times.append(keys | {"seconds": readings.read_submission(code).seconds})
        _add_agreement(results, case, contours)
        _add_scores(results, case, contours)
    return results


def _add_agreement(results: StudyResults, case: StudyCase, contours: _CaseContours) -> None:
    names = results.study.design.structures
    for condition, by_observer in contours.items():
        for name, structures in zip(names, zip(*by_observer.values(), strict=True), strict=False):
            dice_matrix = compute_pairwise_dice(structures, np.array(case.place.matrix))
            for (row, first), (column, second) in combinations(enumerate(by_observer), 2):
                keys = {"case": case.name, "condition": condition, "structure": name, "first": first, "second": second}
                dice = float(dice_matrix[row, column])
                results.agreement.append(keys | {"dice": None if np.isnan(dice) else dice})


def _add_scores(results: StudyResults, case: StudyCase, contours: _CaseContours) -> None:
    grid = case.place.create_grid()
    lattice = np.array(case.place.matrix)
    names = results.study.design.structures
    compute_consensus = compute_staple if results.reference == StudyReference.STAPLE else compute_majority_vote

    def create_reference(excluded_observer: str | None) -> list[Structure]:
        observer_structures = [
            structures for observer, structures in contours[PLANNING].items() if observer != excluded_observer
        ]
        return [compute_consensus(each, lattice) for each in zip(*observer_structures, strict=True)]

    common_reference = None if results.reference == StudyReference.LEAVE_ONE_OUT else create_reference(None)
    for observer in results.study.observers:
        reference = create_reference(observer) if common_reference is None else common_reference
        for condition in (each for each in case.codes if observer in contours[each]):
            keys = {"case": case.name, "observer": observer, "condition": condition}
            if not reference:
                results.missing.append(keys | {"cause": "no reference: it needs readings of the planning CT"})
                continue
            for name, consensus, contour in zip(names, reference, contours[condition][observer], strict=True):
                if not consensus.voxels.size:
                    results.missing.append(keys | {"cause": f"no reference: the observers' {name} is empty"})
                    continue
                # With an explicit transform, a contour far from the reference scores 0 instead of raising an error.
                (score,) = compare(
                    StructureSet([consensus], grid), StructureSet([contour], grid), sitk.Transform()
                ).scores
                results.scored.append(
                    ScoredReading(
                        case=case,
                        observer=observer,
                        condition=condition,
                        score=replace(score, structure=name),
                        contour=contour,
                        reference=consensus,
                        is_swapped=_is_swapped(contour, name, dict(zip(names, reference, strict=True))),
                    )
                )


def _is_swapped(contour: Structure, name: str, references: Mapping[str, Structure]) -> bool:
    other = references.get(name[:-2] + {"_L": "_R", "_R": "_L"}.get(name[-2:], ""))
    if other is None or not (other.voxels.size and contour.voxels.size):
        return False
    own_mm, other_mm = (np.linalg.norm((each.corners - contour.corners).mean(0)) for each in (references[name], other))
    return bool(other_mm < own_mm)
