"""4. Reconstruct."""

from functools import partial
from pathlib import Path

from igrt.core.hounsfield import WATER_PER_MM
from igrt.core.options import DEFAULT_VOXEL_MM, Binning, PatientPosition, PhaseMethod
from igrt.desktop.panel import set_items
from igrt.pipelines.reconstruction import ReconstructionOptions
from igrt.scene.conebeam.case import BROWSER, FILLED, MEASURED, PATIENT_POSITION
from ProjectionInterpLib.panel import ConePanel


class ReconstructPanel(ConePanel):
    form = "Reconstruct"

    def connect_signals(self) -> None:
        ui = self.ui
        step = self.workflow.reconstructing
        set_items(ui.methodBox, PhaseMethod.get_labels())
        set_items(ui.binningBox, Binning.get_labels())
        self.connect_signal(
            ui.positionBox,
            "activated(int)",
            lambda _: step.case.set_setting(PATIENT_POSITION, ui.positionBox.currentData),
        )
        ui.voxelSpin.value = DEFAULT_VOXEL_MM
        ui.waterSpin.value = WATER_PER_MM
        self.connect_click(ui.reconstructButton, self._reconstruct)
        self.connect_click(ui.traceButton, partial(self.choose_file, "A breathing trace", self._reconstruct))
        self.connect_click(ui.showButton, step.show_volumes)
        self.connect_signal(ui.playBox, "clicked(bool)", step.set_playing)
        self.connect_signal(ui.phaseSlider, "valueChanged(int)", step.select_phase)
        self.connect_click(
            ui.exportButton, partial(self.choose_directory, "An empty directory for the phases", step.export_phases)
        )

    def refresh(self) -> None:
        ui = self.ui
        case = self.workflow.case
        browser = case.get_node(BROWSER)
        positions = {"": "Unknown: no side is named"} | PatientPosition.get_labels()
        set_items(ui.positionBox, positions, case.get_setting(PATIENT_POSITION))
        ui.reconstructButton.enabled = ui.traceButton.enabled = self.is_ready(MEASURED)
        ui.showButton.enabled = case.get_node(FILLED) is not None
        ui.exportButton.enabled = self.is_ready(BROWSER)
        ui.playBox.enabled = ui.phaseSlider.enabled = browser is not None
        ui.playBox.checked = bool(browser and browser.GetPlaybackActive())
        ui.phaseSlider.maximum = max(self.workflow.reconstructing.get_phase_count() - 1, 0)
        ui.phaseSlider.value = browser.GetSelectedItemNumber() if browser else 0
        ui.phaseLabel.text = f"Phase {ui.phaseSlider.value}"

    def _reconstruct(self, trace_path: Path | None = None) -> None:
        ui = self.ui
        method = ui.methodBox.currentData
        options = ReconstructionOptions(
            phase_count=ui.phasesSpin.value,
            spacing_mm=ui.voxelSpin.value,
            water_per_mm=ui.waterSpin.value,
            method=method,
            binning=ui.binningBox.currentData,
            trace_path=trace_path,
            planning_path=Path(ui.planningPath.currentPath) if ui.planningPath.currentPath else None,
            model_path=self.workflow.get_model_path() if method == PhaseMethod.LEARNED else None,
        )
        self.workflow.reconstructing.reconstruct(options)
