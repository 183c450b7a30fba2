"""ProjectionInterp: interpolate cone-beam projections between the measured ones."""

import sys
from pathlib import Path
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
)

# Once installed, the engine is beside this file. In a checkout it is under src.
_CHECKOUT_SOURCES = Path(__file__).resolve().parents[1] / "src"
if (_CHECKOUT_SOURCES / "igrt").is_dir() and str(_CHECKOUT_SOURCES) not in sys.path:
    sys.path.insert(0, str(_CHECKOUT_SOURCES))

from igrt.desktop.widget import WorkflowWidget  # noqa: E402


class ProjectionInterp(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "Projection Interpolation"
        parent.categories = ["Radiotherapy"]
        parent.dependencies = ["Sequences", "Tables"]
        parent.contributors = ["The IGRTEnhance contributors"]
        parent.helpText = (
            "Open or simulate a cone-beam scan, interpolate a projection in each gap, and export the new scan. "
            "Evaluate holds out some of your projections, and scores each method on them. "
            "Reconstruct gives a volume for each breathing phase. "
            "Research software: not for clinical decisions."
        )
        parent.acknowledgementText = (
            "The method follows Dweek et al. The bundled model was trained on scans simulated from public CT of "
            "The Cancer Imaging Archive; its model card gives the credits."
        )


class ProjectionInterpLogic(ScriptedLoadableModuleLogic):
    """For scripts, ``workflow`` offers everything that the buttons do."""

    def __init__(self) -> None:
        # Imported here because this file is loaded at every start of Slicer.
        from igrt.desktop.installation import create_worker, install_requirements
        from igrt.scene.conebeam.workflow import ConeWorkflow

        super().__init__()
        self.workflow = ConeWorkflow(slicer.mrmlScene, self.getParameterNode, create_worker(), install_requirements)


class ProjectionInterpWidget(WorkflowWidget):
    def setup(self) -> None:
        from ProjectionInterpLib.panels import PANELS

        super().setup()
        self.show_panels(ProjectionInterpLogic(), PANELS)


class ProjectionInterpTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.test_simulated_scan()

    def test_simulated_scan(self) -> None:
        from ProjectionInterpLib.self_test import run_self_test

        slicer.mrmlScene.Clear()
        workflow = ProjectionInterpLogic().workflow
        try:
            run_self_test(workflow, self)
        finally:
            workflow.close()
