"""Isodose surfaces, which the slice views show as lines."""

import slicer
import vtk

from igrt.scene.coordinates import RAS_TO_LPS, Node, convert_to_vtk
from igrt.scene.volumes import get_volume_matrix, set_saved_with_scene

type Isodose = tuple[float, tuple[float, float, float]]
"""The level in Gy, and its colour."""

_COLOURS_BY_PERCENT = {90: (1.0, 0.25, 0.25), 75: (1.0, 0.6, 0.1), 50: (0.9, 0.4, 1.0), 35: (0.3, 0.95, 0.95)}


def list_isodoses(dose: Node) -> list[Isodose]:
    max_gy = dose.GetImageData().GetScalarRange()[1]
    return [(float(f"{max_gy * percent / 100:.2g}"), colour) for percent, colour in _COLOURS_BY_PERCENT.items()]


def add_isodose_models(scene: slicer.vtkMRMLScene, dose: Node) -> list[Node]:
    """Return one hidden model for each level. They are derived, so they are not saved with the scene."""
    to_ras = vtk.vtkTransform()
    to_ras.SetMatrix(convert_to_vtk(RAS_TO_LPS @ get_volume_matrix(dose)))
    models = []
    for level_gy, colour in list_isodoses(dose):
        surface = vtk.vtkFlyingEdges3D()
        surface.SetInputData(dose.GetImageData())
        surface.SetValue(0, level_gy)
        surface.ComputeScalarsOff()
        moved = vtk.vtkTransformPolyDataFilter()
        moved.SetInputConnection(surface.GetOutputPort())
        moved.SetTransform(to_ras)
        moved.Update()
        model = scene.AddNewNodeByClass("vtkMRMLModelNode", f"Isodose {level_gy:g} Gy")
        model.SetAndObservePolyData(moved.GetOutput())
        model.CreateDefaultDisplayNodes()
        set_saved_with_scene(model, False)
        display = model.GetDisplayNode()
        display.SetColor(colour)
        display.SetVisibility(False)
        display.SetVisibility2D(True)
        display.SetVisibility3D(False)
        models.append(model)
    return models
