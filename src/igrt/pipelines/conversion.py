"""Converting an MVCT: from file to file, or streamed to a viewer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from igrt.contours.registration.rigid import register_rigid
from igrt.conversion.checks import check_calibration_reference, check_mvct
from igrt.conversion.methods import choose_method
from igrt.conversion.streaming import (
    Converter,
    RegisteredPlan,
    check_method,
    convert,
    create_converted_header,
    stream_conversion,
)
from igrt.core.correction import CalibrationSource, Correction
from igrt.core.header import Header, get_correction, get_header
from igrt.core.options import ConversionMethod
from igrt.errors import IgrtError
from igrt.io.files import check_inputs_preserved
from igrt.io.volumes import check_volume_output, open_scan, read_volume, write_volume
from igrt.progress import Progress, ignore_progress


@dataclass(frozen=True, kw_only=True)
class ConversionOptions:
    method: str = ConversionMethod.GENERATOR
    model_path: Path | None = None
    device: str | None = None
    calibrate: bool = True
    force: bool = False

    def create_converter(self, match: sitk.Image | None) -> Converter:
        return choose_method(self.method, self.model_path, self.device, match, self.calibrate)


@dataclass(frozen=True)
class ConversionSummary:
    header: Header
    device: str
    warnings: list[str]


def register_for_calibration(mvct: sitk.Image, planning: sitk.Image, force: bool = False) -> sitk.Transform | None:
    """Return the best transform to the plan, or None if a scan contains too little of the patient.

    Calibration checks the match itself. A uniform phantom fails the checks of registration, but can be calibrated.
    """
    check_calibration_reference(mvct, planning, force)
    try:
        return register_rigid(mvct, planning, None, None, ignore_progress).transform
    except IgrtError:
        return None


def convert_file(
    mvct_path: Path,
    output_path: Path,
    options: ConversionOptions,
    planning_path: Path | None = None,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> list[str]:
    """Return notes for the user. The planning CT is the reference for calibration or histogram matching."""
    check_inputs_preserved(output_path, mvct_path, options.model_path, planning_path)
    check_volume_output(output_path, overwrite)
    scan = open_scan(mvct_path, "MVCT")
    check_mvct(scan.image, str(mvct_path), options.force)  # before torch is imported, so that a refusal is immediate
    planning = read_volume(planning_path, "planning CT") if planning_path else None
    converter = options.create_converter(planning)
    transform = None
    if planning is not None and converter.calibrates:
        progress(0, "Registering the planning CT")
        transform = register_for_calibration(scan.image, planning, options.force)
    reference = None if transform is None else planning
    converted = convert(
        scan.image, converter, options.force, str(mvct_path), progress, planning=reference, transform=transform
    )
    write_volume(converted, output_path, overwrite, scan.series)
    correction = get_correction(get_header(converted))
    return [*_list_warnings(correction, planning, converter), correction.describe()] if correction else []


def convert_incrementally(
    mvct: sitk.Image,
    options: ConversionOptions,
    on_slices: Callable[[tuple[slice, ...], np.ndarray], None],
    planning: sitk.Image | None = None,
    transform: sitk.Transform | None = None,
    first_point: Sequence[float] | None = None,
    progress: Progress = ignore_progress,
) -> ConversionSummary:
    """Call ``on_slices(index, voxels)`` for each batch, starting with the slice at the LPS ``first_point``."""
    check_mvct(mvct, "The selected volume", options.force)
    converter = options.create_converter(planning)
    check_method(converter, options.force)
    plan = None
    if planning is not None and converter.calibrates:
        progress(0, "Calibrating against the planning CT")
        check_calibration_reference(mvct, planning, options.force)
        transform = transform or register_for_calibration(mvct, planning, options.force)
        plan = None if transform is None else RegisteredPlan(planning, transform)
    stack = converter.prepare_stack(mvct, plan)
    for index, voxels in stream_conversion(mvct, converter, stack, first_point, progress):
        on_slices(index, voxels)
    header = create_converted_header(mvct, converter, stack)
    return ConversionSummary(header, converter.device, _list_warnings(stack.correction, planning, converter))


def _list_warnings(correction: Correction | None, planning: sitk.Image | None, converter: Converter) -> list[str]:
    if (
        planning is not None
        and converter.calibrates
        and correction
        and correction.source != CalibrationSource.PLANNING_CT
    ):
        return ["The planning CT does not match the MVCT well enough for calibration."]
    return []
