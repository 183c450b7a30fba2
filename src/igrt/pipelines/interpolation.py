"""Interpolating cone-beam projections, and evaluating the interpolation methods."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from igrt.conebeam.interpolation import interpolate
from igrt.conebeam.interpolation.baselines import Interpolator
from igrt.conebeam.methods import choose_method, choose_methods_to_compare
from igrt.core.options import InterpolationMethod
from igrt.core.projections import Projections
from igrt.core.trajectory import Trajectory
from igrt.progress import Progress, ignore_progress

if TYPE_CHECKING:
    from igrt.conebeam.interpolation.evaluation import Evaluation


@dataclass(frozen=True, kw_only=True)
class InterpolationOptions:
    method: str = InterpolationMethod.LEARNED
    model_path: Path | None = None
    device: str | None = None


@dataclass(frozen=True, eq=False)
class InterpolationResult:
    stack: Projections
    """Each projection is computed when it is read."""
    trajectory: Trajectory | None
    method_title: str


@dataclass(frozen=True, eq=False)
class EvaluationResult:
    evaluation: "Evaluation"
    view_indices: list[int]
    """Of the held-out projections."""
    view_pairs: np.ndarray
    """``[view, measured or interpolated, v, u]``, for the chosen method."""
    method_title: str


def interpolate_scan(
    stack: Projections, trajectory: Trajectory | None, options: InterpolationOptions
) -> InterpolationResult:
    interpolator = choose_method(options.method, options.model_path, options.device)
    return InterpolationResult(*interpolate(stack, interpolator, trajectory), _get_title(options.method, interpolator))


def evaluate_interpolation(
    stack: Projections,
    trajectory: Trajectory | None,
    options: InterpolationOptions,
    keep_every: int = 2,
    progress: Progress = ignore_progress,
) -> EvaluationResult:
    """Keep one projection in ``keep_every``, and score the chosen method and the baselines on the others."""
    from igrt.conebeam.interpolation.evaluation import hold_out_views, score_held_out_views  # it needs scikit-image

    held_out = hold_out_views(stack, keep_every, trajectory)
    methods = choose_methods_to_compare(options.method, options.model_path, options.device)
    chosen_name, pairs = list(methods)[-1], []
    evaluation = score_held_out_views(
        held_out, methods, progress, lambda measured, interpolated: pairs.append((measured, interpolated[chosen_name]))
    )
    title = _get_title(chosen_name, methods[chosen_name])
    return EvaluationResult(evaluation, [view.index for view in held_out], np.array(pairs), title)


def _get_title(name: str, interpolator: Interpolator) -> str:
    return getattr(interpolator, "name", f"{name} interpolation")
