"""Keeping a region in view while a slice view is resized, until the user zooms.

Slicer resizes its views some time after a layout change, and then keeps only the height of the field of view.
"""

from collections.abc import Callable

from slicer.util import VTKObservationMixin

from igrt.scene.coordinates import Node


class FieldOfViewFitter:
    def __init__(self, slice_node: Node, on_refit: Callable[[], None]) -> None:
        """After ``on_refit``, call ``UpdateMatrices`` again: the node ignores that call during its own update."""
        self._node, self._on_refit = slice_node, on_refit
        self._observers = VTKObservationMixin()
        self.extent_mm: tuple[float, float] | None = None
        """The width and height that are kept in view. None after the user has zoomed."""
        self._dimensions: tuple[int, ...] = ()
        self._field_of_view: tuple[float, ...] = ()

    def fit_extent(self, width_mm: float, height_mm: float) -> None:
        self.release_node()
        self.extent_mm = (width_mm, height_mm)
        self._dimensions = columns, rows = self._node.GetDimensions()[:2]
        pixel_mm = max(width_mm / max(columns, 1), height_mm / max(rows, 1))
        self._field_of_view = (pixel_mm * max(columns, 1), pixel_mm * max(rows, 1))
        self._node.SetFieldOfView(*self._field_of_view, self._node.GetFieldOfView()[2])
        self._node.UpdateMatrices()
        self._observers.addObserver(self._node, "ModifiedEvent", self._handle_modification)

    def release_node(self) -> None:
        self._observers.removeObservers()
        self.extent_mm = None

    def _handle_modification(self, *_: object) -> None:
        if self.extent_mm is not None and self._node.GetDimensions()[:2] != self._dimensions:
            self.fit_extent(*self.extent_mm)
            self._on_refit()
        elif abs(self._node.GetFieldOfView()[1] - self._field_of_view[1]) > 0.01:
            self.release_node()
