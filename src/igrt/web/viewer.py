"""The three slice views, which the server renders."""

from collections.abc import Callable

import numpy as np
import slicer
from trame_server import Server
from trame_slicer.core import SlicerApp
from trame_slicer.rca_view.rca_view_factory import RemoteSliceViewFactory
from trame_slicer.views import SliceView, ViewLayoutDefinition

from igrt.scene.coordinates import RAS_TO_LPS, Node
from igrt.scene.slice_planes import get_view_matrix, pan_view, zoom_view

_STREAM_OPTIONS = {"target_fps": 40, "blur_fps": 40, "interactive_quality": 90}
_MAX_VIEW_PIXELS = 360_000  # still more than one pixel for each voxel


class Viewer:
    def __init__(self, server: Server, app: SlicerApp, on_change: Callable[[], None]) -> None:
        """``on_change`` is called when a view is scrolled, zoomed or resized."""
        self._app = app
        self._layout = app.scene.AddNewNodeByClass("vtkMRMLLayoutNode")
        factory = RemoteSliceViewFactory(server, rca_encoder="jpeg", **_STREAM_OPTIONS)
        app.view_manager.register_factory(factory)
        definitions = (
            ViewLayoutDefinition.axial_view(),
            ViewLayoutDefinition.coronal_view(),
            ViewLayoutDefinition.sagittal_view(),
        )
        self.views = {definition.singleton_tag: app.view_manager.create_view(definition) for definition in definitions}
        for name, view in self.views.items():
            factory.get_factory_view(name).view_adapter.max_pixel_count = _MAX_VIEW_PIXELS
            view.render_window().SetMultiSamples(0)  # without a GPU, anti-aliasing takes most of the frame time
            # This adds the image's actor. If it followed a contour's actor, that contour would hide the image.
            view._render_manager.SetImageDataConnection(None)
            view.get_view_node().AddObserver("ModifiedEvent", lambda *_: on_change())

    def scroll_view(self, view_name: str, slice_count: int) -> None:
        view = self.views[view_name]
        offset_mm = view.get_slice_value() + slice_count * view.get_slice_step()
        logic = self._app.app_logic.GetSliceLogic(view.get_view_node())
        logic.StartSliceOffsetInteraction()  # so that linked views follow
        logic.SetSliceOffset(np.clip(offset_mm, *view.get_slice_range()))
        logic.SnapSliceOffsetToIJK()
        logic.EndSliceOffsetInteraction()

    def zoom_view(self, view_name: str, factor: float) -> None:
        for node in self._list_linked_nodes(view_name):
            zoom_view(node, factor)

    def pan_view(self, view_name: str, right_mm: float, up_mm: float) -> None:
        for node in self._list_linked_nodes(view_name):
            pan_view(node, right_mm, up_mm)

    def centre_other_views(self, view_name: str, point: list[float]) -> None:
        """Scroll the other views to the LPS ``point``."""
        for name, view in self.views.items():
            if name != view_name and not self._is_side_by_side():
                view.get_view_node().JumpSliceByOffsetting(*RAS_TO_LPS[:3, :3] @ point)
                self.scroll_view(name, 0)

    def describe_views(self) -> dict[str, object]:
        """Return the views of the scene's current layout, and render only those."""
        names = ["Red", "Yellow"] if self._is_side_by_side() else list(self.views)
        self._app.view_manager.set_current_view_ids(names)
        return {name: self._describe_view(self.views[name]) for name in names}

    def _is_side_by_side(self) -> bool:
        return self._layout.GetViewArrangement() == slicer.vtkMRMLLayoutNode.SlicerLayoutSideBySideView

    def _list_linked_nodes(self, view_name: str) -> list[Node]:
        names = ["Red", "Yellow"] if self._is_side_by_side() else [view_name]
        return [self.views[name].get_view_node() for name in names]

    def _describe_view(self, view: SliceView) -> dict[str, object]:
        """Return the labels of ``view`` by CSS class, and its plane, with which the page converts pixels to LPS."""
        volume_ids = filter(None, (view.get_background_volume_id(), view.get_foreground_volume_id()))
        volumes = list(filter(None, map(self._app.scene.GetNodeByID, volume_ids)))
        if not volumes:
            return {}
        right, up, _, centre = get_view_matrix(view.get_view_node())[:3].T
        directions = {"left": -right, "right": right, "top": up, "bottom": -up}
        labels = {edge: "LPSRAI"[np.r_[direction, -direction].argmax()] for edge, direction in directions.items()}
        first_mm, last_mm = view.get_slice_range()
        step_mm = view.get_slice_step()
        slice_number = round((view.get_slice_value() - first_mm) / step_mm) + 1
        labels["slice"] = f"{slice_number} / {round((last_mm - first_mm) / step_mm) + 1}"
        labels["title"] = " and ".join(volume.GetName() for volume in volumes)
        plane = {"centre": centre.tolist(), "right": right.tolist(), "up": up.tolist()}
        return {"labels": labels, "plane": plane | {"size": view.get_view_node().GetFieldOfView()[:2]}}
