"""The DVH as a picture. matplotlib is not bundled with Slicer, and would be too slow to follow edits."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import qt

from igrt.scene.steps.dose import Curve

_LEFT, _TOP, _WIDTH, _HEIGHT = 36, 22, 380, 140


def draw_dvh(curves: Sequence[Curve]) -> Any:
    pixmap = qt.QPixmap(_LEFT + _WIDTH + 20, _TOP + _HEIGHT + 24)
    pixmap.fill(qt.QColor(20, 24, 30))
    painter, max_gy = qt.QPainter(pixmap), float(curves[0].doses_gy[-1])
    painter.setPen(qt.QPen(qt.QColor(160, 170, 185)))
    painter.drawText(4, 14, "Volume, %. Solid: today (estimate). Dotted: plan.")
    for step in range(5):
        painter.drawText(4, _TOP + _HEIGHT * step // 4 + 5, str(100 - 25 * step))
        painter.drawText(
            _LEFT + _WIDTH * step // 4 - 24 * bool(step), _TOP + _HEIGHT + 18, f"{max_gy * step / 4:.0f} Gy"
        )
    for curve in curves:
        painter.setPen(qt.QPen(qt.QColor(*(round(255 * component) for component in curve.colour))))
        points = [
            (_LEFT + round(_WIDTH * dose_gy / max_gy), _TOP + round(_HEIGHT * (1 - percent / 100)))
            for dose_gy, percent in zip(curve.doses_gy.tolist(), curve.volume_percents.tolist(), strict=True)
        ]
        for start, end in list(pairwise(points))[:: 2 if curve.is_planned else 1]:
            painter.drawLine(*start, *end)
    painter.end()
    return pixmap
