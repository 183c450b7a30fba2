"""Projection interpolation with a trained network, on any device."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from igrt.conebeam.interpolation import plane_sweep_network
from igrt.conebeam.interpolation.baselines import interpolate_linear
from igrt.conebeam.interpolation.optical_flow import compensate_motion
from igrt.core.options import ModelTask
from igrt.models.devices import choose_device, describe_device, translate_memory_errors
from igrt.models.file import Model
from igrt.models.registry import load_network
from igrt.models.tensor_operations import blur_planes, resize_planes

_TRAINING_SHIFT_PIXELS = 3.6  # between neighbouring projections, as _estimate_shift measures it
_TRAINING_GAP_RATIO_RANGE = (0.55, 1.6)
_MIN_COLUMNS = 48
_MAX_COLUMNS = 256
_WIENER_CELL_PIXELS = 4  # the side of the cells in which two projections are correlated
_OPTICAL_FLOW_WEIGHT = 0.75  # below 1, because optical flow moves the static spine together with the lungs


class LearnedInterpolator:
    """An ``Interpolator`` that adds a network's correction to linear interpolation at full resolution."""

    def __init__(self, model: Model, device: str | None = None) -> None:
        self._device = choose_device(device)
        self._network = load_network(model, ModelTask.INTERPOLATOR, self._device)
        self._is_plane_sweep = isinstance(self._network, plane_sweep_network.PlaneSweepNetwork)
        self.name = model.name
        self.device = describe_device(self._device)

    @torch.inference_mode()
    def __call__(self, views: Sequence[np.ndarray], positions: np.ndarray, ratio: float) -> np.ndarray:
        if not 0 < ratio < 1 or np.array_equal(views[1], views[2]):
            return interpolate_linear(views, positions, ratio)
        relative_positions = (positions - positions[1]) / (positions[2] - positions[1])
        # An outer projection at a distance outside the training range is replaced, as at an end of the scan.
        low, high = _TRAINING_GAP_RATIO_RANGE
        first_index = 0 if low < -relative_positions[0] < high else 1
        last_index = 3 if low < relative_positions[3] - 1 < high else 2
        indices = [first_index, 1, 2, last_index]
        stack = torch.from_numpy(np.stack([views[index] for index in indices], dtype=np.float32))
        peak = float(max(stack.max(), -stack.min()))
        stack /= peak
        prediction = self._predict_view(stack, relative_positions[indices] - ratio)
        if self._is_plane_sweep and (pair := compensate_motion(stack[1:3], ratio)) is not None:
            compensated = self._predict_view(pair[[0, 0, 1, 1]], relative_positions[[1, 1, 2, 2]] - ratio)
            prediction.lerp_(compensated, _OPTICAL_FLOW_WEIGHT)
        return prediction.mul_(peak).numpy()

    def _predict_view(self, stack: Tensor, offsets: np.ndarray) -> Tensor:
        """Return the projection at offset 0. ``offsets`` locates the four projections of ``stack``, in gaps."""
        inputs = _resize_to_training_scale(stack) if self._is_plane_sweep else stack
        rows, columns = inputs.shape[1:]
        stride = self._network.stride
        padded = F.pad(inputs[None].to(self._device), (0, -columns % stride, 0, -rows % stride), mode="replicate")
        with translate_memory_errors(self._device):
            correction = self._network(padded, offsets.tolist())[:, :rows, :columns].cpu()
        ratio = -float(offsets[1])
        if inputs is stack:
            return torch.lerp(stack[1], stack[2], ratio).add_(correction[0])
        shape = stack.shape[1:]
        first_detail, second_detail = stack[1:3] - resize_planes(inputs[1:3], shape)
        prediction = resize_planes(correction + torch.lerp(inputs[1], inputs[2], ratio), shape)[0]
        detail_weight = _compute_wiener_weight(first_detail, second_detail, ratio, inputs.shape[1:])
        return prediction.addcmul_(torch.lerp(first_detail, second_detail, ratio), detail_weight)


def _compute_wiener_weight(first: Tensor, second: Tensor, ratio: float, network_shape: Sequence[int]) -> Tensor:
    """Return the weight of the detail that is too fine for the network.

    Where the two projections' details are uncorrelated, their blend is noise or a double image.
    """
    rows, columns = (-(-count // _WIENER_CELL_PIXELS) for count in network_shape)
    moments = F.adaptive_avg_pool2d(torch.stack([first * second, (first**2 + second**2) / 2]), (rows, columns))
    covariance, variance = blur_planes(moments, (1, 1))
    correlation = (covariance / variance.clamp(min=1e-30)).clamp(0, 1)
    uncertainty = 4 * ratio * (1 - ratio)
    weight = 1 - uncertainty * (1 - correlation) / (1 + correlation)
    return F.interpolate(weight[None, None], first.shape, mode="bilinear")[0, 0]


def _resize_to_training_scale(stack: Tensor) -> Tensor:
    """Downsample until structures move as many pixels as in training. This needs neither angles nor pixel sizes."""
    limited = _downsample_views(stack, _MAX_COLUMNS)
    column_count = limited.shape[2] * _TRAINING_SHIFT_PIXELS / max(_estimate_shift(limited), 1)
    return _downsample_views(limited, max(column_count, _MIN_COLUMNS))


def _downsample_views(views: Tensor, max_column_count: float) -> Tensor:
    factor = min(max_column_count / views.shape[2], 1)
    return resize_planes(views, [max(round(count * factor), 1) for count in views.shape[1:]])


def _estimate_shift(views: Tensor) -> float:
    """Return the shift along u, in pixels, that changes a projection as much as the step to the next one does."""
    views = views[:, ::4]
    step_sds = (views[1:] - views[:-1]).std((1, 2), correction=0)
    shifts = [shift for shift in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32) if shift < views.shape[2]]
    shift_rms = [float((views[..., shift:] - views[..., :-shift]).square().mean().sqrt()) for shift in shifts]
    step_rms = float((step_sds.square().sum() / step_sds.count_nonzero().clamp(min=1)).sqrt())
    return float(np.interp(step_rms, np.maximum.accumulate([0, *shift_rms]), [0, *shifts]))
