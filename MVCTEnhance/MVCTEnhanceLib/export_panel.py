"""Export."""

from functools import partial
from typing import Any

from igrt.core.options import ContourFormat, ImageFormat, Option, TransformFormat
from igrt.desktop.panel import set_items
from igrt.scene.case import CONTOURS, CONVERTED, TRANSFORM
from MVCTEnhanceLib.panel import MvctPanel

_FORMATS: dict[str, type[Option]] = {CONVERTED: ImageFormat, CONTOURS: ContourFormat, TRANSFORM: TransformFormat}


class ExportPanel(MvctPanel):
    form = "Export"

    def connect_signals(self) -> None:
        ui, exporting = self.ui, self.workflow.exporting
        self._buttons = {CONVERTED: ui.imageButton, CONTOURS: ui.contoursButton, TRANSFORM: ui.registrationButton}
        for role, box, export in (
            (CONVERTED, ui.imageBox, exporting.export_image),
            (CONTOURS, ui.contoursBox, exporting.export_contours),
            (TRANSFORM, ui.registrationBox, exporting.export_registration),
        ):
            set_items(box, _FORMATS[role].get_labels())
            self.connect_click(self._buttons[role], partial(self._save_file, box, export))
        save = partial(self.choose_output_file, "Save as DICOM CT", "completed_ct", exporting.export_completed_ct)
        self.connect_click(ui.completedButton, save)

    def refresh(self) -> None:
        self.ui.completedButton.enabled = self.is_ready(CONVERTED, TRANSFORM)
        for role, button in self._buttons.items():
            button.enabled = self.is_ready(role)

    def _save_file(self, box: Any, export: Any) -> None:
        self.choose_output_file(f"Save as {box.currentText}", box.currentData, export)
