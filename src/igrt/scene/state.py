"""A workflow's nodes and settings, kept in its module's parameter node so that they are saved with the scene."""

from collections.abc import Callable

import slicer

from igrt.scene.coordinates import Node


class WorkflowState:
    def __init__(self, scene: slicer.vtkMRMLScene, get_parameter_node: Callable[[], Node]) -> None:
        """The parameter node is not cached, since closing or importing a scene may replace it."""
        self.scene, self.get_parameter_node = scene, get_parameter_node

    def get_node(self, role: str) -> Node | None:
        return self.get_parameter_node().GetNodeReference(role)

    def get_setting(self, name: str, default: str = "") -> str:
        return self.get_parameter_node().GetParameter(name) or default

    def set_setting(self, name: str, value: str) -> None:
        self.get_parameter_node().SetParameter(name, value)

    def remove_nodes(self, *roles: str) -> None:
        for role in roles:
            if (node := self.get_node(role)) is not None:
                self.scene.RemoveNode(node)

    def set_node(self, role: str, node: Node | None) -> None:
        self.get_parameter_node().SetNodeReferenceID(role, node.GetID() if node is not None else None)
