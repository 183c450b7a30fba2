"""The result of a deformable registration."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from igrt.core.geometry import get_index_to_physical, get_voxel_points, set_geometry, transform_points
from igrt.core.transforms import create_rigid_transform


@dataclass(frozen=True, eq=False)
class Deformation:
    """Maps an MVCT point ``p`` to the planning CT point ``rigid_matrix @ (p + displacement(p))``."""

    rigid_matrix: np.ndarray
    """4 x 4, in LPS millimetres."""
    displacement: sitk.Image
    """LPS vectors in millimetres, on a grid in the MVCT's coordinates. It is zero outside that grid."""

    @property
    def field(self) -> np.ndarray:
        """The displacement as ``(LPS, k, j, i)``."""
        return np.moveaxis(sitk.GetArrayViewFromImage(self.displacement), -1, 0).astype(np.float32, order="C")

    @classmethod
    def from_vector_field(cls, vectors: sitk.Image, rigid_matrix: np.ndarray) -> "Deformation":
        """The inverse of ``to_vector_field``."""
        points = get_voxel_points(vectors)
        unrotated = transform_points(np.linalg.inv(rigid_matrix), points + sitk.GetArrayViewFromImage(vectors))
        return cls(rigid_matrix, _create_vector_image(unrotated - points, vectors))

    def to_vector_field(self) -> sitk.Image:
        """Return the vectors from MVCT points to planning CT points, which include the rigid transform."""
        points = get_voxel_points(self.displacement)
        mapped = transform_points(self.rigid_matrix, points + sitk.GetArrayViewFromImage(self.displacement))
        return _create_vector_image((mapped - points).astype(np.float32), self.displacement)

    def to_displacement_transform(self) -> sitk.DisplacementFieldTransform:
        """Return the non-rigid part of the transform."""
        return sitk.DisplacementFieldTransform(sitk.Image(self.displacement))  # the constructor empties its argument

    def to_transform(self) -> sitk.CompositeTransform:
        return sitk.CompositeTransform([create_rigid_transform(self.rigid_matrix), self.to_displacement_transform()])


def _create_vector_image(vectors: np.ndarray, grid: sitk.Image) -> sitk.Image:
    return set_geometry(sitk.GetImageFromArray(vectors, isVector=True), get_index_to_physical(grid))
