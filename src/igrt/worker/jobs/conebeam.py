"""The jobs of the cone-beam workflow. A stack is sent to the front end as ``StackView`` parts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from igrt.core.limits import MAX_SCENE_PIXELS
from igrt.core.options import InterpolationMethod
from igrt.core.projections import Detector, Projections
from igrt.core.trajectory import Trajectory
from igrt.errors import IgrtError, SafetyCheckError
from igrt.io.files import check_inputs_preserved, check_output_directory, stage_directory
from igrt.io.vendor_files import VENDOR_SUFFIXES
from igrt.pipelines.interpolation import InterpolationOptions, evaluate_interpolation, interpolate_scan
from igrt.pipelines.reconstruction import ReconstructionOptions, ReconstructionResult, reconstruct_scan
from igrt.progress import Progress, scale_progress
from igrt.report.tables import Row, format_interpolation_rows
from igrt.worker.jobs import (
    FILTER_PACKAGES,
    MODEL_PACKAGES,
    REPORT_PACKAGES,
    TIFF_PACKAGES,
    TORCH,
    Channel,
    Job,
    check_torch,
)


@dataclass(frozen=True, eq=False)
class StackView:
    index: int
    view_count: int
    detector: Detector
    pixels: np.ndarray


@dataclass(frozen=True, eq=False)
class StackSummary:
    trajectory: Trajectory | None = None
    method_title: str = ""
    """Empty for a measured stack."""
    bow_tie: Sequence[float] | None = None
    """None unless the stack is raw."""


@dataclass(frozen=True, eq=False)
class LoadedStack:
    views: np.ndarray
    detector: Detector
    trajectory: Trajectory | None
    bow_tie: Sequence[float] | None = None
    """None unless the stack is raw."""

    def to_projections(self) -> Projections:
        stack = Projections.from_array(self.views, self.detector)
        return stack if self.bow_tie is None else replace(stack, is_raw=True, bow_tie=self.bow_tie)


@dataclass(frozen=True, eq=False)
class EvaluationSummary:
    rows: list[Row]
    view_pairs: np.ndarray
    view_indices: list[int]
    method_title: str


@dataclass(frozen=True, kw_only=True, eq=False)
class LoadProjections(Job[StackSummary]):
    path: Path
    air_intensity: float | None = None
    pixel_mm: float | None = None
    air_scan_path: Path | None = None

    def list_requirements(self) -> tuple[str, ...]:
        return _list_reader_packages(self.path)

    def run(self, channel: Channel) -> StackSummary:
        from igrt.io.projection_files import read_projections

        channel.progress(0, "Reading the projections")
        stack = read_projections(self.path, self.air_intensity, self.pixel_mm, self.air_scan_path)
        _send_stack(channel, stack, "Reading the projections", channel.progress)
        return StackSummary(bow_tie=stack.bow_tie if stack.is_raw else None)


@dataclass(frozen=True, kw_only=True, eq=False)
class LoadGeometry(Job[Trajectory]):
    path: Path
    projections_path: Path | None

    def list_requirements(self) -> tuple[str, ...]:
        return _list_reader_packages(self.projections_path)

    def run(self, channel: Channel) -> Trajectory:
        from igrt.io.projection_files import read_geometry

        channel.progress(0, "Reading the geometry")
        return read_geometry(self.path, self.projections_path)


@dataclass(frozen=True, kw_only=True, eq=False)
class SimulateScan(Job[StackSummary]):
    protocol: str
    chest: sitk.Image | None

    def list_requirements(self) -> tuple[str, ...]:
        return (TORCH, *TIFF_PACKAGES)

    def run(self, channel: Channel) -> StackSummary:
        check_torch()
        from igrt.pipelines.simulation import CbctSimulationOptions, simulate_cbct_scan

        scan = simulate_cbct_scan(
            self.chest, CbctSimulationOptions(protocol=self.protocol), scale_progress(channel.progress, 0, 0.7)
        )
        _send_stack(channel, scan.projections, "Adding noise", scale_progress(channel.progress, 0.7, 1))
        return StackSummary(scan.trajectory)


@dataclass(frozen=True, kw_only=True, eq=False)
class Interpolate(Job[StackSummary]):
    stack: LoadedStack
    options: InterpolationOptions

    def list_requirements(self) -> tuple[str, ...]:
        if self.options.method == InterpolationMethod.LEARNED:
            return MODEL_PACKAGES
        return FILTER_PACKAGES if self.options.method == InterpolationMethod.REGISTRATION else ()

    def run(self, channel: Channel) -> StackSummary:
        if self.options.method == InterpolationMethod.LEARNED:
            check_torch()
        result = interpolate_scan(self.stack.to_projections(), self.stack.trajectory, self.options)
        _send_stack(channel, result.stack, "Interpolating", channel.progress)
        return StackSummary(result.trajectory, result.method_title)


@dataclass(frozen=True, kw_only=True, eq=False)
class EvaluateInterpolation(Job[EvaluationSummary]):
    stack: LoadedStack
    options: InterpolationOptions
    keep_every: int
    report_path: Path | None

    def list_requirements(self) -> tuple[str, ...]:
        packages: tuple[str, ...] = FILTER_PACKAGES
        if self.options.method == InterpolationMethod.LEARNED:
            packages += MODEL_PACKAGES
        return packages + REPORT_PACKAGES if self.report_path else packages

    def run(self, channel: Channel) -> EvaluationSummary:
        if self.options.method == InterpolationMethod.LEARNED:
            check_torch()
        result = evaluate_interpolation(
            self.stack.to_projections(), self.stack.trajectory, self.options, self.keep_every, channel.progress
        )
        if self.report_path:
            from igrt.report.interpolation import write_interpolation_report

            write_interpolation_report(result.evaluation, self.report_path, overwrite=True)
        rows = format_interpolation_rows(result.evaluation.scores)
        return EvaluationSummary(rows, result.view_pairs, result.view_indices, result.method_title)


@dataclass(frozen=True, kw_only=True, eq=False)
class ExportProjections(Job[list[str]]):
    """Returns the names of the files. The user has agreed to replace ``path``, but not its geometry."""

    stack: LoadedStack
    path: Path
    measured_path: Path | None

    def list_requirements(self) -> tuple[str, ...]:
        return TIFF_PACKAGES

    def run(self, channel: Channel) -> list[str]:
        from igrt.io.projection_output import get_geometry_path, write_projections, write_with_geometry

        check_inputs_preserved(self.path, self.measured_path)
        stack, trajectory = self.stack.to_projections(), self.stack.trajectory
        if trajectory is None:
            write_projections(stack, self.path, True, channel.progress)
            return [self.path.name]
        geometry_path = get_geometry_path(self.path)
        if geometry_path.exists() and not self.force:
            raise SafetyCheckError(f"The new geometry would replace {geometry_path.name}.")
        write_with_geometry(stack, trajectory, self.path, True, None, channel.progress)
        return [self.path.name, geometry_path.name]


@dataclass(frozen=True, kw_only=True, eq=False)
class Reconstruct(Job[ReconstructionResult]):
    stack: LoadedStack
    options: ReconstructionOptions

    def list_requirements(self) -> tuple[str, ...]:
        return MODEL_PACKAGES

    def run(self, channel: Channel) -> ReconstructionResult:
        if self.stack.trajectory is None:
            raise IgrtError("A reconstruction needs the scan's geometry. Add it first.")
        check_torch()
        return reconstruct_scan(self.stack.to_projections(), self.stack.trajectory, self.options, channel.progress)


@dataclass(frozen=True, kw_only=True, eq=False)
class ExportPhases(Job[None]):
    result: ReconstructionResult
    directory: Path

    def list_requirements(self) -> tuple[str, ...]:
        return REPORT_PACKAGES

    def run(self, channel: Channel) -> None:
        from igrt.report.phases import OUTPUT_FILES, write_phases

        check_output_directory(self.directory, True, *OUTPUT_FILES)
        if self.directory.is_dir() and any(self.directory.iterdir()) and not self.force:
            raise SafetyCheckError(f"This would replace the phases in {self.directory.name}.")
        channel.progress(0, "Writing the phases")
        with stage_directory(self.directory, True, *OUTPUT_FILES) as staging_directory:
            write_phases(self.result.volumes, self.result.breathing, staging_directory, sources=self.result.sources)


def _list_reader_packages(path: Path | None) -> tuple[str, ...]:
    files = list(path.glob("*")) if path and path.is_dir() else [path]
    if any(file and file.suffix.lower() in VENDOR_SUFFIXES for file in files):
        return (*TIFF_PACKAGES, "itk-rtk>=3")
    return TIFF_PACKAGES


def _send_stack(channel: Channel, stack: Projections, step: str, progress: Progress) -> None:
    if stack.count * math.prod(stack.detector.size) > MAX_SCENE_PIXELS:
        raise IgrtError(
            f"{stack.count} projections of this size exceed the limit of {MAX_SCENE_PIXELS:,} pixels for a scene. "
            "Use the command igrt interpolate, which streams."
        )
    for index in range(stack.count):
        progress(index / stack.count, step)
        channel.send_part(StackView(index, stack.count, stack.detector, stack.view(index)))
