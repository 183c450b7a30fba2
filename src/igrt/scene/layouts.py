"""A layout with a large axial view, for contouring. Slicer's own give a quarter of the space to an unused 3D view."""

import slicer

THREE_PLANES_LAYOUT = 7411
"""Saved scenes store this ID."""

_VIEW = """<view class="vtkMRMLSliceNode" singletontag="{}">
  <property name="orientation" action="default">{}</property>
</view>"""
_DESCRIPTION = f"""<layout type="horizontal" split="true">
  <item splitSize="660">{_VIEW.format("Red", "Axial")}</item>
  <item splitSize="340"><layout type="vertical">
    <item>{_VIEW.format("Green", "Coronal")}</item>
    <item>{_VIEW.format("Yellow", "Sagittal")}</item>
  </layout></item>
</layout>"""


def add_layouts(scene: slicer.vtkMRMLScene) -> None:
    node = scene.GetFirstNodeByClass("vtkMRMLLayoutNode")
    if node is not None and not node.IsLayoutDescription(THREE_PLANES_LAYOUT):
        node.AddLayoutDescription(THREE_PLANES_LAYOUT, _DESCRIPTION)
