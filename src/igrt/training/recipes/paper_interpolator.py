"""The recipe of Dweek et al.: SepConv, trained on triplets of the user's own projections."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from igrt.conebeam.interpolation.baselines import BASELINES
from igrt.conebeam.interpolation.evaluation import MAX_HELD_OUT_VIEWS, Evaluation, HeldOutView, score_held_out_views
from igrt.conebeam.interpolation.learned import LearnedInterpolator
from igrt.conebeam.interpolation.sepconv import SepConv
from igrt.core.options import InterpolatorLoss
from igrt.core.projections import Projections
from igrt.errors import IgrtError
from igrt.models.devices import choose_device, use_mixed_precision
from igrt.models.file import Model
from igrt.models.networks import move_to_device
from igrt.models.registry import create_model
from igrt.progress import Progress, ignore_progress, scale_progress
from igrt.training.checkpoints import Checkpoint
from igrt.training.datasets.triplets import augment_triplet, get_triplet_views, split_triplets
from igrt.training.loop import train_network
from igrt.training.optimisers import Schedule
from igrt.training.perceptual import PerceptualLoss
from igrt.training.run_record import create_run_record

_MIDPOINT_OFFSETS = (-0.5, -0.5, 0.5, 0.5)


@dataclass(frozen=True)
class SepConvRecipe:
    loss: str = InterpolatorLoss.L1
    validated: bool = True
    epochs: int = 100
    batch: int = 16
    crop: int = 128
    width: int = 32
    seed: int = 0


def train_sepconv(
    stacks: Sequence[Projections],
    name: str,
    recipe: SepConvRecipe,
    device: str | None = None,
    progress: Progress = ignore_progress,
    checkpoint: Path | None = None,
    minutes: float = math.inf,
    vgg_weights: Path | None = None,
) -> tuple[Model, Evaluation]:
    """Return the trained model, and the scores of the model and the baselines on the test triplets."""
    torch_device = choose_device(device)
    training, validation, test = split_triplets(stacks, recipe.validated)
    min_size = min(recipe.crop, *(min(stack.detector.size) for stack in stacks))
    crop_size = min_size // SepConv.stride * SepConv.stride
    if crop_size == 0:
        raise IgrtError(
            f"Each side of the projections and the crop must be at least {SepConv.stride} pixels, got {min_size}."
        )
    distance = (
        F.l1_loss if recipe.loss == InterpolatorLoss.L1 else PerceptualLoss(recipe.loss, vgg_weights).to(torch_device)
    )
    torch.manual_seed(recipe.seed)
    network = move_to_device(SepConv(recipe.width, is_conditioned=True), torch_device)
    steps_per_epoch = math.ceil(len(training) / recipe.batch)

    def compute_batch_loss(triplets: Sequence[HeldOutView], rng: np.random.Generator) -> Tensor:
        projections = torch.from_numpy(
            np.stack([augment_triplet(get_triplet_views(triplet), crop_size, rng) for triplet in triplets])
        ).to(torch_device)
        with use_mixed_precision(torch_device):
            correction = network(projections[:, [0, 0, 2, 2]], _MIDPOINT_OFFSETS)
        return distance(projections[:, ::2].mean(1) + correction, projections[:, 1])

    def compute_loss(step: int) -> Tensor:
        epoch, batch_index = divmod(step, steps_per_epoch)
        order = np.random.default_rng([recipe.seed, 0, epoch]).permutation(len(training))
        batch_indices = order[batch_index * recipe.batch : (batch_index + 1) * recipe.batch]
        return compute_batch_loss(
            [training[index] for index in batch_indices], np.random.default_rng([recipe.seed, 1, step])
        )

    def validate() -> float:
        rng = np.random.default_rng([recipe.seed, 2])  # the same crops in every epoch
        return float(
            np.mean([compute_batch_loss([triplet], rng).item() for triplet in _subsample_triplets(validation)])
        )

    # Scans are identified by a digest, because file names may identify patients.
    data = [[stack.count, hashlib.sha256(stack.view(stack.count // 2).tobytes()).hexdigest()[:16]] for stack in stacks]
    run = {"recipe": "paper", "data": data} | asdict(recipe)
    history = train_network(
        network,
        compute_loss,
        Schedule(recipe.epochs * steps_per_epoch, 1e-3, optimiser="adamax"),
        scale_progress(progress, 0, 0.95),
        Checkpoint(checkpoint, run | {"epochs": None}) if checkpoint else None,
        validate if validation else None,
        steps_per_epoch,
        minutes,
    )
    model = create_model(name, network, create_run_record(run, torch_device, history))
    methods = BASELINES | {"SepConv": LearnedInterpolator(model, device)}
    return model, score_held_out_views(_subsample_triplets(test), methods, scale_progress(progress, 0.95, 1))


def _subsample_triplets(triplets: Sequence[HeldOutView]) -> Sequence[HeldOutView]:
    return triplets[:: math.ceil(len(triplets) / MAX_HELD_OUT_VIEWS)]
