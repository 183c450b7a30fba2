"""A structure as thin columns along its slice normal, which carry sub-voxel detail into a DVH.

Between two contours the outline is interpolated. Beyond the first and the last, it continues for half a slice.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from igrt.core.contour_stack import ContourStack, Shape
from igrt.core.orientation import Orientation
from igrt.core.polygons import rasterise_contours
from igrt.core.structures import Structure

SAMPLE_COUNT = 50_000
_RASTER_ANGLE = math.atan(1 / 7.4)  # a raster parallel to a straight edge would bias the volume
_CURVE_POSITIONS = np.linspace(0, 1, 33)


@dataclass(frozen=True, eq=False)
class Columns:
    starts: np.ndarray
    ends: np.ndarray
    """LPS points ``(3, n)``."""
    volumes_cc: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence["Columns"]) -> "Columns":
        return cls(
            *(np.concatenate([vars(part)[name] for part in parts], -1) for name in ("starts", "ends", "volumes_cc"))
        )

    def apply_matrix(self, matrix: np.ndarray) -> "Columns":
        matrix = matrix.astype(np.float32)
        starts, ends = (matrix[:3, :3] @ points + matrix[:3, 3:] for points in (self.starts, self.ends))
        return Columns(starts, ends, self.volumes_cc)


def iterate_columns(shape: Shape, max_step_mm: float, sample_count: int = SAMPLE_COUNT) -> Iterator[Columns]:
    """Yield the columns of each slab: about ``sample_count`` in all, but none wider or longer than ``max_step_mm``."""
    if isinstance(shape, Structure):
        return _iterate_voxel_columns(shape, max_step_mm, sample_count)
    return _iterate_contour_columns(shape, max_step_mm, sample_count)


def _iterate_voxel_columns(structure: Structure, max_step_mm: float, sample_count: int) -> Iterator[Columns]:
    """Divide each voxel, so that the volume is the voxel count that Dice uses too."""
    orientation = Orientation.from_matrix(structure.matrix)
    voxels = orientation.to_axial(structure.voxels)
    matrix = orientation.get_axial_matrix(structure.matrix, structure.voxels.shape[::-1])
    step_mm = min((1000 * structure.volume_cc / sample_count) ** (1 / 3), max_step_mm)
    slab_count, *divisors = (max(math.ceil(mm / max_step_mm), int(mm / step_mm)) for mm in orientation.spacing)
    offsets = np.stack(np.meshgrid(*((np.arange(count) + 0.5) / count - 0.5 for count in divisors[::-1])), -1)
    for index, plane in enumerate(voxels):
        pixels = (np.argwhere(plane)[:, None, ::-1] + offsets.reshape(-1, 2)).reshape(-1, 2)
        yield from _divide_columns(matrix, pixels, index - 0.5, index + 0.5, 1 / math.prod(divisors), slab_count)


def _iterate_contour_columns(stack: ContourStack, max_step_mm: float, sample_count: int) -> Iterator[Columns]:
    matrix, polygons, shape = _fit_raster(stack, max_step_mm, sample_count)
    offsets, slabs = stack.planes.offsets, stack.slabs
    masks = [rasterise_contours(each, shape, stack.use_xor) for each in polygons]
    trees = [KDTree(np.concatenate(list(map(_resample_outline, each))), 32, balanced_tree=False) for each in polygons]
    pixel_mm = float(np.linalg.norm(matrix[:3, 0]))
    length_mm = min(max(2 * pixel_mm, max_step_mm / 3), max_step_mm)

    def divide_columns(mask: np.ndarray, low: float | np.ndarray, high: float | np.ndarray) -> Iterator[Columns]:
        count = math.ceil(np.max(np.subtract(high, low), initial=0) / length_mm - 1e-6)
        return _divide_columns(matrix, np.argwhere(mask)[:, ::-1], low, high, 1, count)

    breaks = np.flatnonzero(slabs.lower[1:] - slabs.upper[:-1] > 1e-3) + 1
    for start, stop in pairwise([0, *breaks, len(offsets)]):
        yield from divide_columns(masks[start], slabs.lower[start], offsets[start])
        curves = _interpolate_areas(offsets[start:stop], np.array([mask.sum() for mask in masks[start:stop]], float))
        for index, curve in enumerate(curves, start):
            below, above = masks[index : index + 2]
            ends = np.zeros((2, *shape))
            ends[1] = 1
            # A pixel near one outline and far from the other leaves, or enters, close to the first.
            for side, mask in ((1, below & ~above), (0, above & ~below)):
                points = np.argwhere(mask)[:, ::-1]
                lower_distances, upper_distances = (tree.query(points, eps=0.2)[0] for tree in trees[index : index + 2])
                ranks = (lower_distances / (lower_distances + upper_distances + 1e-9)).argsort().argsort()
                ends[side][mask] = np.interp((ranks + 0.5) / max(len(ranks), 1), curve, _CURVE_POSITIONS)
            low, high = offsets[index] + (offsets[index + 1] - offsets[index]) * ends[:, below | above]
            yield from divide_columns(below | above, low, high)
        yield from divide_columns(masks[stop - 1], offsets[stop - 1], slabs.upper[stop - 1])


def _fit_raster(
    stack: ContourStack, max_step_mm: float, sample_count: int
) -> tuple[np.ndarray, list[list[np.ndarray]], tuple[int, int]]:
    """Return the matrix from ``(column, row, offset)`` to LPS, the polygons in its pixels, and the raster's shape."""
    planes = stack.planes
    source = planes.get_matrix(0, 1)
    cos, sin = math.cos(_RASTER_ANGLE), math.sin(_RASTER_ANGLE)
    to_mm = np.array([[cos, -sin], [sin, cos]]) * np.linalg.norm(source[:3, :2], axis=0)
    outlines = [np.concatenate(each) @ to_mm.T for each in planes.polygons]
    low, high = (np.array([function(each, 0) for each in outlines]) for function in (np.min, np.max))
    box_mm2, outline_boxes_mm2 = (high.max(0) - low.min(0)).prod(), (high - low).prod(1)
    # The second term limits the raster of small parts that are far apart.
    pixel_mm = math.sqrt(max(outline_boxes_mm2.sum(), box_mm2 * len(outlines) / 20, 1) / sample_count)
    pixel_mm = max(min(pixel_mm, max_step_mm), np.max(high.max(0) - low.min(0)) / 2000)
    to_pixels = np.eye(4)
    to_pixels[:2, :2], to_pixels[:2, 3] = to_mm / pixel_mm, 0.5 - low.min(0) / pixel_mm
    polygons = [[polygon @ to_pixels[:2, :2].T + to_pixels[:2, 3] for polygon in each] for each in planes.polygons]
    column_count, row_count = ((high.max(0) - low.min(0)) / pixel_mm + 2).astype(int).tolist()
    return source @ np.linalg.inv(to_pixels), polygons, (row_count, column_count)


def _resample_outline(polygon: np.ndarray) -> np.ndarray:
    """Return points along ``polygon``, about one pixel apart."""
    closed = np.r_[polygon, polygon[:1]] @ (1, 1j)
    lengths = np.r_[0, np.abs(np.diff(closed)).cumsum()]
    points = np.interp(np.linspace(0, lengths[-1], int(lengths[-1]) + 2), lengths, closed)
    return np.c_[points.real, points.imag]


def _interpolate_areas(offsets: np.ndarray, areas: np.ndarray) -> list[np.ndarray]:
    """Return, for each gap, the completed part of its change of area at ``_CURVE_POSITIONS``.

    Near a tip, the area follows a power of the distance that depends on the shape: 2 for a cone, 1 for a sphere, and
    1/2 for a lying cylinder. Each gap uses the power whose parabola best predicts a fourth contour.
    """
    curves = []
    for index in range(len(offsets) - 1):
        curve, first = _CURVE_POSITIONS, int(np.clip(index - 1, 0, max(len(offsets) - 4, 0)))
        positions = (offsets[first : first + 4] - offsets[index]) / (offsets[index + 1] - offsets[index])
        if len(positions) == 4 and abs(change := areas[index + 1] - areas[index]) > 0.02 * areas[index]:
            inverse = np.linalg.inv(np.vander(positions))
            nearest_areas = areas[first : first + 4] / areas[first : first + 4].max()
            cubics = {power: inverse @ nearest_areas**power for power in (0.5, 1, 2)}
            power = min(cubics, key=lambda each: abs(cubics[each][0]) / each)
            estimate = np.polyval(cubics[power], curve).clip(0) ** (1 / power) * areas[first : first + 4].max()
            curve = np.maximum.accumulate(((estimate - areas[index]) / change).clip(0, 1))
        curves.append(curve)
    return curves


def _divide_columns(
    matrix: np.ndarray, pixels: np.ndarray, low: float | np.ndarray, high: float | np.ndarray, area: float, count: int
) -> Iterator[Columns]:
    """Yield the columns at ``pixels`` from ``low`` to ``high``, each in ``count`` parts, in the units of ``matrix``."""
    if not len(pixels) or count < 1:
        return
    # Each coordinate is contiguous, which makes this and the later transforms several times faster.
    axes = matrix[:3].astype(np.float32)
    bases = axes[:, :2] @ pixels.T.astype(np.float32) + axes[:, 3:]
    lengths = np.broadcast_to(np.subtract(high, low) / count, len(pixels))
    volumes_cc = lengths * (area * abs(np.linalg.det(matrix)) / 1000)
    levels = (axes[:, 2:3] * (low + lengths * step).astype(np.float32) + bases for step in range(count + 1))
    for starts, ends in pairwise(levels):
        yield Columns(starts, ends, volumes_cc)
