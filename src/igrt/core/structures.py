"""Contours as one binary mask per structure, so that structures can overlap."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
import SimpleITK as sitk

from igrt.core.geometry import (
    create_grid,
    get_corners,
    get_index_to_physical,
    set_geometry,
    shift_origin,
    transform_points,
)
from igrt.core.header import FRAME, Header, check_same_patient, get_header, has_conflict
from igrt.core.limits import check_size
from igrt.core.origin import Origin
from igrt.errors import IgrtError

PALETTE = ((0.2, 0.85, 0.4), (0.25, 0.65, 1.0), (1.0, 0.75, 0.2), (0.95, 0.4, 0.7), (0.6, 0.5, 1.0), (0.3, 0.9, 0.9))


@dataclass(frozen=True, eq=False)
class Structure:
    name: str
    voxels: np.ndarray
    """Boolean ``[k, j, i]``, cropped to the structure; of size 0 if it is empty."""
    matrix: np.ndarray
    """From the indices of ``voxels`` to LPS."""
    origin: str = Origin.UNKNOWN
    cut: bool = False
    """True if the structure extended beyond a scan and was clipped to it."""
    colour: Sequence[float] | None = None
    """RGB from 0 to 1, if the source file has a colour."""
    roi_type: str = ""
    """DICOM's RT ROI Interpreted Type, such as PTV."""

    @classmethod
    def from_mask(
        cls, name: str, mask: np.ndarray, matrix: np.ndarray, origin: str = Origin.UNKNOWN, cut: bool = False
    ) -> "Structure":
        """Return a structure cropped to the non-zero voxels of ``mask``."""
        box = []
        for axis in range(3):
            occupied = np.flatnonzero(mask.any(tuple(other for other in range(3) if other != axis)))
            box.append(slice(occupied[0], occupied[-1] + 1) if len(occupied) else slice(0, 0))
            mask = mask[(slice(None),) * axis + (box[-1],)]
        cropped_matrix = shift_origin(matrix, [int(span.start) for span in box[::-1]])
        return cls(name, mask.astype(bool), cropped_matrix, origin=origin, cut=cut)

    def replace_mask(self, mask: np.ndarray, matrix: np.ndarray, cut: bool = False) -> "Structure":
        """Return a copy with the voxels of ``mask`` and the same attributes."""
        cropped = Structure.from_mask(self.name, mask, matrix)
        return replace(self, voxels=cropped.voxels, matrix=cropped.matrix, cut=self.cut or cut)

    def get_colour(self, index: int) -> Sequence[float]:
        """Return ``colour`` if it is set, and otherwise the palette colour for ``index``."""
        return self.colour or PALETTE[index % len(PALETTE)]

    @property
    def volume_cc(self) -> float:
        return float(np.count_nonzero(self.voxels) * abs(np.linalg.det(self.matrix)) / 1000)

    @property
    def centroid(self) -> np.ndarray:
        return transform_points(self.matrix, np.array(np.nonzero(self.voxels)).mean(axis=1)[::-1])

    @property
    def corners(self) -> np.ndarray:
        return transform_points(
            self.matrix, np.array(list(product(*((-0.5, n - 0.5) for n in self.voxels.shape[::-1]))))
        )

    def apply_matrix(self, matrix: np.ndarray) -> "Structure":
        return replace(self, matrix=matrix @ self.matrix)

    def get_start_index(self, lattice: np.ndarray) -> np.ndarray:
        """Return the ``(i, j, k)`` index in ``lattice`` of the first voxel. The structure must be on ``lattice``."""
        return np.round(transform_points(np.linalg.inv(lattice), self.matrix[:3, 3])).astype(int)

    def resample_to_lattice(
        self, lattice: np.ndarray, warp: sitk.Transform | None = None, max_displacement_mm: float = 0
    ) -> "Structure":
        """Return the structure resampled to the unbounded grid whose index-to-physical matrix is ``lattice``.

        ``warp`` maps points of that grid to points of the structure, and moves none by more than
        ``max_displacement_mm``.
        """
        to_lattice = np.linalg.inv(lattice)
        relative = to_lattice @ self.matrix
        if self.voxels.size == 0:
            return replace(self, matrix=lattice)
        is_aligned = np.allclose(relative[:3, :3], np.eye(3), atol=1e-4)
        if warp is None and is_aligned and np.allclose(relative[:3, 3], np.round(relative[:3, 3]), atol=0.02):
            return replace(self, matrix=shift_origin(lattice, self.get_start_index(lattice)))
        source = set_geometry(
            sitk.GetImageFromArray(np.pad(self.voxels, 1).view(np.uint8)), shift_origin(self.matrix, (-1,) * 3)
        )
        extent = transform_points(to_lattice, get_corners(source))
        margin = max_displacement_mm / np.linalg.norm(lattice[:3, :3], axis=0)
        start = np.floor(extent.min(0) - margin)
        size = (np.ceil(extent.max(0) + margin) - start + 1).astype(int)
        check_size(size.tolist(), f"Structure {self.name}")
        target = create_grid(size, shift_origin(lattice, start))
        transform = warp or sitk.Transform()
        coverage, nearest = (
            sitk.GetArrayFromImage(sitk.Resample(source, target, transform, interpolator, 0, sitk.sitkFloat32))
            for interpolator in (sitk.sitkLinear, sitk.sitkNearestNeighbor)
        )
        mask = _threshold_preserving_volume(coverage, nearest)
        if warp is None and not mask.any():  # the structure is thinner than a voxel, and lies between voxel centres
            indices = np.round(transform_points(relative, np.argwhere(self.voxels)[:, ::-1]) - start).astype(int)
            mask[tuple(indices.T[::-1])] = True
        return self.replace_mask(mask, get_index_to_physical(target))

    def resample_to_grid(self, grid: sitk.Image) -> "Structure":
        """Return the structure resampled to ``grid`` and clipped to its bounds."""
        lattice = get_index_to_physical(grid)
        unclipped = self.resample_to_lattice(lattice)
        start = unclipped.get_start_index(lattice)
        low, high = np.maximum(-start, 0), np.maximum(grid.GetSize() - start, 0)
        clipped = unclipped.voxels[low[2] : high[2], low[1] : high[1], low[0] : high[0]]
        return self.replace_mask(
            clipped, shift_origin(unclipped.matrix, low), cut=clipped.shape != unclipped.voxels.shape
        )

    def clip_to_scan(self, to_index: np.ndarray, size: Sequence[int], rim: float = 0.5) -> "Structure":
        """Return the part inside a scan of ``size`` voxels, up to ``rim`` voxels beyond the outer voxel centres.

        ``to_index`` maps LPS to the indices of the scan.
        """
        half_size = (np.array(size) - 1) / 2

        def is_inside_scan(points: np.ndarray) -> np.ndarray:
            return (np.abs(transform_points(to_index, points) - half_size) <= half_size + rim + 1e-3).all(1)

        if self.voxels.size == 0 or is_inside_scan(self.corners).all():
            return self
        clipped = self.voxels.copy()
        clipped[self.voxels] = inside = is_inside_scan(transform_points(self.matrix, np.argwhere(self.voxels)[:, ::-1]))
        return self.replace_mask(clipped, self.matrix, cut=not inside.all())

    def get_box(self, lattice: np.ndarray) -> tuple[slice, ...]:
        """Return the slices ``[k, j, i]`` of ``voxels`` in ``lattice``. The structure must be on ``lattice``."""
        start = self.get_start_index(lattice)[::-1] if self.voxels.size else (0, 0, 0)
        return tuple(slice(first, first + count) for first, count in zip(start, self.voxels.shape, strict=True))

    def create_mask(self, grid: sitk.Image) -> np.ndarray:
        """Return a boolean array with the shape of ``grid``."""
        resampled = self.resample_to_grid(grid)
        mask = np.zeros(grid.GetSize()[::-1], bool)
        mask[resampled.get_box(get_index_to_physical(grid))] = resampled.voxels
        return mask


def find_bounding_box(structures: Sequence[Structure], lattice: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and stop ``[k, j, i]`` of the box around all ``structures``, which must be on ``lattice``."""
    boxes = [structure.get_box(lattice) for structure in structures if structure.voxels.size] or [(slice(0, 0),) * 3]
    starts, stops = np.array([[(span.start, span.stop) for span in box] for box in boxes]).transpose(2, 0, 1)
    return starts.min(0), stops.max(0)


def parse_colour(values: object, maximum: float = 1) -> tuple[float, ...] | None:
    """Return three numbers as RGB from 0 to 1. Return None for other values, so that a file still loads."""
    try:
        red, green, blue = np.array(values, float).tolist()
    except (TypeError, ValueError):
        return None
    if not all(0 <= component <= maximum for component in (red, green, blue)):
        return None
    return red / maximum, green / maximum, blue / maximum


def parse_roi_type(text: object) -> str:
    """Return ``text`` if it is a DICOM code string, and otherwise an empty string."""
    return text if isinstance(text, str) and re.fullmatch(r"[A-Z0-9_ ]{1,16}", text) else ""


def _threshold_preserving_volume(coverage: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """Threshold ``coverage`` so that the voxel count matches its sum. A fixed threshold shrinks small structures."""
    scores = coverage + np.float32(1e-3) * nearest  # breaks ties, as at a shift of half a slice
    positive_scores = scores[scores > 0]
    target_count = round(float(coverage.sum(dtype=np.float64)))
    if positive_scores.size == 0:
        return scores > 0
    threshold = np.partition(positive_scores, -max(target_count, 1))[-max(target_count, 1)]
    exclusive_count = np.count_nonzero(positive_scores > threshold)
    inclusive_count = np.count_nonzero(positive_scores >= threshold)
    if exclusive_count and target_count - exclusive_count < inclusive_count - target_count:
        return scores > threshold
    return scores >= threshold


@dataclass(frozen=True, eq=False)
class StructureSet:
    structures: list[Structure]
    grid: sitk.Image | None
    """The grid on which the structures were drawn. None for an RTSTRUCT, which does not record it."""
    header: Header = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """Messages for the user about skipped or clipped structures."""
    numbered: bool = False
    """True for a label map without names, where an absent label means an empty structure."""
    grid_is_scan: bool = True
    """False if the scan may extend beyond the grid, as in a SEG, which omits empty slices."""

    def check_belongs_to(self, image: sitk.Image, image_name: str, force: bool = False) -> None:
        """Reject contours whose patient or frame of reference differs from that of ``image``."""
        check_same_patient(self.header, get_header(image), f"The contours and {image_name}", force)
        if has_conflict(self.header, get_header(image), FRAME):
            raise IgrtError(
                f"The contours are in another frame of reference than {image_name} and need a transform. "
                "Give the scan on which the contours were drawn."
            )

    def resample_to_grid(self, grid: sitk.Image) -> "StructureSet":
        resampled = [structure.resample_to_grid(grid) for structure in self.structures]
        notes = [
            f"{after.name} extends beyond the scan and was cut."
            for before, after in zip(self.structures, resampled, strict=True)
            if after.cut and not before.cut
        ]
        return replace(self, structures=resampled, grid=grid, notes=self.notes + notes, grid_is_scan=True)
