"""3. Evaluate on held-out projections."""

from functools import partial
from pathlib import Path

import slicer

from igrt.scene.conebeam.case import MEASURED, SCORES
from ProjectionInterpLib.panel import ConePanel


class EvaluatePanel(ConePanel):
    form = "Evaluate"

    def connect_signals(self) -> None:
        self.ui.tableView.setMRMLScene(slicer.mrmlScene)
        self.connect_click(self.ui.evaluateButton, self._evaluate)
        self.connect_click(
            self.ui.reportButton, partial(self.choose_output_file, "Save the report", "scores.html", self._evaluate)
        )

    def refresh(self) -> None:
        ui = self.ui
        scores = self.workflow.case.get_node(SCORES)
        ui.evaluateButton.enabled = ui.reportButton.enabled = self.is_ready(MEASURED)
        self.show_table(ui.tableView, scores)

    def _evaluate(self, report_path: Path | None = None) -> None:
        self.workflow.evaluate(self.ui.everySpin.value, report_path)
