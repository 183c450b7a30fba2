"""Exchange of data between NumPy and torch.

DLPack works with any pair of versions. ``torch.from_numpy`` does not work with Slicer's NumPy and torch on macOS.
"""

import numpy as np
import torch
from torch import Tensor


def to_tensor(array: np.ndarray) -> Tensor:
    """Return a CPU tensor. It shares the memory of ``array`` if that is contiguous and writable."""
    return torch.from_dlpack(np.require(array, requirements=["C_CONTIGUOUS", "WRITEABLE"]))


def to_array(tensor: Tensor) -> np.ndarray:
    """Return an array that shares the memory of a CPU tensor. It may be read-only."""
    return np.from_dlpack(tensor.cpu())
