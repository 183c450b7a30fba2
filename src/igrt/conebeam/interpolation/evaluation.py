"""Scoring interpolators on held-out projections."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from skimage.metrics import structural_similarity

from igrt.conebeam.interpolation import ProjectionGaps
from igrt.conebeam.interpolation.baselines import Interpolator
from igrt.core.projections import Projections
from igrt.core.trajectory import Trajectory
from igrt.errors import IgrtError
from igrt.progress import Progress, ignore_progress

MAX_HELD_OUT_VIEWS = 24
_SSIM_WINDOW_SIZE = 7  # scikit-image's default


@dataclass(frozen=True)
class InterpolationScore:
    method: str
    psnr_db: float | None
    """None if the error is zero."""
    rmse: float
    ssim: float


@dataclass(frozen=True)
class Evaluation:
    scores: list[InterpolationScore]
    views: int
    """The number of held-out projections."""
    original: np.ndarray
    """The last held-out projection, as measured."""
    restored: dict[str, np.ndarray]
    """The same projection, as interpolated by each method."""


@dataclass(frozen=True)
class HeldOutView:
    """The projection in the middle of a gap, when only one projection in ``every`` is kept."""

    stack: Projections
    index: int
    every: int = 2
    trajectory: Trajectory | None = None

    def read_measured(self) -> np.ndarray:
        return self.stack.view(self.index)

    def interpolate_with(self, method: Interpolator) -> np.ndarray:
        gap_index, first_index = divmod(self.index - self.every // 2, self.every)
        kept_indices = range(first_index, self.stack.count, self.every)
        kept = replace(self.stack, count=len(kept_indices), view=lambda index: self.stack.view(kept_indices[index]))
        trajectory = self.trajectory
        angles = np.arange(self.stack.count) if trajectory is None else np.unwrap(trajectory.degrees, period=360)
        before, target, after = angles[[kept_indices[gap_index], self.index, kept_indices[gap_index + 1]]]
        ratio = float(np.clip((target - before) / (after - before), 0, 1)) if after != before else 0.5
        if trajectory is None:
            return ProjectionGaps(kept, None).interpolate_gap(gap_index, ratio, method, None)
        gaps = ProjectionGaps(kept, trajectory.select_projections(np.array(kept_indices)))
        return gaps.interpolate_gap(gap_index, ratio, method, trajectory.select_projections(np.array([self.index])))


def hold_out_views(stack: Projections, every: int = 2, trajectory: Trajectory | None = None) -> list[HeldOutView]:
    """Return the middle projections of up to ``MAX_HELD_OUT_VIEWS`` gaps, spread evenly over the scan."""
    if not 2 <= every < stack.count:
        raise IgrtError(
            f"Cannot keep one projection in every {every}: the interval must be at least 2, and less than the number "
            f"of projections, {stack.count}."
        )
    if min(stack.detector.size) < _SSIM_WINDOW_SIZE:
        raise IgrtError(
            f"Projections must be at least {_SSIM_WINDOW_SIZE} x {_SSIM_WINDOW_SIZE} pixels for SSIM, "
            f"got {stack.detector.size[0]} x {stack.detector.size[1]}."
        )
    if trajectory is not None:
        trajectory.check_count(stack.count)
    gap_count = (stack.count - 1) // every
    gap_indices = np.unique(np.linspace(0, gap_count - 1, MAX_HELD_OUT_VIEWS).round().astype(int)).tolist()
    return [HeldOutView(stack, gap_index * every + every // 2, every, trajectory) for gap_index in gap_indices]


def score_held_out_views(
    held_out_views: Sequence[HeldOutView],
    methods: Mapping[str, Interpolator],
    progress: Progress = ignore_progress,
    on_view: Callable[[np.ndarray, dict[str, np.ndarray]], None] = lambda original, restored: None,
) -> Evaluation:
    """Return each method's scores. ``on_view`` receives each measured projection and its interpolations by method."""
    peak = max(float(np.abs(view.read_measured()).max()) for view in held_out_views) or 1.0
    metrics = []
    for index, view in enumerate(held_out_views):
        progress(index / len(held_out_views), "Interpolating held-out projections")
        original = view.read_measured()
        restored = {name: view.interpolate_with(method) for name, method in methods.items()}
        on_view(original, restored)
        metrics.append(
            [
                (np.mean((estimate - original) ** 2), structural_similarity(estimate, original, data_range=peak))
                for estimate in restored.values()
            ]
        )
    scores = [
        InterpolationScore(
            method=name,
            psnr_db=float(10 * np.log10(peak**2 / mse)) if mse else None,
            rmse=float(np.sqrt(mse)),
            ssim=float(ssim),
        )
        for name, (mse, ssim) in zip(methods, np.mean(metrics, axis=0, dtype=float), strict=True)
    ]
    return Evaluation(scores, len(held_out_views), original, restored)


def evaluate_methods(
    stack: Projections,
    methods: Mapping[str, Interpolator],
    every: int = 2,
    trajectory: Trajectory | None = None,
    progress: Progress = ignore_progress,
) -> Evaluation:
    """Keep one projection in ``every``, and score each method on held-out projections."""
    return score_held_out_views(hold_out_views(stack, every, trajectory), methods, progress)
