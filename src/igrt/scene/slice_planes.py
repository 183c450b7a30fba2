"""The plane of a slice view, and its navigation."""

import numpy as np

from igrt.core.geometry import transform_points
from igrt.errors import IgrtError
from igrt.scene.coordinates import RAS_TO_LPS, Node, convert_from_vtk, convert_to_vtk, get_transform_between_nodes
from igrt.scene.volumes import get_volume_matrix

_HEIGHT_RANGE_MM = (20, 2000)


def get_view_matrix(slice_node: Node) -> np.ndarray:
    """Return the matrix from millimetres right of, above and in front of the view's centre to LPS world points."""
    matrix = RAS_TO_LPS @ convert_from_vtk(slice_node.GetSliceToRAS())
    matrix[:3, 3] = transform_points(matrix, np.array(slice_node.GetXYZOrigin()))
    return matrix


def align_to_volume(slice_node: Node, volume: Node) -> None:
    """Tilt the view onto the nearest slice of ``volume``. A stroke in an oblique view would leave stripes."""
    try:
        lattice = get_transform_between_nodes(volume, None) @ get_volume_matrix(volume)
    except IgrtError:  # a warped volume has no planar slices
        return
    matrix = RAS_TO_LPS @ convert_from_vtk(slice_node.GetSliceToRAS())
    axes = lattice[:3, :3] / np.linalg.norm(lattice[:3, :3], axis=0)
    cosines = matrix[:3, 2] @ axes
    axis = np.abs(cosines).argmax()
    matrix[:3, 2] = axes[:, axis] * np.sign(cosines[axis])
    for column, others in ((0, [2]), (1, [0, 2])):
        matrix[:3, column] -= matrix[:3, others] @ (matrix[:3, column] @ matrix[:3, others])
        matrix[:3, column] /= np.linalg.norm(matrix[:3, column])
    index = transform_points(np.linalg.inv(lattice), matrix[:3, 3])
    index[axis] = round(index[axis])
    matrix[:3, 3] = transform_points(lattice, index)
    slice_node.GetSliceToRAS().DeepCopy(convert_to_vtk(RAS_TO_LPS @ matrix))
    slice_node.UpdateMatrices()


def zoom_view(slice_node: Node, factor: float) -> None:
    width_mm, height_mm, depth_mm = slice_node.GetFieldOfView()
    scale = float(np.clip(height_mm / factor, *_HEIGHT_RANGE_MM)) / height_mm
    slice_node.SetFieldOfView(width_mm * scale, height_mm * scale, depth_mm)


def pan_view(slice_node: Node, right_mm: float, up_mm: float) -> None:
    x, y, z = slice_node.GetXYZOrigin()
    slice_node.SetXYZOrigin(x - right_mm, y - up_mm, z)
