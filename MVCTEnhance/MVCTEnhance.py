"""MVCTEnhance: convert a treatment-day MVCT, contour it, and get Dice against the planning CT."""

import sys
from pathlib import Path
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
)

# Once installed, the engine lies beside this file. In a checkout it is under src.
_CHECKOUT_SOURCES = Path(__file__).resolve().parents[1] / "src"
if (_CHECKOUT_SOURCES / "igrt").is_dir() and str(_CHECKOUT_SOURCES) not in sys.path:
    sys.path.insert(0, str(_CHECKOUT_SOURCES))

from igrt.desktop.widget import WorkflowWidget, add_layouts_at_startup  # noqa: E402


class MVCTEnhance(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "MVCT Enhance"
        parent.categories = ["Radiotherapy"]
        parent.dependencies = ["Markups", "SegmentEditor", "Segmentations", "Tables"]
        parent.contributors = ["The IGRTEnhance contributors"]
        parent.helpText = (
            "Work from top to bottom: load an MVCT and its planning CT, convert the MVCT to a kVCT-like image, "
            "register, contour the parotids, and read Dice against the plan. "
            "Research software: not for clinical decisions, and not validated for dose."
        )
        parent.acknowledgementText = (
            "The workflow follows Ozaki et al. The bundled model was trained on MVCT simulated from public CT of the "
            "Visible Human Project and The Cancer Imaging Archive; its model card gives the credits."
        )
        add_layouts_at_startup()


class MVCTEnhanceLogic(ScriptedLoadableModuleLogic):
    """For scripts, ``workflow`` offers everything that the buttons do."""

    def __init__(self) -> None:
        # Imported here because this file is loaded at every start of Slicer.
        from igrt.desktop.installation import create_worker, install_requirements
        from igrt.scene.workflow import Workflow

        super().__init__()
        self.workflow = Workflow(slicer.mrmlScene, self.getParameterNode, create_worker(), install_requirements)


class MVCTEnhanceWidget(WorkflowWidget):
    def setup(self) -> None:
        from MVCTEnhanceLib.panels import PANELS

        super().setup()
        self.show_panels(MVCTEnhanceLogic(), PANELS)


class MVCTEnhanceTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.test_demo_patient()

    def test_demo_patient(self) -> None:
        from MVCTEnhanceLib.self_test import run_self_test

        slicer.mrmlScene.Clear()
        workflow = MVCTEnhanceLogic().workflow
        try:
            run_self_test(workflow, self)
        finally:
            workflow.close()
