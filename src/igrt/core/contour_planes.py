"""Grouping the 3D contours of a structure into parallel planes.

A basis is a 4 x 4 matrix from ``(column, row, offset)`` to LPS, where the offset is in millimetres along the normal.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from igrt.core.geometry import shift_origin, transform_points
from igrt.core.polygons import rasterise_contours
from igrt.core.slabs import find_continuous_gaps, group_planes

_DEFAULT_PIXEL_MM = 0.5
_FLATNESS_MM = 0.2  # exports round coordinates to as little as 0.1 mm
_MAX_WARP_MM = 1.0


@dataclass(frozen=True, eq=False)
class ContourPlanes:
    basis: np.ndarray
    offsets: np.ndarray
    polygons: list[list[np.ndarray]]
    """For each plane, in pixels from ``start``."""
    start: np.ndarray
    """The first column and row of the bounding box."""
    shape: tuple[int, int]
    is_continuous: np.ndarray

    def rasterise(self, plane_indices: np.ndarray, use_xor: bool) -> np.ndarray:
        """Return a mask whose slices show the planes ``plane_indices``. A slice with index -1 is empty."""
        mask = np.zeros((len(plane_indices), *self.shape), bool)
        for index, polygons in enumerate(self.polygons):
            mask[plane_indices == index] = rasterise_contours(polygons, self.shape, use_xor)
        return mask

    def get_matrix(self, first_offset: float, step_mm: float) -> np.ndarray:
        """Return the index-to-physical matrix of a mask from ``rasterise``."""
        return shift_origin(self.basis, (*self.start, first_offset)) @ np.diag([1, 1, step_mm, 1])


def create_basis(normal: np.ndarray) -> np.ndarray:
    """Return a basis with fine pixels, whose axes are as close to the LPS axes as ``normal`` allows."""
    dominant_axis = int(np.abs(normal).argmax())
    normal = normal * np.sign(normal[dominant_axis]) / np.linalg.norm(normal)
    row_direction = np.eye(3)[(dominant_axis + 1) % 3]
    row_direction -= normal * (row_direction @ normal)
    row_direction *= _DEFAULT_PIXEL_MM / np.linalg.norm(row_direction)
    basis = np.eye(4)
    basis[:3, :3] = np.c_[row_direction, np.cross(normal, row_direction), normal]
    return basis


def find_planes(outlines: Sequence[np.ndarray], bases: Sequence[np.ndarray]) -> ContourPlanes | None:
    """Return the planes of ``outlines`` in the first of ``bases`` that is parallel to them, or else in a new basis.

    Return None if the outlines are not planar and parallel.
    """
    points = np.concatenate(outlines)
    counts = np.array([len(outline) for outline in outlines])
    starts = counts.cumsum() - counts

    def measure_warp(basis: np.ndarray) -> float:
        offsets = points @ np.linalg.inv(basis)[2, :3]
        return float((np.maximum.reduceat(offsets, starts) - np.minimum.reduceat(offsets, starts)).max())

    basis = next((basis for basis in bases if measure_warp(basis) <= _FLATNESS_MM), None)
    if basis is None:
        centred = points - np.repeat(np.add.reduceat(points, starts) / counts[:, None], counts, axis=0)
        basis = create_basis(np.linalg.eigh(centred.T @ centred).eigenvectors[:, 0])
        if (warp_mm := measure_warp(basis)) > _MAX_WARP_MM:
            return None
        basis = next((known for known in bases if measure_warp(known) <= 1.5 * warp_mm), basis)

    points = transform_points(np.linalg.inv(basis), points)
    offsets, plane_indices = group_planes(np.add.reduceat(points[:, 2], starts) / counts)
    lower, upper = np.full((len(offsets), 2), np.inf), np.full((len(offsets), 2), -np.inf)
    np.minimum.at(lower, plane_indices, np.minimum.reduceat(points[:, :2], starts))
    np.maximum.at(upper, plane_indices, np.maximum.reduceat(points[:, :2], starts))
    start = np.round(lower.min(0)) - 1
    column_count, row_count = (int(count) for count in np.round(upper.max(0)) - start + 2)
    polygons: list[list[np.ndarray]] = [[] for _ in offsets]
    for index, polygon in zip(plane_indices, np.split(points[:, :2] - start, starts[1:]), strict=True):
        polygons[index].append(polygon)
    pixel_mm = np.linalg.norm(basis[:3, :2], axis=0)
    is_continuous = find_continuous_gaps(offsets, lower * pixel_mm, upper * pixel_mm)
    return ContourPlanes(basis, offsets, polygons, start, (row_count, column_count), is_continuous)
