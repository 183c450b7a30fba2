"""Slicer's own Segment Editor, embedded in a panel."""

from typing import Any

import slicer

from igrt.scene.coordinates import Node

_EFFECTS = ["Paint", "Draw", "Erase", "Fill between slices", "Smoothing", "Scissors", "Margin", "Islands"]


class Editor:
    def __init__(self, widget: Any, tag: str) -> None:
        """``tag`` names the node that keeps its settings."""
        self._widget, self._tag, self._attached = widget, tag, False
        widget.visible = False
        widget.setEffectNameOrder(_EFFECTS)
        widget.findChild("QWidget", "MaskingGroupBox").collapsed = True

    def set_edited_nodes(self, segmentation: Node | None, image: Node | None) -> None:
        """Without a segmentation, release the keyboard shortcuts, which another editor may need."""
        widget = self._widget
        widget.visible = segmentation is not None
        if segmentation is None:
            self.release()
            return
        if not self._attached:
            self._attach()
        widget.setSegmentationNode(segmentation)  # does nothing if the node is unchanged
        # The widget's hidden selector may have taken the node while it was empty, and kept an earlier segment ID.
        segment_ids = segmentation.GetSegmentation().GetSegmentIDs()
        if segment_ids and widget.currentSegmentID() not in segment_ids:
            widget.setCurrentSegmentID(segment_ids[0])
        if widget.sourceVolumeNode() is not image:
            widget.setSourceVolumeNode(image)

    def add_widget_above(self, widget: Any) -> None:
        layout = self._widget.parentWidget().layout()
        layout.insertWidget(layout.indexOf(self._widget), widget)

    def get_segment_id(self) -> str:
        return self._widget.currentSegmentID()

    def save_undo_state(self) -> None:
        if self._widget.segmentationNode() is not None:
            self._widget.saveStateForUndo()

    def close(self) -> None:
        """Reloading a module only hides its widgets, and this one would keep following the shared settings node."""
        self.release()
        self._widget.setMRMLSegmentEditorNode(None)
        self._widget.setMRMLScene(None)

    def release(self) -> None:
        """Release the keyboard shortcuts and the views."""
        if self._attached:
            self._attached = False
            self._widget.setActiveEffect(None)
            self._widget.uninstallKeyboardShortcuts()
            self._widget.removeViewObservations()

    def _attach(self) -> None:
        scene, widget = slicer.mrmlScene, self._widget
        node = scene.GetSingletonNode(self._tag, "vtkMRMLSegmentEditorNode")
        if node is None:
            node = slicer.vtkMRMLSegmentEditorNode()
            node.SetSingletonTag(self._tag)
            node = scene.AddNode(node)
        node.SetOverwriteMode(node.OverwriteNone)  # by default, painting a gland would erase a target that overlaps it
        widget.setMRMLSegmentEditorNode(node)
        widget.setMRMLScene(scene)
        widget.installKeyboardShortcuts()
        widget.updateWidgetFromMRML()
        self._attached = True
