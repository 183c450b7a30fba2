"""Projections in the slice views, which scroll through a stack together."""

from collections.abc import Sequence

import numpy as np
import slicer

from igrt.core.hounsfield import LUNG_WINDOW_HU
from igrt.scene.coordinates import Node
from igrt.scene.views import SliceViews

_SLICE_VIEW_NAMES = ("Red", "Green", "Yellow")


class ProjectionViews(SliceViews):
    def show_stack(self, stack: Node, frames: Node | None = None) -> None:
        self._set_layout(slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView)
        self._show_coronal([(stack, _compute_window(stack))])
        if (layers := self._scene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode")) is not None and frames:
            layers.SetLabelVolumeID(frames.GetID())
            layers.SetLabelOpacity(1)

    def show_comparison(self, original: Node, restored: Node, difference: Node) -> None:
        self._set_layout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
        window = _compute_window(original)
        max_difference = float(np.abs(_compute_window(difference)).max())
        self._show_coronal([(original, window), (restored, window), (difference, (-max_difference, max_difference))])

    def show_volumes(self, *volumes: Node) -> None:
        """Show one reconstruction, or two side by side."""
        layouts = slicer.vtkMRMLLayoutNode
        self._set_layout(
            layouts.SlicerLayoutSideBySideView if len(volumes) > 1 else layouts.SlicerLayoutOneUpRedSliceView
        )
        self._show_coronal([(volume, LUNG_WINDOW_HU) for volume in volumes], ("Red", "Yellow"))

    def show_point(self, ras_mm: np.ndarray) -> None:
        for view in filter(None, map(self._get_slice_node, _SLICE_VIEW_NAMES)):
            view.JumpSliceByOffsetting(*ras_mm)

    def get_red_slice_node(self) -> Node | None:
        return self._get_slice_node("Red")

    def get_displayed_node(self) -> Node | None:
        layers = self._scene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode")
        node_id = layers and layers.GetBackgroundVolumeID()
        return self._scene.GetNodeByID(node_id) if node_id else None

    def get_projection_index(self) -> int:
        """Return the index of the projection in the red slice view."""
        slice_node = self.get_red_slice_node()
        return 0 if slice_node is None else round(slice_node.GetSliceToRAS().GetElement(1, 3))

    def select_projection(self, index: int) -> None:
        for view in filter(None, map(self._get_slice_node, _SLICE_VIEW_NAMES)):
            view.JumpSliceByOffsetting(0, index, 0)

    def _show_coronal(
        self, volumes_and_windows: Sequence[tuple[Node, Sequence[float]]], names: Sequence[str] = _SLICE_VIEW_NAMES
    ) -> None:
        bounds = np.zeros(6)
        volumes_and_windows[0][0].GetRASBounds(bounds)
        (left, right), _, (low, high) = bounds.reshape(3, 2)
        for name, (stack, window) in zip(names, volumes_and_windows, strict=False):
            self._set_layers(name, stack, window=window)
            if (view := self._get_slice_node(name)) is not None:
                view.SetOrientationToCoronal()
                view.SetXYZOrigin(0, 0, 0)
                view.JumpSliceByCentering((left + right) / 2, 0, (low + high) / 2)
                self._get_fitter(view).fit_extent(1.04 * (right - left), 1.04 * (high - low))


def _compute_window(stack: Node) -> tuple[float, float]:
    projections = slicer.util.arrayFromVolume(stack)
    low, high = np.percentile(projections[:: len(projections) // 12 + 1, ::3, ::3], (0.2, 99.8))
    return float(low), float(high)
