"""Adjustments to Slicer's side panel, which keep a module usable on a small screen."""

from typing import Any

import qt
import slicer

_MIN_HEIGHT_FOR_DATA_PROBE = 1000  # pixels; the Data Probe takes 200 of them


class PanelFrame:
    def __init__(self, module_widget: Any, footer: Any) -> None:
        self._module_widget, self._footer = module_widget, footer
        self._collapsed_data_probe: Any = None

    def enter_module(self) -> None:
        """Show the footer below the scroll area, where progress, questions and errors cannot be scrolled away."""
        if (scroll_area := find_scroll_area(self._module_widget)) is not None:
            scroll_area.parent().layout().addWidget(self._footer)
        self._footer.visible = True
        window = slicer.util.mainWindow()
        if window is not None and window.height < _MIN_HEIGHT_FOR_DATA_PROBE:
            data_probe = window.findChild("QWidget", "DataProbeCollapsibleWidget")
            if data_probe is not None and not data_probe.collapsed:
                data_probe.collapsed, self._collapsed_data_probe = True, data_probe

    def exit_module(self) -> None:
        self._footer.visible = False
        if self._collapsed_data_probe is not None:
            self._collapsed_data_probe.collapsed, self._collapsed_data_probe = False, None


def find_scroll_area(widget: Any) -> Any:
    """Return None for a module that is shown outside the main window."""
    while widget is not None and not widget.inherits("QScrollArea"):
        widget = widget.parent()
    return widget


def scroll_to_widget(widget: Any) -> None:
    """Scroll until ``widget`` is at the top, after Qt has updated the layout."""

    def scroll() -> None:
        if (scroll_area := find_scroll_area(widget)) is not None:
            scroll_area.verticalScrollBar().value = widget.mapTo(scroll_area.widget(), qt.QPoint(0, 0)).y()

    qt.QTimer.singleShot(100, scroll)
