"""Estimating one breathing phase's projections at every angle of the scan. Its measured projections are unchanged."""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from igrt.conebeam.arcs import Arc
from igrt.conebeam.breathing import BreathingSignal
from igrt.conebeam.interpolation.baselines import Interpolator
from igrt.conebeam.reconstruction.fdk import Fdk, ViewProvider
from igrt.conebeam.reconstruction.motion_model import MotionModel
from igrt.conebeam.reconstruction.reprojection import (
    MARGIN_MM,
    average_over_breathing_cycle,
    create_model_grid,
    estimate_patient_extent,
    reproject_volume,
)
from igrt.conebeam.scan import ConeBeamScan

type Filler = Callable[[np.ndarray], ViewProvider]
"""Given the indices of a phase's measured projections, returns a provider of that phase's projections at all angles."""

_KNOTS_PER_GAP = 2
RESIDUAL_WEIGHT = 0.5  # below 1, because the residuals come from a few noisy, widely spaced projections


def create_linear_filler(scan: ConeBeamScan) -> Filler:
    """Return a filler that interpolates a phase's projections linearly by angle."""
    return lambda phase_indices: _interpolate_subset(scan.arc, scan.views, phase_indices)


def compute_breathing_residuals(scan: ConeBeamScan, breathing: BreathingSignal, voxel_mm: float) -> Tensor:
    """Return the measured projections minus the reprojected average volume, without the slowly varying component."""
    grid = create_model_grid(estimate_patient_extent(scan), voxel_mm)
    reprojected = reproject_volume(Fdk(scan, grid, MARGIN_MM)(), grid, scan)(np.arange(len(scan.views)))
    residuals = reprojected.neg_().add_(scan.views)
    return residuals.sub_(average_over_breathing_cycle(residuals, breathing.period))


def create_residual_filler(scan: ConeBeamScan, residuals: Tensor) -> Filler:
    """Return a filler that replaces each projection's residual with the phase's linearly interpolated residual."""

    def fill_phase(phase_indices: np.ndarray) -> ViewProvider:
        interpolate_residuals = _interpolate_subset(scan.arc, residuals, phase_indices)

        def estimate_views(indices: np.ndarray) -> Tensor:
            return scan.views[indices] - residuals[indices] + interpolate_residuals(indices)

        return _keep_measured_views(scan, phase_indices, estimate_views)

    return fill_phase


def create_motion_filler(
    scan: ConeBeamScan, breathing: BreathingSignal, model: MotionModel, interpolator: Interpolator
) -> Filler:
    """Return a filler that gives motion-compensated projections, plus the phase's interpolated, weighted residual."""
    residuals = model.compute_residuals(scan)
    breathing_residuals = residuals - average_over_breathing_cycle(residuals, breathing.period)

    def fill_phase(phase_indices: np.ndarray) -> ViewProvider:
        project_model = model.project_state(scan, model.signals[phase_indices].mean(0))
        interpolate_residuals = interpolate_between_breaths(
            scan.arc, phase_indices, breathing.period, breathing_residuals, interpolator
        )

        def estimate_views(indices: np.ndarray) -> Tensor:
            return project_model(indices) + residuals[indices] + RESIDUAL_WEIGHT * interpolate_residuals(indices)

        return _keep_measured_views(scan, phase_indices, estimate_views)

    return fill_phase


def _keep_measured_views(scan: ConeBeamScan, phase_indices: np.ndarray, estimate_views: ViewProvider) -> ViewProvider:
    """Return a provider of the measured projections at ``phase_indices``, and of estimated projections elsewhere."""

    def get_views(indices: np.ndarray) -> Tensor:
        views = estimate_views(indices)
        measured = np.flatnonzero(np.isin(indices, phase_indices)).tolist()
        views[measured] = scan.views[indices[measured]]
        return views

    return get_views


def interpolate_between_breaths(
    arc: Arc, phase_indices: np.ndarray, period: float, views: Tensor, interpolator: Interpolator
) -> ViewProvider:
    """Return a provider that interpolates between a phase's mean projections in each breath.

    ``interpolator`` computes a few knots in each gap, and linear interpolation joins the knots.
    """
    breaths = np.split(phase_indices, np.flatnonzero(np.diff(phase_indices) > period / 2) + 1)
    degrees = np.array([np.unwrap(arc.degrees[breath], period=360).mean() % 360 for breath in breaths])
    degrees, order = np.unique(degrees, return_index=True)
    mean_views = [views[breaths[index]].mean(0).cpu().numpy() for index in order]
    breath_count = len(order)

    def compute_knot(knot_index: int) -> Tensor:
        gap_index, step = divmod(knot_index, _KNOTS_PER_GAP)
        if step == 0:
            return torch.from_numpy(mean_views[gap_index]).to(views.device)
        neighbours = np.arange(gap_index - 1, gap_index + 3)
        if not arc.is_full:
            neighbours = neighbours.clip(0, breath_count - 1)
        rotations, indices = np.divmod(neighbours, breath_count)
        positions = degrees[indices] + rotations * 360
        knot = interpolator([mean_views[index] for index in indices], positions, step / _KNOTS_PER_GAP)
        return torch.from_numpy(knot).to(views.device)

    gap_edges = np.r_[degrees, degrees[0] + 360] if arc.is_full else degrees
    knot_degrees = [np.linspace(low, high, _KNOTS_PER_GAP, endpoint=False) for low, high in pairwise(gap_edges)]
    if not arc.is_full:
        knot_degrees.append(degrees[-1:])
    return _interpolate_knots(arc, np.concatenate(knot_degrees) % 360, compute_knot)


def _interpolate_subset(arc: Arc, views: Tensor, indices: np.ndarray) -> ViewProvider:
    """Return a provider that interpolates linearly by angle between ``views[indices]``."""
    return _interpolate_knots(arc, arc.degrees[indices], lambda knot_index: views[indices[knot_index]])


def _interpolate_knots(arc: Arc, degrees: np.ndarray, get_knot: Callable[[int], Tensor]) -> ViewProvider:
    """Return a provider that interpolates linearly between the projections ``get_knot(i)`` at ``degrees[i]``."""
    get_knot = lru_cache(maxsize=4)(get_knot)
    order = np.argsort(degrees)
    sorted_degrees = degrees[order]
    if arc.is_full:
        order = np.r_[order[-1], order, order[0]]
        sorted_degrees = np.r_[sorted_degrees[-1] - 360, sorted_degrees, sorted_degrees[0] + 360]
    positions = np.interp(arc.degrees, sorted_degrees, np.arange(len(order)))

    def interpolate_view(position: float) -> Tensor:
        before, after = (get_knot(int(order[index])) for index in (int(position), int(np.ceil(position))))
        return torch.lerp(before, after, position % 1)

    return lambda indices: torch.stack([interpolate_view(position) for position in positions[indices].tolist()])
