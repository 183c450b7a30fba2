"""An observer's blinded session. While it runs, this is the only panel."""

from igrt.desktop.editor import Editor
from MVCTEnhanceLib.panel import MvctPanel
from MVCTEnhanceLib.tools_panel import ToolsPanel


class SessionPanel(MvctPanel):
    form = "Session"

    def connect_signals(self) -> None:
        self.tools = ToolsPanel(self.workflow, self._is_refreshing, Editor(self.ui.editor, "MVCTEnhanceSession"))
        self.connect_click(self.ui.submitButton, self.workflow.session.submit_reading)
        self.connect_click(self.ui.endButton, self.workflow.session.end_session)

    def is_visible(self) -> bool:
        return not super().is_visible()

    def refresh(self) -> None:
        session = self.workflow.session
        self.ui.captionLabel.text = session.get_caption()
        self.ui.savedLabel.text = "Saving…" if session.has_unsaved_changes else "Saved"
        if self.is_visible():
            self.tools.refresh()
        else:
            self.tools.release()

    def release(self) -> None:
        self.tools.release()

    def close(self) -> None:
        self.tools.close()
