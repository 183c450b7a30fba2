"""Conversion between closed polygons and 2D masks. Points are ``(column, row)``, with pixel centres at integers."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import compress

import numpy as np

type Corner = tuple[int, int]

_MAX_REPEAT_DISTANCE_PIXELS = 0.05
"""The mean distance between two copies of a contour that were rounded differently."""


def rasterise_polygons(polygons: Sequence[np.ndarray], shape: tuple[int, int], start: Corner = (0, 0)) -> np.ndarray:
    """Return the mask of pixel centres inside ``polygons``. The even-odd rule handles holes, islands and keyholes.

    ``start`` is the column and row of the first pixel. Unlike shifting the points, it cannot change their rounding.
    """
    left, top = start
    # Round and offset the vertices, so that rounding in the file does not change an outline through pixel centres.
    starts = np.round(np.concatenate(polygons), 2) + 1e-4
    ends = np.round(np.concatenate([np.roll(polygon, -1, axis=0) for polygon in polygons]), 2) + 1e-4
    start_rows, stop_rows = np.ceil(np.sort([starts[:, 1], ends[:, 1]], axis=0)).clip(top, top + shape[0]).astype(int)
    row_counts = stop_rows - start_rows
    edge_indices = np.repeat(np.arange(len(starts)), row_counts)
    rows = (
        start_rows[edge_indices]
        + np.arange(len(edge_indices))
        - np.repeat(row_counts.cumsum() - row_counts, row_counts)
    )
    (x0, y0), (x1, y1) = starts[edge_indices].T, ends[edge_indices].T
    columns = np.ceil(x0 + (rows - y0) * (x1 - x0) / (y1 - y0)).clip(left, left + shape[1]).astype(int)
    crossings = np.zeros((shape[0], shape[1] + 1), np.uint8)
    np.add.at(crossings, (rows - top, columns - left), 1)
    return (crossings.cumsum(1, dtype=np.uint8)[:, :-1] & 1).view(bool)


def rasterise_contours(polygons: Sequence[np.ndarray], shape: tuple[int, int], use_xor: bool = False) -> np.ndarray:
    """Return the mask of the contours of one structure in one plane.

    A repeated contour counts once, a contour inside another is a hole or an island, and contours that partly overlap
    are united. With ``use_xor``, their overlap is excluded instead.
    """
    mask = np.zeros(shape, bool)
    outlines = [_Outline(polygon, shape) for polygon in polygons]
    if len(outlines) > 1:
        outlines = _nest_outlines([outline for outline in outlines if outline.pixel_count])
    for outline in outlines:
        region = mask[outline.top : outline.bottom, outline.left : outline.right]
        if use_xor:
            region ^= outline.pixels
        elif outline.depth % 2:
            region &= ~outline.pixels
        else:
            region |= outline.pixels
    return mask


class _Outline:
    """One polygon, rasterised within its bounding box."""

    def __init__(self, points: np.ndarray, shape: tuple[int, int]) -> None:
        half_count = len(points) // 2
        if half_count > 2 and np.array_equal(points[:half_count], points[half_count : 2 * half_count]):
            points = points[:half_count]  # traced twice, which cancels under the even-odd rule
        self.points = points
        (left, top), (right, bottom) = points.min(0).tolist(), points.max(0).tolist()
        self.left, self.right = (min(max(int(column), 0), shape[1]) for column in (left, right + 2))
        self.top, self.bottom = (min(max(int(row), 0), shape[0]) for row in (top, bottom + 2))
        box_shape = (self.bottom - self.top, self.right - self.left)
        self.pixels = rasterise_polygons([points], box_shape, (self.left, self.top))
        self.pixel_count = np.count_nonzero(self.pixels)
        self.depth = 0

    def count_shared_pixels(self, other: "_Outline") -> int:
        """Return the size of the intersection. The bounding boxes must intersect."""
        top, bottom = max(self.top, other.top), min(self.bottom, other.bottom)
        left, right = max(self.left, other.left), min(self.right, other.right)
        first, second = (
            each.pixels[top - each.top : bottom - each.top, left - each.left : right - each.left]
            for each in (self, other)
        )
        return int(np.count_nonzero(first & second))

    def is_repeat_of(self, other: "_Outline", shared_count: int) -> bool:
        """Compare exact areas too: the two sides of a wall thinner than a pixel can cover the same pixels."""
        if shared_count < 0.9 * max(self.pixel_count, other.pixel_count):
            return False
        first, second = (each.points @ (1, 1j) for each in (self, other))
        first_area, second_area = (abs((z.conj() * np.roll(z, -1)).imag.sum()) / 2 for z in (first, second))
        perimeter = np.abs(first - np.roll(first, 1)).sum()
        differing_count = self.pixel_count + other.pixel_count - 2 * shared_count
        return bool(max(abs(first_area - second_area), differing_count / 2) <= _MAX_REPEAT_DISTANCE_PIXELS * perimeter)

    def is_inside(self, other: "_Outline", shared_count: int) -> bool:
        """Allow a small protrusion, since planning systems simplify the two sides of a thin wall separately."""
        outside_count = self.pixel_count - shared_count
        return bool(outside_count <= min(0.02 * self.pixel_count, 0.1 * (other.pixel_count - shared_count)))


def _nest_outlines(outlines: list[_Outline]) -> list[_Outline]:
    """Set the nesting depth of ``outlines``, and return them in order of depth, without repeats."""
    outlines = sorted(outlines, key=lambda outline: -outline.pixel_count)
    left, right, top, bottom = (
        np.array([(each.left, each.right, each.top, each.bottom) for each in outlines]).reshape(-1, 4).T
    )
    is_kept = np.zeros(len(outlines), bool)
    for index, outline in enumerate(outlines):
        is_near = (left < outline.right) & (right > outline.left) & (top < outline.bottom) & (bottom > outline.top)
        for other_index in np.flatnonzero(is_kept & is_near):
            other = outlines[other_index]
            shared_count = outline.count_shared_pixels(other)
            if outline.is_repeat_of(other, shared_count):
                break
            if outline.is_inside(other, shared_count):
                outline.depth = max(outline.depth, other.depth + 1)
        else:
            is_kept[index] = True
    return sorted(compress(outlines, is_kept), key=lambda outline: outline.depth)


def trace_outlines(mask: np.ndarray) -> list[np.ndarray]:
    """Return outlines along pixel edges, which enclose exactly the area of ``mask``.

    A zero-width channel (DICOM's keyhole technique) joins each hole to its outer outline. Readers then get the same
    mask whether they take the union of outlines or apply the even-odd rule.
    """
    from scipy import ndimage

    padded = np.pad(mask, 1)
    successors: dict[Corner, list[Corner]] = defaultdict(list)
    # For each side of a pixel: the neighbouring pixel, and the side's two corners in clockwise order.
    for neighbour, start, end in (
        (padded[:-2, 1:-1], (0, 0), (1, 0)),
        (padded[1:-1, 2:], (1, 0), (1, 1)),
        (padded[2:, 1:-1], (1, 1), (0, 1)),
        (padded[1:-1, :-2], (0, 1), (0, 0)),
    ):
        for row, column in np.argwhere(mask & ~neighbour).tolist():
            successors[column + start[0], row + start[1]].append((column + end[0], row + end[1]))

    background, _ = ndimage.label(~padded)
    outline_corners = set(successors)
    for label, (rows, _) in enumerate(ndimage.find_objects(background)[1:], start=2):
        column = int(np.argmax(background[rows.start] == label)) - 1
        row = rows.start - 1
        top = next(above for above in range(row - 1, -1, -1) if (column, above) in outline_corners)
        successors[column, row].append((column, top))
        successors[column, top].append((column, row))
    circuits = (_find_eulerian_circuit(successors, corner) for corner in list(successors) if successors[corner])
    return [_remove_collinear_points(circuit) - 0.5 for circuit in circuits]


def _find_eulerian_circuit(successors: dict[Corner, list[Corner]], start: Corner) -> np.ndarray:
    """Return a circuit of all edges connected to ``start``, and remove those edges (Hierholzer's algorithm)."""
    stack = [start]
    circuit = []
    while stack:
        if successors[stack[-1]]:
            stack.append(successors[stack[-1]].pop())
        else:
            circuit.append(stack.pop())
    return np.array(circuit[:0:-1])


def _remove_collinear_points(points: np.ndarray) -> np.ndarray:
    directions = np.sign(np.roll(points, -1, axis=0) - points)
    return points[(directions != np.roll(directions, 1, axis=0)).any(1)]
