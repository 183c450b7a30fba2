"""Voxel grids and their geometry in LPS coordinates."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import SimpleITK as sitk


def get_index_to_physical(image: sitk.Image) -> np.ndarray:
    """Return the 4 x 4 matrix from ``(i, j, k, 1)`` to LPS."""
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    matrix[:3, 3] = image.GetOrigin()
    return matrix


def set_geometry(image: sitk.Image, matrix: np.ndarray) -> sitk.Image:
    """Set the geometry of ``image`` from an index-to-physical matrix, and return ``image``."""
    spacing = np.linalg.norm(matrix[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((matrix[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(matrix[:3, 3].tolist())
    return image


def transform_points(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Map points ``(..., 3)`` through a 4 x 4 matrix."""
    return points @ matrix[:3, :3].T + matrix[:3, 3]


def get_voxel_points(image: sitk.Image) -> np.ndarray:
    """Return the LPS centres ``[k, j, i, 3]`` of the voxels."""
    matrix, (k, j, i) = get_index_to_physical(image), np.indices(image.GetSize()[::-1], sparse=True)
    return k[..., None] * matrix[:3, 2] + (j[..., None] * matrix[:3, 1] + i[..., None] * matrix[:3, 0] + matrix[:3, 3])


def get_corners(image: sitk.Image) -> np.ndarray:
    """Return the eight outer corners of the volume, in LPS."""
    return transform_points(
        get_index_to_physical(image), np.array(list(product(*((-0.5, n - 0.5) for n in image.GetSize()))))
    )


def get_bounds(image: sitk.Image) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum and maximum LPS coordinates of the volume."""
    points = get_corners(image)
    return points.min(0), points.max(0)


def is_overlapping(first: sitk.Image, second: sitk.Image) -> bool:
    (first_low, first_high), (second_low, second_high) = get_bounds(first), get_bounds(second)
    return bool((first_low < second_high).all() and (second_low < first_high).all())


def create_centred_grid(
    size: Sequence[int], spacing: Sequence[float], centre: Sequence[float] | np.ndarray
) -> sitk.Image:
    """Return an empty axis-aligned image centred on ``centre``."""
    grid = sitk.Image([int(count) for count in size], sitk.sitkUInt8)
    grid.SetSpacing([float(mm) for mm in spacing])
    grid.SetOrigin((np.asarray(centre) - (np.array(size) - 1) / 2 * spacing).tolist())
    return grid


def is_same_grid(first: sitk.Image, second: sitk.Image) -> bool:
    return first.GetSize() == second.GetSize() and np.allclose(
        get_corners(first), get_corners(second), rtol=0, atol=1e-2
    )


def create_grid(size: Sequence[int] | np.ndarray, matrix: np.ndarray) -> sitk.Image:
    return set_geometry(sitk.Image([int(count) for count in size], sitk.sitkUInt8), matrix)


def get_grid(image: sitk.Image) -> sitk.Image:
    """Return an empty image with the geometry of ``image``."""
    return create_grid(image.GetSize(), get_index_to_physical(image))


def shift_origin(matrix: np.ndarray, start: Sequence[float] | np.ndarray) -> np.ndarray:
    """Return the index-to-physical matrix of the subgrid that begins at index ``start``."""
    shifted = matrix.copy()
    shifted[:3, 3] = transform_points(matrix, np.asarray(start, float))
    return shifted


def create_image_like(voxels: np.ndarray, grid: sitk.Image) -> sitk.Image:
    """Return an image of ``voxels`` ``[k, j, i]`` with the geometry of ``grid``."""
    image = sitk.GetImageFromArray(voxels)
    image.CopyInformation(grid)
    return image


def get_centre(image: sitk.Image) -> np.ndarray:
    return get_corners(image).mean(0)


type Region = tuple[float, float, float, float, float, float]
"""An LPS box on the MVCT: the minimum and maximum L, then P, then S."""
