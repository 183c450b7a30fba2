"""Changes of one structure by hand. Each function returns a structure on the lattice that it was given."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import ndimage

from igrt.core.geometry import shift_origin, transform_points
from igrt.core.orientation import Orientation
from igrt.core.polygons import rasterise_polygons
from igrt.core.structures import Structure, find_bounding_box
from igrt.errors import IgrtError

_SMOOTHING_SD_MM = 1.5
_MARGIN_PIXELS = 8


@dataclass(frozen=True, eq=False)
class SlicePlane:
    """One slice of a voxel grid."""

    lattice: np.ndarray
    size: np.ndarray
    axis: int
    """The normal, as an index into ``(i, j, k)``."""
    index: int

    @classmethod
    def from_view(cls, lattice: np.ndarray, size: np.ndarray, point: np.ndarray, normal: np.ndarray) -> "SlicePlane":
        """Return the slice that is nearest to the plane through the LPS ``point`` with ``normal``."""
        axis = int(np.abs(normal @ lattice[:3, :3] / np.linalg.norm(lattice[:3, :3], axis=0)).argmax())
        index = int(np.floor(transform_points(np.linalg.inv(lattice), point)[axis] + 0.5))
        if not 0 <= index < size[axis]:
            raise IgrtError("This slice is outside the image. Scroll to a slice of the image.")
        return cls(lattice, size, axis, index)

    def rasterise_outline(self, points: np.ndarray) -> Structure:
        """Return the voxels inside the polygon through the LPS ``points``."""
        return self._create_structure(rasterise_polygons([self._project_points(points)], self._get_shape()))

    def rasterise_stroke(self, points: np.ndarray, diameter_mm: float) -> Structure:
        """Return the voxels that a round brush covers along the LPS ``points``."""
        spacing = np.delete(np.linalg.norm(self.lattice[:3, :3], axis=0), self.axis)
        radius_mm = max(diameter_mm, np.hypot(*spacing)) / 2  # a small brush must not miss every voxel centre
        path_mm, mask = self._project_points(points) * spacing, np.zeros(self._get_shape(), bool)
        for start, end in pairwise([path_mm[0], *path_mm]):
            low = ((np.minimum(start, end) - radius_mm) / spacing).clip(0, mask.shape[::-1]).astype(int)
            high = ((np.maximum(start, end) + radius_mm) / spacing + 1).clip(0, mask.shape[::-1]).astype(int)
            box = np.s_[low[1] : high[1], low[0] : high[0]]
            offsets, step = np.moveaxis(np.mgrid[box][::-1], 0, -1) * spacing - start, end - start
            along = (offsets @ step / max(step @ step, 1e-9)).clip(0, 1)
            mask[box] |= np.linalg.norm(offsets - along[..., None] * step, axis=-1) <= radius_mm
        return self._create_structure(mask)

    def _get_shape(self) -> tuple[int, int]:
        columns, rows = np.delete(self.size, self.axis).tolist()
        return rows, columns

    def _project_points(self, points: np.ndarray) -> np.ndarray:
        return np.delete(transform_points(np.linalg.inv(self.lattice), points), self.axis, axis=1)

    def _create_structure(self, mask: np.ndarray) -> Structure:
        matrix = shift_origin(self.lattice, np.eye(3)[self.axis] * self.index)
        return Structure.from_mask("", np.expand_dims(mask, 2 - self.axis), matrix)


def combine_structures(structure: Structure, patch: Structure, lattice: np.ndarray, erase: bool = False) -> Structure:
    """Return ``structure`` with the voxels of ``patch`` added, or erased."""
    start, stop = find_bounding_box([structure, patch], lattice)
    matrix, mask = shift_origin(lattice, start[::-1]), np.zeros(stop - start, bool)
    mask[structure.get_box(matrix)] = structure.voxels
    mask[patch.get_box(matrix)][patch.voxels] = not erase
    return structure.replace_mask(mask, matrix)


def copy_nearest_slice(structure: Structure, plane: SlicePlane) -> Structure:
    """Return ``structure`` with the contour in ``plane`` replaced by that of the nearest other slice that has one."""
    slices = np.moveaxis(structure.voxels.copy(), 2 - plane.axis, 0)
    target = plane.index - structure.get_start_index(plane.lattice)[plane.axis]
    sources = [index for index in np.flatnonzero(slices.any((1, 2))) if index != target]
    if not sources:
        raise IgrtError(f"{structure.name} has no contour on another slice. Draw one first.")
    source = slices[[min(sources, key=lambda index: abs(index - target))]]
    if 0 <= target < len(slices):
        slices[target] = False
    matrix = shift_origin(structure.matrix, np.eye(3)[plane.axis] * target)
    patch = Structure("", np.moveaxis(source, 0, 2 - plane.axis), matrix)
    remainder = structure.replace_mask(np.moveaxis(slices, 0, 2 - plane.axis), structure.matrix)
    return combine_structures(remainder, patch, plane.lattice)


def fill_between_slices(structure: Structure) -> Structure:
    """Return ``structure`` with its empty axial slices interpolated. The drawn slices are unchanged.

    The signed distances are interpolated about their centroids, so outlines that do not overlap are joined too.
    """
    from scipy.interpolate import PchipInterpolator  # slow to import

    orientation = Orientation.from_matrix(structure.matrix)
    voxels = structure.voxels.copy()
    slices = orientation.to_axial(voxels)
    is_drawn = slices.any((1, 2))
    if is_drawn.all():
        raise IgrtError(f"{structure.name} has no empty slice between two contours. Draw on two or more slices first.")
    drawn, spacing = np.flatnonzero(is_drawn), orientation.spacing[1:]
    centroids = np.array([ndimage.center_of_mass(slices[index]) for index in drawn])
    shifts = centroids - centroids.mean(0)
    margin = int(np.abs(shifts).max()) + _MARGIN_PIXELS
    distances = []
    for index, shift in zip(drawn, shifts, strict=True):
        mask = np.pad(slices[index], margin)
        distance = ndimage.distance_transform_edt(mask, spacing) - ndimage.distance_transform_edt(~mask, spacing)
        distances.append(ndimage.shift(distance, -shift, order=1, mode="nearest"))
    areas = slices[drawn].sum((1, 2))
    get_distance, get_shift, get_area = (PchipInterpolator(drawn, each) for each in (distances, shifts, areas))
    for index in np.flatnonzero(~is_drawn):
        distance = ndimage.shift(get_distance(index), get_shift(index), order=1, mode="nearest")
        slices[index] = _select_highest(distance[margin:-margin, margin:-margin], round(float(get_area(index))))
    return structure.replace_mask(voxels, structure.matrix)


def smooth_structure(structure: Structure) -> Structure:
    """Return ``structure`` smoothed, with the same volume. Separate slices are not blurred into their neighbours."""
    if not structure.voxels.size:
        raise IgrtError(f"{structure.name} is empty. Draw it first.")
    orientation = Orientation.from_matrix(structure.matrix)
    voxels = np.pad(structure.voxels, _MARGIN_PIXELS)
    slices = orientation.to_axial(voxels)
    for (run,) in ndimage.find_objects(ndimage.label(slices.any((1, 2)))[0]):
        sd_voxels = _SMOOTHING_SD_MM / np.array(orientation.spacing)
        blurred = ndimage.gaussian_filter(slices[run].astype(np.float32), sd_voxels, mode="nearest")
        slices[run] = _select_highest(blurred, int(np.count_nonzero(slices[run])))
    return structure.replace_mask(voxels, shift_origin(structure.matrix, [-_MARGIN_PIXELS] * 3))


def _select_highest(values: np.ndarray, count: int) -> np.ndarray:
    return values >= np.partition(values.ravel(), -count)[-count]
