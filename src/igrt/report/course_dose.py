"""The dose sections and files of a course."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from igrt.core.dose import DOSE_CLOUD_NOTE, label_estimate
from igrt.dose.accumulation import DosePoint
from igrt.dose.action_levels import SKIN_LOSS, get_metric_name, get_unit
from igrt.dose.metrics import Metric
from igrt.dose.schedule import PROJECTION_FRACTION_COUNT
from igrt.io.doses import write_dose
from igrt.io.tables import write_csv
from igrt.pipelines.course import Course
from igrt.pipelines.course.flags import Flag
from igrt.report.dvh import plot_histograms
from igrt.report.page import Section
from igrt.report.slice_figures import encode_png

DOSE_FILES = ("dose.csv", "accumulated_dose.nrrd", "projected_dose.nrrd")
_COLUMN_COUNT = 4


def write_dose_files(course: Course) -> None:
    """Without a dose, remove the files of an earlier run, which would be taken for this one's."""
    table_path, *dose_paths = (course.directory / name for name in DOSE_FILES)
    if course.dose is None or course.export is None:
        for path in (table_path, *dose_paths):
            path.unlink(missing_ok=True)
        return
    rows = [
        {
            "date": fraction.date,
            "fraction": point.fraction_number,
            "structure": point.structure,
            "metric": point.metric.key,
        }
        | {name: getattr(point, name) for name in ("planned", "today", "accumulated", "projected")}
        | {"dose_source": fraction.dose_source}
        for fraction in course.fractions
        for point in fraction.dose_points
    ]
    write_csv(rows, table_path, overwrite=True)
    for path, name in zip(dose_paths, ("accumulated", "projected"), strict=True):
        write_dose(label_estimate(getattr(course.dose, name), name, course.export.planning.image), path, overwrite=True)


def create_trend_sections(course: Course) -> list[Section]:
    flags = [
        flag
        for flag in course.flags
        if flag.values and (isinstance(flag.level.metric, Metric) or flag.level.metric == SKIN_LOSS)
    ]
    if not flags:
        return []
    text = "The red line is the action level."
    if course.dose is not None:
        text += (
            " Dots show the total if every fraction were like that one, the line shows the projection after that"
            f" fraction, and the dashed line shows the plan. {DOSE_CLOUD_NOTE}"
        )
    points = [point for fraction in course.fractions for point in fraction.dose_points]
    return [Section("Dose and skin trends" if course.dose else "Skin trend", text, _plot_trends(flags, points))]


def create_dose_sections(course: Course) -> list[Section]:
    if (dose := course.dose) is None or not dose.histograms:
        return []
    last = next(fraction for fraction in course.fractions[::-1] if fraction.dose_source)
    delivered_ratio = last.number / dose.fraction_count
    planned = [replace(dvh, doses_gy=dvh.doses_gy * delivered_ratio) for dvh, _, _ in dose.histograms.values()]
    rows = [
        {"Structure": point.structure, "Measure": f"{point.metric.name}, {point.metric.unit}"}
        | {
            heading: "" if value is None else f"{value:.2f}"
            for heading, value in (
                (
                    "Planned so far",
                    point.planned and point.planned * delivered_ratio if point.metric.unit == "Gy" else None,
                ),
                ("Accumulated", point.accumulated),
                ("Planned", point.planned),
                ("Projected", point.projected),
            )
        }
        for point in last.dose_points
    ]
    text = (
        f"Fractions 1 to {last.number}, on the planning CT: accumulated (solid) and planned (dashed). {DOSE_CLOUD_NOTE}"
    )
    png = plot_histograms([accumulated for _, accumulated, _ in dose.histograms.values()], planned)
    return [
        Section("Accumulated dose", text, png, rows),
        Section("What the dose assumes", _describe_assumptions(course)),
    ]


def _describe_assumptions(course: Course) -> str:
    assert course.dose is not None
    numbers = [fraction.number for fraction in course.fractions if fraction.dose_source]
    sentences = [
        "No dose is calculated. Unless the clinic has recomputed a fraction, the planned dose is sampled on its",
        "anatomy at the treated position, which ignores the change of attenuation, and is least exact at the skin.",
        "Tissue outside a scan gets its planned dose. The first scan is fraction 1, and each weekday adds a fraction.",
        f"{numbers[-1] - len(numbers)} of the {numbers[-1]} past fractions have no usable scan, and are interpolated.",
        f"The remaining fractions are like the scans of the last {PROJECTION_FRACTION_COUNT}.",
    ]
    if not course.dose.is_count_known:
        sentences.append("Without an RTPLAN or a given number of fractions, the last scan is taken to end the course.")
    return " ".join(sentences)


def _plot_trends(flags: Sequence[Flag], points: Sequence[DosePoint]) -> str:
    series = defaultdict(list)
    for point in points:
        series[point.structure, point.metric].append((point.fraction_number, point.today))
    row_count = -(-len(flags) // _COLUMN_COUNT)
    figure = Figure((11, 2.5 * row_count), layout="constrained")
    for index, flag in enumerate(flags):
        axes, metric = figure.add_subplot(row_count, _COLUMN_COUNT, index + 1), flag.level.metric
        axes.plot(flag.fraction_numbers, flag.values, "-" if isinstance(metric, Metric) else "o-", color="C0", ms=3)
        if isinstance(metric, Metric):
            axes.plot(*np.array(series[flag.structure, metric], float).T, "o", color="C0", ms=3)
        for value, colour, style in ((flag.planned, "grey", "--"), (flag.threshold, "#c0392b", "-")):
            axes.axhline(value or 0, color=colour, linestyle=style, linewidth=1)
        axes.set_title(f"{flag.structure} {get_metric_name(metric)}, {get_unit(metric)}", fontsize=10, parse_math=False)
        axes.set_xlabel("Fraction")
        axes.locator_params(axis="x", integer=True)
    return encode_png(figure)
