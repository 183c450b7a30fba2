"""The image quality report."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from igrt.conversion.quality import HISTOGRAM_EDGES_HU, Quality
from igrt.core.hounsfield import MIN_HU
from igrt.core.provenance import Source
from igrt.report.page import Section, write_page
from igrt.report.provenance import create_provenance_section
from igrt.report.slice_figures import SlicePanel, encode_png, plot_slice_panels
from igrt.report.tables import IMAGE_TITLES, Row, format_quality_rows


def write_quality_report(
    quality: Quality, path: Path, overwrite: bool = False, dice_rows: Sequence[Row] = (), files: Sequence[Source] = ()
) -> None:
    pictures = quality.pictures
    images = [SlicePanel(title, pictures[name]) for name, title in IMAGE_TITLES.items() if name in pictures]
    differences = [
        SlicePanel(
            "Converted minus MVCT, ±150 HU",
            pictures["converted"] - pictures["mvct"].clip(MIN_HU),
            (-150, 150),
            "RdBu_r",
        ),
        SlicePanel("Square root of DIG, 0 to 150 HU/pixel", np.sqrt(pictures["dig"]), (0, 150), "magma"),
    ]
    sections = [
        Section(
            "Images", "The middle slice. The window is -300 to 300 HU.", plot_slice_panels(images, quality.pixel_mm)
        ),
        Section(
            "Differences",
            "Differences in noise, bone and edge sharpness are expected. "
            "A structure that is absent from the MVCT is an artefact.",
            plot_slice_panels(differences, quality.pixel_mm),
        ),
        Section(
            "Measures",
            f"Measured inside the body, in {quality.slices} slices.",
            rows=format_quality_rows(quality.figures),
        ),
        Section("Histograms", "The percentage of body voxels in each 5 HU bin.", _plot_histograms(quality)),
    ]
    if quality.correction:
        sections.insert(2, Section("Calibration", quality.correction.describe()))
    if dice_rows:
        sections.insert(0, Section("Dice against the registered planning CT", "", rows=dice_rows))
    sections.append(create_provenance_section([*quality.sources, *files]))
    write_page("Image quality", sections, path, overwrite)


def _plot_histograms(quality: Quality) -> str:
    figure = Figure((9, 3), layout="constrained")
    axes = figure.subplots()
    for name, frequencies in quality.histograms.items():
        axes.stairs(100 * frequencies, HISTOGRAM_EDGES_HU, label=IMAGE_TITLES[name], linewidth=1.5)
    axes.set(xlabel="HU", ylabel="% of the body")
    axes.legend()
    return encode_png(figure)
