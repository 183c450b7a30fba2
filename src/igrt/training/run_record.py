"""The training record of a model. It contains no file names, because those may identify patients."""

from dataclasses import asdict
from typing import Any

import torch

from igrt.models.devices import describe_device
from igrt.training.checkpoints import History


def create_run_record(recipe: dict[str, Any], device: torch.device, history: History) -> dict[str, Any]:
    """Return the training record. ``recipe`` contains the options and a description of the data."""
    return recipe | {"device": describe_device(device), "torch": str(torch.__version__)} | asdict(history)
