"""Conversion of a volume in batches of slices, with any method."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np
import SimpleITK as sitk

from igrt.conversion.checks import check_calibration_reference, check_mvct
from igrt.core.correction import Correction
from igrt.core.header import (
    CORRECTION,
    MODALITY,
    MODEL,
    MODEL_SHA256,
    MODEL_WARNINGS,
    Header,
    get_identity_fields,
    set_header,
)
from igrt.core.orientation import Orientation
from igrt.core.scan_digest import identify_scan
from igrt.errors import IgrtError, SafetyCheckError
from igrt.progress import Progress, ignore_progress

if TYPE_CHECKING:  # Slicer's own process imports this module, and must not import torch
    from igrt.conversion.axis_artefact import AxisPattern
    from igrt.conversion.calibration import Calibration


@dataclass(frozen=True)
class RegisteredPlan:
    image: sitk.Image
    transform: sitk.Transform
    """Maps MVCT points to points of ``image``."""


@dataclass(frozen=True, eq=False)
class SliceStack:
    """Axial slices ``[slice, y, x]`` in HU, and what a converter has estimated from all of them."""

    voxels: np.ndarray
    pixel_mm: tuple[float, ...]
    calibration: "Calibration | None" = None
    axis_pattern: "AxisPattern | None" = None
    correction: Correction | None = None

    @classmethod
    def from_image(cls, image: sitk.Image) -> "SliceStack":
        """Return a view of the voxels, which is valid while ``image`` exists."""
        orientation = Orientation.from_image(image)
        return cls(orientation.to_axial(sitk.GetArrayViewFromImage(image)), orientation.spacing[1:])


class Converter(Protocol):
    name: str
    sha256: str
    device: str
    batch: int
    calibrates: bool
    """Whether ``prepare_stack`` uses a planning CT."""

    def prepare_stack(self, mvct: sitk.Image, plan: RegisteredPlan | None = None) -> SliceStack:
        """Return the slices of ``mvct`` for ``convert``."""

    def convert(self, stack: SliceStack, start: int, stop: int) -> np.ndarray:
        """Return slices ``start:stop`` as int16 kV HU."""


def check_method(method: Converter, force: bool = False) -> None:
    if not force and method.name.startswith(MODEL_WARNINGS):
        raise SafetyCheckError(
            f"This model has not passed the hallucination checks ({method.name}). It can invent or erase structures "
            "and shift HU. Choose another model."
        )


def create_converted_header(mvct: sitk.Image, method: Converter, stack: SliceStack) -> Header:
    header = get_identity_fields(identify_scan(mvct)) | {
        MODALITY: "CT",
        MODEL: method.name,
        MODEL_SHA256: method.sha256,
    }
    return header | ({CORRECTION: stack.correction.format_text()} if stack.correction else {})


def stream_conversion(
    mvct: sitk.Image,
    method: Converter,
    stack: SliceStack,
    first_point: Sequence[float] | None = None,
    progress: Progress = ignore_progress,
) -> Iterator[tuple[tuple[slice, ...], np.ndarray]]:
    """Yield ``(index, voxels)`` in the image's ``[k, j, i]`` order, starting nearest to the LPS ``first_point``."""
    orientation = Orientation.from_image(mvct)
    slice_count = len(stack.voxels)
    batch_size = method.batch
    first_index = 0 if first_point is None else orientation.find_slice_index(mvct, first_point)
    # The batch boundaries do not depend on first_point, so the result does not either.
    starts = sorted(
        range(0, slice_count, batch_size), key=lambda start: abs(start - first_index // batch_size * batch_size)
    )
    step = f"Converting on the {method.device}"
    for completed_count, start in enumerate(starts):
        progress(completed_count / len(starts), step)
        stop = min(start + batch_size, slice_count)
        yield (
            orientation.get_stored_slices(start, stop, slice_count),
            orientation.to_stored(method.convert(stack, start, stop)),
        )
    progress(1, step)


def convert(
    mvct: sitk.Image,
    method: Converter | None = None,
    force: bool = False,
    name: str = "The image",
    progress: Progress = ignore_progress,
    *,
    planning: sitk.Image | None = None,
    transform: sitk.Transform | None = None,
) -> sitk.Image:
    """Convert an MVCT to a kVCT-like image.

    Args:
        mvct: The MVCT in HU, in any orientation.
        method: From ``choose_method``. By default, the bundled generator on the fastest device.
        force: Skip the checks of scan type and model.
        name: What error messages call ``mvct``.
        progress: Called with the completed fraction and the current step.
        planning: The patient's planning CT, against which the scanner's offset, gain and cupping are corrected.
            Without it, the patient's fat and muscle are the reference.
        transform: Required with ``planning``. It maps MVCT points to planning CT points.

    Returns:
        A 16-bit image in HU on the grid of ``mvct``. Its header names the method and the correction.

    Raises:
        SafetyCheckError: ``mvct`` is a kVCT or is already converted, or the model failed its hallucination checks.
        IgrtError: ``mvct`` is not a 3D CT in HU.
    """
    from igrt.conversion.methods import choose_method  # it imports this module

    check_mvct(mvct, name, force)
    method = method or choose_method()
    check_method(method, force)
    plan = None
    if planning is not None:
        if transform is None:
            raise IgrtError("transform is required with planning. Use register(mvct, planning).trusted().")
        check_calibration_reference(mvct, planning, force)
        plan = RegisteredPlan(planning, transform)
    stack = method.prepare_stack(mvct, plan)
    converted = sitk.Image(mvct.GetSize(), sitk.sitkInt16)
    for index, voxels in stream_conversion(mvct, method, stack, progress=progress):
        converted[index[::-1]] = sitk.GetImageFromArray(voxels)
    converted.CopyInformation(mvct)
    return set_header(converted, create_converted_header(mvct, method, stack))
