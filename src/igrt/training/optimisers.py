"""Learning rate schedules and optimisers. Each wraps torch optimisers, whose state a checkpoint can store."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Schedule:
    steps: int
    learning_rate: float = 1.5e-3
    weight_decay: float = 0.02
    optimiser: Literal["muon", "adamax", "adam"] = "muon"
    momentum: float = 0.9
    """The first moment decay (beta 1) of Adam and AdaMax."""

    def compute_learning_rate(self, step: int, completion: float) -> float:
        """Return the learning rate at ``step``. ``completion`` runs from 0 to 1.

        As in the papers, AdaMax has a constant rate, and Adam decays linearly over the second half of the run. Muon has
        a linear warm-up and cosine decay.
        """
        if self.optimiser != "muon":
            return self.learning_rate * (min(2 - 2 * completion, 1) if self.optimiser == "adam" else 1)
        warm_up_steps = min(500, self.steps // 10) + 1
        return self.learning_rate * (min((step + 1) / warm_up_steps, 1) * (1 + math.cos(math.pi * completion)) / 2)


class Optimiser:
    """Muon, which needs half as many steps as Adam, updates only the inner convolutions. Adam updates the rest."""

    def __init__(self, network: nn.Module, schedule: Schedule) -> None:
        self._schedule = schedule
        self._parameters = list(network.parameters())
        self.torch_optimisers: list[torch.optim.Optimizer]
        if schedule.optimiser != "muon":
            optimiser_class = torch.optim.Adamax if schedule.optimiser == "adamax" else torch.optim.Adam
            self.torch_optimisers = [optimiser_class(self._parameters, betas=(schedule.momentum, 0.999), foreach=True)]
            return
        self._kernels = [
            parameter for parameter in self._parameters if parameter.ndim >= 4 and min(parameter.shape[:2]) >= 16
        ]
        for kernel in self._kernels:
            kernel.data = kernel.data.movedim(1, -1).contiguous().movedim(-1, 1)
        self._matrices = [_view_as_matrix(kernel.detach()) for kernel in self._kernels]
        other_parameters = [
            parameter for parameter in self._parameters if not any(parameter is kernel for kernel in self._kernels)
        ]
        self.torch_optimisers = [
            torch.optim.Muon(self._matrices, weight_decay=schedule.weight_decay, adjust_lr_fn="match_rms_adamw"),
            torch.optim.Adam(other_parameters, betas=(0.9, 0.99)),
        ]

    def step(self, step: int, completion: float) -> None:
        if self._schedule.optimiser == "muon":
            nn.utils.clip_grad_norm_(self._parameters, 1.0)
            for matrix, kernel in zip(self._matrices, self._kernels, strict=True):
                matrix.grad = None if kernel.grad is None else _view_as_matrix(kernel.grad)
        for optimiser in self.torch_optimisers:
            optimiser.param_groups[0]["lr"] = self._schedule.compute_learning_rate(step, completion)
            optimiser.step()


def _view_as_matrix(kernel: Tensor) -> Tensor:
    """Return a 2D view of a channels-last kernel. Updating the view updates the kernel."""
    return kernel.movedim(1, -1).flatten(1)
