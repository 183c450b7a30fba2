"""The in-application self-test: the whole job on the demo patient, whose answer is known."""

from typing import Any

from igrt.desktop.self_test import run_steps
from igrt.scene.workflow import Workflow


def run_self_test(workflow: Workflow, test: Any) -> None:
    steps = {
        "Building the demo patient": workflow.loading.open_demo,
        "Converting": workflow.converting.convert,
        "Registering": workflow.registering.register,
        "Propagating the contours": workflow.contouring.propagate,
    }
    run_steps(workflow, steps, test)

    parameters = workflow.registering.get_parameters()
    assert parameters is not None
    for measured, simulated in zip(parameters.shift_mm, (4, -3, 6), strict=True):
        test.assertAlmostEqual(measured, simulated, delta=0.5)
    scores = workflow.evaluating.compute_scores()
    test.assertEqual([score.structure for score in scores], ["Parotid_L", "Parotid_R"])
    for score in scores:
        test.assertAlmostEqual(score.dice, 0.81, delta=0.04)
        test.assertAlmostEqual(score.medial_shift_mm, 3, delta=0.7)
    test.delayDisplay("Test passed")
