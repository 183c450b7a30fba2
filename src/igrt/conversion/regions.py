"""Bounding boxes of everything that is not air. Their borders are in air, so no seam crosses anatomy."""

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional as F

from igrt.core.hounsfield import AIR_THRESHOLD_HU, MIN_HU
from igrt.models.arrays import to_array

type Box = tuple[slice, slice]

_POOL_SIZE = 4


def find_occupied_boxes(slices: Tensor, cell_shape: tuple[int, int]) -> list[Box]:
    """Return boxes of whole cells that contain all objects in ``slices`` ``(slice, y, x)``, with a margin of air."""
    # A mean of 4 x 4 pixels ignores noise in air and still detects a wire or a fixation mask.
    pooled = F.avg_pool2d(slices.clamp(min=MIN_HU).float()[:, None], _POOL_SIZE).amax(0)
    dilated = F.max_pool2d(pooled, 3, stride=1, padding=1)
    cells = F.max_pool2d(dilated, (cell_shape[0] // _POOL_SIZE, cell_shape[1] // _POOL_SIZE))[0] > AIR_THRESHOLD_HU
    return [
        (slice(top * cell_shape[0], bottom * cell_shape[0]), slice(left * cell_shape[1], right * cell_shape[1]))
        for top, bottom, left, right in _split_into_boxes(to_array(cells.byte()) > 0, 0, 0)
    ]


def _split_into_boxes(cells: np.ndarray, top: int, left: int) -> list[tuple[int, int, int, int]]:
    """Return ``(top, bottom, left, right)`` of each box of a recursive XY cut along empty rows and columns."""
    rows, columns = _find_runs(cells.any(1)), _find_runs(cells.any(0))
    if len(rows) == len(columns) == 1:
        return [(top + rows[0][0], top + rows[0][1], left + columns[0][0], left + columns[0][1])]
    boxes = []
    for row_start, row_stop in rows:
        for column_start, column_stop in columns:
            block = cells[row_start:row_stop, column_start:column_stop]
            boxes += _split_into_boxes(block, top + row_start, left + column_start)
    return boxes


def _find_runs(flags: ArrayLike) -> list[list[int]]:
    """Return ``[start, stop]`` of each run of true values."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()
