"""The base class of this module's panels."""

from pathlib import Path

from igrt.desktop.panel import Panel
from igrt.scene.case import MvctCase
from igrt.scene.workflow import Workflow


class MvctPanel(Panel[Workflow]):
    forms = Path(__file__).resolve().parents[1] / "Resources" / "UI" / "MVCTEnhance"

    @property
    def case(self) -> MvctCase:
        return self.workflow.case

    def is_visible(self) -> bool:
        """A blinded session hides everything else."""
        return self.workflow.session.readings is None
