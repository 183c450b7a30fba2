"""The output directory of a 4D reconstruction: the volumes, the breathing signal and a report."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from matplotlib import colormaps
from matplotlib.figure import Figure

from igrt.core.header import UNKNOWN_POSITION_NOTE, get_header, has_unknown_position
from igrt.core.hounsfield import LUNG_WINDOW_HU
from igrt.core.provenance import Source, identify_image
from igrt.io.tables import write_csv
from igrt.io.volumes import write_volume
from igrt.report.page import Section, write_page
from igrt.report.provenance import create_provenance_section
from igrt.report.slice_figures import SlicePanel, encode_png, plot_slice_panels

REPORT = "report.html"
OUTPUT_FILES = ("phase_[0-9][0-9].nrrd", "filled_[0-9][0-9].mha", "breathing.csv", REPORT)


def write_phases(
    volumes: Sequence[sitk.Image],
    signal: Mapping[str, np.ndarray],
    directory: Path,
    leading_sections: Sequence[Section] = (),
    sources: Sequence[Source] = (),
) -> None:
    """Write the output files. ``signal`` has the ``depth``, ``phase`` and ``bin`` of each projection."""
    for index, volume in enumerate(volumes):
        write_volume(volume, directory / f"phase_{index:02}.nrrd")
    rows = zip(*(values.tolist() for values in signal.values()), strict=True)
    write_csv([dict(zip(signal, row, strict=True)) for row in rows], directory / "breathing.csv")
    inhale, exhale = (sitk.GetArrayViewFromImage(volumes[index]) for index in (0, len(volumes) // 2))
    row = find_max_motion_row(inhale, exhale)
    is_unknown = has_unknown_position(get_header(volumes[0]))
    create_panel = partial(SlicePanel, sides="" if is_unknown else "RL")
    titles = ("Phase 0", f"Phase {len(volumes) // 2}") if is_unknown else ("End-inhale", "End-exhale")
    panels = [
        create_panel(titles[0], inhale[::-1, row], LUNG_WINDOW_HU),
        create_panel(titles[1], exhale[::-1, row], LUNG_WINDOW_HU),
        create_panel("Difference", (inhale[:, row].astype(int) - exhale[:, row])[::-1], (-800, 800)),
    ]
    if is_unknown:
        leading_sections = [Section("Unknown patient position", UNKNOWN_POSITION_NOTE), *leading_sections]
    sections = [
        Section(
            "Breathing",
            "The breathing amplitude at each projection, coloured by phase.",
            _plot_signal(signal, len(volumes)),
        ),
        Section(
            "Motion",
            "The coronal slice with the largest difference. To measure a target's motion, use igrt motion.",
            plot_slice_panels(panels, (1, 1)),
        ),
        create_provenance_section([*sources, identify_image("Phase 0", volumes[0])]),
    ]
    write_page("4D cone-beam CT", [*leading_sections, *sections], directory / REPORT)


def find_max_motion_row(inhale: np.ndarray, exhale: np.ndarray) -> int:
    return int(np.square(inhale - exhale.astype(np.float32)).sum((0, 2)).argmax())


def _plot_signal(signal: Mapping[str, np.ndarray], phase_count: int) -> str:
    figure = Figure((11, 3), layout="constrained")
    trace_axes, bin_axes = figure.subplots(1, 2, width_ratios=(4, 1))
    projection_numbers = np.arange(len(signal["depth"])) + 1
    colours = colormaps["turbo"](np.linspace(0.05, 0.95, phase_count))
    trace_axes.plot(projection_numbers, signal["depth"], color="0.7", linewidth=0.8, zorder=0)
    trace_axes.scatter(projection_numbers, signal["depth"], 9, colours[signal["bin"].astype(int)])
    trace_axes.set(xlabel="Projection", ylabel="Amplitude, SD (inhale is up)")
    bin_axes.bar(range(phase_count), np.bincount(signal["bin"].astype(int)), color=colours)
    bin_axes.set(xlabel="Phase", ylabel="Projections")
    bin_axes.locator_params(axis="x", integer=True)
    return encode_png(figure)
