"""5. Target motion."""

from functools import partial

import slicer

from igrt.scene.conebeam.case import BROWSER, MOTION_TABLE, TARGET_CONTOURS
from ProjectionInterpLib.panel import ConePanel


class MotionPanel(ConePanel):
    form = "Motion"

    def connect_signals(self) -> None:
        ui, step = self.ui, self.workflow.tracking
        ui.tableView.setMRMLScene(slicer.mrmlScene)
        ui.contoursSelector.setMRMLScene(slicer.mrmlScene)
        self.connect_signal(
            ui.contoursSelector, "nodeActivated(vtkMRMLNode*)", partial(self.workflow.case.set_node, TARGET_CONTOURS)
        )
        self.connect_click(ui.pointButton, step.place_point)
        self.connect_click(ui.measureButton, step.measure_motion)
        self.connect_click(
            ui.exportButton, partial(self.choose_directory, "An empty directory for the results", step.measure_motion)
        )

    def refresh(self) -> None:
        ui, case = self.ui, self.workflow.case
        ui.pointButton.enabled = ui.measureButton.enabled = ui.exportButton.enabled = self.is_ready(BROWSER)
        ui.contoursSelector.setCurrentNode(case.get_node(TARGET_CONTOURS))
        self.show_table(ui.tableView, case.get_node(MOTION_TABLE))
