"""The tools beside a Segment Editor, in step 4 and in an observer's session."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from igrt.core.hounsfield import WINDOW_PRESETS_HU
from igrt.desktop.editor import Editor
from igrt.desktop.held_key import HeldKey
from igrt.desktop.panel import set_items
from igrt.scene.workflow import Workflow
from MVCTEnhanceLib.panel import MvctPanel


class ToolsPanel(MvctPanel):
    form = "Tools"

    def __init__(self, workflow: Workflow, is_refreshing: Callable[[], bool], editor: Editor) -> None:
        self._editor = editor
        self._hide_key = HeldKey("h", workflow.display.hide_contours)
        super().__init__(workflow, is_refreshing)
        editor.add_widget_above(self.widget)

    def connect_signals(self) -> None:
        ui, editing, display = self.ui, self.workflow.editing, self.workflow.display
        for button, edit in (
            (ui.fillButton, editing.fill_slices),
            (ui.smoothButton, editing.smooth_segment),
            (ui.copyButton, editing.copy_slice),
            (ui.swapButton, editing.swap_sides),
        ):
            self.connect_click(button, partial(self._edit_segment, edit))
        self.connect_signal(ui.windowBox, "activated(int)", self._select_preset)
        self.connect_signal(ui.hideButton, "pressed()", partial(display.hide_contours, True))
        self.connect_signal(ui.hideButton, "released()", partial(display.hide_contours, False))

    def refresh(self) -> None:
        ui, display = self.ui, self.workflow.display
        segmentation, image = self.workflow.get_edited_nodes()
        self.workflow.editing.record_change = self._record_change
        self._editor.set_edited_nodes(segmentation, image)
        self._hide_key.set_enabled(segmentation is not None)
        self.widget.visible = segmentation is not None
        presets = {name: name for name in WINDOW_PRESETS_HU} | {"": "Custom"}
        set_items(ui.windowBox, presets, display.get_window_preset())
        ui.windowBox.enabled = not display.is_window_locked
        ui.windowLabel.text = "W {} L {}".format(*display.get_window_level())

    def release(self) -> None:
        self._hide_key.set_enabled(False)
        self._editor.release()

    def close(self) -> None:
        self._hide_key.set_enabled(False)
        self._editor.close()

    def _edit_segment(self, edit: Callable[[str], None]) -> None:
        edit(self._editor.get_segment_id())

    def _select_preset(self, _: int) -> None:
        if name := self.ui.windowBox.currentData:
            self.workflow.display.select_window_preset(name)

    @contextmanager
    def _record_change(self) -> Iterator[None]:
        self._editor.set_edited_nodes(*self.workflow.get_edited_nodes())
        self._editor.save_undo_state()
        yield
