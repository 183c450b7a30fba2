"""The recipe of the organ segmenter, for the bundled model and for fine-tuning at a site."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from igrt.core.options import ModelTask
from igrt.errors import IgrtError
from igrt.models.devices import choose_device, use_mixed_precision
from igrt.models.file import Model
from igrt.models.networks import move_to_device
from igrt.models.registry import build_network, create_model
from igrt.progress import Progress, ignore_progress
from igrt.segmentation.network import Segmenter
from igrt.training.checkpoints import Checkpoint
from igrt.training.datasets.labelled_scans import LabelledScan, create_synthetic_scans, read_label_maps
from igrt.training.datasets.organ_patches import PatchSampler
from igrt.training.loop import compile_for_device, seed_generators, train_network
from igrt.training.optimisers import Schedule
from igrt.training.run_record import create_run_record

# Below 48 voxels, the deepest features are smaller than a kernel, and oneDNN's bfloat16 gradient reads unset memory.
_PATCH_SHAPES = {"cuda": (64, 96, 80), "cpu": (48, 64, 80)}
_DICE_WEIGHTS = (0.5, 0.5, 0.25, 0.25, 0.25, 0.1, 0.1)

type WeightedScans = Sequence[tuple[Sequence[LabelledScan], float]]
"""Groups of scans, each with its weight in sampling."""


def compute_segmentation_loss(logits: Tensor, labels: Tensor, mask: Tensor) -> Tensor:
    """Return the Dice loss over the batch plus the cross-entropy, both only inside ``mask``."""
    probability, labels = logits.sigmoid() * mask, labels * mask
    axes = (0, 2, 3, 4)
    dice = (2 * (probability * labels).sum(axes) + 10) / ((probability.square() + labels.square()).sum(axes) + 10)
    cross_entropy = (F.binary_cross_entropy_with_logits(logits, labels, reduction="none") * mask).mean()
    return sum(weight * (1 - dice[channel]) for channel, weight in enumerate(_DICE_WEIGHTS)) + 10 * cross_entropy


def create_step_loss(
    network: Segmenter, groups: WeightedScans, batch_size: int, seed: int, device: torch.device
) -> Callable[[int], Tensor]:
    """Move ``network`` to ``device``, and return its loss as a function of the step."""
    move_to_device(network, device)
    samplers = [PatchSampler(scan, device) for scans, _ in groups for scan in scans]
    weights = np.array([weight / len(scans) for scans, weight in groups for _ in scans])
    shape = _PATCH_SHAPES.get(device.type, _PATCH_SHAPES["cpu"])
    mixed_precision = use_mixed_precision(device)

    def compute_batch_loss(hu: Tensor, labels: Tensor, mask: Tensor) -> Tensor:
        with mixed_precision:
            logits = network(hu)
        return compute_segmentation_loss(logits, labels, mask)

    compiled_loss = compile_for_device(compute_batch_loss, device)

    def compute_step_loss(step: int) -> Tensor:
        rng = seed_generators(seed, 1, step)
        indices = rng.choice(len(samplers), batch_size, p=weights / weights.sum())
        patches = [samplers[index].sample_patch(shape, rng) for index in indices]
        return compiled_loss(*map(torch.stack, zip(*patches, strict=True)))

    return compute_step_loss


def halve_kernels(model: Model) -> Model:
    """Return ``model`` with its convolution kernels in half precision, which halves the file's size."""
    weights = {name: value.astype(np.float16) if value.ndim > 1 else value for name, value in model.weights.items()}
    return replace(model, weights=weights)


def train_bundled_segmenter(
    directory: Path,
    name: str,
    step_count: int,
    batch_size: int,
    seed: int,
    device: str | None = None,
    progress: Progress = ignore_progress,
    checkpoint_path: Path | None = None,
    minutes: float = math.inf,
    start: Model | None = None,
) -> Model:
    torch_device = choose_device(device)
    progress(0, "Preparing the scans")
    labelled, headless = read_label_maps(directory)
    if not labelled:
        raise IgrtError(f"{directory} contains no pair of NAME_ct.nrrd and NAME_labels.nrrd with a drawn structure.")
    head, *phantoms = create_synthetic_scans(seed)
    groups = [(labelled, 0.9), (headless, 0.06), (phantoms, 0.025), ([head], 0.015)]
    torch.manual_seed(seed)
    network = Segmenter() if start is None else build_network(start, ModelTask.SEGMENTER).train()
    run = {
        "recipe": "bundled",
        "data": f"{len(labelled)} labelled scans and {len(headless)} without a head",
        "steps": step_count,
        "batch": batch_size,
        "seed": seed,
        "started_from": start and start.sha256,
    }
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        history = train_network(
            network,
            create_step_loss(network, groups, batch_size, seed, torch_device),
            Schedule(step_count, 3e-3 if start is None else 2e-3, weight_decay=0.05),
            progress,
            Checkpoint(checkpoint_path, run) if checkpoint_path else None,
            minutes=minutes,
        )
    return halve_kernels(create_model(name, network, create_run_record(run, torch_device, history)))
