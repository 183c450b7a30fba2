"""The report on the interpolation of held-out projections."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from igrt.conebeam.interpolation.evaluation import Evaluation
from igrt.report.loss_curves import plot_loss_curves
from igrt.report.page import Section, write_page
from igrt.report.slice_figures import encode_png
from igrt.report.tables import format_interpolation_rows


def write_interpolation_report(
    evaluation: Evaluation, path: Path, overwrite: bool = False, training_record: Mapping[str, Any] | None = None
) -> None:
    """Write the scores and an example. If ``training_record`` is given, add its loss curves."""
    original = evaluation.original
    limit = (
        max(float(np.percentile(np.abs(projection - original), 99.5)) for projection in evaluation.restored.values())
        or 1.0
    )
    figure = Figure((11, 3 * len(evaluation.restored)), layout="constrained")
    rows = figure.subplots(len(evaluation.restored), 3, squeeze=False)
    for row, (name, projection) in zip(rows, evaluation.restored.items(), strict=True):
        intensity_range = (original.min(), original.max())
        panels = (
            ("Measured", original, intensity_range),
            (name[0].upper() + name[1:], projection, intensity_range),
            ("Difference", projection - original, (-limit, limit)),
        )
        for axes, (title, values, window) in zip(row, panels, strict=True):
            axes.imshow(values, "gray", clim=window, origin="lower")
            axes.set_title(title, fontsize=10, parse_math=False)
            axes.set_axis_off()
    sections = [
        Section(
            "Scores",
            f"Computed over {evaluation.views} held-out projections.",
            rows=format_interpolation_rows(evaluation.scores),
        ),
        Section("Example projection", f"Differences are shown from {-limit:.3g} to {limit:.3g}.", encode_png(figure)),
    ]
    if training_record:
        sections.append(plot_loss_curves(training_record))
    write_page("Projection interpolation", sections, path, overwrite)
