"""The MVCT workflow on one scene."""

import time
from collections.abc import Callable
from itertools import product

import slicer
import vtk
from slicer.util import VTKObservationMixin

from igrt.scene import case as roles
from igrt.scene.base_workflow import BaseWorkflow, Install
from igrt.scene.case import MvctCase
from igrt.scene.coordinates import Node
from igrt.scene.segmentations import CONTOUR_EDITS
from igrt.scene.steps.contouring import ContouringStep
from igrt.scene.steps.conversion import ConversionStep
from igrt.scene.steps.display import DisplayStep
from igrt.scene.steps.dose import DoseStep
from igrt.scene.steps.editing import EditingStep
from igrt.scene.steps.evaluation import EvaluationStep
from igrt.scene.steps.export import ExportStep
from igrt.scene.steps.loading import LoadStep
from igrt.scene.steps.registration import RegistrationStep
from igrt.scene.steps.session import SessionStep
from igrt.scene.steps.study import StudyStep
from igrt.scene.views import SliceViews
from igrt.worker.client import Worker

_DEBOUNCE_S = 0.03  # one stroke raises several events
_INPUTS = (roles.MVCT, *roles.PLAN_ROLES)
_EDITS = (
    vtk.vtkCommand.ModifiedEvent,
    slicer.vtkMRMLTransformableNode.TransformModifiedEvent,
    *CONTOUR_EDITS,
)


class Workflow(BaseWorkflow):
    case: MvctCase

    def __init__(
        self,
        scene: slicer.vtkMRMLScene,
        get_parameter_node: Callable[[], Node],
        worker: Worker,
        install: Install = lambda requirements: None,
    ) -> None:
        super().__init__(MvctCase(scene, get_parameter_node), SliceViews(scene), _INPUTS, worker, install)
        context = (self.case, self.jobs, self.views)
        self.loading = LoadStep(*context)
        self.converting = ConversionStep(*context)
        self.registering = RegistrationStep(*context)
        self.editing = EditingStep(*context, self.get_edited_nodes)
        self.contouring = ContouringStep(*context, self.editing)
        self.evaluating = EvaluationStep(*context)
        self.dose = DoseStep(*context)
        self.exporting = ExportStep(*context)
        self.studying = StudyStep(*context)
        self.session = SessionStep(*context)
        self.display = DisplayStep(*context, self.contouring, self.session)
        self.views.on_show = self.display.update_contours

        self._edited_at: float | None = None
        self._node_observers = VTKObservationMixin()
        self._observe_nodes()
        self._on_edit()

    @property
    def is_updating(self) -> bool:
        """Whether the Dice table is out of date."""
        return self._edited_at is not None

    @property
    def is_active(self) -> bool:
        return super().is_active or self.is_updating or self.session.has_unsaved_changes

    def get_edited_nodes(self) -> tuple[Node | None, Node | None]:
        """Return the segmentation and the image for an editor."""
        return (self.session if self.session.readings else self.contouring).get_edited_nodes()

    def describe_result(self) -> str:
        legend = ". ".join(entry.label for entry in self.display.list_legend())
        return "\n".join(filter(None, [self.evaluating.describe_dice(), legend]))

    def poll(self) -> None:
        """Update the Dice table, or else handle the worker's messages. Both together would block for too long."""
        if self.case.scene.IsBatchProcessing():
            return
        self.views.update_matrices()
        self.session.poll()
        if self._edited_at is not None and time.monotonic() - self._edited_at > _DEBOUNCE_S:
            try:
                self._observe_nodes()
                self.display.update_contours()
                self.evaluating.update_table()
                self.dose.update_table()
            finally:
                self._edited_at = None
            self.on_change()
        else:
            self.jobs.poll()

    def _observe_nodes(self) -> None:
        self._node_observers.removeObservers()
        nodes = {self.case.get_parameter_node(), *map(self.case.get_node, (*_INPUTS, roles.TRANSFORM, roles.CONTOURS))}
        for node, event in product(filter(None, nodes), _EDITS):
            self._node_observers.addObserver(node, event, self._on_edit)

    def _on_edit(self, *_: object) -> None:
        was_pending = self._edited_at is not None
        self._edited_at = time.monotonic()
        if not was_pending:
            self.on_change()

    def _on_closing(self, *_: object) -> None:
        self._node_observers.removeObservers()
        super()._on_closing()
        self.session.abandon_session()
        if self.case.scene.IsClosing():
            # Slicer removes the subject hierarchy first, and then logs errors when it removes these.
            self.case.remove_nodes(roles.CONTOURS, roles.PLANNING_CONTOURS)
