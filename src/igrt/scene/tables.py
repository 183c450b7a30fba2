"""Table nodes that show rows of text."""

from collections.abc import Sequence

import slicer
import vtk

from igrt.report.tables import Row
from igrt.scene.coordinates import Node


def add_table(scene: slicer.vtkMRMLScene, name: str) -> Node:
    node = scene.AddNewNodeByClass("vtkMRMLTableNode", scene.GenerateUniqueName(name))
    node.SetUseColumnTitleAsColumnHeader(True)
    node.SetLocked(True)
    return node


def fill_table(node: Node, rows: Sequence[Row]) -> None:
    modifying = node.StartModify()
    node.RemoveAllColumns()
    headings = list(rows[0]) if rows else []
    for heading in headings:
        column = vtk.vtkStringArray()
        column.SetName(heading)
        for row in rows:
            column.InsertNextValue(row[heading])
        node.AddColumn(column)
    node.EndModify(modifying)
