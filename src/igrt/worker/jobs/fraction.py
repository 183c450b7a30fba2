"""Jobs that process the loaded fraction, or a whole course."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from igrt.contours.propagation import propagate
from igrt.contours.registration import register
from igrt.contours.registration.rigid import Registration
from igrt.conversion.methods import choose_method
from igrt.conversion.quality import Figures, measure_quality
from igrt.core.geometry import Region
from igrt.core.options import ConversionMethod
from igrt.core.structures import StructureSet
from igrt.pipelines.conversion import ConversionOptions, ConversionSummary, convert_incrementally
from igrt.report.tables import Row
from igrt.worker.jobs import FILTER_PACKAGES, INFERENCE_PACKAGES, REPORT_PACKAGES, Channel, Job, check_torch


@dataclass(frozen=True, eq=False)
class ConvertedSlices:
    index: Sequence[slice]
    """Into the MVCT's ``[k, j, i]`` array."""
    voxels: np.ndarray


@dataclass(frozen=True, kw_only=True, eq=False)
class Convert(Job[ConversionSummary]):
    """Its parts are ``ConvertedSlices``."""

    mvct: sitk.Image
    options: ConversionOptions
    planning: sitk.Image | None = None
    transform: sitk.Transform | None = None
    first_point: Sequence[float] | None = None

    def list_requirements(self) -> tuple[str, ...]:
        return INFERENCE_PACKAGES if self.options.method == ConversionMethod.GENERATOR else FILTER_PACKAGES

    def run(self, channel: Channel) -> ConversionSummary:
        def send_slices(index: tuple[slice, ...], voxels: np.ndarray) -> None:
            channel.send_part(ConvertedSlices(index, voxels))

        if self.options.method == ConversionMethod.GENERATOR:
            channel.progress(0, "Loading the model")
            check_torch()
        options = replace(self.options, force=self.force)
        return convert_incrementally(
            self.mvct, options, send_slices, self.planning, self.transform, self.first_point, channel.progress
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Register(Job[Registration]):
    mvct: sitk.Image
    planning: sitk.Image
    region: Region | None = None
    initial: sitk.Transform | None = None

    def list_requirements(self) -> tuple[str, ...]:
        return ()

    def run(self, channel: Channel) -> Registration:
        return register(self.mvct, self.planning, self.region, self.initial, self.force, channel.progress)


@dataclass(frozen=True, kw_only=True, eq=False)
class Propagate(Job[StructureSet]):
    mvct: sitk.Image
    planning: sitk.Image
    contours: StructureSet
    transform: sitk.Transform
    rigid: bool = False

    def list_requirements(self) -> tuple[str, ...]:
        return ()

    def run(self, channel: Channel) -> StructureSet:
        return propagate(
            self.mvct, self.planning, self.contours, self.transform, self.rigid, self.force, channel.progress
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Segment(Job[StructureSet]):
    image: sitk.Image
    model_path: Path | None = None

    def list_requirements(self) -> tuple[str, ...]:
        return INFERENCE_PACKAGES

    def run(self, channel: Channel) -> StructureSet:
        channel.progress(0, "Loading the model")
        check_torch()
        from igrt.segmentation.automatic import segment
        from igrt.segmentation.inference import OrganSegmenter

        return segment(self.image, (), OrganSegmenter(self.model_path), channel.progress)


@dataclass(frozen=True, kw_only=True, eq=False)
class MeasureQuality(Job[dict[str, Figures]]):
    mvct: sitk.Image
    converted: sitk.Image
    reference: sitk.Image | None = None
    transform: sitk.Transform | None = None
    report_path: Path | None = None
    dice_rows: Sequence[Row] = ()

    def list_requirements(self) -> tuple[str, ...]:
        return FILTER_PACKAGES + REPORT_PACKAGES if self.report_path else FILTER_PACKAGES

    def run(self, channel: Channel) -> dict[str, Figures]:
        quality = measure_quality(
            self.mvct, self.converted, self.reference, self.transform, self.force, channel.progress
        )
        if self.report_path:
            from igrt.report.quality import write_quality_report

            write_quality_report(quality, self.report_path, True, self.dice_rows)
        return quality.figures


@dataclass(frozen=True, kw_only=True, eq=False)
class ProcessCourse(Job[list[str]]):
    """Returns the verdict, and then the notes."""

    patient_directory: Path
    output_directory: Path
    model_path: Path | None = None
    segmenter_path: Path | None = None
    action_levels_path: Path | None = None

    def list_requirements(self) -> tuple[str, ...]:
        return INFERENCE_PACKAGES + REPORT_PACKAGES

    def run(self, channel: Channel) -> list[str]:
        check_torch()
        from igrt.pipelines.course import CourseOptions, process_course
        from igrt.report.course import write_course_report
        from igrt.segmentation.inference import OrganSegmenter

        options = CourseOptions(
            converter=choose_method(model=self.model_path),
            segmenter=OrganSegmenter(self.segmenter_path),
            action_levels_path=self.action_levels_path,
            chosen_paths=self.chosen_paths,
            force=self.force,
        )
        summary = write_course_report(
            process_course(self.patient_directory, self.output_directory, options, channel.progress)
        )
        return [summary.verdict, *summary.notes]
