import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
import SimpleITK as sitk

from igrt.core.geometry import get_index_to_physical
from igrt.errors import Cancelled, IgrtError
from igrt.io.contour_files import read_contours, write_contours
from igrt.io.locks import acquire_lock
from igrt.pipelines.course import CourseOptions, process_course
from igrt.progress import ignore_progress
from igrt.report.course import write_course_report
from support.commands import read_csv, run_command
from support.dicom import export_plan

UNCHANGED_DATE = "2026-01-12"
SHORT_DATE = "2026-01-13"
GAP_DATE = "2026-01-14"
SHRUNKEN_DATE = "2026-01-15"


@pytest.fixture(scope="module")
def left_parotid_course(exports, generator, tmp_path_factory):
    directory = tmp_path_factory.mktemp("left_only")
    write_course_report(
        process_course(exports / "complete", directory, CourseOptions(converter=generator, structures=["Parotid_L"]))
    )
    return directory


@pytest.fixture
def run_course(exports, generator, tmp_path):
    def run_course(export="complete", converter=generator, progress=ignore_progress, **options):
        write_course_report(
            process_course(exports / export, tmp_path, CourseOptions(converter=converter, **options), progress)
        )
        return read_course_rows(tmp_path)

    return run_course


@pytest.fixture
def contours_path(left_parotid_course, tmp_path):
    """Copy a finished course of the left parotid to ``tmp_path``, and return the path of its contours."""
    shutil.copytree(left_parotid_course, tmp_path, dirs_exist_ok=True)
    return next(tmp_path.glob("*/contours.seg.nrrd"))


def read_course_rows(directory):
    return {(row["date"], row["structure"]): row for row in read_csv(directory / "course.csv")}


def edit_contours(path):
    """Erase half of the first segment. As in Slicer, its origin tag stays. Return the remaining volume."""
    contours = read_contours(path)
    first, *others = contours.structures
    half = first.replace_mask(first.voxels[:, : first.voxels.shape[1] // 2], first.matrix)
    write_contours(replace(contours, structures=[half, *others]), path, overwrite=True)
    return pytest.approx(half.volume_cc, rel=0.02)


def test_course_shows_simulated_shrinkage(mixed_course):
    rows = [read_course_rows(mixed_course[0])[date, "Parotid_L"] for date in (UNCHANGED_DATE, SHRUNKEN_DATE)]
    assert [float(row["volume_change_percent"]) for row in rows] == pytest.approx([0, -20], abs=3.5)
    assert [float(row["medial_shift_mm"]) for row in rows] == pytest.approx([0, 3], abs=0.6)


def test_fraction_does_not_depend_on_other_fractions_or_structures(mixed_course, left_parotid_course):
    assert (
        read_course_rows(mixed_course[0])[SHRUNKEN_DATE, "Parotid_L"]
        == read_course_rows(left_parotid_course)[SHRUNKEN_DATE, "Parotid_L"]
    )


def test_course_combines_propagation_with_segmenter_on_request(run_course, mixed_course, segmenter):
    default, combined = (
        rows[SHRUNKEN_DATE, "Parotid_L"] for rows in (read_course_rows(mixed_course[0]), run_course(combine=True))
    )
    assert (default["origin"], combined["origin"]) == ("propagated", f"propagated and segmented by {segmenter.name}")
    assert float(combined["dice"]) == pytest.approx(float(default["dice"]), abs=0.03)


def test_disagreement_with_segmenter_is_reported(exports, generator, tmp_path, monkeypatch):
    monkeypatch.setattr("igrt.segmentation.fusion._MIN_AGREEMENT_DICE", 1)
    course = process_course(exports / "complete", tmp_path, CourseOptions(converter=generator))
    assert any(note.startswith(f"{SHRUNKEN_DATE}: Check Parotid_L") for note in course.notes)


def test_course_reports_scanner_drift(mixed_course):
    directory, summary = mixed_course
    rows = [read_course_rows(directory)[date, "Parotid_L"] for date in (UNCHANGED_DATE, SHRUNKEN_DATE)]
    assert [float(row["offset_hu"]) for row in rows] == pytest.approx([0, -50], abs=5)
    assert any(note.startswith(f"{SHRUNKEN_DATE}: the scanner's HU have drifted") for note in summary.notes)
    assert "Scanner calibration" in (directory / "course.html").read_text(encoding="utf-8")


def test_short_fraction_is_excluded_from_trend(mixed_course):
    directory, summary = mixed_course
    row = read_course_rows(directory)[SHORT_DATE, "Parotid_L"]
    assert (row["in_trend"], row["volume_change_percent"]) == ("False", "")
    assert any(note.startswith(f"{SHORT_DATE}: Parotid_L is left out") for note in summary.notes)
    assert summary.scored_count == 2


def test_unreadable_fraction_is_reported(mixed_course):
    assert mixed_course[1].notes[0].startswith(GAP_DATE) and "gap" in mixed_course[1].notes[0]


def test_resampled_fraction_is_reported(mixed_course):
    assert any(note.startswith(f"{SHORT_DATE}: The MVCT has missing") for note in mixed_course[1].notes)


def test_report_does_not_name_export_directory(mixed_course, exports):
    for name in ("course.csv", "course.html"):
        assert exports.name not in (mixed_course[0] / name).read_text(encoding="utf-8")


def test_command_fails_when_no_fraction_joins_a_trend(exports, tmp_path):
    shutil.copytree(exports / "mixed", tmp_path / "export", ignore=shutil.ignore_patterns("21", "51"))
    with pytest.raises(IgrtError, match="No fraction covers enough"):
        run_command(f"course {tmp_path / 'export'} {tmp_path / 'course'}")


def test_cancelled_course_resumes(run_course, tmp_path):
    def cancel_second_fraction(fraction, step):
        if not step.startswith(("Reading", "Fraction 1 ")) and list(tmp_path.glob("[!.]*/converted.nrrd")):
            raise Cancelled

    with pytest.raises(Cancelled):
        run_course("mixed", progress=cancel_second_fraction)
    converted = next(tmp_path.glob("[!.]*/converted.nrrd"))
    modified_ns = converted.stat().st_mtime_ns
    (tmp_path / ".igrt-killed").mkdir()
    assert len(run_course("mixed")) == 7
    assert converted.stat().st_mtime_ns == modified_ns
    assert not list(tmp_path.glob(".igrt-*"))


def test_cropped_correction_gives_same_scores(run_course, contours_path, left_parotid_course):
    (gland,) = read_contours(contours_path).structures
    image = sitk.ReadImage(contours_path)
    cropped = image[gland.get_box(get_index_to_physical(image))[::-1]]
    for key in (key for key in image.GetMetaDataKeys() if key.startswith("Segment0_")):
        cropped.SetMetaData(key, image.GetMetaData(key))
    sitk.WriteImage(cropped, contours_path)
    assert run_course() == read_course_rows(left_parotid_course)


def test_deleted_segment_is_reported(run_course, contours_path):
    run_course(structures=["Parotid_R"])
    contours = read_contours(contours_path)
    write_contours(replace(contours, structures=contours.structures[:1]), contours_path, overwrite=True)
    rows = run_course(overwrite=True)
    assert "missing from contours.seg.nrrd" in rows[SHRUNKEN_DATE, "Parotid_R"]["note"]
    assert rows[SHRUNKEN_DATE, "Parotid_L"]["in_trend"] == "True"


def test_overwrite_keeps_user_edits(run_course, contours_path):
    volume_cc = edit_contours(contours_path)
    notes = contours_path.with_name("notes.txt")
    notes.write_text("reviewed")
    corrected = contours_path.read_bytes()
    row = run_course(overwrite=True)[SHRUNKEN_DATE, "Parotid_L"]
    assert (contours_path.read_bytes(), notes.read_text()) == (corrected, "reviewed")
    assert (float(row["test_cc"]), row["origin"]) == (
        volume_cc,
        "propagated, edited",
    )


def test_overwrite_keeps_corrected_registration(run_course, contours_path):
    path = contours_path.with_name("registration.tfm")
    sitk.WriteTransform(sitk.ReadTransform(path), path)
    corrected = path.read_bytes()
    run_course(overwrite=True)
    assert path.read_bytes() == corrected


def test_new_structure_is_added_beside_correction(run_course, contours_path, mixed_course):
    volume_cc = edit_contours(contours_path)
    corrected = contours_path.read_bytes()
    rows = run_course(structures=["Parotid_R"])
    assert float(rows[SHRUNKEN_DATE, "Parotid_L"]["test_cc"]) == volume_cc
    added, expected = (each[SHRUNKEN_DATE, "Parotid_R"] for each in (rows, read_course_rows(mixed_course[0])))
    for column in ("dice", "test_cc"):  # the added structure is propagated from the stored image and transform
        assert float(added[column]) == pytest.approx(float(expected[column]), rel=0.003)
    assert next(contours_path.parent.glob("contours_backup_*")).read_bytes() == corrected


def test_reordered_structures_change_no_file(run_course, contours_path):
    rows = run_course(structures=["Parotid_L", "Parotid_R"])
    contents = contours_path.read_bytes()
    assert run_course(structures=["right parotid", "Parotid_L"]) == rows
    assert contours_path.read_bytes() == contents


def test_course_resumes_with_new_model(run_course, contours_path, left_parotid_course):
    assert run_course(converter=SimpleNamespace(name="mvct-generator-3", sha256="0" * 64)) == read_course_rows(
        left_parotid_course
    )


def test_fraction_removed_from_export_stays_in_report(exports, generator, contours_path, tmp_path, tmp_path_factory):
    export = tmp_path_factory.mktemp("export")
    shutil.copytree(exports / "mixed", export, ignore=shutil.ignore_patterns("51", "31", "41"), dirs_exist_ok=True)
    write_course_report(process_course(export, tmp_path))
    assert [date for date, _ in read_course_rows(tmp_path)] == [UNCHANGED_DATE, SHRUNKEN_DATE]


def test_course_rejects_another_plan_even_with_overwrite(run_course, contours_path, day, tmp_path_factory):
    replan_directory = tmp_path_factory.mktemp("replan")
    export_plan(day, replan_directory)
    with pytest.raises(IgrtError, match="another plan"):
        run_course(planning_path=replan_directory, contours_path=replan_directory / "RS.dcm", overwrite=True)


def test_course_without_fractions_accepts_another_plan(run_course, contours_path, day, tmp_path_factory):
    shutil.rmtree(contours_path.parent)
    replan_directory = tmp_path_factory.mktemp("replan")
    export_plan(day, replan_directory)
    assert len(run_course(planning_path=replan_directory, contours_path=replan_directory / "RS.dcm")) == 2


def test_course_rejects_concurrent_run(run_course, contours_path, tmp_path):
    with acquire_lock(tmp_path / ".lock", ""), pytest.raises(IgrtError, match="Another run"):
        run_course()


def test_course_rejects_directory_in_use(exports):
    with pytest.raises(IgrtError, match="in use"):
        process_course(exports / "complete", exports / "complete", CourseOptions(overwrite=True))
