"""Undo and redo, for a front end that has no Segment Editor."""

from collections.abc import Iterator
from contextlib import contextmanager

import slicer

from igrt.scene.coordinates import Node
from igrt.scene.steps.editing import EditingStep

_MAX_STATES = 50


class EditHistory:
    """Keeps a separate history for each segmentation, so that switching between them loses none."""

    def __init__(self, editing: EditingStep) -> None:
        self._editing = editing
        self._histories: dict[Node, slicer.vtkSegmentationHistory] = {}

    @contextmanager
    def record_change(self) -> Iterator[None]:
        if history := self._get_history():
            history.SaveState()
        yield

    def undo(self) -> None:
        if (history := self._get_history()) and history.IsRestorePreviousStateAvailable():
            history.RestorePreviousState()

    def redo(self) -> None:
        if (history := self._get_history()) and history.IsRestoreNextStateAvailable():
            history.RestoreNextState()

    def _get_history(self) -> slicer.vtkSegmentationHistory | None:
        self._histories = {node: history for node, history in self._histories.items() if node.GetScene()}
        node, _ = self._editing.get_edited_nodes()
        if node is not None and node not in self._histories:
            history = self._histories[node] = slicer.vtkSegmentationHistory()
            history.SetMaximumNumberOfStates(_MAX_STATES)
            history.SetSegmentation(node.GetSegmentation())
        return self._histories.get(node)
