"""1. Load or simulate."""

from functools import partial
from pathlib import Path

import slicer

from igrt.core.options import ProtocolName
from igrt.desktop.panel import set_items, set_note
from igrt.scene.conebeam.case import CHEST, MEASURED
from ProjectionInterpLib.panel import ConePanel


class LoadPanel(ConePanel):
    form = "Load"

    def connect_signals(self) -> None:
        ui = self.ui
        workflow = self.workflow
        self.connect_click(ui.fileButton, partial(self.choose_file, "A stack of projections", self._open_projections))
        self.connect_click(
            ui.folderButton, partial(self.choose_directory, "A directory of projections", self._open_projections)
        )
        self.connect_click(ui.geometryButton, partial(self.choose_file, "The scan's geometry", workflow.open_geometry))
        ui.chestSelector.setMRMLScene(slicer.mrmlScene)
        self.connect_signal(ui.chestSelector, "nodeActivated(vtkMRMLNode*)", partial(workflow.case.set_node, CHEST))
        set_items(ui.protocolBox, ProtocolName.get_labels())
        self.connect_click(ui.simulateButton, lambda: workflow.simulate_scan(ui.protocolBox.currentData))

    def refresh(self) -> None:
        ui = self.ui
        ui.fileButton.enabled = ui.folderButton.enabled = ui.simulateButton.enabled = self.is_ready()
        ui.geometryButton.enabled = self.is_ready(MEASURED)
        ui.chestSelector.setCurrentNode(self.workflow.case.get_node(CHEST))
        set_note(ui.summaryLabel, self.workflow.describe_scan())

    def _open_projections(self, path: Path) -> None:
        ui = self.ui
        air_scan_path = Path(ui.airScanPath.currentPath) if ui.airScanPath.currentPath else None
        self.workflow.open_projections(path, ui.airSpin.value or None, ui.pixelSpin.value or None, air_scan_path)
