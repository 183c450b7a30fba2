"""Doubling the projections of a scan by interpolation."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from igrt.conebeam.interpolation.baselines import Interpolator
from igrt.core.projections import Projections
from igrt.core.trajectory import Trajectory
from igrt.errors import IgrtError

_MIN_GAP_DEGREES = 1e-3


class ProjectionGaps:
    """The gaps between consecutive projections. In a full rotation, the last gap ends at the first projection."""

    def __init__(self, stack: Projections, trajectory: Trajectory | None) -> None:
        if stack.count < 2:
            raise IgrtError(f"Interpolation needs at least two projections, got {stack.count}. Give the whole scan.")
        self.read_view = lru_cache(maxsize=4)(stack.view)
        self._view_count = stack.count
        self._detector = stack.detector
        self._trajectory = trajectory
        degrees = None if trajectory is None else trajectory.degrees
        self.steps = np.ones(stack.count - 1) if degrees is None else (np.diff(degrees) + 180) % 360 - 180
        """The signed length of each gap in degrees, or 1 if the angles are unknown."""
        closing_step = 360 - abs(self.steps.sum())
        self._is_closed = degrees is not None and _MIN_GAP_DEGREES < closing_step <= 1.5 * np.abs(self.steps).max()
        if self._is_closed:
            self.steps = np.r_[self.steps, np.sign(self.steps.sum()) * closing_step]

    def interpolate_gap(
        self, gap_index: int, ratio: float, method: Interpolator, target: Trajectory | None
    ) -> np.ndarray:
        """Return the projection at ``ratio`` (0 to 1) of the gap that follows projection ``gap_index``.

        ``target`` is the geometry of that one projection, if the scan has a trajectory.
        """
        indices = np.arange(gap_index - 1, gap_index + 3)
        if not self._is_closed:
            indices = indices.clip(0, self._view_count - 1)
        lengths = np.maximum(np.abs(self.steps), _MIN_GAP_DEGREES).take(indices[:-1], mode="wrap") * np.diff(indices)
        views = [self.read_view(index) for index in (indices % self._view_count).tolist()]
        if self._trajectory is not None and target is not None and not self._trajectory.is_ideal:
            from igrt.conebeam.interpolation.alignment import create_aligned_interpolator  # scipy is slow to import

            neighbours = self._trajectory.select_projections(indices % self._view_count)
            method = create_aligned_interpolator(method, self._detector, neighbours, target)
        return method(views, np.r_[0, lengths.cumsum()], ratio)


def interpolate(
    stack: Projections, method: Interpolator, trajectory: Trajectory | None = None
) -> tuple[Projections, Trajectory | None]:
    """Insert an interpolated projection in the middle of each gap.

    Args:
        stack: The measured projections, in acquisition order. Each is an array ``[v, u]``, where v is parallel to the
            axis of rotation unless ``trajectory`` rotates the detector.
        method: An interpolator from ``igrt.conebeam.methods.choose_method``.
        trajectory: The geometry of each projection, in degrees and mm. Without it, the projections are assumed to be
            evenly spaced, and the gap from the last to the first is not filled.

    Returns:
        The new stack, in the units of ``stack``, and its trajectory, which is None if ``trajectory`` is None. N
        projections give 2N - 1, or 2N for a full rotation that does not repeat its first angle. The measured
        projections are unchanged at the even indices. The others are computed each time that they are read. Their
        geometry is the mean of their neighbours', with the narrower collimation.

    Raises:
        IgrtError: ``stack`` has fewer than two projections, or ``trajectory`` has a different length.
    """
    if trajectory is not None:
        trajectory.check_count(stack.count)
    gaps = ProjectionGaps(stack, trajectory)
    doubled_count = stack.count + len(gaps.steps)
    doubled_trajectory = None if trajectory is None else _double_trajectory(trajectory, gaps.steps)

    def read_view(index: int) -> np.ndarray:
        if index % 2 == 0:
            return gaps.read_view(index // 2)
        target = None if doubled_trajectory is None else doubled_trajectory.select_projections(np.array([index]))
        return gaps.interpolate_gap(index // 2, 0.5, method, target)

    return replace(stack, count=doubled_count, view=read_view), doubled_trajectory


def _double_trajectory(trajectory: Trajectory, steps: np.ndarray) -> Trajectory:
    """Return ``trajectory`` with the middle of each gap inserted. ``steps`` holds the gaps in degrees."""
    indices = np.arange(len(trajectory) + len(steps))
    before = trajectory.select_projections(indices // 2)
    after = trajectory.select_projections((indices + 1) // 2 % len(trajectory))
    degrees = before.degrees.astype(float)
    degrees[1::2] += steps / 2
    return replace(before.compute_midpoints(after), degrees=degrees)
