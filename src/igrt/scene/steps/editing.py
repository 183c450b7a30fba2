"""The drawing tools, for whichever contours are being edited: today's, the reference, or an observer's."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np

from igrt.contours.editing import (
    SlicePlane,
    combine_structures,
    copy_nearest_slice,
    fill_between_slices,
    smooth_structure,
)
from igrt.core.geometry import transform_points
from igrt.core.organs import DEFAULT_STRUCTURES, get_match_key
from igrt.core.origin import mark_edited
from igrt.core.structures import Structure
from igrt.errors import IgrtError
from igrt.io.label_maps import ORIGIN_TAG
from igrt.scene.coordinates import Node, get_transform_between_nodes
from igrt.scene.segmentations import get_segment_names, pull_structures, set_segment_voxels
from igrt.scene.slice_planes import get_view_matrix
from igrt.scene.steps.base import Step
from igrt.scene.volumes import get_volume_matrix, get_volume_size


@dataclass
class EditingStep(Step):
    get_edited_nodes: Callable[[], tuple[Node | None, Node | None]]
    """Returns the segmentation and its image."""
    record_change: Callable[[], AbstractContextManager[object]] = nullcontext
    """Surrounds each change, so that the front end can undo it."""

    def paint_stroke(self, segment_id: str, view: str, points: np.ndarray, diameter_mm: float, erase: bool) -> None:
        """Paint along the LPS world ``points``, on the slice that ``view`` shows."""
        plane = self._get_plane(view)
        patch = plane.rasterise_stroke(self._to_local(points), diameter_mm)
        self._change_segment(segment_id, lambda structure: combine_structures(structure, patch, plane.lattice, erase))

    def fill_outline(self, segment_id: str, view: str, points: np.ndarray) -> None:
        """Add the polygon through the LPS world ``points`` to the slice that ``view`` shows."""
        plane = self._get_plane(view)
        patch = plane.rasterise_outline(self._to_local(points))
        self._change_segment(segment_id, lambda structure: combine_structures(structure, patch, plane.lattice))

    def copy_slice(self, segment_id: str, view: str = "Red") -> None:
        self._change_segment(segment_id, lambda structure: copy_nearest_slice(structure, self._get_plane(view)))

    def fill_slices(self, segment_id: str) -> None:
        self._change_segment(segment_id, fill_between_slices)

    def smooth_segment(self, segment_id: str) -> None:
        self._change_segment(segment_id, smooth_structure)

    def swap_sides(self, segment_id: str) -> None:
        """Exchange the contours of a paired organ's two sides. For an unpaired organ, exchange the parotids."""
        node, _ = self._require_nodes()
        names = {key: get_match_key(name) for key, name in get_segment_names(node).items()}
        name = names.get(segment_id, "")
        pair = (f"{name[:-1]}L", f"{name[:-1]}R") if name.endswith(("_L", "_R")) else DEFAULT_STRUCTURES
        keys = [key for key, name in names.items() if name in pair]
        if len(keys) != len(pair):
            raise IgrtError(f"Swapping needs one {pair[0]} and one {pair[1]}.")
        structures = pull_structures(node, keys[::-1]).structures
        with self.record_change():
            for key, structure in zip(keys, structures, strict=True):
                set_segment_voxels(node, key, structure, structure.matrix)
                node.GetSegmentation().GetSegment(key).SetTag(ORIGIN_TAG, mark_edited(structure.origin))

    def _change_segment(self, segment_id: str, change: Callable[[Structure], Structure]) -> None:
        (node, image), lattice = self._require_nodes(), self._get_lattice()
        if segment_id not in get_segment_names(node):
            raise IgrtError("Select a structure first.")
        before = pull_structures(node, [segment_id]).structures[0].resample_to_lattice(lattice)
        after = change(before).clip_to_scan(np.linalg.inv(lattice), get_volume_size(image).tolist())
        if not np.array_equal(before.voxels, after.voxels) or before.get_box(lattice) != after.get_box(lattice):
            with self.record_change():
                set_segment_voxels(node, segment_id, after, lattice)

    def _require_nodes(self) -> tuple[Node, Node]:
        node, image = self.get_edited_nodes()
        if node is None or image is None:
            raise IgrtError("There are no contours to edit. Start them in step 4.")
        return node, image

    def _get_lattice(self) -> np.ndarray:
        """Return the image's grid in the coordinates of the segmentation."""
        node, image = self._require_nodes()
        return get_transform_between_nodes(image, node) @ get_volume_matrix(image)

    def _to_local(self, points: np.ndarray) -> np.ndarray:
        return transform_points(get_transform_between_nodes(None, self._require_nodes()[0]), points)

    def _get_plane(self, view: str) -> SlicePlane:
        node, image = self._require_nodes()
        slice_node = self.case.scene.GetSingletonNode(view, "vtkMRMLSliceNode")
        matrix = get_transform_between_nodes(None, node) @ get_view_matrix(slice_node)
        return SlicePlane.from_view(self._get_lattice(), get_volume_size(image), matrix[:3, 3], matrix[:3, 2])
