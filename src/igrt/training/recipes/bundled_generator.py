"""The recipe of the bundled generator: supervised training on simulated MVCT of real and random anatomy."""

import math
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from igrt.conversion.network import Generator
from igrt.core.options import ModelTask
from igrt.models.devices import choose_device, use_mixed_precision
from igrt.models.file import Model
from igrt.models.networks import move_to_device
from igrt.models.registry import build_network, create_model
from igrt.progress import Progress, ignore_progress
from igrt.training.checkpoints import Checkpoint
from igrt.training.datasets.patches import PATCHES_PER_SLAB, PatchPool
from igrt.training.datasets.slabs import SlabMaker
from igrt.training.datasets.target_scans import load_targets
from igrt.training.loop import compile_for_device, train_network
from igrt.training.optimisers import Schedule
from igrt.training.run_record import create_run_record

_POOL_SLABS = 256
_FALSE_SPOT_WEIGHT = 6
_LEARNING_RATES = (1.5e-3, 6e-4)  # from random weights, and from a trained model


def compute_conversion_loss(predicted: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Return the L1 loss plus a Huber loss in soft tissue, which bone and edges would otherwise dominate.

    There is no adversarial term, so the optimal output is smooth wherever the MVCT shows no structure.
    """
    error = (predicted - target) / 30
    # The mask includes marrow. It resembles muscle on MVCT, so a lower weight would bias the output towards muscle.
    soft_tissue = 1 - F.max_pool2d(((target < -200) | (target > 330)).float(), 3, stride=1, padding=1)
    l1_loss = F.smooth_l1_loss(error, torch.zeros_like(error), beta=0.05, reduction="none")
    huber_loss = F.huber_loss(error, torch.zeros_like(error), delta=2.0, reduction="none") * 2.5
    # A spot in uniform tissue is an invented structure, which is worse than a missed one.
    false_spot_loss = _find_uniform_pixels(target) * (error.abs() - 0.6).clamp(0, 4).square() * _FALSE_SPOT_WEIGHT
    return ((l1_loss + soft_tissue * huber_loss) * weight + soft_tissue * false_spot_loss).mean()


def _find_uniform_pixels(target: Tensor) -> Tensor:
    """Return whether the target's SD over 11 x 11 pixels is below 4 HU."""

    def average_locally(planes: Tensor) -> Tensor:
        rows = F.avg_pool2d(planes, (1, 11), 1, (0, 5), count_include_pad=False)
        return F.avg_pool2d(rows, (11, 1), 1, (5, 0), count_include_pad=False)

    return average_locally(target.square()) - average_locally(target).square() < 4**2


def create_batch_loss(network: Generator, device: torch.device) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
    """Move ``network`` to ``device``, and return its loss as a function of a ``PatchPool`` batch."""
    move_to_device(network, device)
    mixed_precision = use_mixed_precision(device)

    def compute_loss(mvct: Tensor, target: Tensor, weight: Tensor) -> Tensor:
        with mixed_precision:
            predicted = network(mvct)
        return compute_conversion_loss(predicted, target, weight)

    return compute_loss


def train_bundled_generator(
    kvct_directory: Path,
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
    scans = load_targets(kvct_directory)
    pool_size = min(_POOL_SLABS, 1 + step_count * batch_size // PATCHES_PER_SLAB)
    pool = PatchPool(SlabMaker(scans, torch_device), pool_size, torch_device, seed)
    torch.manual_seed(seed)
    network = Generator() if start is None else build_network(start, ModelTask.GENERATOR)
    compute_loss = compile_for_device(create_batch_loss(network, torch_device), torch_device)
    run = {
        "recipe": "bundled",
        "data": [scan.name for scan in scans],
        "steps": step_count,
        "batch": batch_size,
        "seed": seed,
    }
    run["started_from"] = start and start.sha256
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        history = train_network(
            network,
            lambda step: compute_loss(*pool.sample_batch(step, batch_size, network.context)),
            Schedule(step_count, _LEARNING_RATES[start is not None]),
            progress,
            Checkpoint(checkpoint_path, run) if checkpoint_path else None,
            minutes=minutes,
        )
    return create_model(name, network, create_run_record(run | {"data": f"{len(scans)} scans"}, torch_device, history))
