"""Selection of the device and precision for a network."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from igrt.core.options import DeviceName
from igrt.errors import IgrtError, is_out_of_memory


class DeviceMemoryError(IgrtError):
    """An allocation on the device failed."""


def choose_device(requested: str | None = None) -> torch.device:
    """Return the ``requested`` device, or by default the fastest one available."""
    availability_checks: dict[str, Callable[[], bool]] = {
        DeviceName.CUDA: torch.cuda.is_available,
        DeviceName.MPS: torch.backends.mps.is_available,
        DeviceName.CPU: lambda: True,
    }
    if requested is None:
        return torch.device(next(name for name, is_available in availability_checks.items() if is_available()))
    if not availability_checks[DeviceName.parse_value(requested, "device")]():
        raise IgrtError(f"PyTorch finds no {requested} device. Use cpu, or install a PyTorch built for the GPU.")
    return torch.device(requested)


def describe_device(device: torch.device) -> str:
    if device.type == DeviceName.CUDA:
        return f"GPU ({torch.cuda.get_device_name(device)})"
    return "GPU (Apple)" if device.type == DeviceName.MPS else "CPU"


def has_fast_bfloat16(device: torch.device) -> bool:
    """Return whether bfloat16 is native. Emulated bfloat16 is slower than single precision."""
    if device.type == DeviceName.CUDA:
        return torch.cuda.is_bf16_supported(including_emulation=False)
    has_capabilities_api = hasattr(torch.cpu, "get_capabilities")  # Slicer's torch may be older
    return (
        device.type == DeviceName.CPU and has_capabilities_api and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    )


def choose_precision(device: torch.device) -> torch.dtype:
    """Return the fastest precision for inference on ``device``."""
    if device.type == DeviceName.CUDA:
        return torch.float16
    return torch.bfloat16 if has_fast_bfloat16(device) else torch.float32


def use_mixed_precision(device: torch.device) -> torch.autocast:
    """Return a context for training in bfloat16, which is disabled where that is not faster."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device))


@contextmanager
def translate_memory_errors(device: torch.device) -> Iterator[None]:
    """Raise ``DeviceMemoryError`` in place of torch's out-of-memory errors."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        advice = "Close other programs." if device.type == DeviceName.CPU else "Close other programs, or use the CPU."
        raise DeviceMemoryError(f"The {describe_device(device)} is out of memory. {advice}") from None
