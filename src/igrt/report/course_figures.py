"""The time axis that all plots of a course share."""

from collections.abc import Mapping, Sequence
from datetime import datetime

import numpy as np
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from igrt.pipelines.course.fraction import Fraction


def create_time_figure(fractions: Mapping[int, Fraction], titles: Sequence[str]) -> tuple[Figure, np.ndarray]:
    """Return a row of plots with ``titles``, and the x value of each fraction: its date, or else its key."""
    try:
        x_values = np.array([datetime.fromisoformat(fraction.date) for fraction in fractions.values()])
    except ValueError:  # anonymised exports may have no dates
        x_values = np.array(list(fractions))
    figure = Figure((11, 3.3), layout="constrained")
    for axes, title in zip(figure.subplots(1, len(titles), squeeze=False)[0], titles, strict=True):
        axes.set_title(title, fontsize=10)
        if x_values.dtype == object:
            locator = AutoDateLocator(minticks=2, maxticks=6)
            axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))
        else:
            axes.set_xlabel("Scan number")
    return figure, x_values
