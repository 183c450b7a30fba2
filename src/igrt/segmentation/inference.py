"""Organ probabilities from the network, on its coarse grid."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from igrt.core.geometry import get_index_to_physical, shift_origin
from igrt.core.hounsfield import AIR_HU, BODY_THRESHOLD_HU
from igrt.core.options import ModelTask
from igrt.models.arrays import to_array
from igrt.models.devices import choose_device, translate_memory_errors
from igrt.models.file import BUNDLED_SEGMENTER, Model, read_model
from igrt.models.registry import load_network
from igrt.progress import Progress, ignore_progress
from igrt.segmentation.heap import trim_heap
from igrt.segmentation.network import MIRRORED_CHANNELS, STRUCTURES, VOXEL_MM
from igrt.segmentation.resampling import resample_for_network

_CHUNK_SLICES = 96
_CONTEXT_VOXELS = 16
_BODY_MARGIN_VOXELS = 8
_MAX_LATERAL_MM = 135
_LEVELS = 255

type Box = tuple[slice, ...]


@dataclass(frozen=True, eq=False)
class OrganProbabilities:
    levels: np.ndarray
    """``[structure, superior, posterior, left]``, from 0 to 255. One byte each keeps a long scan small."""
    matrix: np.ndarray

    def get_probability(self, name: str, box: Box = (slice(None),) * 3) -> np.ndarray:
        return self.levels[STRUCTURES.index(name)][box] * np.float32(1 / _LEVELS)


class OrganSegmenter:
    """The network on a device, for ``segment``.

    Args:
        model: A ``.safetensors`` segmenter. By default, the bundled one.
        device: ``cpu``, ``cuda`` or ``mps``. By default, the fastest one available.
    """

    def __init__(self, model: Model | str | Path | None = None, device: str | None = None) -> None:
        model = model if isinstance(model, Model) else read_model(Path(model or BUNDLED_SEGMENTER))
        self._device = choose_device(device)
        self._network = load_network(model, ModelTask.SEGMENTER, self._device)
        self.name = model.name

    @torch.inference_mode()
    def predict_organs(self, image: sitk.Image, progress: Progress = ignore_progress) -> OrganProbabilities:
        with translate_memory_errors(self._device):
            coarse = resample_for_network(image, self._device)
            body_box = _find_body_box(coarse.hu)
            hu = coarse.hu[body_box]
            levels = np.zeros((len(STRUCTURES), *hu.shape), np.uint8)
            for start in range(0, len(hu) if hu.numel() else 0, _CHUNK_SLICES):
                progress(start / len(hu), "Segmenting")
                first = max(start - 2 * _CONTEXT_VOXELS, 0)
                chunk = self._predict_chunk(hu[first : start + _CHUNK_SLICES + 2 * _CONTEXT_VOXELS])
                levels[:, start : start + _CHUNK_SLICES] = to_array(chunk[:, start - first :][:, :_CHUNK_SLICES])
        first_index = [span.start for span in body_box[::-1]]
        return OrganProbabilities(levels, shift_origin(get_index_to_physical(coarse.grid), first_index))

    def _predict_chunk(self, hu: Tensor) -> Tensor:
        """Return the mean of a pass over ``hu``, and of a mirrored pass over the organs that it found."""
        probability = self._run_network(hu)
        box = (slice(None), *_find_box(to_array((probability.amax((0, 1)) > 0.5).byte()), _CONTEXT_VOXELS))
        if hu[box].numel():
            mirrored = self._run_network(hu[box].flip(2)).flip(3)[MIRRORED_CHANNELS]
            probability[(slice(None), *box)].add_(mirrored).div_(2)
        return probability.mul_(_LEVELS).round_().byte()

    def _run_network(self, hu: Tensor) -> Tensor:
        trim_heap()
        depth, height, width = hu.shape
        stride = self._network.stride
        padded = F.pad(hu, (0, -width % stride, 0, -height % stride), value=AIR_HU)
        padded = F.pad(padded, (0, 0, 0, 0, 4, -(depth + 8) % stride + 4), value=torch.nan)
        return self._network(padded[None])[0, :, 4 : 4 + depth, :height, :width].sigmoid_()


def _find_body_box(hu: Tensor) -> Box:
    """Return a box around the body without the couch, the mask, or the outer parts of the arms and shoulders."""
    solid_counts = to_array((-F.max_pool2d(-hu[::4].nan_to_num(AIR_HU), 3, 1, 1) > BODY_THRESHOLD_HU).sum(0))
    if solid_counts.any():
        columns = np.arange(solid_counts.shape[1])
        midline = np.quantile(columns, 0.5, weights=solid_counts.sum(0), method="inverted_cdf")
        solid_counts = solid_counts * (np.abs(columns - midline) < _MAX_LATERAL_MM / VOXEL_MM)
    return (slice(0, len(hu)), *_find_box((solid_counts > 0).view(np.uint8), _BODY_MARGIN_VOXELS))


def _find_box(mask: np.ndarray, margin: int) -> Sequence[slice]:
    """Return the bounding box of ``mask`` with ``margin``, or an empty box."""
    boxes = ndimage.find_objects(mask)
    return [slice(max(span.start - margin, 0), span.stop + margin) for span in boxes[0]] if boxes else [slice(0, 0)] * 2
