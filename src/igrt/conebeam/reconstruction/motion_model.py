"""A respiratory motion model, fitted to the projections.

The patient at each projection is a reference volume, warped by two displacement fields in proportion to the breathing
depth and flow. Each iteration projects the model and reconstructs the residuals. Their mean corrects the reference
volume, and their correlation with breathing corrects the fields.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.cluster.vq import kmeans2
from torch import Tensor

from igrt.conebeam.breathing import BreathingSignal
from igrt.conebeam.reconstruction.displacement_fields import compute_anchors, update_displacement_fields
from igrt.conebeam.reconstruction.fdk import Fdk, ViewProvider
from igrt.conebeam.reconstruction.reprojection import (
    MARGIN_MM,
    average_over_breathing_cycle,
    create_model_grid,
    estimate_patient_extent,
    reproject_volume,
)
from igrt.conebeam.scan import ConeBeamScan
from igrt.core.hounsfield import WATER_PER_MM
from igrt.models.tensor_operations import (
    denoise_total_variation,
    invert_displacement,
    resize_volumes,
    warp_volume,
)
from igrt.progress import Progress, ignore_progress


class _Stage(NamedTuple):
    voxel_mm: float
    iteration_count: int
    denoising_hu: float
    refines_depth: bool


_STAGES = (
    _Stage(voxel_mm=7.0, iteration_count=4, denoising_hu=30, refines_depth=True),
    _Stage(voxel_mm=4.7, iteration_count=4, denoising_hu=30, refines_depth=True),
    _Stage(voxel_mm=3.0, iteration_count=1, denoising_hu=15, refines_depth=False),
    _Stage(voxel_mm=2.0, iteration_count=1, denoising_hu=8, refines_depth=False),
)
_FINAL_DENOISING_HU = 4
_FIELD_SPACING_MM = 8.0
_BACKGROUND_SD_MM = 12.0
_STATE_COUNT = 12
_FLOW_WEIGHT = 0.3  # relative to depth, when clustering the breathing states


class MotionModel:
    def __init__(self, scan: ConeBeamScan, breathing: BreathingSignal) -> None:
        self._unbinned_scan = scan
        self._breathing = breathing
        self._extent_mm = estimate_patient_extent(scan)
        field_grid = create_model_grid(self._extent_mm, _FIELD_SPACING_MM)
        self.fields = scan.views.new_zeros((2, 3, *field_grid.GetSize()[::-1]))
        """Displacements in mm, ``[depth or flow, x or y or z, slice, y, x]``."""
        self._set_depth(breathing.depth)
        self._average = self.reference = scan.views.new_zeros((2, 2, 2))

    def fit(self, voxel_mm: float, progress: Progress = ignore_progress) -> "MotionModel":
        """Fit the model from coarse to fine, with voxels no smaller than ``voxel_mm``, and return it."""
        stages = [stage._replace(voxel_mm=max(stage.voxel_mm, voxel_mm)) for stage in _STAGES]
        total_cost = sum(stage.iteration_count / stage.voxel_mm**2 for stage in stages)
        completed_cost = 0.0
        for index, stage in enumerate(stages):
            if index == 0 or stage.voxel_mm != stages[index - 1].voxel_mm:
                self._set_voxel_size(stage.voxel_mm)
            for iteration in range(stage.iteration_count):
                progress(completed_cost / total_cost, "Estimating the motion")
                self._denoise_reference(stage.denoising_hu)
                volumes = [self.warp_reference(state) for _, state in self._clusters]
                residuals = self._subtract_background(self.compute_residuals(self.scan, volumes))
                refines_depth = stage.refines_depth and iteration == stage.iteration_count - 2
                depth = self._refine_depth(residuals) if refines_depth else None
                self._update_model(residuals, volumes)
                if depth is not None:
                    self._set_depth(depth)
                completed_cost += 1 / stage.voxel_mm**2
        self.residuals = residuals
        """Of the last iteration, on the detector of ``scan``."""
        self._denoise_reference(_FINAL_DENOISING_HU)
        return self

    def project_state(self, scan: ConeBeamScan, state: np.ndarray) -> ViewProvider:
        """Return a provider of the model's projections in ``state``, which is a pair (depth, flow)."""
        return reproject_volume(self.warp_reference(state), self.grid, scan)

    def compute_residuals(self, scan: ConeBeamScan, volumes: Iterable[Tensor] | None = None) -> Tensor:
        """Return the measured projections minus those of ``volumes``: by default, the model in each cluster's state."""
        residuals = scan.views.clone()
        volumes = volumes or (self.warp_reference(state) for _, state in self._clusters)
        for (view_indices, _), volume in zip(self._clusters, volumes, strict=True):
            residuals[view_indices.tolist()] -= reproject_volume(volume, self.grid, scan)(view_indices)
        return residuals

    def remove_motion(self, scan: ConeBeamScan) -> Tensor:
        """Return the projections as they would be without breathing. The model supplies only the change."""
        changes = (self.warp_reference(state).sub_(self.reference) for _, state in self._clusters)
        return self.compute_residuals(scan, changes)

    def warp_reference(self, state: np.ndarray) -> Tensor:
        return warp_volume(self.reference, self._compute_displacement(state))

    def _set_voxel_size(self, voxel_mm: float) -> None:
        self.scan = self._unbinned_scan.bin_for_voxels(voxel_mm)
        self.grid = create_model_grid(self._extent_mm, voxel_mm)
        self.fdk = Fdk(self.scan, self.grid, MARGIN_MM)
        correction = self.reference - self._average
        self._average = self.fdk()
        self.reference = self._average + resize_volumes(correction, self._average.shape)
        self._anchors = compute_anchors(resize_volumes(self._average, self.fields.shape[2:]), _FIELD_SPACING_MM)

    def _denoise_reference(self, weight_hu: float) -> None:
        """Remove streaks. They can mimic any motion, and would leave no residual from which to estimate the fields."""
        self.reference = denoise_total_variation(self.reference, weight_hu * WATER_PER_MM / 1000).relu_()

    def _set_depth(self, depth: np.ndarray) -> None:
        depth = depth - depth.mean()
        flow = replace(self._breathing, depth=depth).compute_flow()
        flow = flow - flow.mean() - depth * (flow @ depth) / (depth @ depth)
        self.signals = np.column_stack([depth / depth.std(), flow / max(flow.std(), 1e-9)])
        """Depth and flow at each projection, uncorrelated and with an SD of 1."""
        # The projections in one k-means cluster of breathing states use the same warped volume.
        points = self.signals * (1, _FLOW_WEIGHT)
        ranks = np.linspace(0, len(points) - 1, _STATE_COUNT + 2).astype(int)
        seed_indices = np.argsort(depth)[ranks[1:-1]]
        seeds = points[seed_indices]
        labels = kmeans2(points, np.unique(seeds, axis=0), minit="matrix")[1]
        clusters = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        self._clusters = [(view_indices, self.signals[view_indices].mean(0)) for view_indices in clusters]

    def _compute_displacement(self, state: np.ndarray) -> Tensor:
        """Return the displacement field of ``state``, in the units of ``warp_volume``."""
        displacement_mm = self.fields[0] * float(state[0]) + self.fields[1] * float(state[1])
        return displacement_mm / displacement_mm.new_tensor(self._extent_mm / 2)[:, None, None, None]

    def _subtract_background(self, residuals: Tensor) -> Tensor:
        """Subtract the slow, smooth component in place. It is mostly scatter, or anatomy outside the field of view."""
        sds = [_BACKGROUND_SD_MM / mm for mm in self.scan.detector.pixel_mm[::-1]]
        return residuals.sub_(average_over_breathing_cycle(residuals, self._breathing.period, sds))

    def _update_model(self, residuals: Tensor, volumes: list[Tensor]) -> None:
        """Correct the fields and the reference volume."""
        spacing = self.grid.GetSpacing()[::-1]
        field_mask = self.scan.create_field_mask(self.grid)
        upper_triangle = torch.triu_indices(3, 3).T.tolist()
        # For depth and for flow: three forces, then the six entries of the structure tensor.
        data_terms = residuals.new_zeros((2, 9, *field_mask.shape))
        correction = torch.zeros_like(self.reference)
        for (view_indices, state), volume in zip(self._clusters, volumes, strict=True):
            error = self.fdk(lambda batch: residuals[batch], view_indices, is_partial_sum=True, is_residual=True)
            correction += warp_volume(error, invert_displacement(self._compute_displacement(state)))
            gradients = torch.stack(torch.gradient(volume, spacing=spacing)[::-1]).mul_(field_mask)
            for terms, amplitude in zip(data_terms, state.tolist(), strict=True):
                terms[:3].addcmul_(gradients, error, value=amplitude)
                weight = amplitude**2 * len(view_indices) / len(residuals)
                for entry, (row, column) in enumerate(upper_triangle, start=3):
                    terms[entry].addcmul_(gradients[row], gradients[column], value=weight)
        data_terms = resize_volumes(data_terms, self.fields.shape[2:]) / WATER_PER_MM**2
        forces, structure_tensor = data_terms[:, :3], data_terms[:, 3:]
        self.fields = update_displacement_fields(
            self.fields, forces, structure_tensor, self._anchors, _FIELD_SPACING_MM
        )
        self.reference = self.reference + correction

    def _refine_depth(self, residuals: Tensor) -> np.ndarray:
        """Return each projection's least-squares depth. The initial signal's amplitude depends on the gantry angle."""
        depth = np.empty(len(residuals))
        delta = np.array([0.25, 0])
        for view_indices, state in self._clusters:
            deeper, shallower = (self.warp_reference(state + sign * delta) for sign in (1, -1))
            derivative = (deeper - shallower) / (2 * delta[0])
            jacobian = reproject_volume(derivative, self.grid, self.scan)(view_indices).diff(dim=1)
            errors = residuals[view_indices.tolist()].diff(dim=1)
            correction = (jacobian * errors).sum((1, 2)) / jacobian.square().sum((1, 2)).clamp(min=1e-12)
            depth[view_indices] = state[0] + correction.clamp(-1, 1).cpu().numpy()
        return depth
