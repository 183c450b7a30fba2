"""Conversion by a trained generator, on any device."""

import math
from dataclasses import replace

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor
from torch.nn import functional as F

from igrt.conversion import paper_network
from igrt.conversion.axis_artefact import estimate_axis_artefact
from igrt.conversion.calibration import Calibration
from igrt.conversion.calibration_fit import fit_to_plan, fit_to_tissue
from igrt.conversion.network import get_context_indices, preserve_dense_material
from igrt.conversion.regions import find_occupied_boxes
from igrt.conversion.streaming import RegisteredPlan, SliceStack
from igrt.conversion.tiled_inference import convert_slice
from igrt.conversion.tissue_samples import sample_tissue
from igrt.core.correction import Correction
from igrt.core.hounsfield import AIR_HU, MIN_HU
from igrt.core.options import DeviceName, ModelTask
from igrt.models.arrays import to_array, to_tensor
from igrt.models.devices import DeviceMemoryError, choose_device, describe_device, translate_memory_errors
from igrt.models.file import Model
from igrt.models.hallucination_checks import get_safety_warning
from igrt.models.registry import load_network

_MIN_PIXEL_MM = 0.5
_MAX_CPU_PIXELS = 150_000  # in one call of the network, so that its features stay in the cache
_BATCH_SIZES: dict[str, int] = {DeviceName.CPU: 4, DeviceName.MPS: 8, DeviceName.CUDA: 16}


class LearnedConverter:
    def __init__(self, model: Model, device: str | None = None, calibrate: bool = True) -> None:
        self._device = choose_device(device)
        self._network = load_network(model, ModelTask.GENERATOR, self._device)
        self._calibration = Calibration.from_model(model)
        warning = get_safety_warning(model)
        self.name = f"{warning}: {model.name}" if warning else model.name
        self.sha256 = model.sha256
        self.device = describe_device(self._device)
        self.batch = _BATCH_SIZES[self._device.type]
        # A CycleGAN has learned its site's raw values and artefacts.
        self._is_cycle_gan = isinstance(self._network, paper_network.PaperGenerator)
        self.calibrates = calibrate and not self._is_cycle_gan

    def prepare_stack(self, mvct: sitk.Image, plan: RegisteredPlan | None = None) -> SliceStack:
        stack = SliceStack.from_image(mvct)
        if self._is_cycle_gan:
            return stack
        calibration, correction = Calibration(), Correction()
        if self.calibrates:
            samples = sample_tissue(mvct, self._calibration, plan)
            # A site's own calibration is more accurate than typical fat and muscle, but cannot follow daily drift.
            if fit := fit_to_plan(samples) or (None if self._calibration else fit_to_tissue(samples)):
                fit = fit.remove_insignificant()
                calibration, correction = fit.create_calibration(), fit.describe_correction()
        axis_pattern = estimate_axis_artefact(stack.voxels, stack.pixel_mm)
        return replace(
            stack,
            calibration=None if calibration == Calibration() else calibration,
            axis_pattern=axis_pattern,
            correction=replace(correction, axis_artefact_hu=round(axis_pattern.peak_hu) if axis_pattern else 0),
        )

    def convert(self, stack: SliceStack, start: int, stop: int) -> np.ndarray:
        """Return slices ``start:stop`` as int16 kV HU. The batch size is halved if the device runs out of memory."""
        if stop - start <= self.batch:
            try:
                with translate_memory_errors(self._device):
                    return self._convert_batch(stack, start, stop)
            except DeviceMemoryError:
                if stop - start == 1:
                    raise
                self.batch = (stop - start) // 2
        middle = (start + stop) // 2
        return np.concatenate([self.convert(stack, start, middle), self.convert(stack, middle, stop)])

    @torch.inference_mode()
    def _convert_batch(self, stack: SliceStack, start: int, stop: int) -> np.ndarray:
        network = self._network
        if isinstance(network, paper_network.PaperGenerator):
            planes = [convert_slice(network, mv, stack.pixel_mm) for mv in self._upload_slices(stack, start, stop)]
            return self._download_slices(_round_to_int16(torch.stack(planes)))
        slice_count, height, width = stack.voxels.shape
        # Pixels smaller than those in training are binned. An MVCT has no detail at that scale.
        binning = [math.ceil(_MIN_PIXEL_MM / mm - 1e-3) for mm in stack.pixel_mm]
        cell_shape = (network.stride * binning[0], network.stride * binning[1])
        indices = get_context_indices(np.arange(start, stop), slice_count, network.context)
        first_index = indices.min()
        slices = F.pad(
            self._upload_slices(stack, first_index, indices.max() + 1),
            (0, -width % cell_shape[1], 0, -height % cell_shape[0]),
            value=AIR_HU,
        )
        windows = to_tensor(indices - first_index).to(self._device, non_blocking=True)
        if self._device.type != DeviceName.CPU:  # on a GPU, converting the air is faster than locating it
            converted = _round_to_int16(self._run_network(slices[windows], binning))
            return self._download_slices(converted[:, :height, :width])
        centres = slices[start - first_index : stop - first_index]
        converted = torch.full(centres.shape, AIR_HU, dtype=torch.int16)
        for rows, columns in find_occupied_boxes(centres, cell_shape):
            box = slices[:, rows, columns]
            for chunk in torch.arange(stop - start).split(max(_MAX_CPU_PIXELS // box[0].numel(), 1)):
                converted[chunk, rows, columns] = _round_to_int16(self._run_network(box[windows[chunk]], binning))
        return self._download_slices(converted[:, :height, :width])

    def _run_network(self, windows: Tensor, binning: list[int]) -> Tensor:
        if binning == [1, 1]:
            return self._network(windows)
        windows = windows.float()
        coarse = self._network(F.avg_pool2d(windows.clamp(min=MIN_HU), binning))
        fine = F.interpolate(coarse[:, None], windows.shape[2:], mode="bicubic")[:, 0]
        return preserve_dense_material(fine, windows[:, windows.shape[1] // 2])

    def _upload_slices(self, stack: SliceStack, start: int, stop: int) -> Tensor:
        voxels = stack.voxels[start:stop]
        slices = to_tensor(voxels.astype(np.int16 if voxels.dtype == np.int16 else np.float32, order="C"))
        slices = slices.to(self._device, non_blocking=True)
        if pattern := stack.axis_pattern:
            slices = slices.float()
            slices[:, pattern.rows, pattern.columns] -= to_tensor(pattern.hu[start:stop]).to(self._device)
        for calibration in filter(None, (self._calibration, stack.calibration)):
            slices = calibration(slices, stack.pixel_mm)
        return slices

    def _download_slices(self, converted: Tensor) -> np.ndarray:
        is_cuda = self._device.type == DeviceName.CUDA
        return to_array(torch.empty(converted.shape, dtype=converted.dtype, pin_memory=is_cuda).copy_(converted))


def _round_to_int16(hu: Tensor) -> Tensor:
    return hu.round_().clamp_(AIR_HU, torch.iinfo(torch.int16).max).short()
