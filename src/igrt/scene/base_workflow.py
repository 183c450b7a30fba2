"""The base class of workflows. A front end calls the steps, redraws on ``on_change``, and polls while ``is_active``."""

from collections.abc import Callable, Sequence

import slicer
import vtk
from slicer.util import VTKObservationMixin

from igrt.scene.coordinates import Node
from igrt.scene.jobs import JobRunner
from igrt.scene.state import WorkflowState
from igrt.scene.views import SliceViews
from igrt.worker.client import Worker

type Install = Callable[[Sequence[str]], None]


class BaseWorkflow:
    case: WorkflowState
    views: SliceViews

    def __init__(
        self, case: WorkflowState, views: SliceViews, inputs: Sequence[str], worker: Worker, install: Install
    ) -> None:
        """A job is cancelled when the scene closes, or when a node in one of the roles ``inputs`` is removed."""
        self.on_change: Callable[[], None] = lambda: None
        self.jobs = JobRunner(worker, install, lambda: self.on_change())
        self.case, self.views, self._inputs = case, views, inputs
        views.on_change = lambda: self.on_change()
        self._observers = VTKObservationMixin()
        scene = case.scene
        for event in (scene.StartCloseEvent, scene.StartImportEvent):
            self._observers.addObserver(scene, event, self._on_closing)
        for event in (scene.EndCloseEvent, scene.EndImportEvent):
            self._observers.addObserver(scene, event, self._on_edit)
        self._observers.addObserver(scene, scene.NodeAboutToBeRemovedEvent, self._on_removing)

    @property
    def is_active(self) -> bool:
        return self.jobs.is_busy or self.views.has_stale_matrices

    def describe_result(self) -> str:
        """Return one line that a front end keeps in view."""
        return ""

    def poll(self) -> None:
        """Handle the worker's messages."""
        if not self.case.scene.IsBatchProcessing():
            self.views.update_matrices()
            self.jobs.poll()

    def close(self) -> None:
        self.on_change = lambda: None
        self._on_closing()
        self._observers.removeObservers()
        self.jobs.worker.close()

    def _on_edit(self, *_: object) -> None:
        self.on_change()

    def _on_closing(self, *_: object) -> None:
        self.jobs.cancel()
        self.views.release_views()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _on_removing(self, scene: slicer.vtkMRMLScene, event: str, node: Node) -> None:
        if not scene.IsClosing() and any(node is self.case.get_node(role) for role in self._inputs):
            self.jobs.cancel()
