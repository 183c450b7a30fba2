"""An existing study: its observers' sessions, and its report."""

from functools import partial
from pathlib import Path

import qt
import slicer

from igrt.core.options import StudyReference
from igrt.desktop.panel import set_items
from igrt.scene.steps.study import STUDY_TABLE
from MVCTEnhanceLib.panel import MvctPanel

_PLOT_WIDTH = 440


class StudyPanel(MvctPanel):
    form = "Study"

    def connect_signals(self) -> None:
        ui, studying = self.ui, self.workflow.studying
        self._plotted_table: object = None
        set_items(ui.referenceBox, StudyReference.get_labels())
        ui.tableView.setMRMLScene(slicer.mrmlScene)
        self.connect_click(ui.openButton, partial(self.choose_directory, "The study's directory", studying.open_study))
        self.connect_click(
            ui.beginButton,
            lambda: self.workflow.session.begin_session(studying.get_readings(ui.observerBox.currentData)),
        )
        self.connect_click(ui.statusButton, studying.show_status)
        self.connect_click(ui.keyButton, partial(self.choose_file, "The study's key", studying.open_key))
        self.connect_click(ui.importButton, partial(self.choose_file, "A table of readings", studying.import_readings))
        self.connect_click(
            ui.reportButton, partial(self.choose_directory, "An empty directory for the report", self._write_report)
        )

    def refresh(self) -> None:
        ui, studying, table = self.ui, self.workflow.studying, self.case.get_node(STUDY_TABLE)
        set_items(ui.observerBox, {name: name for name in studying.study.observers} if studying.study else {})
        ui.openButton.enabled = self.is_ready()
        for widget in (ui.observerBox, ui.beginButton, ui.statusButton, ui.importButton, ui.keyButton, ui.reportButton):
            widget.enabled = self.is_ready() and studying.study is not None
        self.show_table(ui.tableView, table)
        ui.plotLabel.visible = table is not None and studying.plot is not None
        if table is not self._plotted_table and studying.plot is not None:
            ui.plotLabel.setPixmap(
                qt.QPixmap(str(studying.plot)).scaledToWidth(_PLOT_WIDTH, qt.Qt.SmoothTransformation)
            )
        self._plotted_table = table

    def _write_report(self, output_directory: Path) -> None:
        self.workflow.studying.write_report(output_directory, self.ui.referenceBox.currentData)
