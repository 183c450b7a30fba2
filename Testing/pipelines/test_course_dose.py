import shutil
from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from igrt.core.dose import Dose
from igrt.core.header import FRAME, set_header
from igrt.core.transforms import create_rigid_transform, get_transform_matrix
from igrt.dose.dvh import compute_dvh
from igrt.errors import IgrtError
from igrt.io.contour_files import read_contours, write_contours
from igrt.io.dicom.rtdose_writer import write_rtdose
from igrt.io.doses import read_dose
from igrt.io.transforms import write_transform
from igrt.io.volumes import open_scan, read_volume
from igrt.pipelines.course import CourseOptions, process_course
from igrt.pipelines.course.dicom_export import export_course
from igrt.report.course import write_course_report
from igrt.simulation.head_plan import create_head_plan
from support.commands import read_csv
from support.dicom import list_conformance_errors, write_ct, write_rtplan

LAST_DATE = "2026-01-15"


@pytest.fixture(scope="module")
def dose(day):
    return create_head_plan(day.planning, day.planning_contours)[1]


@pytest.fixture
def export(exports, dose, tmp_path):
    """The unchanged fraction 1 and the shrunken fraction 4, of a plan with 10 fractions."""
    directory = shutil.copytree(exports / "mixed", tmp_path / "export", ignore=shutil.ignore_patterns("31", "41"))
    write_dose_on_scan(replace(dose, plan_uid="1.2.9"), directory / "plan", directory / "RD.dcm")
    write_rtplan(directory / "RP.dcm", 10)
    return directory


@pytest.fixture
def run_course(export, mixed_course, generator, tmp_path):
    """Resume a finished course, so that only the dose is computed."""
    directory = shutil.copytree(mixed_course[0], tmp_path / "course", ignore=shutil.ignore_patterns("2026-01-13*"))
    return lambda **options: process_course(export, directory, CourseOptions(converter=generator, **options))


def write_dose_on_scan(dose, scan_directory, path):
    series = open_scan(scan_directory).series
    image = set_header(sitk.Image(dose.image), {FRAME: series.header[FRAME]})
    write_rtdose(replace(dose, image=image), path, True, series)


def get_left_point(course):
    return next(point for point in course.fractions[-1].dose_points if point.structure == "Parotid_L")


def get_true_mean_gy(day, dose):
    return compute_dvh(dose, day.true_contours.structures[0], day.transform).mean_gy


def test_dose_follows_true_anatomy(run_course, day, dose):
    point, today_gy = get_left_point(run_course()), get_true_mean_gy(day, dose)
    planned_gy = compute_dvh(dose, day.planning_contours.structures[0]).mean_gy
    expected = (planned_gy, today_gy, 0.2 * (planned_gy + today_gy), 0.2 * planned_gy + 0.8 * today_gy)
    assert today_gy > planned_gy + 3
    assert (point.planned, point.today, point.accumulated, point.projected) == pytest.approx(expected, abs=0.5)


def test_report_flags_crossed_level(run_course, tmp_path):
    (tmp_path / "levels.csv").write_text("structure,metric,limit\nParotid_L,Dmean,increase 1.5 Gy\nParotid_R,Dmean,off")
    course = run_course(action_levels_path=tmp_path / "levels.csv")
    assert write_course_report(course).verdict == "Review the plan: Parotid_L Dmean."
    (row,) = (row for row in read_csv(course.directory / "flags.csv") if row["flagged"] == "True")
    assert row["crossed_at_fraction"] == "4"
    assert "dose cloud is assumed not to change" in (course.directory / "course.html").read_text(encoding="utf-8")


def test_clinic_registration_sets_treated_position(run_course, export, day, dose):
    treated = get_transform_matrix(day.transform)
    treated[0, 3] -= 3
    treated = create_rigid_transform(treated)
    write_transform(treated, export / "RE.dcm", scans=[open_scan(export / name) for name in ("51", "plan")])
    course = run_course()
    assert [fraction.dose_source.endswith("clinic's REG") for fraction in course.fractions] == [False, True]
    assert get_left_point(course).today == pytest.approx(
        get_true_mean_gy(replace(day, transform=treated), dose), abs=0.6
    )


def test_recomputed_dose_replaces_estimate(run_course, export, day, dose):
    estimate_gy = get_left_point(run_course()).today
    for path in (export / "51").iterdir():  # a frame of reference of its own identifies the scan's dose
        dataset = pydicom.dcmread(path)
        dataset.FrameOfReferenceUID = "1.2.77"
        dataset.save_as(path)
    one_fraction = Dose(sitk.Resample(dose.image, day.transform) * 0.11)
    write_dose_on_scan(one_fraction, export / "51", export / "RD_today.dcm")
    course = run_course()
    assert course.fractions[-1].dose_source == "recomputed by the clinic"
    assert get_left_point(course).today == pytest.approx(1.1 * estimate_gy, rel=0.02)


def test_corrected_contour_changes_dose(run_course, day, dose):
    course = run_course()
    contours = read_contours(path := course.fractions[-1].directory / "contours.seg.nrrd")
    shift = np.eye(4)
    shift[0, 3] = -3.6
    moved = contours.structures[0].apply_matrix(shift)
    write_contours(replace(contours, structures=[moved, contours.structures[1]]), path, overwrite=True)
    expected_gy = compute_dvh(dose, moved, day.transform).mean_gy
    assert expected_gy > get_left_point(course).today + 3
    assert get_left_point(run_course()).today == pytest.approx(expected_gy, abs=1)


def test_dose_in_unrelated_frame_is_rejected(run_course, export, dose):
    write_dose_on_scan(dose, export / "51", export / "RD.dcm")
    with pytest.raises(IgrtError, match="another frame of reference"):
        run_course(dose_path=export / "RD.dcm")


def test_second_plan_dose_is_not_chosen_silently(run_course, export, dose):
    write_dose_on_scan(dose.replace_values(dose.values / 2), export / "plan", export / "RD2.dcm")
    course = run_course()
    assert course.dose is None
    assert any("2 doses of the planning CT" in note for note in course.notes)


def test_kilovoltage_scan_is_not_converted(export, day, generator, tmp_path):
    for name in ("21", "51"):
        shutil.rmtree(export / name)
    cbct = sitk.BinShrink(day.kv_truth[120:400, 120:400], (3, 3, 1))
    write_ct(cbct, export / "cbct", ManufacturerModelName="Patient Verification", FrameOfReferenceUID="1.2.78")
    course = process_course(export, tmp_path / "course", CourseOptions(converter=generator))
    (fraction,) = course.fractions
    assert np.array_equal(
        *(sitk.GetArrayFromImage(each) for each in (cbct, read_volume(fraction.directory / "converted.nrrd")))
    )
    assert fraction.points[0].score.volume_change_percent == pytest.approx(-20, abs=4)


def test_dicom_export_conforms(run_course, day, tmp_path):
    course = run_course()
    export_course(course, output := tmp_path / "dicom", False)
    (directory,) = output.glob("fraction_04_*")
    paths = [output / "projected_dose.dcm", *directory.glob("*.dcm"), min((directory / "completed_ct").iterdir())]
    assert {path.name: errors for path in paths if (errors := list_conformance_errors(path))} == {}
    assert read_dose(paths[0]).values == pytest.approx(course.dose.projected.values, abs=1e-4)
    assert pydicom.dcmread(paths[-1]).FrameOfReferenceUID == pydicom.dcmread(paths[0]).FrameOfReferenceUID

    grid = (
        pydicom.dcmread(directory / "deformation.dcm")
        .DeformableRegistrationSequence[0]
        .DeformableRegistrationGridSequence[0]
    )
    vectors = np.frombuffer(grid.VectorGridData, "<f4").reshape(*grid.GridDimensions[::-1], 3)
    centroid = day.true_contours.structures[0].centroid
    index = ((centroid - grid.ImagePositionPatient) / grid.GridResolution).round().astype(int)
    assert centroid + vectors[tuple(index[::-1])] == pytest.approx(
        day.planning_contours.structures[0].centroid, abs=1.5
    )
