"""Distances between the surfaces of two masks, with surface elements weighted by area (Nikolov et al. 2018)."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

# For each pattern of 2 x 2 x 2 voxels, the area vectors of its marching-cubes triangles, in eighths of a voxel face.
TRIANGLES_FILE = Path(__file__).with_name("cube_triangles.json")


@dataclass(frozen=True)
class SurfaceMetrics:
    surface_dice: float
    hausdorff_mm: float
    hd95_mm: float
    reference_to_test_mm: float
    test_to_reference_mm: float

    @property
    def mean_surface_mm(self) -> float:
        return (self.reference_to_test_mm + self.test_to_reference_mm) / 2


def compute_surface_metrics(
    reference: np.ndarray, test: np.ndarray, spacing: np.ndarray, tolerance_mm: float
) -> SurfaceMetrics | None:
    """Return the surface metrics of two masks on one grid, or None if either has no surface.

    Only surfaces within the arrays count, so pad a side to close it.
    """
    areas = np.linalg.norm(_load_triangles() * (spacing.prod() / spacing), axis=2).sum(1)
    patterns = [_compute_cube_patterns(mask) for mask in (reference, test)]
    on_surface = [(pattern != 0) & (pattern != 255) for pattern in patterns]
    surface_indices = [np.flatnonzero(surface) for surface in on_surface]
    if not all(len(indices) for indices in surface_indices):
        return None
    points = [np.column_stack(np.unravel_index(indices, patterns[0].shape)) for indices in surface_indices]

    distances, weights = [], []
    for source, target in ((0, 1), (1, 0)):
        # A k-d tree searches only the few thousand surface points, whereas a distance map covers the whole box.
        is_off_target = ~on_surface[target].ravel()[surface_indices[source]]
        tree = KDTree(points[target] * spacing, leafsize=24, compact_nodes=False, balanced_tree=False)
        nearest = tree.query(points[source][is_off_target] * spacing)[1]
        distance = np.zeros(len(is_off_target))
        distance[is_off_target] = np.linalg.norm(
            (points[source][is_off_target] - points[target][nearest]) * spacing, axis=1
        )
        distances.append(distance)
        weights.append(areas[patterns[source].ravel()[surface_indices[source]]])
    pairs = list(zip(distances, weights, strict=True))
    mean_distances = [float(mm @ area / area.sum()) for mm, area in pairs]
    return SurfaceMetrics(
        surface_dice=float(
            sum(area[mm <= tolerance_mm].sum() for mm, area in pairs) / sum(area.sum() for area in weights)
        ),
        hausdorff_mm=float(max(distance.max() for distance in distances)),
        hd95_mm=float(max(np.quantile(mm, 0.95, weights=area, method="inverted_cdf") for mm, area in pairs)),
        reference_to_test_mm=mean_distances[0],
        test_to_reference_mm=mean_distances[1],
    )


def compute_added_path_length(reference: np.ndarray, test: np.ndarray, spacing: np.ndarray) -> float:
    """Return the length in mm of the reference's outline that is not on the test's outline, summed over slices."""
    total = 0.0
    for axis, edge_mm in ((1, spacing[2]), (2, spacing[1])):
        reference_edges, test_edges = (np.diff(mask.view(np.int8), axis=axis) for mask in (reference, test))
        total += np.count_nonzero((reference_edges != 0) & (reference_edges != test_edges)) * edge_mm
    return float(total)


def _compute_cube_patterns(mask: np.ndarray) -> np.ndarray:
    """Return the marching-cubes index of each voxel corner: a byte whose bit 4z + 2y + x is that neighbour."""
    bits = mask.view(np.uint8)
    bits = bits[:, :, :-1] + bits[:, :, 1:] * np.uint8(2)
    bits = bits[:, :-1] + bits[:, 1:] * np.uint8(4)
    return bits[:-1] + bits[1:] * np.uint8(16)


@cache
def _load_triangles() -> np.ndarray:
    return np.array(json.loads(TRIANGLES_FILE.read_text(encoding="utf-8"))) / 8
