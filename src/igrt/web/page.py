"""The actions and the state that every page has: the views and the drawing tools."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from igrt.core.hounsfield import WINDOW_PRESETS_HU
from igrt.errors import IgrtError
from igrt.scene.history import EditHistory
from igrt.scene.segmentations import get_segment_names
from igrt.scene.workflow import Workflow
from igrt.web.viewer import Viewer

_BRUSH_RANGE_MM = (1, 40)
_NAVIGATION_ACTIONS = ("scroll_view", "zoom_view", "pan_view", "hide_contours")


class Page:
    def __init__(self, workflow: Workflow, viewer: Viewer, private_directories: Sequence[Path]) -> None:
        """Messages show paths relative to ``private_directories``."""
        self.workflow = workflow
        self.viewer = viewer
        self._private_directories = private_directories
        self._revision = 0
        editing, display, history = workflow.editing, workflow.display, EditHistory(workflow.editing)
        editing.record_change = history.record_change
        self._actions: dict[str, Callable[..., object]] = {
            "paint": partial(self._edit_segment, partial(self._paint_stroke, False)),
            "erase": partial(self._edit_segment, partial(self._paint_stroke, True)),
            "draw": partial(self._edit_segment, self._fill_outline),
            "copy_slice": partial(self._edit_segment, editing.copy_slice),
            "fill_slices": partial(self._edit_segment, editing.fill_slices),
            "smooth_segment": partial(self._edit_segment, editing.smooth_segment),
            "swap_sides": partial(self._edit_segment, editing.swap_sides),
            "undo": history.undo,
            "redo": history.redo,
            "scroll_view": viewer.scroll_view,
            "zoom_view": viewer.zoom_view,
            "pan_view": viewer.pan_view,
            "centre_other_views": viewer.centre_other_views,
            "set_window_level": display.set_window_level,
            "select_window_preset": display.select_window_preset,
            "hide_contours": display.hide_contours,
            "answer_question": workflow.jobs.answer_question,
            "cancel": workflow.jobs.cancel,
        }

    def run_actions(self, actions: list[list[Any]]) -> int:
        """Run each ``[name, *arguments]``, and return the revision of the first state that includes their effects."""
        if any(name not in _NAVIGATION_ACTIONS for name, *_ in actions):
            self.workflow.jobs.dismiss_error()
        for name, *arguments in actions:
            with self.workflow.jobs.report_errors():
                if name not in self._actions:
                    raise IgrtError(f"The action {name!r} is not available on this page.")
                self._actions[name](*arguments)
        self._revision += 1
        self.workflow.on_change()
        return self._revision

    def set_connected(self, is_connected: bool) -> None:
        """Call it when the first window opens, and when the last one closes."""
        self.workflow.display.hide_contours(False)
        self.workflow.session.set_attended(is_connected)

    def describe_state(self) -> dict[str, object]:
        """Return the state that the templates read as ``ui``."""
        workflow, status = self.workflow, self.workflow.jobs.status
        segmentation, _ = workflow.get_edited_nodes()
        display = workflow.display
        return {
            "status": vars(status) | {"text": self._shorten_paths(status.text), "options": list(status.options)},
            "revision": self._revision,
            "active": workflow.is_active,
            "views": self.viewer.describe_views(),
            "legend": [vars(entry) for entry in display.list_legend()],
            "window": {
                "values": display.get_window_level(),
                "preset": display.get_window_preset(),
                "presets": list(WINDOW_PRESETS_HU),
                "locked": display.is_window_locked,
            },
            "segmentation": segmentation and segmentation.GetID(),
            "segments": [
                {"name": name, "colour": segmentation.GetSegmentation().GetSegment(key).GetColor()}
                for key, name in (get_segment_names(segmentation).items() if segmentation else ())
                if segmentation
            ],
        }

    def _shorten_paths(self, text: str) -> str:
        for directory in self._private_directories:
            # Uploads are stored under random and numbered directories.
            pattern = re.escape(str(directory)) + r"(?:[/\\](?:tmp|igrt-)\w{8}(?:[/\\]\d+(?=[/\\]))?)?([/\\])?"
            text = re.sub(pattern, lambda match: "" if match[1] else "The directory", text)
        return text

    def _edit_segment(self, edit: Callable[..., None], node_id: str | None, index: int, *arguments: object) -> None:
        """``node_id`` is the segmentation that the page showed, which another window may have replaced since."""
        segmentation, _ = self.workflow.get_edited_nodes()
        if segmentation is None or node_id not in (None, segmentation.GetID()):
            raise IgrtError("The edit was not applied, because its contours are no longer shown.")
        edit(dict(enumerate(get_segment_names(segmentation))).get(index, ""), *arguments)

    def _paint_stroke(self, erase: bool, segment_id: str, view: str, points: list, diameter_mm: float) -> None:
        diameter_mm = float(np.clip(diameter_mm, *_BRUSH_RANGE_MM))
        self.workflow.editing.paint_stroke(segment_id, view, np.array(points), diameter_mm, erase)

    def _fill_outline(self, segment_id: str, view: str, points: list) -> None:
        self.workflow.editing.fill_outline(segment_id, view, np.array(points))
