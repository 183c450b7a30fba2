"""A study's figures. Each is saved as SVG, and returned as PNG for the page."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from igrt.contours.consensus import stack_masks
from igrt.io.volumes import read_volume
from igrt.report.box_plots import Groups, draw_boxes, draw_brackets
from igrt.report.page import Section
from igrt.report.slice_figures import Outline, SlicePanel, encode_png, plot_slice_panels
from igrt.report.tables import SCORE_COLUMNS
from igrt.study.folder import PLANNING
from igrt.study.scoring import ScoredReading, StudyResults

_PLOTTED_METRICS = (
    "surface_dice",
    "hd95_mm",
    "mean_surface_mm",
    "hausdorff_mm",
    "added_path_length_mm",
    "volume_change_percent",
)
_EXAMPLE_COUNT = 3
_MARGIN_MM = 35


def group_scores(results: StudyResults, metric: str) -> dict[str, list[float]]:
    values = [(each.condition, getattr(each.score, metric)) for each in results.scored]
    return {
        name: [value for condition, value in values if condition == name and value is not None]
        for name in results.key.conditions
    }


def format_quartiles(values: Sequence[float], format_spec: str) -> str:
    if not values:
        return "undefined"
    return "{} ({} to {})".format(*(format(value, format_spec) for value in np.percentile(values, (50, 25, 75))))


def plot_dice(results: StudyResults, tests: Mapping[str, Any] | None, svg_path: Path, png_path: Path) -> str:
    values = group_scores(results, "dice")
    figure = Figure((7, 4.6), layout="constrained")
    axes = figure.subplots()
    draw_boxes(axes, {name: values[name] for name in results.tested or values}, "Dice")
    if tests and tests["patients"] > 1:
        marks = {name: "*" if effect["significant"] else "ns" for name, effect in tests["effects"].items()}
        draw_brackets(axes, results.tested, tests["control"], marks)
        axes.set_yticks([tick for tick in axes.get_yticks()[1:-1] if tick <= 1])
    png_path.write_bytes(base64.b64decode(encoded := save_figure(figure, svg_path)))
    return encoded


def plot_metrics(results: StudyResults, svg_path: Path) -> str:
    figure = Figure((11, 6.5), layout="constrained")
    for axes, key in zip(figure.subplots(2, 3).flat, _PLOTTED_METRICS, strict=True):
        _draw_condition_boxes(axes, group_scores(results, key), SCORE_COLUMNS[key][0])
    return save_figure(figure, svg_path)


def create_condition_sections(results: StudyResults, directory: Path) -> list[Section]:
    def create_section(
        title: str, text: str, values: list[tuple[str, float]], label: str, format_spec: str, svg_name: str
    ) -> Section:
        groups = {name: [value for condition, value in values if condition == name] for name in results.key.conditions}
        figure = Figure((7, 3.6), layout="constrained")
        _draw_condition_boxes(figure.subplots(), groups, label)
        rows = [
            {
                "Condition": name,
                "Count": str(len(group)),
                f"{label}: median (quartiles)": format_quartiles(group, format_spec),
            }
            for name, group in groups.items()
        ]
        return Section(title, text, save_figure(figure, directory / svg_name), rows)

    sections = []
    if pairs := [(each["condition"], each["dice"]) for each in results.agreement if each["dice"] is not None]:
        text = "Dice between each pair of observers on the same image. No reference is used."
        sections.append(create_section("Agreement between observers", text, pairs, "Dice", ".3f", "agreement.svg"))
    if times := [(each["condition"], each["seconds"] / 60) for each in results.times if each["seconds"] is not None]:
        text = "The time to contour all structures on one image. Imported readings have no time."
        sections.append(create_section("Contouring time", text, times, "Minutes", ".1f", "times.svg"))
    return sections


def create_extreme_sections(results: StudyResults) -> list[Section]:
    ranked = sorted(
        (reading for reading in results.scored if reading.condition != PLANNING),
        key=lambda reading: reading.score.dice or 0,
    )
    return [
        Section(
            title,
            "Each contour is shown on the slice where it differs most from the reference.",
            plot_slice_panels([_create_overlay_panel(results, each) for each in examples], (1, 1)),
        )
        for title, examples in (
            ("The best contours", ranked[::-1][:_EXAMPLE_COUNT]),
            ("The worst contours", ranked[:_EXAMPLE_COUNT]),
        )
        if examples
    ]


def _create_overlay_panel(results: StudyResults, reading: ScoredReading) -> SlicePanel:
    image = read_volume(results.study.get_image_path(reading.case.codes[reading.condition]))
    masks, start_index = stack_masks([reading.reference, reading.contour], np.array(reading.case.place.matrix))
    slice_index = int(start_index[0] + (2 * (masks[0] ^ masks[1]).sum((1, 2)) + masks[0].any((1, 2))).argmax())
    spacing = np.array(image.GetSpacing()[1::-1])
    half_width_mm = (np.array(masks.shape[2:]) * spacing).max() / 2 + _MARGIN_MM
    offsets_mm = np.arange(-half_width_mm, half_width_mm, spacing.min())
    rows, columns = (
        np.round(start + count / 2 + offsets_mm / pixel_mm).astype(int).clip(0, size - 1)
        for start, count, pixel_mm, size in zip(
            start_index[1:], masks.shape[2:], spacing, image.GetSize()[1::-1], strict=True
        )
    )
    hu, reference_mask, observer_mask = (
        volume[slice_index][np.ix_(rows, columns)]
        for volume in (
            sitk.GetArrayFromImage(image),
            reading.reference.create_mask(image),
            reading.contour.create_mask(image),
        )
    )
    title = f"{reading.case.name}, {reading.observer}, {reading.condition}\n"
    title += f"{reading.score.structure}: Dice {reading.score.dice:.2f}"
    return SlicePanel(
        title,
        hu,
        outlines=[Outline("Reference", reference_mask, "#33d966"), Outline("Observer", observer_mask, "#ff9f1a")],
    )


def _draw_condition_boxes(axes: Axes, groups: Groups, label: str) -> None:
    draw_boxes(axes, groups, label, ["#dddddd" if name == PLANNING else "#cfe0f3" for name in groups])


def save_figure(figure: Figure, svg_path: Path) -> str:
    png = encode_png(figure)
    figure.set_layout_engine("none")  # the layout is the slowest step, and is already computed
    figure.savefig(svg_path, metadata={"Date": None})
    return png
