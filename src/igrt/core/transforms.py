"""Rigid transforms and their 4 x 4 LPS matrices."""

import numpy as np
import SimpleITK as sitk

from igrt.errors import IgrtError


def get_transform_matrix(transform: sitk.Transform) -> np.ndarray:
    """Return the 4 x 4 matrix of a linear ``transform``."""
    if not transform.IsLinear():
        raise IgrtError(f"transform must be linear, got a {transform.GetName()}.")
    origin = np.array(transform.TransformPoint((0, 0, 0)))
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([*(transform.TransformPoint(axis) - origin for axis in np.eye(3).tolist()), origin])
    return matrix


def is_rigid(matrix: np.ndarray) -> bool:
    linear = matrix[:3, :3]
    return bool(
        np.isfinite(matrix).all() and np.allclose(linear @ linear.T, np.eye(3), atol=2e-3) and np.linalg.det(linear) > 0
    )


def create_rigid_transform(matrix: np.ndarray) -> sitk.Euler3DTransform:
    """Return the rigid transform nearest to a 4 x 4 ``matrix``."""
    left, _, right = np.linalg.svd(matrix[:3, :3])  # orthonormalise, because files store rounded values
    transform = sitk.Euler3DTransform()
    transform.SetMatrix((left @ right).ravel().tolist(), 1e-6)
    transform.SetTranslation(matrix[:3, 3].tolist())
    return transform
