"""Motion-compensated phases: one FDK of all projections without their motion, plus each phase's change."""

from collections.abc import Callable

import numpy as np
import SimpleITK as sitk
from torch import Tensor

from igrt.conebeam.breathing import BreathingSignal
from igrt.conebeam.interpolation.baselines import Interpolator
from igrt.conebeam.reconstruction.fdk import Fdk
from igrt.conebeam.reconstruction.motion_model import MotionModel
from igrt.conebeam.reconstruction.phase_filling import RESIDUAL_WEIGHT, interpolate_between_breaths
from igrt.conebeam.scan import ConeBeamScan, get_grid_axes

_RESIDUAL_VIEW_COUNT = 80
_FDK_SD_VOXELS = 0.48  # the fitted model is sharper than the FDK that its change is added to


def create_compensator(
    scan: ConeBeamScan,
    fdk: Fdk,
    grid: sitk.Image,
    breathing: BreathingSignal,
    model: MotionModel,
    interpolator: Interpolator,
) -> Callable[[np.ndarray], Tensor]:
    """Return a function from the indices of a phase's projections to its attenuation on ``grid``, that of ``fdk``."""
    static_views = model.remove_motion(scan)
    static = fdk(lambda batch: static_views[batch])
    residual_indices = np.arange(0, len(scan.views), max(len(scan.views) // _RESIDUAL_VIEW_COUNT, 1))

    def reconstruct_phase(phase_indices: np.ndarray) -> Tensor:
        change = model.warp_reference(model.signals[phase_indices].mean(0)) - model.reference
        # What the model does not explain, from this phase's projections alone.
        get_views = interpolate_between_breaths(
            scan.arc, phase_indices, breathing.period, model.residuals, interpolator
        )
        change += RESIDUAL_WEIGHT * model.fdk(get_views, residual_indices, is_residual=True)
        return static + _resample_volume(change, model.grid, grid)

    return reconstruct_phase


def _resample_volume(volume: Tensor, source: sitk.Image, target: sitk.Image) -> Tensor:
    """Resample between two axis-aligned grids, with the same blur at any offset. The result is 0 outside ``source``."""
    source_axes, target_axes = (get_grid_axes(grid, volume.device) for grid in (source, target))
    for old, new, spacing in zip(source_axes, target_axes, source.GetSpacing(), strict=True):
        distances = (old[:, None] - new).abs() / spacing
        weights = (-((distances / _FDK_SD_VOXELS) ** 2) / 2).exp() * (distances < 2)
        volume = (volume @ (weights / weights.sum(0).clamp(min=1))).movedim(-1, 0)
    return volume
