"""A whole course."""

from functools import partial
from pathlib import Path

from igrt.dose.action_levels import read_action_levels
from MVCTEnhanceLib.panel import MvctPanel


class CoursePanel(MvctPanel):
    form = "Course"

    def connect_signals(self) -> None:
        self._levels_path: Path | None = None
        self.connect_click(self.ui.levelsButton, partial(self.choose_file, "The action levels", self._select_levels))
        self.connect_click(
            self.ui.courseButton, partial(self.choose_directory, "The patient's DICOM directory", self._process_course)
        )

    def refresh(self) -> None:
        self.ui.courseButton.enabled = self.is_ready()
        self.ui.levelsLabel.text = self._levels_path.name if self._levels_path else "The defaults"

    def _select_levels(self, path: Path) -> None:
        read_action_levels(path)
        self._levels_path = path

    def _process_course(self, patient_directory: Path) -> None:
        model = self.workflow.converting.get_model_path()
        title = "An empty directory for the results, or an earlier one to resume"
        self.choose_directory(
            title,
            lambda output_directory: self.workflow.exporting.process_course(
                patient_directory, output_directory, model, self._levels_path
            ),
        )
