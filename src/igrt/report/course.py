"""The table and the trend plots of a treatment course."""

from collections.abc import Sequence
from dataclasses import asdict, astuple, dataclass
from pathlib import Path

import numpy as np

from igrt.contours.comparison import Score
from igrt.core.header import SCAN, get_header
from igrt.core.provenance import Source
from igrt.errors import IgrtError
from igrt.io.image_files import open_image_file
from igrt.io.tables import write_csv
from igrt.pipelines.course import Course
from igrt.pipelines.course.fraction import Fraction
from igrt.pipelines.course.fraction_store import CONTOURS_FILE
from igrt.pipelines.course.trends import MIN_COVERAGE_PERCENT
from igrt.report.course_calibration import create_calibration_sections, list_drift_notes
from igrt.report.course_dose import DOSE_FILES, create_dose_sections, create_trend_sections, write_dose_files
from igrt.report.course_figures import create_time_figure
from igrt.report.course_flags import create_flag_section, create_level_section, describe_verdict, list_flag_records
from igrt.report.course_fractions import create_fraction_sections, list_deformation_notes
from igrt.report.page import Section, write_page
from igrt.report.provenance import create_provenance_section
from igrt.report.slice_figures import encode_png
from igrt.report.tables import format_score_rows

TABLE, FLAG_TABLE, PAGE = "course.csv", "flags.csv", "course.html"
_VOLUME_HEADINGS = {"reference_cc": "Plan cm³", "test_cc": "Fraction cm³"}
_CORRECTION_COLUMNS = ("calibration", "offset_hu", "gain_percent", "cupping_hu", "axis_artefact_hu")
_TREND_TITLES = {
    "volume_change_percent": "Volume change, %",
    "medial_shift_mm": "Medial shift, mm",
    "dice": "Dice against the plan",
}


@dataclass(frozen=True)
class CourseSummary:
    scored_count: int
    """The number of fractions that are in at least one trend."""
    notes: list[str]
    verdict: str
    """One sentence on the action levels."""


def write_course_report(course: Course) -> CourseSummary:
    """Write ``course.html`` and its tables into the course's directory.

    Args:
        course: From ``process_course``.

    Returns:
        The number of fractions in the trends, notes for the user, and a ``verdict`` on the action levels.

    Raises:
        IgrtError: Every fraction failed.
    """
    fractions = course.fractions
    failures = [f"{fraction.label}: {fraction.failure_reason}" for fraction in fractions if fraction.failure_reason]
    if len(failures) == len(fractions):
        raise IgrtError(f"No fraction could be processed. The first error: {failures[0]}")
    notes = failures + [
        f"{fraction.label}: {point.score.structure} is left out of its trend, because {point.exclusion}."
        for fraction in fractions
        for point in fraction.points
        if point.exclusion
    ]
    notes += list_drift_notes(fractions) + list_deformation_notes(course)
    _write_table(fractions, course.directory / TABLE)
    write_csv(list_flag_records(course.flags), course.directory / FLAG_TABLE, overwrite=True)
    write_dose_files(course)

    models = dict.fromkeys(point.model for fraction in fractions for point in fraction.points)
    rows = [
        {"Date": fraction.date} | row
        for fraction in fractions
        for row in format_score_rows([point.score for point in fraction.points], _VOLUME_HEADINGS)
    ]
    files = [TABLE, FLAG_TABLE, *(DOSE_FILES if course.dose else ())]
    sections = [
        create_flag_section(course),
        *create_trend_sections(course),
        Section(
            "Contour trends",
            "Automatic contours that are not marked as edited have not been reviewed. "
            "Each fraction is compared with the plan within the "
            f"scanned range. A trend includes a fraction if the scan covers {MIN_COVERAGE_PERCENT}% of the structure. "
            f"Converted by {', '.join(models)}.",
            _plot_trends(fractions),
        ),
        *create_dose_sections(course),
        *create_fraction_sections(course),
        *create_calibration_sections(fractions),
        Section("Contours", "", rows=rows),
        create_level_section(course),
        create_provenance_section([*course.sources, *map(_identify_fraction, fractions)]),
        Section("Files", "", links=files),
    ]
    if notes := notes + course.notes:
        sections.insert(1, Section("Notes", "", rows=[{"Note": note} for note in notes]))
    write_page("Treatment course", sections, course.directory / PAGE, overwrite=True)
    return CourseSummary(
        sum(any(not point.exclusion for point in each.points) for each in fractions), notes, describe_verdict(course)
    )


def _identify_fraction(fraction: Fraction) -> Source:
    path = fraction.directory / CONTOURS_FILE
    digest = get_header(open_image_file(path)).get(SCAN, "") if fraction.points and path.exists() else ""
    return Source(f"Scan of fraction {fraction.number}", fraction.date, digest)


def _write_table(fractions: Sequence[Fraction], path: Path) -> None:
    columns = dict.fromkeys(
        ["date", "folder", *asdict(Score("")), "coverage_percent", "in_trend", "model", *_CORRECTION_COLUMNS]
    )
    rows = []
    for fraction in fractions:
        if fraction.failure_reason:
            rows.append(columns | {"date": fraction.date, "note": f"failed: {fraction.failure_reason}"})
        correction = (
            dict(zip(_CORRECTION_COLUMNS, astuple(fraction.correction), strict=True)) if fraction.correction else {}
        )
        for point in fraction.points:
            trend = {"coverage_percent": point.coverage_percent, "in_trend": not point.exclusion, "model": point.model}
            identity = {"date": fraction.date, "folder": fraction.directory.name}
            rows.append(columns | identity | asdict(point.score) | trend | correction)
    write_csv(rows, path, overwrite=True)


def _plot_trends(fractions: Sequence[Fraction]) -> str:
    scored = {number: fraction for number, fraction in enumerate(fractions, start=1) if fraction.points}
    figure, x_values = create_time_figure(scored, list(_TREND_TITLES.values()))
    for axes, key in zip(figure.axes, _TREND_TITLES, strict=True):
        for trend in zip(*(fraction.points for fraction in scored.values()), strict=True):
            included = np.array([not point.exclusion for point in trend])
            values = np.array([getattr(point.score, key) for point in trend], float)
            name = trend[0].score.structure.replace("$", r"\$")
            axes.plot(x_values[included], values[included], "o-", ms=4, label=name)
        if key != "dice":
            axes.axhline(0, color="grey", linestyle=":")
    figure.axes[0].legend()
    return encode_png(figure)
