"""5. Evaluate."""

from functools import partial

import slicer

from igrt.desktop.panel import set_note
from igrt.scene.case import DOSE, DOSE_TABLE, PLANNING, TABLE, TRANSFORM
from MVCTEnhanceLib.dvh_plot import draw_dvh
from MVCTEnhanceLib.panel import MvctPanel


class EvaluatePanel(MvctPanel):
    form = "Evaluate"

    def connect_signals(self) -> None:
        self.ui.tableView.setMRMLScene(slicer.mrmlScene)
        self.ui.doseView.setMRMLScene(slicer.mrmlScene)
        self._plotted_curves: object = None
        self.connect_click(
            self.ui.doseButton, partial(self.choose_file, "The planned dose", self.workflow.loading.open_dose)
        )
        self.connect_signal(self.ui.isodoseBox, "clicked(bool)", self.workflow.display.request_isodoses)
        save = partial(self.choose_output_file, "Save the table", "dice.csv", self.workflow.evaluating.export_csv)
        self.connect_click(self.ui.csvButton, save)

    def refresh(self) -> None:
        table = self.case.get_node(TABLE)
        self.show_table(self.ui.tableView, table)
        self.ui.csvButton.enabled = table is not None and table.GetNumberOfRows() > 0
        set_note(self.ui.noteLabel, self.workflow.evaluating.note)
        self._refresh_dose()

    def _refresh_dose(self) -> None:
        ui, dose = self.ui, self.workflow.dose
        ui.doseButton.enabled = self.is_ready(PLANNING)
        ui.isodoseBox.enabled = all(map(self.case.get_node, (DOSE, TRANSFORM)))
        ui.isodoseBox.checked = self.workflow.display.are_isodoses_requested
        self.show_table(ui.doseView, self.case.get_node(DOSE_TABLE))
        set_note(ui.doseLabel, dose.note)
        ui.dvhLabel.visible = bool(dose.curves)
        if dose.curves and dose.curves is not self._plotted_curves:
            ui.dvhLabel.setPixmap(draw_dvh(dose.curves))
        self._plotted_curves = dose.curves
