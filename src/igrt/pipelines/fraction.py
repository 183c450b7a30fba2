"""Processing one fraction: register the planning CT, convert the MVCT, and propagate its contours."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import SimpleITK as sitk

from igrt.contours.propagation import check_contours_overlap, warp_contours
from igrt.contours.registration import register
from igrt.contours.registration.deformable import estimate_deformation
from igrt.conversion.checks import check_scan_pair
from igrt.conversion.streaming import Converter, convert
from igrt.core.deformation import Deformation
from igrt.core.structures import StructureSet
from igrt.core.transforms import get_transform_matrix
from igrt.pipelines.combination import ContourCombiner
from igrt.pipelines.registration_input import read_registration
from igrt.progress import Progress, ignore_progress, scale_progress


@dataclass(frozen=True, kw_only=True)
class FractionOptions:
    converter: Converter | None = None
    """None uses the daily image as it is."""
    transform: sitk.Transform | Path | None = None
    """A rigid registration, or its file. By default the scans are registered."""
    rigid: bool = False
    """Propagate without deformable registration."""
    combiner: ContourCombiner | None = None
    """Checks the propagated parotids with the segmenter."""
    allow_outside: bool = False
    """Accept contours that all lie outside the daily image."""
    force: bool = False


@dataclass(frozen=True, eq=False)
class FractionResult:
    image: sitk.Image
    """The converted MVCT or, without a converter, the daily image."""
    transform: sitk.Transform
    contours: StructureSet | None = None
    deformation: Deformation | None = None
    warnings: Mapping[str, str] = field(default_factory=dict)
    """By structure name, where registration and the segmenter disagree."""


def process_fraction(
    daily: sitk.Image,
    planning: sitk.Image,
    planning_contours: StructureSet | None,
    options: FractionOptions,
    progress: Progress = ignore_progress,
) -> FractionResult:
    """Register, convert and propagate. Without ``planning_contours``, nothing is propagated."""
    check_scan_pair(daily, planning, options.force)
    if planning_contours is not None:
        planning_contours.check_belongs_to(planning, "the planning CT", options.force)

    transform = options.transform
    if isinstance(transform, Path):
        transform = read_registration(transform, daily, planning, options.force)
    elif transform is None:
        transform = register(daily, planning, force=True, progress=scale_progress(progress, 0, 0.1)).trusted()
    image = daily
    if options.converter is not None:
        conversion_progress = scale_progress(progress, 0.1, 0.4)
        image = convert(
            daily,
            options.converter,
            options.force,
            "The MVCT",
            conversion_progress,
            planning=planning,
            transform=transform,
        )
    if planning_contours is None:
        return FractionResult(image, transform)

    matrix, deformation = get_transform_matrix(transform), None
    if not options.allow_outside:
        check_contours_overlap(planning_contours, image, matrix)
    if not options.rigid:
        deformation = estimate_deformation(image, planning, matrix, progress=scale_progress(progress, 0.4, 1))
    contours = warp_contours(planning_contours, image, matrix, deformation)
    if options.combiner is None:
        return FractionResult(image, transform, contours, deformation)
    contours, warnings = options.combiner.combine(contours, image, matrix, deformation)
    return FractionResult(image, transform, contours, deformation, warnings)
