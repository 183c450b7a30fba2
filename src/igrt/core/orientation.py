"""Axial views of arrays in any stored orientation, without copying or resampling."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import SimpleITK as sitk

from igrt.core.geometry import get_index_to_physical


@dataclass(frozen=True)
class Orientation:
    """For each of the patient's S, P and L axes: the nearest array axis, its direction, and its spacing in mm."""

    axes: tuple[int, ...]
    reversed: tuple[bool, ...]
    spacing: tuple[float, ...]

    @classmethod
    def from_image(cls, image: sitk.Image) -> "Orientation":
        return cls.from_matrix(get_index_to_physical(image))

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> "Orientation":
        spacing = np.linalg.norm(matrix[:3, :3], axis=0)
        cosines = (matrix[:3, :3] / spacing)[::-1, ::-1]
        axes = max(permutations(range(3)), key=lambda order: np.abs(cosines[range(3), order]).sum())
        return cls(
            axes,
            tuple(bool(cosines[row, axis] < 0) for row, axis in enumerate(axes)),
            tuple(float(spacing[2 - axis]) for axis in axes),
        )

    def to_axial(self, stored: np.ndarray) -> np.ndarray:
        """Return a view of ``stored`` indexed ``[superior, posterior, left]``."""
        return stored.transpose(self.axes)[self._flip_slices]

    def to_stored(self, axial: np.ndarray) -> np.ndarray:
        """Return a view of ``axial`` in the stored axis order."""
        return axial[self._flip_slices].transpose(np.argsort(self.axes).tolist())

    def get_axial_matrix(self, matrix: np.ndarray, size: Sequence[int]) -> np.ndarray:
        """Return the matrix from ``(x, y, slice)`` of the axial view to LPS, given the stored matrix and size."""
        to_stored = np.diag([0.0, 0, 0, 1])
        for column, (axis, is_reversed) in enumerate(zip(self.axes[::-1], self.reversed[::-1], strict=True)):
            to_stored[2 - axis, [column, 3]] = (-1, size[2 - axis] - 1) if is_reversed else (1, 0)
        return matrix @ to_stored

    def get_stored_slices(self, start: int, stop: int, count: int) -> tuple[slice, ...]:
        """Return the index into the stored array of axial slices ``start:stop`` of ``count``."""
        span = slice(count - stop, count - start) if self.reversed[0] else slice(start, stop)
        return tuple(span if axis == self.axes[0] else slice(None) for axis in range(3))

    def find_slice_index(self, image: sitk.Image, point: Sequence[float]) -> int:
        """Return the index of the axial slice nearest to an LPS point."""
        slice_count = image.GetSize()[2 - self.axes[0]]
        index = min(max(image.TransformPhysicalPointToIndex(point)[2 - self.axes[0]], 0), slice_count - 1)
        return slice_count - 1 - index if self.reversed[0] else index

    @property
    def _flip_slices(self) -> tuple[slice, ...]:
        return tuple(slice(None, None, -1 if flip else 1) for flip in self.reversed)
