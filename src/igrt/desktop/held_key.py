"""A key that acts while it is held in a slice view. Qt's shortcuts do not report a release."""

from collections.abc import Callable
from typing import Any

import slicer
from slicer.util import VTKObservationMixin


class HeldKey:
    def __init__(self, key: str, set_held: Callable[[bool], None]) -> None:
        self._key, self._set_held = key, set_held
        self._observers = VTKObservationMixin()
        self._is_enabled = False

    def set_enabled(self, is_enabled: bool) -> None:
        if is_enabled == self._is_enabled:
            return
        self._is_enabled = is_enabled
        self._observers.removeObservers()
        if is_enabled and (layout_manager := slicer.app.layoutManager()) is not None:
            for name in layout_manager.sliceViewNames():
                interactor = layout_manager.sliceWidget(name).sliceView().interactorStyle().GetInteractor()
                for event in ("KeyPressEvent", "KeyReleaseEvent", "LeaveEvent"):
                    self._observers.addObserver(interactor, event, self._handle_event)

    def _handle_event(self, interactor: Any, event: str) -> None:
        if event == "LeaveEvent" or (interactor.GetKeySym() or "").lower() == self._key:
            self._set_held(event == "KeyPressEvent")
