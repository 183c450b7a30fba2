"""The in-application self-test: the whole workflow on a simulated scan."""

from typing import Any

import numpy as np
import slicer

from igrt.desktop.self_test import run_steps
from igrt.scene.conebeam.case import INTERPOLATED, MEASURED, SCORES
from igrt.scene.conebeam.workflow import ConeWorkflow


def run_self_test(workflow: ConeWorkflow, test: Any) -> None:
    steps = {
        "Simulating a scan": lambda: workflow.simulate_scan("sparse"),
        "Interpolating": workflow.interpolate,
        "Evaluating": workflow.evaluate,
    }
    run_steps(workflow, steps, test)

    measured, interpolated = (
        slicer.util.arrayFromVolume(workflow.case.get_node(role)) for role in (MEASURED, INTERPOLATED)
    )
    test.assertEqual(len(interpolated), 2 * len(measured))
    test.assertTrue(np.array_equal(interpolated[::2], measured))
    scores = workflow.case.get_node(SCORES)
    assert scores is not None
    gain_db = scores.GetCellText(scores.GetNumberOfRows() - 1, scores.GetColumnIndex("Over linear, dB"))
    test.assertGreater(float(gain_db), 2)
    test.delayDisplay("Test passed")
