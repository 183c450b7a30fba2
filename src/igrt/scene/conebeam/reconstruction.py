"""The reconstruction: one volume, or the phases as a playable sequence beside the unfilled ones."""

import json
from collections.abc import Callable
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import slicer
from slicer.util import VTKObservationMixin
from vtk.util.numpy_support import numpy_to_vtk

from igrt.core.header import set_header
from igrt.core.options import PhaseMethod
from igrt.core.provenance import Source
from igrt.pipelines.reconstruction import ReconstructionOptions, ReconstructionResult
from igrt.scene.conebeam import case as roles
from igrt.scene.conebeam.case import BREATHING, BROWSER, FILLED, FILLED_PHASES, MEASURED, UNFILLED, ConeCase
from igrt.scene.conebeam.stacks import pull_stack
from igrt.scene.conebeam.views import ProjectionViews
from igrt.scene.coordinates import Node
from igrt.scene.jobs import JobRunner
from igrt.scene.tables import add_table
from igrt.scene.volumes import get_stored_header, pull_image, push_image
from igrt.worker.jobs.conebeam import ExportPhases, Reconstruct

_SOURCES_ATTRIBUTE = "IGRTEnhance.Sources"
_BREATHING_COLUMNS = ("depth", "phase", "bin")


@dataclass
class ReconstructionStep:
    case: ConeCase
    jobs: JobRunner
    views: ProjectionViews
    on_change: Callable[..., None]
    observers: VTKObservationMixin = field(default_factory=VTKObservationMixin)

    def reconstruct(self, options: ReconstructionOptions) -> None:
        position = options.patient_position or self.case.get_setting(roles.PATIENT_POSITION) or None
        options = replace(options, comparison_methods=[PhaseMethod.BINNED], patient_position=position)
        self.jobs.start_job(
            Reconstruct(stack=pull_stack(self.case.require_node(MEASURED)), options=options), self._add_result
        )

    def show_volumes(self) -> None:
        self.views.show_volumes(*filter(None, map(self.case.get_node, (UNFILLED, FILLED))))

    def observe_browser(self, *_: object) -> None:
        """Call ``on_change`` at each change of phase, including during playback."""
        self.observers.removeObservers()
        if (browser := self.case.get_node(BROWSER)) is not None:
            self.observers.addObserver(browser, "ModifiedEvent", self.on_change)

    def get_phase_count(self) -> int:
        browser = self.case.get_node(BROWSER)
        return browser.GetNumberOfItems() if browser else 0

    def select_phase(self, phase: int) -> None:
        self.case.require_node(BROWSER).SetSelectedItemNumber(phase)

    def set_playing(self, playing: bool) -> None:
        self.case.require_node(BROWSER).SetPlaybackActive(playing)

    def pull_phases(self) -> list[sitk.Image]:
        sequence = self.case.require_node(FILLED_PHASES)
        header = get_stored_header(self.case.require_node(FILLED))  # a saved sequence keeps no attributes
        nodes = map(sequence.GetNthDataNode, range(sequence.GetNumberOfDataNodes()))
        return [set_header(pull_image(node), header) for node in nodes]

    def export_phases(self, directory: Path) -> None:
        volumes, table = self.pull_phases(), self.case.require_node(BREATHING)
        sources = [Source(*values) for values in json.loads(table.GetAttribute(_SOURCES_ATTRIBUTE) or "[]")]
        breathing = {name: np.array(slicer.util.arrayFromTableColumn(table, name)) for name in _BREATHING_COLUMNS}
        job = ExportPhases(result=ReconstructionResult(volumes, breathing, sources=sources), directory=directory)
        self.jobs.start_job(job, lambda _: self.jobs.set_status_message(f"Saved the phases in {directory.name}."))

    def _add_result(self, result: ReconstructionResult) -> None:
        scene = self.case.scene
        self.case.remove_nodes(*roles.RECONSTRUCTION, *roles.MOTION)
        self.jobs.set_status_message(*result.notes)
        if not result.breathing:
            self.case.set_node(FILLED, push_image(scene, "CBCT", result.volumes[0]))
            self.show_volumes()
            return
        browser = scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode", scene.GenerateUniqueName("Breathing phases"))
        self.case.set_node(BROWSER, browser)
        was_modifying = browser.StartModify()  # otherwise Slicer adds its own proxy nodes
        self._add_phases(browser, "4D-CBCT", result.volumes, FILLED_PHASES, FILLED)
        self._add_phases(
            browser, "Unfilled 4D-CBCT", result.comparison_volumes[PhaseMethod.BINNED], roles.UNFILLED_PHASES, UNFILLED
        )
        browser.SetPlaybackRateFps(len(result.volumes) / 3)
        browser.EndModify(was_modifying)
        self.case.set_node(BREATHING, table := add_table(scene, "Breathing"))
        table.SetAttribute(_SOURCES_ATTRIBUTE, json.dumps(list(map(astuple, result.sources))))
        for name in _BREATHING_COLUMNS:
            column = numpy_to_vtk(result.breathing[name].astype(float), deep=True)
            column.SetName(name)
            table.AddColumn(column)
        self.observe_browser()
        self.show_volumes()

    def _add_phases(
        self, browser: Node, name: str, images: list[sitk.Image], sequence_role: str, proxy_role: str
    ) -> None:
        scene = self.case.scene
        sequence = scene.AddNewNodeByClass("vtkMRMLSequenceNode", scene.GenerateUniqueName(f"{name} phases"))
        sequence.SetIndexName("phase")
        sequence.SetIndexUnit("")
        proxy = push_image(scene, name, images[0])
        for index, image in enumerate(images):
            slicer.util.updateVolumeFromArray(proxy, sitk.GetArrayViewFromImage(image))
            sequence.SetDataNodeAtValue(proxy, str(index))  # a copy
        slicer.util.updateVolumeFromArray(proxy, sitk.GetArrayViewFromImage(images[0]))
        browser.AddSynchronizedSequenceNodeID(sequence.GetID())
        browser.AddProxyNode(proxy, sequence, False)
        self.case.set_node(sequence_role, sequence)
        self.case.set_node(proxy_role, proxy)
