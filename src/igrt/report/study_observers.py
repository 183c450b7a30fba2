"""A study's results for each observer, and the readings that look wrong."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from igrt.report.page import Section
from igrt.report.study_figures import format_quartiles, save_figure
from igrt.study.scoring import ScoredReading, StudyResults


def create_observer_section(results: StudyResults, svg_path: Path) -> Section:
    conditions = list(results.key.conditions)
    figure = Figure((7, 3.8), layout="constrained")
    axes = figure.subplots()
    rows = []
    for observer in results.study.observers:
        scored = [each for each in results.scored if each.observer == observer]
        groups = [[each.score.dice or 0 for each in scored if each.condition == name] for name in conditions]
        cells = [f"{format_quartiles(group, '.3f')}, n = {len(group)}" for group in groups]
        rows.append({"Observer": observer} | dict(zip(conditions, cells, strict=True)))
        medians = [np.median(group) if group else np.nan for group in groups]
        axes.plot(medians, "o-", ms=4, label=" " + observer.replace("$", r"\$"))  # a leading _ would hide a label
    axes.set_xticks(range(len(conditions)), conditions, parse_math=False)
    axes.set_ylabel("Median Dice")
    figure.legend(loc="outside right upper", fontsize=8, ncols=1 + len(rows) // 18)
    text = "Median Dice against the reference (quartiles), and the number of contours."
    return Section("Dice by observer and method", text, save_figure(figure, svg_path), rows)


def create_flag_sections(results: StudyResults) -> list[Section]:
    rows = [
        {"Case": each.case.name, "Observer": each.observer, "Condition": each.condition}
        | {"Structure": each.score.structure, "Flag": flag}
        for each in results.scored
        if (flag := _get_flag(each))
    ]
    text = f"{len(rows)} contours are empty or swapped. They were submitted, so they are in the results."
    return [Section("Flagged contours", text, rows=rows)] if rows else []


def _get_flag(reading: ScoredReading) -> str:
    if not reading.contour.voxels.size:
        return "empty"
    return "left and right are swapped" if reading.is_swapped else ""
