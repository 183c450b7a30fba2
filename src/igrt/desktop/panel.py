"""The base class of panels: a form, and signal connections that show errors in the status bar."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import qt
import slicer

from igrt.scene.base_workflow import BaseWorkflow
from igrt.scene.coordinates import Node

_MAX_VISIBLE_ROWS = 8
_SCROLL_BAR_HEIGHT = 22


class Panel[WorkflowType: BaseWorkflow]:
    form = ""
    forms: ClassVar[Path]
    """The prefix of the form's path, to which ``form`` and ``.ui`` are appended."""

    def __init__(self, workflow: WorkflowType, is_refreshing: Callable[[], bool]) -> None:
        """Signals are ignored while ``is_refreshing()``, since the user did not cause them."""
        self.workflow, self._is_refreshing = workflow, is_refreshing
        self.widget = slicer.util.loadUI(f"{self.forms}{self.form}.ui")
        self._table_versions: dict[str, int] = {}
        self.ui = slicer.util.childWidgetVariables(self.widget)
        self.connect_signals()

    def connect_signals(self) -> None:
        raise NotImplementedError

    def refresh(self) -> None:
        raise NotImplementedError

    def is_visible(self) -> bool:
        return True

    def release(self) -> None:
        """Release the scene and the keyboard, when the user leaves the module or replaces the scene."""

    def close(self) -> None:
        """Disconnect from the scene permanently: the module is being unloaded or reloaded."""

    def connect_signal(self, widget: Any, signal: str, action: Callable[..., object]) -> None:
        def slot(*values: object) -> None:
            if not self._is_refreshing():
                self.workflow.jobs.dismiss_error()
                with self.workflow.jobs.report_errors():
                    action(*values)
                self.workflow.on_change()

        widget.connect(signal, slot)

    def connect_click(self, button: Any, action: Callable[[], object]) -> None:
        self.connect_signal(button, "clicked()", action)

    def is_ready(self, *roles: str) -> bool:
        """Whether a job on these nodes can start."""
        return not self.workflow.jobs.is_busy and all(self.workflow.case.get_node(role) for role in roles)

    def show_table(self, view: Any, table: Node | None) -> None:
        if view.mrmlTableNode() is not table:
            view.setMRMLTableNode(table)
        view.visible = table is not None and table.GetNumberOfRows() > 0
        if table is not None and self._table_versions.get(view.objectName) != table.GetMTime():
            self._table_versions[view.objectName] = table.GetMTime()
            _fit_table(view, table.GetNumberOfRows())

    def choose_file(self, title: str, action: Callable[[Path], object]) -> None:
        if name := qt.QFileDialog.getOpenFileName(self.widget, title):
            action(Path(name))

    def choose_directory(self, title: str, action: Callable[[Path], object]) -> None:
        if name := qt.QFileDialog.getExistingDirectory(self.widget, title):
            action(Path(name))

    def choose_output_file(self, title: str, suggestion: str, action: Callable[[Path], object]) -> None:
        if name := qt.QFileDialog.getSaveFileName(self.widget, title, suggestion):
            action(Path(name))


def set_items(box: Any, items: Mapping[str, str], current: str | None = None) -> None:
    """Fill a combo box from keys to labels, unless it already has those items."""
    if [(box.itemData(index), box.itemText(index)) for index in range(box.count)] != list(items.items()):
        box.clear()
        for key, label in items.items():
            box.addItem(label, key)
    if current is not None:
        box.currentIndex = max(box.findData(current), 0)


def set_path(edit: Any, path: str) -> None:
    """Setting an unchanged path would move the cursor of a user who is typing."""
    if edit.currentPath != path:
        edit.currentPath = path


def set_note(label: Any, text: str) -> None:
    label.text, label.visible = text, bool(text)


def _fit_table(view: Any, row_count: int) -> None:
    view.resizeColumnsToContents()
    rows_height = min(row_count, _MAX_VISIBLE_ROWS) * view.verticalHeader().defaultSectionSize
    view.setFixedHeight(rows_height + view.horizontalHeader().sizeHint.height() + _SCROLL_BAR_HEIGHT)
