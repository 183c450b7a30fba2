"""Box plots of conditions side by side, with every value shown."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

Groups = Mapping[str, Sequence[float] | np.ndarray]


def draw_boxes(axes: Axes, groups: Groups, label: str, colours: Sequence[str] | None = None) -> None:
    """Draw a box plot with jittered points. Whiskers extend to the last value within 1.5 interquartile ranges."""
    arrays = [np.array(group, float) for group in groups.values()]
    arrays = [values[~np.isnan(values)] for values in arrays]
    boxes = axes.boxplot(arrays, showfliers=False, widths=0.6, patch_artist=True, medianprops={"color": "black"})
    for index, (values, box) in enumerate(zip(arrays, boxes["boxes"], strict=True)):
        box.set(facecolor=colours[index] if colours else "#cfe0f3", linewidth=0.8)
        jitter = np.random.default_rng(index).uniform(-0.18, 0.18, len(values))
        axes.plot(index + 1 + jitter, values, ".", color="#1c2430", markersize=3, alpha=0.5, zorder=3)
    labels_overlap = sum(map(len, groups)) > 7 * axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi
    axes.set_xticks(range(1, len(arrays) + 1), list(groups), parse_math=False)
    if labels_overlap:
        for tick in axes.get_xticklabels():
            tick.set(rotation=35, ha="right", rotation_mode="anchor")
    axes.set_ylabel(label)
    axes.spines[["top", "right"]].set_visible(False)


def draw_brackets(axes: Axes, names: Sequence[str], control: str, marks: Mapping[str, str]) -> None:
    """Draw a significance bracket from ``control`` to each condition in ``marks``, above the boxes."""
    low, high = axes.get_ylim()
    start = names.index(control) + 1
    step = (high - low) / 12
    for level, (name, mark) in enumerate(sorted(marks.items(), key=lambda pair: abs(names.index(pair[0]) + 1 - start))):
        end = names.index(name) + 1
        height = high + level * step
        axes.plot([start, start, end, end], [height - step / 4, height, height, height - step / 4], "k", linewidth=0.8)
        axes.text((start + end) / 2, height, mark, ha="center", va="bottom")
    axes.set_ylim(low, high + len(marks) * step)
