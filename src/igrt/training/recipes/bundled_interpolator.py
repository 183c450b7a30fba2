"""The recipe of the bundled interpolator: supervised training on simulated scans of real and synthetic chests."""

import math
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from igrt.conebeam.interpolation.plane_sweep_network import PlaneSweepNetwork
from igrt.conversion.checks import check_hounsfield
from igrt.io.volumes import read_volume
from igrt.models.devices import choose_device, use_mixed_precision
from igrt.models.file import Model
from igrt.models.networks import move_to_device
from igrt.models.registry import create_model
from igrt.progress import Progress, ignore_progress
from igrt.simulation.torso import create_torso_phantom
from igrt.training.checkpoints import Checkpoint
from igrt.training.datasets.projection_sequences import SEQUENCE_SHAPE, STEPS_PER_GAP, Anatomy, simulate_sequence
from igrt.training.datasets.random_anatomy import sample_log_uniform
from igrt.training.datasets.target_scans import list_scans
from igrt.training.loop import train_network
from igrt.training.optimisers import Schedule
from igrt.training.run_record import create_run_record

_CROP_COLUMNS = 96
_SAMPLES_PER_SEQUENCE = 150
_POOL_SEQUENCES = 400


def train_bundled_interpolator(
    chest_directory: Path,
    name: str,
    step_count: int,
    batch_size: int,
    seed: int,
    device: str | None = None,
    progress: Progress = ignore_progress,
    checkpoint_path: Path | None = None,
    minutes: float = math.inf,
) -> Model:
    torch_device = choose_device(device)
    progress(0, "Preparing the scans")
    paths = list_scans(chest_directory)
    anatomies = [_read_anatomy(path) for path in paths]
    torso = Anatomy.from_image(create_torso_phantom(seed))

    @lru_cache(maxsize=2 * _POOL_SEQUENCES)
    def get_sequence(index: int) -> Tensor:
        rng = np.random.default_rng([seed, 0, index])
        return simulate_sequence(
            torso if rng.random() < 0.1 else anatomies[rng.integers(len(anatomies))], rng, torch_device
        )

    torch.manual_seed(seed)
    network = move_to_device(PlaneSweepNetwork(), torch_device)
    pool_size = min(_POOL_SEQUENCES, 1 + step_count * batch_size // _SAMPLES_PER_SEQUENCE // 3)
    replacement_count = max(step_count * batch_size // _SAMPLES_PER_SEQUENCE - pool_size, 0)

    def compute_loss(step: int) -> Tensor:
        rng = np.random.default_rng([seed, 1, step])
        neighbours = _sample_neighbours(rng)
        indices = step * replacement_count // step_count + rng.integers(pool_size, size=batch_size)
        samples = torch.stack([_sample_example(get_sequence(index), neighbours, rng) for index in indices.tolist()])
        offsets = (neighbours / (neighbours[2] - neighbours[1])).tolist()
        target = samples[:, 4] - torch.lerp(samples[:, 1], samples[:, 2], -offsets[1])
        with use_mixed_precision(torch_device):
            correction = network(samples[:, :4], offsets)
        # Relative to linear interpolation, so that narrow and wide gaps have equal weight.
        network_mse, linear_mse = (error.square().mean((1, 2)) for error in (correction - target, target))
        return ((network_mse + 1e-7) / (linear_mse + 2e-6)).sqrt().mean()

    run = {
        "recipe": "bundled",
        "data": [path.name for path in paths],
        "steps": step_count,
        "batch": batch_size,
        "seed": seed,
    }
    history = train_network(
        network,
        compute_loss,
        Schedule(step_count, 3e-3),
        progress,
        Checkpoint(checkpoint_path, run) if checkpoint_path else None,
        minutes=minutes,
    )
    return create_model(name, network, create_run_record(run | {"data": f"{len(paths)} scans"}, torch_device, history))


def _read_anatomy(path: Path) -> Anatomy:
    ct = read_volume(path)
    check_hounsfield(ct, str(path))
    return Anatomy.from_image(ct)


def _sample_neighbours(rng: np.random.Generator) -> np.ndarray:
    """Return the indices of four input projections relative to the target.

    Most are evenly spaced. The others are off centre, uneven, or repeated as at the end of a scan.
    """
    gap = STEPS_PER_GAP
    if rng.random() < 0.75:
        return np.arange(-3, 4, 2) * gap // 2
    gap += int(rng.choice([-1, 0, 1]))
    before, after = rng.choice([0, gap - 1, gap, gap + 1], 2, p=[0.25, 0.1, 0.55, 0.1])
    return np.array([-before, 0, gap, gap + after]) - rng.integers(1, gap)


def _sample_example(sequence: Tensor, neighbours: np.ndarray, rng: np.random.Generator) -> Tensor:
    """Return four noisy input projections and the noiseless target, randomly cropped and flipped."""
    margin = (np.abs(neighbours).max() + 1) // 2
    centre = 2 * rng.integers(margin, SEQUENCE_SHAPE[0] // 2 - margin)
    first_column = rng.integers(SEQUENCE_SHAPE[2] - _CROP_COLUMNS + 1)
    projections = sequence[
        (centre + np.r_[neighbours, 0] * rng.choice([-1, 1])).tolist(), :, first_column : first_column + _CROP_COLUMNS
    ]
    projections = projections.flip([axis for axis in (1, 2) if rng.random() < 0.5])
    if rng.random() < 0.4:
        noise = torch.from_numpy(rng.standard_normal(projections[:4].shape, np.float32)).to(projections.device)
        projections[:4] += noise * (projections[:4].clamp(max=7) / 2).exp() / sample_log_uniform(rng, 3e4, 1e7) ** 0.5
    return 5 * (-projections * rng.uniform(0.3, 1)).exp() if rng.random() < 0.06 else projections  # raw intensities
