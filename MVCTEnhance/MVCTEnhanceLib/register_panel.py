"""3. Register."""

from functools import partial

import slicer

from igrt.desktop.panel import set_note
from igrt.scene.case import MVCT, PLANNING, REGION, TRANSFORM
from igrt.scene.views import ViewMode
from MVCTEnhanceLib.panel import MvctPanel


class RegisterPanel(MvctPanel):
    form = "Register"

    def connect_signals(self) -> None:
        ui, registering, views = self.ui, self.workflow.registering, self.workflow.views
        self._spins = (ui.leftSpin, ui.backSpin, ui.headSpin, ui.pitchSpin, ui.yawSpin, ui.rollSpin)
        self.connect_click(ui.registerButton, registering.register)
        self.connect_click(ui.fusionButton, registering.show_fusion)
        self.connect_click(ui.checkerboardButton, registering.show_checkerboard)
        self.connect_signal(ui.blendSlider, "valueChanged(int)", lambda value: views.set_blend(value / 100))
        self.connect_click(ui.refineButton, lambda: registering.register(from_here=True))
        self.connect_click(ui.acceptButton, registering.accept_registration)
        self.connect_click(
            ui.loadButton, partial(self.choose_file, "A DICOM REG or .tfm file", registering.open_registration)
        )
        ui.regionSelector.setMRMLScene(slicer.mrmlScene)
        self.connect_signal(ui.regionSelector, "nodeActivated(vtkMRMLNode*)", registering.set_region)
        self.connect_click(ui.newRegionButton, registering.create_region)
        for spin in self._spins:
            self.connect_signal(spin, "valueChanged(double)", self._apply_spin_values)

    def refresh(self) -> None:
        ui, registering = self.ui, self.workflow.registering
        for widget in (ui.registerButton, ui.fusionButton, ui.checkerboardButton, ui.correctionsGroup):
            widget.enabled = self.is_ready(MVCT, PLANNING)
        ui.blendSlider.visible = self.workflow.views.mode == ViewMode.FUSION
        ui.blendSlider.value = round(100 * self.workflow.views.get_blend())
        ui.refineButton.enabled = self.is_ready(TRANSFORM)
        ui.acceptButton.visible = bool(registering.get_failure_reason())
        ui.regionSelector.setCurrentNode(self.case.get_node(REGION))
        set_note(ui.resultLabel, registering.describe_result())
        parameters = registering.get_parameters()
        values = [*parameters.shift_mm, *parameters.turn_degrees] if parameters else [0] * len(self._spins)
        for spin, value in zip(self._spins, values, strict=True):
            if abs(spin.value - value) > 0.006:  # setting it anyway would interrupt typing
                spin.value = value

    def _apply_spin_values(self, _: float) -> None:
        values = [spin.value for spin in self._spins]
        self.workflow.registering.set_parameters(values[:3], values[3:])
