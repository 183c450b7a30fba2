import pytest

from igrt.contours.comparison import Score
from igrt.errors import IgrtError
from igrt.pipelines.course import Course
from igrt.pipelines.course.fraction import Fraction
from igrt.pipelines.course.trends import TrendPoint
from igrt.report.course import write_course_report
from support.commands import read_csv

SCORE = Score("Parotid_L", dice=0.9, reference_cc=25.0, test_cc=20.0, volume_change_percent=-20.0, medial_shift_mm=1.0)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("course")


@pytest.fixture(scope="module", autouse=True)
def summary(directory):
    """Write the report of a course with two valid fractions, one that is excluded and one that failed."""
    fractions = [
        Fraction("2026-01-05", directory / "a", [TrendPoint(SCORE, 100, "model")]),
        Fraction("2026-01-12", directory / "b", [TrendPoint(SCORE, 100, "model")]),
        Fraction("2026-01-19", directory / "c", [TrendPoint(SCORE, 40, "model", exclusion="the scan is too short")]),
        Fraction("2026-01-26", directory / "d", failure_reason="The series is damaged."),
    ]
    return write_course_report(Course(directory, fractions, []))


def test_course_summary_counts_fractions_in_trend(summary):
    assert summary.scored_count == 2


def test_course_summary_explains_omitted_fractions(summary):
    assert summary.notes == [
        "2026-01-26: The series is damaged.",
        "2026-01-19: Parotid_L is left out of its trend, because the scan is too short.",
    ]


def test_course_page_labels_volumes_by_scan(directory):
    assert "<th>Plan cm³</th><th>Fraction cm³</th>" in (directory / "course.html").read_text(encoding="utf-8")


def test_course_csv_keeps_field_names(directory):
    row = read_csv(directory / "course.csv")[0]
    assert (float(row["reference_cc"]), float(row["test_cc"])) == (25, 20)


def test_course_csv_includes_failed_fraction(directory):
    assert read_csv(directory / "course.csv")[-1]["note"] == "failed: The series is damaged."


def test_course_report_rejects_course_without_results(tmp_path):
    course = Course(tmp_path, [Fraction("2026-01-05", tmp_path / "a", failure_reason="The series is damaged.")], [])
    with pytest.raises(IgrtError, match="The series is damaged"):
        write_course_report(course)
