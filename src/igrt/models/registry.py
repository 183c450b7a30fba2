"""The architectures that a model file can name, and the construction of networks from model files."""

import pkgutil
from dataclasses import dataclass
from typing import Any, override

import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from igrt.core.options import ModelTask
from igrt.errors import IgrtError
from igrt.models.arrays import to_tensor
from igrt.models.devices import choose_precision
from igrt.models.file import CALIBRATION_SETTING, Model
from igrt.models.networks import get_weights, move_to_device


@dataclass(frozen=True)
class Architecture:
    task: ModelTask
    class_path: str
    """Imported on first use. The class takes a model's settings as arguments, and keeps them in ``settings``."""


ARCHITECTURES = {
    "residual-unet": Architecture(ModelTask.GENERATOR, "igrt.conversion.network:Generator"),
    "encoder-decoder": Architecture(ModelTask.GENERATOR, "igrt.conversion.paper_network:PaperGenerator"),
    "layer-sweep": Architecture(
        ModelTask.INTERPOLATOR, "igrt.conebeam.interpolation.plane_sweep_network:PlaneSweepNetwork"
    ),
    "sepconv": Architecture(ModelTask.INTERPOLATOR, "igrt.conebeam.interpolation.sepconv:SepConv"),
    "organ-unet": Architecture(ModelTask.SEGMENTER, "igrt.segmentation.network:Segmenter"),
}

_cache: dict[ModelTask, tuple[tuple[str, torch.device, torch.dtype], nn.Module]] = {}


def load_network(model: Model, task: ModelTask, device: torch.device) -> Any:
    """Return the network for inference on ``device``. The last one read from a file is cached for each task."""
    precision = choose_precision(device)
    key = (model.sha256, device, precision)
    if not model.sha256:
        return move_to_device(build_network(model, task), device, precision)
    if task not in _cache or _cache[task][0] != key:
        _cache[task] = (key, move_to_device(build_network(model, task), device, precision))
    return _cache[task][1]


def build_network(model: Model, task: ModelTask) -> Any:
    """Return a new network with the weights of ``model``, on the CPU and in single precision."""
    architecture = ARCHITECTURES.get(str(model.architecture))
    if architecture is None or architecture.task != task:
        raise IgrtError(
            f"Model {model.name!r} has architecture {model.architecture!r}, which is not {task.label}. "
            "Choose another model."
        )
    network_class = pkgutil.resolve_name(architecture.class_path)
    try:
        settings = {name: value for name, value in model.settings.items() if name != CALIBRATION_SETTING}
        # The meta device allocates nothing, so damaged settings cannot request a huge network.
        with torch.device("meta"), _SkipInitialisation():
            network = network_class(**settings)
        weights = {name: to_tensor(value.astype(np.float32)) for name, value in model.weights.items()}
        network.load_state_dict(weights, assign=True)
    except (RuntimeError, TypeError, ValueError, IndexError, AttributeError) as error:
        raise IgrtError(
            f"The weights of model {model.name!r} do not fit its settings. Choose another model."
        ) from error
    return network.eval()


def create_model(name: str, network: Any, training_record: dict[str, Any]) -> Model:
    """Return the model that stores a trained ``network``."""
    class_path = f"{type(network).__module__}:{type(network).__name__}"
    architecture = next(key for key, each in ARCHITECTURES.items() if each.class_path == class_path)
    return Model(name, architecture, network.settings, training_record, get_weights(network))


class _SkipInitialisation(TorchFunctionMode):
    """Random initialisation on the meta device imports sympy, which takes longer than loading a model."""

    @override
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(func, "__module__", None) == nn.init.__name__:
            return args[0] if args else kwargs["tensor"]
        return func(*args, **kwargs or {})
