"""For each fraction of a course: its registration's checks, its overlay and its fusion."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from igrt.contours.registration.fields import compute_jacobian
from igrt.core.geometry import (
    create_centred_grid,
    create_image_like,
    get_bounds,
    get_index_to_physical,
    set_geometry,
    shift_origin,
)
from igrt.core.hounsfield import AIR_HU, BODY_THRESHOLD_HU
from igrt.core.structures import Structure
from igrt.core.transforms import create_rigid_transform
from igrt.io.volumes import read_volume
from igrt.pipelines.course import Course
from igrt.pipelines.course.fraction import Fraction
from igrt.pipelines.course.fraction_store import (
    CONVERTED_FILE,
    FractionRecord,
    read_stored_deformation,
    read_structures,
)
from igrt.report.page import Section
from igrt.report.slice_figures import Outline, SlicePanel, create_fusion_image, plot_slice_panels

_MAX_INCONSISTENCY_MM = 3  # TG-132: within the largest voxel dimension
_ISODOSE_PERCENTS = {90: "#ff4040", 50: "#40c8ff"}
_SLICE_PIXELS = 300


def list_deformation_notes(course: Course) -> list[str]:
    return [
        f"{fraction.label}: the deformation is inconsistent by {fraction.quality.p95_inconsistency_mm:.1f} mm, "
        f"more than the {_MAX_INCONSISTENCY_MM} mm of AAPM TG-132. Check this fraction's contours."
        for fraction in course.fractions
        if fraction.quality and fraction.quality.p95_inconsistency_mm > _MAX_INCONSISTENCY_MM
    ]


def create_fraction_sections(course: Course) -> list[Section]:
    rows = [
        {
            "Fraction": str(fraction.number),
            "Date": fraction.date,
            "Correlation, rigid": f"{quality.rigid_correlation:.3f}",
            "Correlation, deformed": f"{quality.deformed_correlation:.3f}",
            "Jacobian": f"{quality.min_jacobian:.2f} to {quality.max_jacobian:.2f}",
            "Inverse consistency mm, mean and 95%": (
                f"{quality.mean_inconsistency_mm:.1f}, {quality.p95_inconsistency_mm:.1f}"
            ),
        }
        | ({"Dose": fraction.dose_source or "not used: the scan was repeated"} if course.dose else {})
        for fraction in course.fractions
        if (quality := fraction.quality)
    ]
    if not rows:
        return []
    text = (
        "The checks of AAPM TG-132, inside the scanned body. The Jacobian is the planned volume over today's, and is "
        "negative where a deformation folds. Inverse consistency is against a separate registration in reverse. "
        "Open a fraction below to see it."
    )
    shown = [each for each in course.fractions if each.quality and (each.directory / CONVERTED_FILE).exists()]
    pictures = [
        Section(
            f"Fraction {each.number}, {each.label}",
            "",
            _plot_fraction(course, each),
            is_collapsed=each is not shown[-1],
        )
        for each in shown
    ]
    return [Section("Registration", text, rows=rows), *pictures]


def _plot_fraction(course: Course, fraction: Fraction) -> str:
    """Show the axial slice through the middle of the contours."""
    assert course.export is not None and course.planned is not None
    image, deformation = read_volume(fraction.directory / CONVERTED_FILE), read_stored_deformation(fraction.directory)
    daily = [each for each in read_structures(fraction.directory) if each.voxels.size]
    low, high = get_bounds(deformation.displacement)
    centre, pixel_mm = (low + high) / 2, (high - low)[:2].max() / _SLICE_PIXELS
    centre[2] = daily[0].centroid[2] if daily else centre[2]
    grid = create_centred_grid((_SLICE_PIXELS, _SLICE_PIXELS, 1), (pixel_mm, pixel_mm, 1), centre)
    rigid, identity = create_rigid_transform(deformation.rigid_matrix), sitk.Transform()

    def resample_slice(volume: sitk.Image, transform: sitk.Transform, outside: float = 0) -> np.ndarray:
        return sitk.GetArrayFromImage(
            sitk.Resample(volume, grid, transform, sitk.sitkLinear, outside, sitk.sitkFloat32)
        )[0]

    def resample_structures(structures: list[Structure], transform: sitk.Transform) -> np.ndarray:
        padded = [(np.pad(each.voxels, 1).view(np.uint8), shift_origin(each.matrix, [-1] * 3)) for each in structures]
        masks = [
            resample_slice(set_geometry(sitk.GetImageFromArray(mask), matrix), transform) for mask, matrix in padded
        ]
        return np.max([np.zeros((_SLICE_PIXELS,) * 2), *masks], axis=0)

    today_hu, planned_hu = (
        resample_slice(image, identity, AIR_HU),
        resample_slice(course.export.planning.image, rigid, AIR_HU),
    )
    outlines = [
        Outline("Plan", resample_structures(course.planned.structures, rigid), "#ffe000"),
        Outline("Today", resample_structures(daily, identity), "#30e070"),
    ]
    if course.dose is not None:
        clinic_matrix = FractionRecord.read(fraction.directory).clinic_matrix
        treated = create_rigid_transform(np.array(clinic_matrix)) if clinic_matrix else rigid
        doses_gy = resample_slice(course.dose.planned.image, treated)
        for percent, colour in _ISODOSE_PERCENTS.items():
            level_gy = round(float(course.dose.planned.values.max()) * percent / 100)
            outlines.append(Outline(f"{level_gy} Gy", (doses_gy - level_gy + 0.5).clip(0), colour))
    jacobian = compute_jacobian(deformation.field, get_index_to_physical(deformation.displacement))
    ratios = resample_slice(create_image_like(jacobian, deformation.displacement), identity, 1)
    panels = [
        SlicePanel("Contours and planned isodoses" if course.dose else "Contours", today_hu, outlines=outlines),
        SlicePanel("Today (green) and plan (magenta)", create_fusion_image(today_hu, planned_hu)),
        SlicePanel(
            "Jacobian, 0.5 (blue) to 1.5 (red: shrunk)",
            np.where(ndimage.binary_fill_holes(today_hu > BODY_THRESHOLD_HU), ratios, np.nan),
            (0.5, 1.5),
            "coolwarm",
        ),
    ]
    return plot_slice_panels(panels, (1, 1))
