"""Progress, messages and questions. They stay in the module: Slicer logs what its dialogs show."""

import html
from pathlib import Path

import qt

from igrt.desktop.panel import Panel, set_items, set_note
from igrt.scene.base_workflow import BaseWorkflow

_ERROR_COLOURS = {False: "#b3261e", True: "#ff8a80"}
_MAX_LINES = 6


class StatusBar(Panel[BaseWorkflow]):
    forms = Path(__file__).with_name("Status")

    def connect_signals(self) -> None:
        jobs = self.workflow.jobs
        self.connect_click(self.ui.cancelButton, jobs.cancel)
        self.connect_click(self.ui.answerButton, lambda: jobs.answer_question(self.ui.optionsBox.currentIndex))

    def refresh(self) -> None:
        status, ui = self.workflow.jobs.status, self.ui
        running = status.fraction is not None
        set_note(ui.resultLabel, self.workflow.describe_result())
        set_note(ui.statusLabel, _truncate_lines(status.text))
        ui.statusLabel.toolTip = f"<p>{html.escape(status.text)}</p>".replace("\n", "<br>")
        is_dark_theme = ui.progressBar.palette.color(qt.QPalette.Window).lightness() < 128
        error_style = f"color: {_ERROR_COLOURS[is_dark_theme]}; font-weight: bold;"
        ui.statusLabel.styleSheet = error_style if status.is_error else ""
        ui.progressBar.visible = running
        ui.progressBar.value = round(100 * (status.fraction or 0))
        set_items(ui.optionsBox, {str(index): option for index, option in enumerate(status.options)})
        ui.optionsBox.visible = len(status.options) > 1
        ui.answerButton.visible = bool(status.options)
        ui.answerButton.text = status.options[0] if len(status.options) == 1 else "Use this"
        ui.cancelButton.visible = running or bool(status.options)


def _truncate_lines(text: str) -> str:
    """A long list of notes would leave no room for the panels."""
    lines = text.splitlines()
    if len(lines) <= _MAX_LINES:
        return text
    return "\n".join([*lines[: _MAX_LINES - 1], f"{len(lines) - _MAX_LINES + 1} more: point here to read them."])
