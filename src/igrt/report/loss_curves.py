"""A training run's loss curves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from igrt.report.page import Section
from igrt.report.slice_figures import encode_png


def plot_loss_curves(record: Mapping[str, Any]) -> Section:
    figure = Figure((9, 3.8), layout="constrained")
    axes = figure.subplots()
    for name, label in (("training", "Training"), ("validation", f"Held-out {record.get('validated', 'loss')}")):
        if record[name]:
            axes.plot(*np.transpose(record[name]), marker=".", label=label)
    for name, values in record["terms"].items():
        axes.plot([step for step, _ in record["training"]], values, linewidth=1, label=name.capitalize())
    axes.set(xlabel="Step", ylabel="Loss", yscale="log" if record["terms"] else "linear")
    figure.legend(loc="outside right upper")
    return Section(
        "Loss",
        f"{record['steps']} steps in {record['seconds'] / 60:.1f} minutes on the {record['device']}.",
        encode_png(figure),
    )
