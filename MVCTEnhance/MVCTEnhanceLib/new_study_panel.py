"""Creating a study."""

from functools import partial
from pathlib import Path
from typing import Any

from igrt.core.options import ReadingOrder
from igrt.desktop.panel import set_items
from igrt.study.creation import Rules
from MVCTEnhanceLib.panel import MvctPanel


class NewStudyPanel(MvctPanel):
    form = "NewStudy"

    def connect_signals(self) -> None:
        ui = self.ui
        set_items(ui.orderBox, ReadingOrder.get_labels())
        self.connect_click(ui.modelButton, partial(self.choose_file, "A generator", self._add_model))
        self.connect_click(ui.tableButton, partial(self.choose_file, "The table of cases", self._create_study))
        self.connect_click(
            ui.directoryButton,
            partial(self.choose_directory, "A directory with a subdirectory for each patient", self._create_study),
        )

    def refresh(self) -> None:
        self.ui.tableButton.enabled = self.ui.directoryButton.enabled = self.is_ready()

    def _add_model(self, path: Path) -> None:
        self.ui.conditionsEdit.appendPlainText(str(path))

    def _create_study(self, cases: Path) -> None:
        ui = self.ui
        rules = Rules(
            observers=_get_lines(ui.observersEdit),
            structures=_get_lines(ui.structuresEdit),
            order=ui.orderBox.currentData,
            wash_out_days=ui.washOutSpin.value,
            propagated=ui.propagatedBox.checked,
            lock_window=ui.lockWindowBox.checked,
            model_reader=ui.modelReaderBox.checked,
        )
        create = partial(
            self.workflow.studying.create_study, cases, rules=rules, conditions=_get_lines(ui.conditionsEdit)
        )
        self.choose_directory("An empty directory for the study", create)


def _get_lines(edit: Any) -> list[str]:
    return [line.strip() for line in edit.plainText.splitlines() if line.strip()]
