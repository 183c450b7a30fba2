"""1. Load."""

from functools import partial

import slicer

from igrt.core.organs import DEFAULT_STRUCTURES
from igrt.desktop.panel import set_items, set_note
from igrt.scene.case import MVCT, PLANNING, PLANNING_CONTOURS
from MVCTEnhanceLib.panel import MvctPanel


class LoadPanel(MvctPanel):
    form = "Load"

    def connect_signals(self) -> None:
        ui, loading = self.ui, self.workflow.loading
        self._selectors = {MVCT: ui.mvctSelector, PLANNING: ui.planningSelector, PLANNING_CONTOURS: ui.contoursSelector}
        for role, selector in self._selectors.items():
            selector.setMRMLScene(slicer.mrmlScene)
            # Not currentNodeChanged, which is also emitted when nodes are added or removed.
            self.connect_signal(selector, "nodeActivated(vtkMRMLNode*)", partial(loading.select_input, role))
        for button, role in ((ui.openMvctButton, MVCT), (ui.openPlanningButton, PLANNING)):
            self.connect_click(
                button,
                partial(self.choose_file, "A volume, a DICOM slice or a DICOM zip", partial(loading.open_scan, role)),
            )
        self.connect_click(
            ui.openContoursButton, partial(self.choose_file, "The planning contours", loading.open_contours)
        )
        self.connect_click(
            ui.patientButton, partial(self.choose_directory, "The patient's DICOM directory", loading.open_patient)
        )
        self.connect_click(ui.demoButton, loading.open_demo)
        for button, name in zip((ui.isLeftButton, ui.isRightButton), DEFAULT_STRUCTURES, strict=True):
            self.connect_click(button, partial(self._name_parotid, name))

    def refresh(self) -> None:
        ui = self.ui
        for role, selector in self._selectors.items():
            selector.setCurrentNode(self.case.get_node(role))
        for button in (ui.patientButton, ui.demoButton, ui.openMvctButton, ui.openPlanningButton):
            button.enabled = self.is_ready()
        ui.openContoursButton.enabled = self.is_ready(PLANNING)
        loading = self.workflow.loading
        sources = {"MVCT": loading.describe_source(MVCT), "Planning CT": loading.describe_source(PLANNING)}
        lines = [loading.describe_patient(), *(f"{title}: {source}" for title, source in sources.items() if source)]
        set_note(ui.identityLabel, "\n".join(filter(None, lines)))
        candidates = self.workflow.loading.list_parotid_candidates()
        set_items(ui.segmentBox, candidates)
        ui.namingRow.visible = bool(candidates)

    def _name_parotid(self, name: str) -> None:
        self.workflow.loading.name_parotid(self.ui.segmentBox.currentData, name)
