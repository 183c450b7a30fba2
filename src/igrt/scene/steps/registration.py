"""Step 3: the planning CT and its contours, moved onto the MVCT by one transform node."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from igrt.contours.registration.parameters import RigidParameters
from igrt.contours.registration.rigid import Registration
from igrt.conversion.checks import check_scan_pair
from igrt.core.geometry import Region, shift_origin, transform_points
from igrt.core.transforms import create_rigid_transform, get_transform_matrix, is_rigid
from igrt.errors import IgrtError, SafetyCheckError
from igrt.scene.case import CHECKERBOARD, MVCT, PLANNING, PLANNING_CONTOURS, REGION, TRANSFORM, MvctCase
from igrt.scene.checkerboard import add_perforated_copy
from igrt.scene.coordinates import RAS_TO_LPS, Node, get_transform_between_nodes, set_registration
from igrt.scene.jobs import OVERRIDE_LABEL
from igrt.scene.steps.base import Step
from igrt.scene.views import ViewMode
from igrt.scene.volumes import get_node_header, get_volume_centre, pull_image
from igrt.worker.jobs.fraction import Register
from igrt.worker.jobs.loading import LoadRegistration

AUTOMATIC, LOADED, MANUAL, ACCEPTED = "Automatic", "Loaded from a file", "Adjusted by hand", "Accepted by the user"
_SOURCE, _FAILURE_REASON = "IGRTEnhance.Source", "IGRTEnhance.Fault"


def apply_registration(case: MvctCase, transform: sitk.Transform, source: str, failure_reason: str = "") -> None:
    node = case.get_node(TRANSFORM)
    if node is None:
        node = case.scene.AddNewNodeByClass("vtkMRMLLinearTransformNode", case.scene.GenerateUniqueName("Plan to MVCT"))
        case.add_result(TRANSFORM, node)
    case.attach_plan()
    node.SetAttribute(_SOURCE, source)
    node.SetAttribute(_FAILURE_REASON, failure_reason)
    node.SetAndObserveTransformNodeID(case.require_node(MVCT).GetTransformNodeID())
    set_registration(node, get_transform_matrix(transform))


def get_current_registration(case: MvctCase) -> sitk.Transform:
    """Return the transform from MVCT points to planning CT points, as the scene shows them."""
    matrix = get_transform_between_nodes(case.require_node(MVCT), case.require_node(PLANNING))
    if not is_rigid(matrix):
        raise IgrtError("The planning CT is scaled or mirrored by a transform. Register it again.")
    return create_rigid_transform(matrix)


def get_validated_registration(case: MvctCase) -> sitk.Transform:
    """Return the registration. Raise IgrtError if it is poor, or is no longer the parent transform of the plan."""
    mvct, node = case.require_node(MVCT), case.require_node(TRANSFORM)
    if failure_reason := node.GetAttribute(_FAILURE_REASON):
        raise IgrtError(f"The registration is poor: {failure_reason}. Correct it in step 3.")
    planning_nodes = filter(None, (case.require_node(PLANNING), case.get_node(PLANNING_CONTOURS)))
    if (
        any(each.GetParentTransformNode() is not node for each in planning_nodes)
        or node.GetTransformNodeID() != mvct.GetTransformNodeID()
    ):
        raise IgrtError("The plan or the MVCT has been moved since the registration. Register again.")
    return get_current_registration(case)


def get_registration_method(case: MvctCase) -> str:
    """Return the method for DICOM REG export. It is unknown for a loaded registration."""
    methods = {AUTOMATIC: "automatic", MANUAL: "visual", ACCEPTED: "visual"}
    return methods.get(case.require_node(TRANSFORM).GetAttribute(_SOURCE), "")


class RegistrationStep(Step):
    def register(self, from_here: bool = False) -> None:
        """Search the whole planning CT, or with ``from_here`` only refine the current alignment."""
        mvct, planning = self.case.get_best_mvct(), self.case.require_node(PLANNING)
        self.case.harden_plan_transforms()
        job = Register(
            mvct=pull_image(mvct),
            planning=pull_image(planning),
            region=self._get_region(),
            initial=get_current_registration(self.case) if from_here else None,
            force=True,
        )
        self._start_after_check(partial(self.jobs.start_job, job, self._apply_automatic_result))

    def set_region(self, box: Node | None) -> None:
        self.case.set_node(REGION, box)

    def create_region(self) -> None:
        """Add a region of interest at the centre of the MVCT, for the user to adjust."""
        box = self.case.scene.AddNewNodeByClass(
            "vtkMRMLMarkupsROINode", self.case.scene.GenerateUniqueName("Registration region")
        )
        box.CreateDefaultDisplayNodes()
        box.SetCenter(
            transform_points(
                RAS_TO_LPS @ get_transform_between_nodes(self.case.require_node(MVCT), None),
                self._get_rotation_centre(),
            ).tolist()
        )
        box.SetSize(100, 100, 100)
        self.set_region(box)

    def open_registration(self, path: Path) -> None:
        fixed, moving = (get_node_header(self.case.require_node(role)) for role in (MVCT, PLANNING))
        job = LoadRegistration(path=path, fixed=fixed, moving=moving)
        self._start_after_check(
            lambda: self.jobs.start_job(job, lambda transform: self._apply_and_show(transform, LOADED))
        )

    def get_parameters(self) -> RigidParameters | None:
        """Return None if a scan is missing, or if the transform between the scans is not rigid."""
        try:
            return RigidParameters.from_transform(get_current_registration(self.case), self._get_rotation_centre())
        except IgrtError:
            return None

    def set_parameters(self, shift_mm: Sequence[float], turn_degrees: Sequence[float]) -> None:
        transform = RigidParameters(
            tuple(shift_mm), tuple(turn_degrees), tuple(self._get_rotation_centre().tolist())
        ).to_transform()
        self._apply_manual_result(transform)

    def translate_plan(self, world_mm: np.ndarray) -> None:
        """Move the plan by an LPS vector in world coordinates."""
        to_mvct = get_transform_between_nodes(None, self.case.require_node(MVCT))
        matrix = shift_origin(get_transform_matrix(get_current_registration(self.case)), -to_mvct[:3, :3] @ world_mm)
        self._apply_manual_result(create_rigid_transform(matrix))

    def accept_registration(self) -> None:
        apply_registration(self.case, get_current_registration(self.case), ACCEPTED)

    def get_source(self) -> str:
        return self.case.require_node(TRANSFORM).GetAttribute(_SOURCE)

    def get_failure_reason(self) -> str:
        node = self.case.get_node(TRANSFORM)
        return (node.GetAttribute(_FAILURE_REASON) or "") if node is not None else ""

    def describe_result(self) -> str:
        if self.case.get_node(TRANSFORM) is None or (parameters := self.get_parameters()) is None:
            return ""
        text = f"{self.get_source()}. {parameters.describe_motion()}"
        if failure_reason := self.get_failure_reason():
            text += f"\nThis result is poor: {failure_reason}. No Dice is given until it is corrected or accepted."
        return text

    def show_fusion(self) -> None:
        self.views.show_fusion(self.case.get_best_mvct(), self.case.require_node(PLANNING))

    def show_checkerboard(self) -> None:
        daily, planning = self.case.get_best_mvct(), self.case.require_node(PLANNING)
        if self.case.get_node(CHECKERBOARD) is None:
            self.case.set_node(CHECKERBOARD, add_perforated_copy(self.case.scene, planning))
        (node := self.case.require_node(CHECKERBOARD)).SetAndObserveTransformNodeID(planning.GetTransformNodeID())
        self.views.show_checkerboard(daily, node)

    def _start_after_check(self, start_job: Callable[[], None]) -> None:
        """Later steps need a registration, so only this step checks for mixed or swapped scans."""
        fixed, moving = (pull_image(self.case.require_node(role)) for role in (MVCT, PLANNING))
        try:
            check_scan_pair(fixed, moving)
        except SafetyCheckError as error:
            self.jobs.ask_question(str(error), [OVERRIDE_LABEL], lambda _: start_job())
        else:
            start_job()

    def _apply_manual_result(self, transform: sitk.Transform) -> None:
        """Without a good registration to start from, the user has to accept the result."""
        failure_reason = self.get_failure_reason()
        if self.case.get_node(TRANSFORM) is None:
            failure_reason = "it was set by hand, without an automatic registration"
        apply_registration(self.case, transform, MANUAL, failure_reason)
        if self.views.mode not in (ViewMode.FUSION, ViewMode.CHECKERBOARD):
            self.show_fusion()

    def _apply_automatic_result(self, result: Registration) -> None:
        self._apply_and_show(result.transform, AUTOMATIC, result.failure_reason)

    def _apply_and_show(self, transform: sitk.Transform, source: str, failure_reason: str = "") -> None:
        apply_registration(self.case, transform, source, failure_reason)
        self.show_fusion()

    def _get_rotation_centre(self) -> np.ndarray:
        return get_volume_centre(self.case.require_node(MVCT))

    def _get_region(self) -> Region | None:
        if (box := self.case.get_node(REGION)) is None:
            return None
        bounds = np.zeros(6)
        box.GetRASBounds(bounds)
        to_mvct = get_transform_between_nodes(None, self.case.require_node(MVCT)) @ RAS_TO_LPS
        points = transform_points(to_mvct, np.array(list(product(*bounds.reshape(3, 2)))))
        return tuple(np.c_[points.min(0), points.max(0)].ravel().tolist())
