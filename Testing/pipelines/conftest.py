import shutil
from dataclasses import replace

import pytest
import SimpleITK as sitk

from igrt.pipelines.course import CourseOptions, process_course
from igrt.report.course import write_course_report
from igrt.simulation.scanner import Scanner
from igrt.simulation.treatment import simulate_treatment_day
from support.dicom import TOMO, export_plan, write_ct


@pytest.fixture(scope="session")
def exports(day, tmp_path_factory):
    """``complete`` has one shrunken fraction, from a scanner that has drifted.

    ``mixed`` adds an unchanged one, a short one with a missing slice, and one with a wide gap.
    """
    directory = tmp_path_factory.mktemp("exports")
    planning = sitk.BinShrink(day.planning, (2, 2, 1))
    export_plan(replace(day, planning=planning), directory / "complete")
    for date, (shrink, slice_count) in {"15": (0.2, 26), "12": (0, 26), "13": (0.2, 10), "14": (0, 12)}.items():
        scanner = Scanner(matrix=128, pixel_mm=1.8, views=150, offset_hu=-50 if date == "15" else 0)
        mvct = simulate_treatment_day(
            planning, day.planning_contours, shrink, 15 * shrink, slices=slice_count, scanner=scanner
        ).mvct
        name = "complete" if date == "15" else "mixed"
        paths = write_ct(mvct, directory / name / date[::-1], AcquisitionDate=f"202601{date}", **TOMO)
        if date == "14":
            for path in paths[4:9]:
                path.unlink()
        if date == "13":
            paths[5].unlink()
    shutil.copytree(directory / "complete", directory / "mixed", dirs_exist_ok=True)
    return directory


@pytest.fixture(scope="session")
def mixed_course(exports, generator, tmp_path_factory):
    directory = tmp_path_factory.mktemp("mixed")
    return directory, write_course_report(
        process_course(exports / "mixed", directory, CourseOptions(converter=generator))
    )
