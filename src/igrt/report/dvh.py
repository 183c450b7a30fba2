"""The plot and the report of dose-volume histograms."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from igrt.core.provenance import Source
from igrt.dose.dvh import Dvh
from igrt.report.page import Section, write_page
from igrt.report.provenance import create_provenance_section
from igrt.report.slice_figures import encode_png
from igrt.report.tables import Row

_COLOURS = [colormaps["tab20"](index) for index in (*range(0, 20, 2), *range(1, 20, 2))]


def write_dvh_report(
    histograms: Sequence[Dvh],
    rows: Sequence[Row],
    notes: Sequence[str],
    sources: Sequence[Source],
    path: Path,
    overwrite: bool,
) -> None:
    sections = [
        Section("Histograms", " ".join(notes), plot_histograms(histograms), rows),
        create_provenance_section(sources),
    ]
    write_page("Dose-volume histograms", sections, path, overwrite)


def plot_histograms(histograms: Sequence[Dvh], dashed: Sequence[Dvh] = ()) -> str:
    """Return a PNG. Each of ``dashed`` has the colour of the histogram at the same index."""
    figure = Figure((11, 4.4), layout="constrained")
    axes = figure.subplots()
    for style, group in (("-", histograms), ("--", dashed)):
        for index, dvh in enumerate(group):
            label = " " + dvh.structure.replace("$", r"\$") if style == "-" else None  # a leading _ would hide it
            axes.plot(*dvh.sample_curve(500), style, color=_COLOURS[index % len(_COLOURS)], linewidth=1.4, label=label)
    max_gy = max(dvh.doses_gy[(dvh.volumes_cc > 1e-6).sum()] for dvh in (*histograms, *dashed))
    axes.set(
        xlabel="Dose, Gy",
        ylabel="Volume, %",
        xlim=(0, 1.05 * max(max_gy, 0.1)),
        ylim=(0, 101),
        yticks=np.arange(0, 101, 20),
    )
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", fontsize=8, ncols=1 + len(histograms) // 21)
    return encode_png(figure)
