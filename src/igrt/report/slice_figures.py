"""Figures of slices in the radiological convention, with the patient's left on the right and both sides marked."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from igrt.core.hounsfield import SOFT_TISSUE_WINDOW_HU


@dataclass(frozen=True)
class Outline:
    label: str
    mask: np.ndarray
    colour: str


@dataclass(frozen=True)
class SlicePanel:
    title: str
    values: np.ndarray
    """Rows run anterior to posterior, and columns right to left. An optional last axis is RGB."""
    window: tuple[float, float] = SOFT_TISSUE_WINDOW_HU
    colours: str = "gray"
    outlines: Sequence[Outline] = field(default_factory=tuple)
    sides: str = "RL"
    """The letters at the two edges. Empty if the patient position is unknown."""


def plot_slice_panels(panels: Sequence[SlicePanel], pixel_mm: Sequence[float]) -> str:
    """Return a row of panels as a base64-encoded PNG. ``pixel_mm`` is the row and column spacing."""
    height, width = np.multiply(panels[0].values.shape[:2], pixel_mm)
    panel_inches = 11 / max(len(panels), 3)
    title_inches = 0.35 + 0.3 * panels[0].title.count("\n")
    figure = Figure(
        (panel_inches * len(panels), panel_inches * min(height / width, 1.5) + title_inches), layout="constrained"
    )
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        axes.imshow(panel.values, panel.colours, clim=panel.window, aspect=pixel_mm[0] / pixel_mm[1])
        for outline in panel.outlines:
            if outline.mask.any():
                axes.contour(outline.mask, [0.5], colors=outline.colour, linewidths=1.1)
        if panel.outlines:
            handles = [Line2D([], [], color=outline.colour, label=outline.label) for outline in panel.outlines]
            axes.legend(handles=handles, loc="lower center", fontsize=7, ncols=len(handles), handlelength=1)
        for letter, x in zip(panel.sides, (0.04, 0.96), strict=False):
            axes.text(x, 0.5, letter, color="orange", ha="center", transform=axes.transAxes)
        axes.set_title(panel.title, fontsize=10, parse_math=False)
        axes.set_axis_off()
    return encode_png(figure)


def create_fusion_image(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return an RGB overlay: green where ``first`` is brighter, magenta where ``second`` is, and otherwise grey."""
    green, magenta = ((plane.clip(-300, 600) + 300) / 900 for plane in (first, second))
    return np.stack([magenta, green, magenta], -1)


def encode_png(figure: Figure) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=110)
    return base64.b64encode(png.getvalue()).decode()
