"""Training a generator on the site's own scans, and selecting the site's segmenter."""

from functools import partial
from pathlib import Path
from typing import Any

from igrt.core.options import GeneratorPreset
from igrt.desktop.panel import set_items, set_path
from igrt.scene.steps.contouring import SEGMENTER_FILE
from igrt.worker.jobs.study import TrainGenerator
from MVCTEnhanceLib.panel import MvctPanel


class TrainPanel(MvctPanel):
    form = "Train"

    def connect_signals(self) -> None:
        ui = self.ui
        set_items(ui.presetBox, GeneratorPreset.get_labels())
        self._paths = {
            "mvct": ui.mvctEdit,
            "kvct": ui.kvctEdit,
            "mvct_table": ui.mvctTableEdit,
            "kvct_table": ui.kvctTableEdit,
        }
        for edit, button, choose, title in (
            (ui.mvctEdit, ui.mvctButton, self.choose_directory, "The directory of MVCTs"),
            (ui.kvctEdit, ui.kvctButton, self.choose_directory, "The directory of kVCTs"),
            (ui.mvctTableEdit, ui.mvctTableButton, self.choose_file, "The MVCT's density table"),
            (ui.kvctTableEdit, ui.kvctTableButton, self.choose_file, "The kVCT's density table"),
        ):
            self.connect_click(button, partial(choose, title, partial(_set_path_text, edit)))
        self.connect_click(
            ui.trainButton,
            partial(self.choose_output_file, "Save the model", "site.safetensors", self._train_generator),
        )
        self.connect_signal(
            ui.segmenterPath, "currentPathChanged(QString)", lambda path: self.case.set_setting(SEGMENTER_FILE, path)
        )

    def refresh(self) -> None:
        set_path(self.ui.segmenterPath, self.case.get_setting(SEGMENTER_FILE))
        self.ui.trainButton.enabled = self.is_ready()

    def _train_generator(self, output_path: Path) -> None:
        paths: dict[str, Any] = {
            name: Path(edit.text.strip()) for name, edit in self._paths.items() if edit.text.strip()
        }
        job = TrainGenerator(
            output_path=output_path,
            preset=self.ui.presetBox.currentData,
            minutes=self.ui.minutesSpin.value or None,
            **paths,
        )
        self.workflow.converting.train_generator(job)


def _set_path_text(edit: Any, path: Path) -> None:
    edit.text = str(path)
