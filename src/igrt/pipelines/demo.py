"""The main job on the head phantom, for which the true answer is known."""

from dataclasses import dataclass

import SimpleITK as sitk

from igrt.contours.comparison import Score, compare
from igrt.conversion.streaming import Converter
from igrt.core.structures import StructureSet
from igrt.pipelines.fraction import FractionOptions, process_fraction
from igrt.progress import Progress, ignore_progress, scale_progress
from igrt.simulation.treatment import TreatmentDay, simulate_demo_patient


@dataclass(frozen=True, eq=False)
class DemoResult:
    day: TreatmentDay
    converter: Converter
    converted: sitk.Image
    transform: sitk.Transform
    contours: StructureSet
    plan_scores: list[Score]
    truth_scores: list[Score]


def run_demo(converter: Converter, progress: Progress = ignore_progress) -> DemoResult:
    day = simulate_demo_patient(progress=scale_progress(progress, 0, 0.65))
    options = FractionOptions(converter=converter)
    result = process_fraction(day.mvct, day.planning, day.planning_contours, options, scale_progress(progress, 0.65, 1))
    assert result.contours is not None
    plan_scores = compare(day.planning_contours, result.contours, result.transform).scores
    truth_scores = compare(day.true_contours, result.contours).scores
    return DemoResult(day, converter, result.image, result.transform, result.contours, plan_scores, truth_scores)
