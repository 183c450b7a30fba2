"""The nodes of the cone-beam workflow."""

from igrt.errors import IgrtError
from igrt.scene.coordinates import Node
from igrt.scene.state import WorkflowState

MEASURED, CHEST = "Measured", "Chest"
INTERPOLATION = INTERPOLATED, FRAMES = "Doubled", "Frames"
EVALUATION = ORIGINAL, RESTORED, DIFFERENCE, SCORES = "Original", "Restored", "Difference", "Scores"
RECONSTRUCTION = BROWSER, FILLED, UNFILLED, FILLED_PHASES, UNFILLED_PHASES, BREATHING = (
    "Browser", "Filled", "Unfilled", "FilledPhases", "UnfilledPhases", "Breathing",
)  # fmt: skip
TARGET_POINT, TARGET_CONTOURS = "TargetPoint", "TargetContours"
SUMMARY_IMAGES = ("Mip", "Average", "MidPosition")
ITV, MOTION_TABLE = "Itv", "MotionTable"
MOTION = (ITV, MOTION_TABLE, *SUMMARY_IMAGES)

PATIENT_POSITION = "PatientPosition"
"""A setting. It is empty while the position is unknown."""

_ROLES_BY_STEP = {"Open or simulate a scan": (MEASURED,), "Interpolate": INTERPOLATION, "Evaluate": EVALUATION}


class ConeCase(WorkflowState):
    def require_node(self, role: str) -> Node:
        """Return the node of ``role``, or raise an error that names the step that creates it."""
        if (node := self.get_node(role)) is None:
            step = next((step for step, roles in _ROLES_BY_STEP.items() if role in roles), "Reconstruct the phases")
            raise IgrtError(f"{step} first.")
        return node

    def remove_results(self) -> None:
        self.remove_nodes(*INTERPOLATION, *EVALUATION, *RECONSTRUCTION, *MOTION, TARGET_POINT)
        self.set_node(TARGET_CONTOURS, None)
