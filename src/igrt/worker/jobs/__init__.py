"""The jobs that the worker runs. A job is a dataclass of arguments that declares its result type and its packages.

Slicer's own process imports these modules, so ``run`` imports any package that Slicer does not bundle.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from igrt.errors import IgrtError
from igrt.progress import Progress

TORCH = "torch>=2.5"  # older than training needs, so that a torch installed for another extension can stay
INFERENCE_TORCH = "torch>=2.2"  # the last release for Slicer on macOS; it suffices for conversion and segmentation
MODEL_PACKAGES = (TORCH, "safetensors>=0.7")
INFERENCE_PACKAGES = (INFERENCE_TORCH, "safetensors>=0.7")
FILTER_PACKAGES = ("scikit-image>=0.26",)
REPORT_PACKAGES = ("jinja2>=3.1.6", "matplotlib>=3.10")
TIFF_PACKAGES = ("tifffile>=2026.3.3",)


@dataclass(frozen=True)
class Channel:
    progress: Progress
    send_part: Callable[[Any], None]
    """Sends part of the result before the job ends."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Job[Result](ABC):
    force: bool = False
    """Set when the user overrides a ``SafetyCheckError``."""
    chosen_paths: Sequence[Path] = ()
    """The user's answers to ``AmbiguousInputError``s."""

    @abstractmethod
    def list_requirements(self) -> tuple[str, ...]:
        """Return the packages that ``run`` needs and Slicer does not bundle."""

    @abstractmethod
    def run(self, channel: Channel) -> Result: ...


def check_torch() -> None:
    try:
        import torch  # noqa: F401
    except (ImportError, OSError, RuntimeError) as error:
        raise IgrtError(
            f"PyTorch does not work here ({error}). Install it again with the PyTorch Utils module. "
            "Only trained models and simulation need it."
        ) from error
