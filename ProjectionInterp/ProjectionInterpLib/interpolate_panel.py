"""2. Interpolate, and export."""

from functools import partial

from igrt.desktop.panel import set_items, set_path
from igrt.scene.conebeam.case import INTERPOLATED, MEASURED
from igrt.scene.conebeam.workflow import METHOD, METHODS, MODEL_FILE
from ProjectionInterpLib.panel import ConePanel


class InterpolatePanel(ConePanel):
    form = "Interpolate"

    def connect_signals(self) -> None:
        ui = self.ui
        workflow = self.workflow
        self.connect_signal(
            ui.methodBox, "activated(int)", lambda _: workflow.case.set_setting(METHOD, ui.methodBox.currentData)
        )
        self.connect_signal(ui.modelPath, "currentPathChanged(QString)", partial(workflow.case.set_setting, MODEL_FILE))
        self.connect_click(ui.interpolateButton, workflow.interpolate)
        self.connect_click(
            ui.exportButton,
            partial(self.choose_output_file, "Export the scan", "interpolated.mha", workflow.export_projections),
        )

    def refresh(self) -> None:
        ui = self.ui
        case = self.workflow.case
        set_items(ui.methodBox, METHODS, case.get_setting(METHOD))
        ui.modelPath.visible = self.workflow.get_model_path() is not None
        set_path(ui.modelPath, case.get_setting(MODEL_FILE))
        ui.interpolateButton.enabled = self.is_ready(MEASURED)
        ui.exportButton.enabled = self.is_ready(INTERPOLATED)
