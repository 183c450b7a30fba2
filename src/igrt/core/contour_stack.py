"""A structure as the polygons of its planes, which are more precise than a mask."""

from collections.abc import Sequence
from dataclasses import dataclass

from igrt.core.contour_planes import ContourPlanes
from igrt.core.slabs import Slabs
from igrt.core.structures import Structure


@dataclass(frozen=True, eq=False)
class ContourStack:
    name: str
    planes: ContourPlanes
    slabs: Slabs
    use_xor: bool = False
    colour: Sequence[float] | None = None
    roi_type: str = ""


type Shape = ContourStack | Structure
