"""2. Convert."""

from igrt.desktop.panel import set_items, set_note, set_path
from igrt.scene.case import CONVERTED, MVCT
from igrt.scene.steps.conversion import METHOD, METHODS, MODEL_FILE, SHOW_DIFFERENCE
from MVCTEnhanceLib.panel import MvctPanel


class ConvertPanel(MvctPanel):
    form = "Convert"

    def connect_signals(self) -> None:
        ui, converting = self.ui, self.workflow.converting
        self.connect_signal(
            ui.methodBox, "activated(int)", lambda _: self.case.set_setting(METHOD, ui.methodBox.currentData)
        )
        self.connect_signal(
            ui.modelPath, "currentPathChanged(QString)", lambda path: self.case.set_setting(MODEL_FILE, path)
        )
        self.connect_click(ui.convertButton, converting.convert)
        self.connect_click(ui.sideBySideButton, lambda: converting.show_comparison(ui.differenceBox.checked))
        self.connect_signal(ui.differenceBox, "clicked(bool)", converting.show_comparison)

    def refresh(self) -> None:
        ui, converting = self.ui, self.workflow.converting
        set_items(ui.methodBox, METHODS, converting.get_method())
        ui.modelPath.visible = converting.get_model_path() is not None
        set_path(ui.modelPath, self.case.get_setting(MODEL_FILE))
        ui.convertButton.enabled = self.is_ready(MVCT)
        ui.sideBySideButton.enabled = ui.differenceBox.enabled = self.is_ready(MVCT, CONVERTED)
        ui.differenceBox.checked = bool(self.case.get_setting(SHOW_DIFFERENCE))
        set_note(ui.resultLabel, converting.describe_result())
