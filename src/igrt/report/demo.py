"""The output directory and the report of the demo."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from igrt.contours.registration.parameters import RigidParameters
from igrt.core.dose import Dose
from igrt.core.geometry import get_centre
from igrt.core.hounsfield import AIR_HU, BODY_THRESHOLD_HU
from igrt.core.structures import StructureSet
from igrt.core.transforms import get_transform_matrix
from igrt.errors import OutputExistsError
from igrt.io.contour_files import write_contours
from igrt.io.doses import write_dose
from igrt.io.files import check_output, stage_additions, stage_directory
from igrt.io.transforms import write_transform
from igrt.io.volumes import Scan, write_volume
from igrt.pipelines.course import Course, CourseOptions, process_course
from igrt.pipelines.course_demo import write_demo_export
from igrt.pipelines.demo import DemoResult
from igrt.progress import Progress, ignore_progress, scale_progress
from igrt.report.course import PAGE, write_course_report
from igrt.report.course_flags import create_flag_section, describe_verdict
from igrt.report.page import Section, write_page
from igrt.report.slice_figures import Outline, SlicePanel, create_fusion_image, plot_slice_panels
from igrt.report.tables import format_score_rows
from igrt.simulation.head_plan import create_head_plan
from igrt.simulation.treatment import TreatmentDay

REPORT = "report.html"
_EXPORT, _COURSE = "demo_export", "demo_course"


def check_demo_output(directory: Path, overwrite: bool) -> None:
    if not overwrite and directory.exists() and (directory.is_file() or any(directory.iterdir())):
        raise OutputExistsError(directory)
    check_output(directory / REPORT, overwrite)


def write_demo(result: DemoResult, directory: Path, progress: Progress = ignore_progress) -> None:
    """Write the volumes, contours, transform and report into ``directory``, with a short course and its export."""
    with (
        stage_directory(directory / _EXPORT, True, "*") as export_directory,
        stage_directory(directory / _COURSE, True, "*") as course_directory,
    ):
        plan_contours, dose = create_head_plan(result.day.planning, result.day.planning_contours)
        write_demo_export(result.day, plan_contours, dose, export_directory, scale_progress(progress, 0, 0.3))
        options = CourseOptions(converter=result.converter, fraction_count=dose.fraction_count)
        course = process_course(export_directory, course_directory, options, scale_progress(progress, 0.3, 1))
        write_course_report(course)
        _write_results(result, course, dose, directory)


def _write_results(result: DemoResult, course: Course, dose: Dose, directory: Path) -> None:
    day = result.day
    converted = result.converted
    transform = result.transform
    contours = result.contours
    converter = result.converter
    before_after, overlay = _plot_figures(day, converted, transform, contours)
    estimated, true = (
        RigidParameters.from_transform(each, get_centre(day.mvct)).describe_motion()
        for each in (transform, day.transform)
    )
    sections = [
        Section(
            "Before and after",
            f"A synthetic patient, scanned by a simulated MVCT and converted by {converter.name} "
            f"on the {converter.device}. The window is -300 to 300 HU.",
            before_after,
        ),
        Section("Registration and contours", f"Estimated: {estimated} Simulated: {true}", overlay),
        Section(
            "Dice against the registered planning CT",
            "Each gland was shrunk by 20% and moved 3 mm medially, so Dice against the plan should be well below 1.",
            rows=format_score_rows(result.plan_scores),
        ),
        Section(
            "Dice against the simulated truth",
            "The true contours are known only in a simulation. Synthetic anatomy is simpler than a patient's.",
            rows=format_score_rows(result.truth_scores),
        ),
        replace(
            create_flag_section(course),
            title=f"A simulated course. {describe_verdict(course)}",
            links=[f"{_COURSE}/{PAGE}"],
        ),
    ]
    structure_sets = {"planning": day.planning_contours, "propagated": contours, "true": day.true_contours}
    with stage_additions(directory) as staging_directory:
        for name, image in {"planning_ct": day.planning, "mvct": day.mvct, "converted": converted}.items():
            write_volume(image, staging_directory / f"{name}.nrrd")
        for name, structures in structure_sets.items():
            write_contours(structures, staging_directory / f"{name}_contours.seg.nrrd")
        write_transform(transform, staging_directory / "registration.tfm", scans=(Scan(converted), Scan(day.planning)))
        write_dose(dose, staging_directory / "dose.nrrd")
        write_page("IGRTEnhance demo", sections, staging_directory / REPORT)


def _plot_figures(
    day: TreatmentDay, converted: sitk.Image, transform: sitk.Transform, contours: StructureSet
) -> list[str]:
    to_mvct = np.linalg.inv(get_transform_matrix(transform))
    plan_mask = np.any(
        [structure.apply_matrix(to_mvct).create_mask(day.mvct) for structure in day.planning_contours.structures],
        axis=0,
    )
    fraction_mask = np.any([structure.create_mask(day.mvct) for structure in contours.structures], axis=0)
    index = int(fraction_mask.sum((1, 2)).argmax())
    registered = sitk.Resample(day.planning, day.mvct, transform, sitk.sitkLinear, AIR_HU)
    images = [sitk.GetArrayFromImage(image)[index] for image in (day.mvct, converted, day.kv_truth, registered)]
    box = ndimage.find_objects(ndimage.maximum_filter(images[1] > BODY_THRESHOLD_HU, 31) * 1)[0]
    mvct_hu, converted_hu, true_hu, planning_hu = (image[box] for image in images)
    outlines = [
        Outline("Plan", plan_mask[index][box], "#ffb020"),
        Outline("Fraction", fraction_mask[index][box], "#30e070"),
    ]
    rows = (
        [
            SlicePanel("MVCT", mvct_hu),
            SlicePanel("Converted", converted_hu),
            SlicePanel("True kVCT of the fraction", true_hu),
        ],
        [
            SlicePanel("Registered planning CT", planning_hu, outlines=outlines[:1]),
            SlicePanel("Fraction (green) and plan (magenta)", create_fusion_image(converted_hu, planning_hu)),
            SlicePanel("Parotids on the converted MVCT", converted_hu, outlines=outlines),
        ],
    )
    return [plot_slice_panels(panels, day.mvct.GetSpacing()[1::-1]) for panels in rows]
