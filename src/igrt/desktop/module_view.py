"""The module's panels and status bar, and the timer that polls the workflow and refreshes them."""

from collections.abc import Sequence
from typing import Any

import qt
import slicer
from slicer.util import VTKObservationMixin

from igrt.desktop.panel import Panel
from igrt.desktop.panel_frame import PanelFrame
from igrt.desktop.status_bar import StatusBar
from igrt.scene.base_workflow import BaseWorkflow

_POLL_INTERVAL_MS = 5


class ModuleView:
    def __init__(self, workflow: BaseWorkflow, panel_classes: Sequence[type[Panel]], parent: Any, layout: Any) -> None:
        self._workflow = workflow
        self._is_entered = self._is_refreshing = self._is_stale = False
        self.status = StatusBar(workflow, lambda: self._is_refreshing)
        self.panels = {each.form: each(workflow, lambda: self._is_refreshing) for each in panel_classes}
        for panel in self.panels.values():
            layout.addWidget(panel.widget)
        layout.addWidget(self.status.widget)
        layout.addStretch(1)
        self._frame = PanelFrame(parent, self.status.widget)

        self._timer = qt.QTimer()
        self._timer.interval = _POLL_INTERVAL_MS
        self._timer.connect("timeout()", self._poll_workflow)
        workflow.on_change = self._schedule_refresh
        self._observers = VTKObservationMixin()
        for event in (slicer.mrmlScene.StartCloseEvent, slicer.mrmlScene.StartImportEvent):
            self._observers.addObserver(slicer.mrmlScene, event, self._release_panels)
        self._schedule_refresh()

    def set_entered(self, is_entered: bool) -> None:
        self._is_entered = is_entered
        if is_entered:
            self._frame.enter_module()
            self._refresh_panels()
        else:
            self._frame.exit_module()
            self._release_panels()

    def close(self) -> None:
        self._timer.stop()
        self._frame.exit_module()
        for panel in self.panels.values():
            panel.close()
        self._observers.removeObservers()
        self._workflow.close()

    def _schedule_refresh(self) -> None:
        """Changes come from inside scene events, where the scene must not be modified, so the refresh is deferred."""
        self._is_stale = True
        if not self._timer.active:
            self._timer.start()

    def _poll_workflow(self) -> None:
        if slicer.mrmlScene.IsBatchProcessing():
            return
        try:
            if self._is_stale:  # in a separate call, so that the window handles input in between
                self._refresh_panels()
            else:
                self._workflow.poll()
        finally:
            if not self._workflow.is_active and not self._is_stale:
                self._timer.stop()

    def _refresh_panels(self) -> None:
        self._is_stale, self._is_refreshing = False, True
        try:
            for panel in self.panels.values():
                panel.widget.visible = panel.is_visible()
            if self._is_entered:
                for panel in (self.status, *self.panels.values()):
                    panel.refresh()
        finally:
            self._is_refreshing = False

    def _release_panels(self, *_: object) -> None:
        for panel in self.panels.values():
            panel.release()
