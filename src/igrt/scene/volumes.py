"""Conversion between volume nodes and images, in the node's local coordinates (without parent transforms)."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import slicer
import vtk

from igrt.core.geometry import create_grid, get_index_to_physical, set_geometry, transform_points
from igrt.core.header import KEYS, Header, get_header, parse_header, set_header
from igrt.core.hounsfield import SOFT_TISSUE_WINDOW_HU
from igrt.core.scan_digest import add_scan_digest
from igrt.errors import IgrtError
from igrt.io.dicom import is_dicom
from igrt.io.image_files import open_image_file
from igrt.scene.coordinates import RAS_TO_LPS, Node, convert_from_vtk, convert_to_vtk

_DICOM_FILE = "igrt_dicom_file"


def get_volume_matrix(node: Node) -> np.ndarray:
    matrix = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    return RAS_TO_LPS @ convert_from_vtk(matrix)


def get_volume_size(node: Node) -> np.ndarray:
    return np.array(_get_voxels(node).shape[2::-1])


def get_volume_centre(node: Node) -> np.ndarray:
    return transform_points(get_volume_matrix(node), (get_volume_size(node) - 1) / 2)


def pull_image(node: Node) -> sitk.Image:
    image = sitk.GetImageFromArray(_get_voxels(node))
    return set_header(set_geometry(image, get_volume_matrix(node)), get_node_header(node))


def pull_grid(node: Node) -> sitk.Image:
    return set_header(create_grid(_get_voxels(node).shape[2::-1], get_volume_matrix(node)), get_node_header(node))


def choose_node_name(scene: slicer.vtkMRMLScene, name: str) -> str:
    """Number the name only if it is in use. Slicer also counts the nodes that were removed."""
    return name if scene.GetFirstNodeByName(name) is None else scene.GenerateUniqueName(name)


def add_volume(scene: slicer.vtkMRMLScene, name: str, voxels: np.ndarray, matrix: np.ndarray) -> Node:
    node = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", choose_node_name(scene, name))
    node.SetIJKToRASMatrix(convert_to_vtk(RAS_TO_LPS @ matrix))
    set_volume_display(node, SOFT_TISSUE_WINDOW_HU, "Grey")  # first, or Slicer would search all the voxels for a window
    slicer.util.updateVolumeFromArray(node, voxels)
    return node


def set_volume_display(volume: Node, window: Sequence[float], colour_table: str) -> None:
    volume.CreateDefaultDisplayNodes()
    node = volume.GetDisplayNode()
    node.SetAutoWindowLevel(False)
    node.SetWindowLevelMinMax(*window)
    node.SetAndObserveColorNodeID(f"vtkMRMLColorTableNode{colour_table}")


def add_blank_volume(
    scene: slicer.vtkMRMLScene, name: str, shape: tuple[int, ...], value: np.generic, matrix: np.ndarray
) -> Node:
    """Add a volume to be filled incrementally. It is not saved with the scene until ``set_saved_with_scene``."""
    node = add_volume(scene, name, np.full((1, 1, 1), value), matrix)
    image = node.GetImageData()
    image.SetDimensions(shape[::-1])
    image.AllocateScalars(image.GetScalarType(), 1)
    slicer.util.arrayFromVolume(node).fill(value)
    set_saved_with_scene(node, False)
    return node


def push_image(scene: slicer.vtkMRMLScene, name: str, image: sitk.Image, dicom_file: Path | None = None) -> Node:
    node = add_volume(scene, name, sitk.GetArrayViewFromImage(image), get_index_to_physical(image))
    store_header(node, get_header(image))
    if dicom_file:
        node.SetAttribute(_DICOM_FILE, str(dicom_file))
    return node


def set_saved_with_scene(node: Node, saved: bool) -> None:
    node.SetSaveWithScene(saved)
    node.GetDisplayNode().SetSaveWithScene(saved)


def store_header(node: Node, header: Header) -> None:
    modifying = node.StartModify()
    for key, value in header.items():
        node.SetAttribute(key, value)
    node.EndModify(modifying)


def get_stored_header(node: Node) -> Header:
    return parse_header({key: node.GetAttribute(key) or "" for key in KEYS})


def get_node_header(node: Node) -> Header:
    """For a volume that Slicer loaded itself, it is read from the file once, and then kept with the scene."""
    if not get_stored_header(node) and (path := _find_source_file(node)):
        with contextlib.suppress(IgrtError):  # a format that only Slicer reads has no such header
            store_header(node, get_header(open_image_file(path)))
        if is_dicom(path):
            node.SetAttribute(_DICOM_FILE, str(path))
    return add_scan_digest(get_stored_header(node), _get_voxels(node), get_volume_matrix(node))


def get_dicom_file(node: Node) -> Path | None:
    if not get_stored_header(node):
        get_node_header(node)
    return Path(path) if (path := node.GetAttribute(_DICOM_FILE)) else None


def _find_source_file(node: Node) -> Path | None:
    instances, database = node.GetAttribute("DICOM.instanceUIDs"), getattr(slicer, "dicomDatabase", None)
    name = database.fileForInstance(instances.split()[0]) if instances and database else None
    name = name or (node.GetStorageNode().GetFileName() if node.GetStorageNode() else None)
    return Path(name) if name and Path(name).is_file() else None


def _get_voxels(node: Node) -> np.ndarray:
    if node.GetImageData() is None or node.GetImageData().GetPointData().GetScalars() is None:
        raise IgrtError("The selected volume is empty. Choose another volume.")
    return slicer.util.arrayFromVolume(node)
