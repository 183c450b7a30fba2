"""The contents of the slice views at each step. Only MRML nodes are set, so that any front end can draw them."""

from collections.abc import Callable, Sequence
from enum import Enum, auto

import numpy as np
import slicer
from slicer.util import VTKObservationMixin

from igrt.core.geometry import transform_points
from igrt.core.hounsfield import SOFT_TISSUE_WINDOW_HU
from igrt.scene.coordinates import RAS_TO_LPS, Node, convert_from_vtk, get_transform_between_nodes
from igrt.scene.field_of_view import FieldOfViewFitter
from igrt.scene.layouts import THREE_PLANES_LAYOUT, add_layouts
from igrt.scene.slice_planes import align_to_volume
from igrt.scene.volumes import get_volume_matrix, set_volume_display

ORIENTATIONS = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}
_EXTENT_MM = (260, 240)


class ViewMode(Enum):
    SIDE_BY_SIDE = auto()
    FUSION = auto()
    CHECKERBOARD = auto()
    SINGLE = auto()


class SliceViews:
    def __init__(self, scene: slicer.vtkMRMLScene) -> None:
        self._scene = scene
        self._fitters: dict[Node, FieldOfViewFitter] = {}
        self.has_stale_matrices = False
        self.on_change: Callable[[], None] = lambda: None
        self.on_show: Callable[[], None] = lambda: None
        """Called after the views were given other images."""
        self.mode: ViewMode | None = None
        self._windowed: list[Node] = []
        """The images in view that share the window."""
        self._window_observers = VTKObservationMixin()

    def show_side_by_side(self, left: Node, right: Node | None, right_window: Sequence[float] | None = None) -> None:
        """Show two linked axial views of the same position."""
        self._set_layout(slicer.vtkMRMLLayoutNode.SlicerLayoutSideBySideView)
        self._set_layers("Red", left)
        self._set_layers("Yellow", right, window=right_window)
        self._set_mode(ViewMode.SIDE_BY_SIDE, left, None if right_window else right)
        red, yellow = self._get_slice_node("Red"), self._get_slice_node("Yellow")
        if red is None or yellow is None:
            return
        red.SetOrientationToAxial()
        align_to_volume(red, left)
        yellow.GetSliceToRAS().DeepCopy(red.GetSliceToRAS())
        yellow.SetXYZOrigin(*red.GetXYZOrigin())
        # A resize keeps the height of a view that the user has zoomed.
        self._get_fitter(yellow).fit_extent(*self._get_fitter(red).extent_mm or (0, red.GetFieldOfView()[1]))

    def show_fusion(self, daily: Node, planning: Node) -> None:
        """Show ``daily`` in green and ``planning`` in magenta, which mix to grey where they agree."""
        self._show_three_planes(daily, planning)
        self._set_mode(ViewMode.FUSION, daily, planning)

    def show_checkerboard(self, daily: Node, perforated_planning: Node) -> None:
        self._show_three_planes(daily, perforated_planning)
        self.set_blend(1)
        self._set_mode(ViewMode.CHECKERBOARD, daily, perforated_planning)

    def show_volume(self, volume: Node) -> None:
        self._show_three_planes(volume, None)
        self._set_mode(ViewMode.SINGLE, volume)

    def get_window(self) -> tuple[float, float]:
        """Return the minimum and maximum HU. It is read from the scene, where Slicer's own tools change it."""
        if not self._windowed or (display := self._windowed[0].GetDisplayNode()) is None:
            return SOFT_TISSUE_WINDOW_HU
        return display.GetWindowLevelMin(), display.GetWindowLevelMax()

    def set_window(self, window: Sequence[float]) -> None:
        for display in filter(None, (volume.GetDisplayNode() for volume in self._windowed)):
            display.SetWindowLevelMinMax(*window)

    def get_blend(self) -> float:
        layers = self._list_layers()
        return layers[0].GetForegroundOpacity() if layers else 0.5

    def set_blend(self, foreground_opacity: float) -> None:
        for layers in self._list_layers():
            layers.SetForegroundOpacity(foreground_opacity)

    def centre_on_volume(self, volume: Node) -> None:
        """Centre on a voxel, since a brush between two slices would paint neither or both."""
        middle = np.array(volume.GetImageData().GetDimensions() if volume.GetImageData() else (0, 0, 0)) // 2
        index_to_ras = RAS_TO_LPS @ get_transform_between_nodes(volume, None) @ get_volume_matrix(volume)
        for node in self.get_slice_nodes():
            node.SetXYZOrigin(0, 0, 0)
            node.JumpSliceByCentering(*transform_points(index_to_ras, middle))
            self._get_fitter(node).fit_extent(*_EXTENT_MM)

    def is_shown_alone(self, volume: Node | None) -> bool:
        """Return whether the views show ``volume`` and no other image. It is true without views."""
        return volume is not None and all(
            (each.GetBackgroundVolumeID(), each.GetForegroundVolumeID()) == (volume.GetID(), None)
            for each in self._list_layers()
        )

    def get_slice_nodes(self) -> list[Node]:
        return list(filter(None, map(self._get_slice_node, ORIENTATIONS)))

    def get_displayed_point(self) -> np.ndarray | None:
        """Return the LPS world point in the middle of the red view's plane."""
        red = self._get_slice_node("Red")
        return None if red is None else (RAS_TO_LPS @ convert_from_vtk(red.GetSliceToRAS()))[:3, 3]

    def update_matrices(self) -> None:
        """Apply a field of view that was fitted during a resize."""
        if self.has_stale_matrices:
            self.has_stale_matrices = False
            for node in self.get_slice_nodes():
                node.UpdateMatrices()

    def release_views(self) -> None:
        self.mode, self._windowed = None, []
        self._window_observers.removeObservers()
        for fitter in self._fitters.values():
            fitter.release_node()

    def _invalidate_matrices(self) -> None:
        self.has_stale_matrices = True
        self.on_change()

    def _show_three_planes(self, background: Node, foreground: Node | None) -> None:
        add_layouts(self._scene)
        self._set_layout(THREE_PLANES_LAYOUT)
        for name, orientation in ORIENTATIONS.items():
            self._set_layers(name, background, foreground)
            if (node := self._get_slice_node(name)) is not None:
                node.SetOrientation(orientation)
                align_to_volume(node, background)

    def _set_mode(self, mode: ViewMode, *volumes: Node | None) -> None:
        window = self.get_window()
        self._window_observers.removeObservers()
        self.mode, self._windowed = mode, list(filter(None, volumes))
        colours = ("Green", "Magenta") if mode == ViewMode.FUSION else ("Grey", "Grey")
        for volume, colour in zip(self._windowed, colours, strict=False):
            set_volume_display(volume, window, colour)
        self._window_observers.addObserver(self._windowed[0].GetDisplayNode(), "ModifiedEvent", self._share_window)
        self.on_show()

    def _share_window(self, *_: object) -> None:
        self.set_window(self.get_window())
        self.on_change()

    def _list_layers(self) -> list[Node]:
        nodes = (self._scene.GetSingletonNode(name, "vtkMRMLSliceCompositeNode") for name in ORIENTATIONS)
        return list(filter(None, nodes))

    def _set_layers(
        self,
        view_name: str,
        background: Node | None,
        foreground: Node | None = None,
        window: Sequence[float] | None = None,
    ) -> None:
        if background is not None and window is not None:
            set_volume_display(background, window, "Grey")
        for volume in filter(None, (background, foreground)):
            volume.CreateDefaultDisplayNodes()
        if (layers := self._scene.GetSingletonNode(view_name, "vtkMRMLSliceCompositeNode")) is None:
            return
        modifying = layers.StartModify()  # each separate change would rebuild the view's image pipeline
        layers.SetBackgroundVolumeID(background.GetID() if background else None)
        layers.SetForegroundVolumeID(foreground.GetID() if foreground else None)
        layers.SetLabelVolumeID(None)
        layers.SetCompositing(layers.Alpha)  # adding would show the outside of a scan as 0 HU
        layers.SetForegroundOpacity(0.5 if foreground else 0.0)
        layers.SetLinkedControl(True)
        layers.SetHotLinkedControl(True)
        layers.EndModify(modifying)

    def _set_layout(self, layout: int) -> None:
        if (node := self._scene.GetFirstNodeByClass("vtkMRMLLayoutNode")) is not None:
            node.SetViewArrangement(layout)

    def _get_slice_node(self, name: str) -> Node | None:
        """Return None without a main window."""
        return self._scene.GetSingletonNode(name, "vtkMRMLSliceNode")

    def _get_fitter(self, slice_node: Node) -> FieldOfViewFitter:
        if slice_node not in self._fitters:
            self._fitters[slice_node] = FieldOfViewFitter(slice_node, self._invalidate_matrices)
        return self._fitters[slice_node]
