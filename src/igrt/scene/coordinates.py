"""RAS and LPS, and transform nodes."""

import numpy as np
import slicer
import vtk

from igrt.errors import IgrtError

type Node = slicer.vtkMRMLNode
RAS_TO_LPS = np.diag([-1.0, -1, 1, 1])
"""This matrix is its own inverse."""


def convert_from_vtk(matrix: vtk.vtkMatrix4x4) -> np.ndarray:
    return np.array([[matrix.GetElement(row, column) for column in range(4)] for row in range(4)])


def convert_to_vtk(array: np.ndarray) -> vtk.vtkMatrix4x4:
    matrix = vtk.vtkMatrix4x4()
    matrix.DeepCopy(array.ravel().tolist())
    return matrix


def get_transform_between_nodes(source: Node | None, target: Node | None) -> np.ndarray:
    """Return the LPS matrix from the local coordinates of ``source`` to those of ``target``. None is the world."""
    parents = [node.GetParentTransformNode() if node else None for node in (source, target)]
    general, linear = vtk.vtkGeneralTransform(), vtk.vtkTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(*parents, general)
    if not slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(general, linear):
        raise IgrtError("An image or its contours lie under a non-linear transform. Harden it in the Data module.")
    return RAS_TO_LPS @ convert_from_vtk(linear.GetMatrix()) @ RAS_TO_LPS


def set_registration(node: Node, fixed_to_moving: np.ndarray) -> None:
    """ITK maps fixed points to moving points, whereas a node moves the moving image onto the fixed one."""
    node.SetMatrixTransformToParent(convert_to_vtk(RAS_TO_LPS @ np.linalg.inv(fixed_to_moving) @ RAS_TO_LPS))


def get_registration_matrix(node: Node) -> np.ndarray:
    """Return the matrix that ``set_registration`` was given."""
    matrix = vtk.vtkMatrix4x4()
    node.GetMatrixTransformFromParent(matrix)
    return RAS_TO_LPS @ convert_from_vtk(matrix) @ RAS_TO_LPS
