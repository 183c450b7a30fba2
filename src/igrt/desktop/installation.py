"""Installs a job's packages on first use, after confirmation. The check does not import torch."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

import slicer
import slicer.packaging

from igrt.errors import IgrtError
from igrt.worker.client import Worker
from igrt.worker.jobs import INFERENCE_TORCH, TORCH

_BUNDLED = ("numpy", "scipy", "SimpleITK", "vtk", "pydicom", "pillow")
_STILL_USABLE = "The other steps work without it."
_INSTALLING = threading.Lock()  # shared by both modules


def create_worker() -> Worker:
    return Worker(shutil.which("PythonSlicer") or sys.executable)


def install_requirements(requirements: Sequence[str]) -> None:
    missing = [requirement for requirement in requirements if not slicer.packaging.pip_check(requirement)]
    if not missing:
        return
    if _INSTALLING.locked():
        raise IgrtError("Another module is installing packages. Try again when it has finished.")
    try:
        with _INSTALLING, _pin_bundled_packages():
            for requirement in {TORCH, INFERENCE_TORCH}.intersection(missing):
                _install_torch(requirement)
            if others := [requirement for requirement in missing if requirement not in (TORCH, INFERENCE_TORCH)]:
                _install_packages(others)
    except subprocess.CalledProcessError as error:
        raise IgrtError(
            "The installation failed. Check the internet connection; Slicer's log has the cause."
        ) from error
    if absent := [requirement for requirement in missing if not slicer.packaging.pip_check(requirement)]:
        raise IgrtError(f"This step needs {', '.join(absent)}, which was not installed. {_STILL_USABLE}")


def _install_torch(requirement: str) -> None:
    if requirement == TORCH and sys.platform == "darwin" and platform.machine() == "x86_64":
        raise IgrtError(
            "Slicer on macOS is limited to PyTorch 2.2, which is too old for this step. "
            f"Use the igrt command, and open its result here. {_STILL_USABLE}"
        )
    try:
        import PyTorchUtils
    except ImportError:
        raise IgrtError(
            f"This step needs PyTorch. Install the PyTorch extension in the Extensions Manager. {_STILL_USABLE}"
        ) from None
    try:
        PyTorchUtils.PyTorchUtilsLogic().installTorch(
            askConfirmation=True, torchVersionRequirement=requirement.removeprefix("torch")
        )
    except (ImportError, OSError) as error:
        raise IgrtError(f"PyTorch was downloaded but does not load ({error}). {_STILL_USABLE}") from error


def _install_packages(requirements: list[str]) -> None:
    try:
        slicer.packaging.pip_ensure(requirements, requester="IGRTEnhance", skip_in_testing=False)
    except RuntimeError:
        return  # declined; the caller reports the missing packages


@contextmanager
def _pin_bundled_packages() -> Iterator[None]:
    """Slicer crashes if pip replaces what it bundles. PyTorch's installer takes pins only from the environment."""
    versions = {package.name.lower(): package.version for package in metadata.distributions() if package.name}
    pins = [f"{name}=={versions[name.lower()]}" for name in _BUNDLED if name.lower() in versions]
    previous = os.environ.get("PIP_CONSTRAINT", "")
    with tempfile.TemporaryDirectory() as directory:
        constraints = Path(directory) / "constraints.txt"
        constraints.write_text("\n".join(pins), encoding="utf-8")
        os.environ["PIP_CONSTRAINT"] = f"{previous} {constraints.as_uri()}"  # pip splits the value at spaces
        try:
            yield
        finally:
            os.environ["PIP_CONSTRAINT"] = previous  # pip ignores an empty value
