"""4. Contour, with Slicer's own Segment Editor."""

from igrt.desktop.editor import Editor
from igrt.desktop.panel import set_items, set_note
from igrt.desktop.panel_frame import scroll_to_widget
from igrt.scene.case import MVCT, PLANNING, PLANNING_CONTOURS, TRANSFORM
from igrt.scene.steps.contouring import IMAGES, REFERENCE_WARNING
from MVCTEnhanceLib.panel import MvctPanel
from MVCTEnhanceLib.tools_panel import ToolsPanel


class ContourPanel(MvctPanel):
    form = "Contour"

    def connect_signals(self) -> None:
        ui, contouring = self.ui, self.workflow.contouring
        self.tools = ToolsPanel(self.workflow, self._is_refreshing, Editor(ui.editor, "MVCTEnhance"))
        self.connect_signal(ui.referenceBox, "clicked(bool)", self.workflow.display.request_reference)
        self.connect_click(ui.editReferenceButton, contouring.toggle_reference_editing)
        export_reference = self.workflow.exporting.export_reference
        self.connect_click(
            ui.exportReferenceButton,
            lambda: self.choose_output_file("Save the reference: .dcm or .seg.nrrd", "reference.dcm", export_reference),
        )
        self.connect_signal(ui.imageBox, "activated(int)", lambda _: contouring.select_image(ui.imageBox.currentData))
        self.connect_click(ui.drawButton, contouring.show_daily_image)
        self.connect_click(ui.segmentButton, contouring.segment_daily_image)
        self.connect_click(ui.segmentPlanButton, contouring.segment_plan)
        self.connect_click(ui.propagateButton, lambda: contouring.propagate(ui.rigidBox.checked))
        self.connect_click(ui.openButton, lambda: self.choose_file("Contours of the MVCT", contouring.open_contours))

    def refresh(self) -> None:
        ui, contouring = self.ui, self.workflow.contouring
        set_items(ui.imageBox, IMAGES, contouring.get_image_role())
        ui.imageBox.enabled = ui.drawButton.enabled = self.case.get_node(MVCT) is not None
        ui.propagateButton.enabled = self.is_ready(TRANSFORM, PLANNING_CONTOURS)
        ui.openButton.enabled = ui.segmentButton.enabled = self.is_ready(MVCT)
        ui.segmentPlanButton.enabled = self.is_ready(PLANNING)
        ui.imageBox.visible = ui.drawButton.visible = not contouring.is_editing_reference
        ui.referenceBox.checked = self.workflow.display.is_reference_requested
        ui.editReferenceButton.enabled = self.is_ready(TRANSFORM)
        ui.editReferenceButton.text = "Finish editing" if contouring.is_editing_reference else "Edit…"
        ui.exportReferenceButton.enabled = self.is_ready(PLANNING_CONTOURS)
        set_note(ui.referenceLabel, REFERENCE_WARNING if contouring.is_editing_reference else "")
        if contouring.get_edited_nodes()[0] is not None and ui.editor.isHidden():
            scroll_to_widget(self.widget)
        if self.is_visible():
            self.tools.refresh()
        else:
            self.tools.release()

    def release(self) -> None:
        self.tools.release()

    def close(self) -> None:
        self.tools.close()
