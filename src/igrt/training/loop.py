"""The training loop that every recipe shares."""

import importlib.util
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from igrt.errors import IgrtError
from igrt.progress import Progress, ignore_progress
from igrt.training.checkpoints import Checkpoint, History
from igrt.training.optimisers import Optimiser, Schedule


def train_network(
    network: nn.Module,
    compute_loss: Callable[[int], Tensor | dict[str, Tensor]],
    schedule: Schedule,
    progress: Progress = ignore_progress,
    checkpoint: Checkpoint | None = None,
    validate: Callable[[], float] | None = None,
    report_interval: int = 50,
    minutes: float = math.inf,
) -> History:
    """Minimise ``compute_loss(step)``, which returns a loss or its named terms.

    Training stops after ``schedule.steps`` or ``minutes``. A resumed run is exact if the data depend only on the step.
    """
    optimiser = Optimiser(network, schedule)
    history = checkpoint.restore(network, optimiser) if checkpoint else History()
    last_save_time = time.monotonic()
    start_time = last_save_time - history.seconds
    recent_losses = []

    def get_completion() -> float:
        return min(max(history.steps / schedule.steps, history.seconds / 60 / minutes), 1)

    while get_completion() < 1:
        loss = compute_loss(history.steps)
        terms = loss if isinstance(loss, dict) else {"": loss}
        values = torch.stack(list(terms.values()))
        network.zero_grad()
        values.sum().backward()
        optimiser.step(history.steps, get_completion())
        recent_losses.append(values.detach())
        history.steps += 1
        history.seconds = time.monotonic() - start_time
        completion = get_completion()
        # Reading a loss makes the host wait for the GPU, so losses are read only at intervals.
        if len(recent_losses) == report_interval or completion == 1:
            means = torch.stack(recent_losses).mean(0).tolist()
            history.training.append([history.steps, sum(means)])
            if isinstance(loss, dict):
                for name, mean in zip(terms, means, strict=True):
                    history.terms.setdefault(name, []).append(mean)
            recent_losses.clear()
            if not math.isfinite(history.training[-1][1]):
                raise IgrtError(f"Training diverged at step {history.steps}. Check the scans, or try another seed.")
            if validate:
                with torch.no_grad():
                    history.validation.append([history.steps, validate()])
            if checkpoint and completion < 1 and time.monotonic() - last_save_time >= checkpoint.interval_s:
                checkpoint.save(network, optimiser, history)
                last_save_time = time.monotonic()
        loss_text = f"loss {history.training[-1][1]:.4g}, " if history.training else ""
        progress(completion, f"Training: {loss_text}{math.ceil(history.seconds * (1 / completion - 1) / 60)} min left")
    return history


def compile_for_device(function: Callable[..., Any], device: torch.device) -> Callable[..., Any]:
    """Return ``function`` compiled with CUDA graphs, which reduce kernel launch overhead.

    Return it unchanged if ``device`` is not CUDA or Triton is missing.
    """
    can_compile = device.type == "cuda" and importlib.util.find_spec("triton") is not None
    return torch.compile(function, mode="reduce-overhead") if can_compile else function


def seed_generators(*key: int) -> np.random.Generator:
    """Return a NumPy generator seeded with ``key``. Seed torch too, so that all sampling depends only on ``key``."""
    rng = np.random.default_rng(key)
    torch.manual_seed(rng.integers(2**62))
    return rng
