"""Image quality."""

from functools import partial

import slicer

from igrt.scene.case import CONVERTED, QUALITY
from MVCTEnhanceLib.panel import MvctPanel


class QualityPanel(MvctPanel):
    form = "Quality"

    def connect_signals(self) -> None:
        measure = self.workflow.evaluating.measure_quality
        self.ui.tableView.setMRMLScene(slicer.mrmlScene)
        self.connect_click(self.ui.measureButton, measure)
        self.connect_click(
            self.ui.reportButton, partial(self.choose_output_file, "Save the report", "quality.html", measure)
        )

    def refresh(self) -> None:
        self.show_table(self.ui.tableView, self.case.get_node(QUALITY))
        self.ui.measureButton.enabled = self.ui.reportButton.enabled = self.is_ready(CONVERTED)
