"""The nodes of the MVCT workflow, and the rules that keep each result with its own inputs."""

from collections.abc import Mapping

from igrt.errors import IgrtError
from igrt.scene.coordinates import Node, get_transform_between_nodes
from igrt.scene.state import WorkflowState
from igrt.scene.tables import add_table

MVCT, PLANNING, PLANNING_CONTOURS, REGION = "MVCT", "PlanningCT", "PlanningContours", "Region"
CONVERTED, DIFFERENCE, TRANSFORM, CONTOURS = "Converted", "Difference", "Registration", "Contours"
TABLE, QUALITY, CHECKERBOARD = "DiceTable", "QualityTable", "Checkerboard"

DOSE, DOSE_TABLE = "Dose", "DoseTable"

PLAN_ROLES = (PLANNING, PLANNING_CONTOURS, DOSE)
_RESULT_ROLES = (CONVERTED, DIFFERENCE, TRANSFORM, CONTOURS, QUALITY)
_ROLE, _SOURCE = "IGRTEnhance.Role", "IGRTEnhance.{}"
_WAS_MVCT = "IGRTEnhance.WasMVCT"
_MISSING_NODE_MESSAGES = {
    MVCT: "Load the MVCT first.",
    PLANNING: "Load the planning CT first.",
    PLANNING_CONTOURS: "Load the planning contours, or draw them on the registered planning CT.",
    DOSE: "Load the planned dose first.",
    CONVERTED: "Convert the MVCT first.",
    TRANSFORM: "Register the planning CT first.",
    CONTOURS: "Draw or propagate today's contours first.",
}


class MvctCase(WorkflowState):
    selection_count = 0
    """Increases with each change of an input."""

    def require_node(self, role: str) -> Node:
        if (node := self.get_node(role)) is None:
            raise IgrtError(_MISSING_NODE_MESSAGES[role])
        return node

    def get_best_mvct(self) -> Node:
        return self.get_node(CONVERTED) or self.require_node(MVCT)

    def select_input(self, role: str, node: Node | None) -> None:
        """Select an input, and with it the results that were computed from the selected inputs."""
        if node is self.get_node(role):
            return
        if node is not None and (role, node) in ((MVCT, self.get_node(PLANNING)), (PLANNING, self.get_node(MVCT))):
            raise IgrtError("The MVCT and the planning CT must be different volumes.")
        if role == DOSE and node is not None and node in map(self.get_node, (MVCT, PLANNING, CONVERTED)):
            raise IgrtError("The selected volume is a CT. Choose a dose in Gy.")
        if role == PLANNING_CONTOURS and node is not None and node.GetAttribute(_ROLE) == CONTOURS:
            raise IgrtError("The selected contours are treatment-day contours. Choose the contours of the planning CT.")
        self.selection_count += 1
        self._detach_from_registration(node)
        parameters = self.get_parameter_node()
        modifying = parameters.StartModify()
        try:
            for planning_role in PLAN_ROLES:
                self._detach_from_registration(self.get_node(planning_role))
            self._hide_contours()
            self.set_node(role, node)
            if role == PLANNING:
                self.set_node(PLANNING_CONTOURS, None)
                self.set_node(DOSE, None)
                self.remove_nodes(CHECKERBOARD)
            if role == MVCT:
                self.set_node(REGION, None)
                self._restore_plan(node)
            if (mvct := self.get_node(MVCT)) is not None:
                self._record_plan(mvct)
            inputs = {each: self.get_node(each) for each in (MVCT, PLANNING)}
            for result in _RESULT_ROLES:
                self.set_node(result, self._find_result(result, inputs))
            self._hide_contours()  # until the display step has checked the registration
            self.attach_plan()
        finally:
            parameters.EndModify(modifying)

    def list_mvcts(self) -> list[Node]:
        """Return the volumes that are, or were, selected as the MVCT."""
        return [node for node in self.scene.GetNodes() if node.GetAttribute(_WAS_MVCT)]

    def get_fraction_nodes(self, mvct: Node) -> dict[str, Node]:
        """Return, by role, the inputs and results that belong to one of ``list_mvcts``."""
        nodes = {MVCT: mvct} | {role: mvct.GetNodeReference(_SOURCE.format(role)) for role in PLAN_ROLES}
        nodes |= {role: self._find_result(role, nodes) for role in _RESULT_ROLES}
        return {role: node for role, node in nodes.items() if node is not None}

    def add_result(self, role: str, node: Node) -> Node:
        """Record a result of the current inputs, and remove the previous result in that role."""
        previous = self.get_node(role)
        node.SetAttribute(_ROLE, role)
        for source in _get_source_roles(role):
            node.SetNodeReferenceID(_SOURCE.format(source), self.require_node(source).GetID())
        self.set_node(role, node)
        if previous is not None:
            node.SetName(previous.GetName())
            self.scene.RemoveNode(previous)
        return node

    def ensure_table(self, role: str, name: str) -> Node:
        if (node := self.get_node(role)) is None:
            node = add_table(self.scene, name)
            if role == TABLE:
                self.set_node(role, node)
            else:
                self.add_result(role, node)
        return node

    def harden_plan_transforms(self) -> None:
        """Harden transforms that the user gave the plan, so that the registration can replace them without a jump."""
        nodes = [self.get_node(role) for role in PLAN_ROLES]
        for node in filter(None, nodes):
            if (parent := node.GetParentTransformNode()) is not None and parent.GetAttribute(_ROLE) != TRANSFORM:
                get_transform_between_nodes(node, None)  # refuses a non-linear one, which hardening would resample
                node.HardenTransform()

    def attach_plan(self) -> None:
        if (transform := self.get_node(TRANSFORM)) is not None:
            self.harden_plan_transforms()
            for node in filter(None, map(self.get_node, (*PLAN_ROLES, CHECKERBOARD))):
                node.SetAndObserveTransformNodeID(transform.GetID())

    def _hide_contours(self) -> None:
        """The contours of another fraction or patient must not be overlaid on the current images."""
        for node in filter(None, map(self.get_node, (CONTOURS, PLANNING_CONTOURS))):
            node.SetDisplayVisibility(False)

    def _detach_from_registration(self, node: Node | None) -> None:
        parent = node.GetParentTransformNode() if node is not None else None
        if node is not None and parent is not None and parent.GetAttribute(_ROLE) == TRANSFORM:
            node.SetAndObserveTransformNodeID(None)

    def _record_plan(self, mvct: Node) -> None:
        mvct.SetAttribute(_WAS_MVCT, "true")
        for role in PLAN_ROLES:
            node = self.get_node(role)
            mvct.SetNodeReferenceID(_SOURCE.format(role), node and node.GetID())

    def _restore_plan(self, mvct: Node | None) -> None:
        """An earlier MVCT returns with its own plan, since the current plan may be another patient's."""
        self.remove_nodes(CHECKERBOARD)
        if mvct is not None and mvct.GetNodeReference(_SOURCE.format(PLANNING)) is not None:
            for role in PLAN_ROLES:
                self.set_node(role, mvct.GetNodeReference(_SOURCE.format(role)))

    def _find_result(self, role: str, nodes: Mapping[str, Node | None]) -> Node | None:
        inputs = {source: nodes[source] for source in _get_source_roles(role)}
        if not all(inputs.values()):
            return None
        for node in self.scene.GetNodes():
            if node.GetAttribute(_ROLE) == role and all(
                node.GetNodeReference(_SOURCE.format(source)) is expected for source, expected in inputs.items()
            ):
                return node
        return None


def _get_source_roles(role: str) -> tuple[str, ...]:
    return (MVCT, PLANNING) if role == TRANSFORM else (MVCT,)
