"""Running a workflow's steps in a module's self-test."""

from collections.abc import Callable, Mapping
from typing import Any

import slicer

from igrt.scene.base_workflow import BaseWorkflow


def run_steps(workflow: BaseWorkflow, steps: Mapping[str, Callable[[], None]], test: Any) -> None:
    for title, step in steps.items():
        test.delayDisplay(title)
        step()
        while workflow.is_active:
            workflow.poll()
            slicer.app.processEvents()
        test.assertFalse(workflow.jobs.status.is_error, workflow.jobs.status.text)
