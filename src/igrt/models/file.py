"""The model file: ``.safetensors`` with JSON metadata. Nothing is unpickled, and torch is not needed."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from igrt.errors import IgrtError
from igrt.io.files import stage_file

FORMAT_VERSION = 1
CALIBRATION_SETTING = "calibration"
MAX_MODEL_BYTES = 500_000_000
BUNDLED_GENERATOR = Path(__file__).parent / "weights" / "mvct_generator.safetensors"
BUNDLED_SEGMENTER = BUNDLED_GENERATOR.with_name("organ_segmenter.safetensors")
BUNDLED_INTERPOLATOR = BUNDLED_GENERATOR.with_name("projection_interpolator.safetensors")


@dataclass(frozen=True)
class Model:
    name: str
    architecture: str
    settings: dict[str, Any]
    training: dict[str, Any]
    weights: dict[str, np.ndarray]
    sha256: str = field(default="", init=False)
    """The digest of the file that it was read from. Networks are cached by it, so a modified copy must not have it."""


def write_model(model: Model, path: Path, overwrite: bool = False) -> None:
    from safetensors.numpy import save

    description = {
        "format_version": FORMAT_VERSION,
        "name": model.name,
        "architecture": model.architecture,
        "settings": model.settings,
        "training": model.training,
    }
    weights = {name: np.asarray(value, order="C") for name, value in model.weights.items()}
    with stage_file(path, overwrite) as temporary:
        temporary.write_bytes(save(weights, metadata={"igrt": json.dumps(description)}))


def read_model(path: Path = BUNDLED_GENERATOR) -> Model:
    from safetensors import SafetensorError, safe_open  # in Slicer, it is installed on first use

    if not path.is_file():
        raise IgrtError(f"There is no model file at {path}. Check the path.")
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise IgrtError(f"{path} is larger than the {MAX_MODEL_BYTES // 10**6} MB limit for a model.")
    try:
        with safe_open(path, framework="numpy") as file:
            description = json.loads((file.metadata() or {})["igrt"])
            if description["format_version"] > FORMAT_VERSION:
                raise IgrtError(f"{path} was written by a newer IGRTEnhance. Update IGRTEnhance.")
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        fields = {key: description[key] for key in ("name", "architecture", "settings", "training")}
    except (SafetensorError, KeyError, TypeError, ValueError, OSError) as error:
        raise IgrtError(f"{path} is damaged or is not an IGRTEnhance model. Choose another file.") from error
    if not all(np.isfinite(value).all() for value in weights.values()):
        raise IgrtError(f"{path} contains NaN or infinite weights. Choose another file, or train the model again.")
    model = Model(**fields, weights=weights)
    object.__setattr__(model, "sha256", hashlib.sha256(path.read_bytes()).hexdigest())
    return model
