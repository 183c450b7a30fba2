"""The state of an unfinished training run, stored in the model file format."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn

from igrt.errors import IgrtError
from igrt.models.file import Model, read_model, write_model
from igrt.models.networks import get_weights
from igrt.training.optimisers import Optimiser

_ARCHITECTURE = "checkpoint"


@dataclass
class History:
    steps: int = 0
    seconds: float = 0
    training: list[list[float]] = field(default_factory=list)
    """Pairs of a step and the mean loss up to it."""
    validation: list[list[float]] = field(default_factory=list)
    terms: dict[str, list[float]] = field(default_factory=dict)
    """The terms of the training loss, at the same steps."""


def get_checkpoint_path(model_path: Path) -> Path:
    return model_path.with_suffix(".checkpoint")


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run: dict[str, Any]
    """The options and data that determine the result. A run can resume only if these are equal."""
    interval_s: float = 60
    on_save: Callable[[History], None] = lambda history: None

    def save(self, network: nn.Module, optimiser: Optimiser, history: History) -> None:
        moments = {
            f"{optimiser_index}/{index}/{name}": value.cpu().numpy()
            for optimiser_index, torch_optimiser in enumerate(optimiser.torch_optimisers)
            for index, state in torch_optimiser.state_dict()["state"].items()
            for name, value in state.items()
        }
        model = Model(_ARCHITECTURE, _ARCHITECTURE, self.run, asdict(history), get_weights(network) | moments)
        write_model(model, self.path, overwrite=True)
        self.on_save(history)

    def restore(self, network: nn.Module, optimiser: Optimiser) -> History:
        """Load the saved state into ``network`` and ``optimiser``. Return an empty history if there is no file."""
        if not self.path.exists():
            return History()
        stored = read_model(self.path)
        if (stored.architecture, stored.settings) != (_ARCHITECTURE, json.loads(json.dumps(self.run))):
            raise IgrtError(
                f"The checkpoint {self.path} was written with different data or options. "
                "Use the same data and options, or delete the checkpoint."
            )
        tensors = {key: torch.tensor(value) for key, value in stored.weights.items()}
        network.load_state_dict({key: tensors.pop(key) for key in network.state_dict()})
        states = [torch_optimiser.state_dict() for torch_optimiser in optimiser.torch_optimisers]
        for key, value in tensors.items():
            optimiser_index, index, name = key.split("/")
            states[int(optimiser_index)]["state"].setdefault(int(index), {})[name] = value
        for torch_optimiser, state in zip(optimiser.torch_optimisers, states, strict=True):
            torch_optimiser.load_state_dict(state)
        return History(**stored.training)
