"""A real MRML scene with the logics and view nodes that the application would add."""

import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk


class MrmlApplication:
    def __init__(self):
        self.scene = slicer.vtkMRMLScene()
        self.logic = slicer.vtkSlicerApplicationLogic()
        self.logic.SetMRMLScene(self.scene)
        self.scene.SetCacheManager(slicer.vtkCacheManager())
        self.scene.SetDataIOManager(slicer.vtkDataIOManager())
        self.scene.GetDataIOManager().SetCacheManager(self.scene.GetCacheManager())
        self.modules = {
            "Colors": slicer.vtkSlicerColorLogic(),
            "Volumes": slicer.vtkSlicerVolumesLogic(),
            "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic(),
            "Sequences": slicer.vtkSlicerSequencesLogic(),
            "Markups": slicer.vtkSlicerMarkupsLogic(),
        }
        for name, logic in self.modules.items():
            self.logic.SetModuleLogic(name, logic)
            logic.SetMRMLApplicationLogic(self.logic)
            logic.SetMRMLScene(self.scene)
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(self.scene)
        self.scene.AddNewNodeByClass("vtkMRMLLayoutNode")
        self.views = {}
        for name in ("Red", "Green", "Yellow"):
            self.views[name] = view = slicer.vtkMRMLSliceLogic()
            view.SetMRMLApplicationLogic(self.logic)
            view.SetMRMLScene(self.scene)
            view.AddSliceNode(name)
            view.ResizeSliceNode(400, 400)
        # These hold raw pointers to each other, and crash if the garbage collector frees them. Leak them instead.
        for vtk_object in (self.scene, self.logic, *self.modules.values(), *self.views.values()):
            vtk_object.Register(None)

    def get_parameter_node(self, module="MVCTEnhance"):
        node = self.scene.GetSingletonNode(module, "vtkMRMLScriptedModuleNode")
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(module)
            node = self.scene.AddNode(node)
        return node

    def get_displayed_volumes(self, view):
        """Return the background and foreground volume nodes of the slice view named ``view``."""
        composite_node = self.views[view].GetSliceCompositeNode()
        return tuple(
            node_id and self.scene.GetNodeByID(node_id)
            for node_id in (composite_node.GetBackgroundVolumeID(), composite_node.GetForegroundVolumeID())
        )


def paint_segment(segmentation, name, mask, volume):
    """Add ``mask``, which is on the grid of ``volume``, to a segment through Slicer's editor logic."""
    ijk_to_ras = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(ijk_to_ras)
    labels = slicer.vtkOrientedImageData()
    labels.SetImageToWorldMatrix(ijk_to_ras)
    labels.SetDimensions(mask.shape[::-1])
    labels.GetPointData().SetScalars(numpy_to_vtk(mask.astype("uint8").ravel(), deep=True))
    editor_node = slicer.vtkMRMLSegmentEditorNode()
    editor_node.SetOverwriteMode(editor_node.OverwriteNone)
    volume.GetScene().AddNode(editor_node)
    editor = slicer.vtkSlicerSegmentEditorLogic()
    editor.SetMRMLScene(volume.GetScene())
    editor.SetSegmentEditorNode(editor_node)
    editor.SetSegmentationNode(segmentation)
    editor.SetSourceVolumeNode(volume)
    segment_id = segmentation.GetSegmentation().GetSegmentIdBySegmentName(name)
    editor.SetCurrentSegmentID(segment_id)
    editor.ModifySegmentByLabelmap(segmentation, segment_id, labels, editor.ModificationModeAdd, False, False)
    volume.GetScene().RemoveNode(editor_node)
