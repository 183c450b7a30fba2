"""The base class of this module's panels."""

from pathlib import Path

from igrt.desktop.panel import Panel
from igrt.scene.conebeam.workflow import ConeWorkflow


class ConePanel(Panel[ConeWorkflow]):
    forms = Path(__file__).resolve().parents[1] / "Resources" / "UI" / "ProjectionInterp"
