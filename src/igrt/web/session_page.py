"""An observer's page, which offers only editing and submission."""

from igrt.scene.workflow import Workflow
from igrt.study.readings import Readings
from igrt.web.page import Page
from igrt.web.viewer import Viewer


class SessionPage(Page):
    def __init__(self, workflow: Workflow, viewer: Viewer, readings: Readings) -> None:
        super().__init__(workflow, viewer, [readings.study.directory])
        self._actions["submit_reading"] = workflow.session.submit_reading
        workflow.session.set_attended(False)
        workflow.session.begin_session(readings)

    def describe_state(self) -> dict[str, object]:
        session = self.workflow.session
        return super().describe_state() | {
            "session": {"caption": session.get_caption(), "outcome": session.outcome},
            "unsaved": session.has_unsaved_changes,
            "autosaved": True,
        }
