"""Scrolling through the projections."""

from functools import partial

from igrt.desktop.panel import set_note
from igrt.scene.conebeam.case import INTERPOLATED, MEASURED, ORIGINAL
from igrt.scene.conebeam.stacks import get_projection_count
from ProjectionInterpLib.panel import ConePanel


class ViewPanel(ConePanel):
    form = "View"

    def connect_signals(self) -> None:
        ui = self.ui
        self._buttons = {MEASURED: ui.measuredButton, INTERPOLATED: ui.doubledButton, ORIGINAL: ui.hiddenButton}
        for role, button in self._buttons.items():
            self.connect_click(button, partial(self.workflow.show_stack, role))
        self.connect_signal(ui.viewSlider, "valueChanged(int)", self.workflow.views.select_projection)

    def refresh(self) -> None:
        ui = self.ui
        workflow = self.workflow
        for role, button in self._buttons.items():
            button.enabled = workflow.case.get_node(role) is not None
        stack = workflow.get_displayed_stack()
        ui.viewSlider.enabled = stack is not None
        ui.viewSlider.maximum = get_projection_count(stack) - 1 if stack else 0
        ui.viewSlider.value = workflow.views.get_projection_index()
        set_note(ui.captionLabel, workflow.get_caption())
