"""Conversion between segmentation nodes and structures, in the node's local coordinates."""

import zlib
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from igrt.core.geometry import shift_origin
from igrt.core.header import get_identity_fields
from igrt.core.organs import DEFAULT_STRUCTURES, get_match_key
from igrt.core.origin import Origin, is_automatic, mark_edited
from igrt.core.structures import PALETTE, Structure, StructureSet
from igrt.errors import IgrtError
from igrt.io.label_maps import ORIGIN_TAG, ROI_TYPE_TAG
from igrt.scene.coordinates import RAS_TO_LPS, Node, convert_from_vtk, convert_to_vtk
from igrt.scene.volumes import choose_node_name, get_node_header, get_stored_header, store_header

CONTOUR_EDITS = (
    slicer.vtkSegmentation.SourceRepresentationModified,
    slicer.vtkSegmentation.RepresentationModified,
    slicer.vtkSegmentation.SegmentAdded,
    slicer.vtkSegmentation.SegmentRemoved,
    slicer.vtkSegmentation.SegmentModified,
)
_FILL_OPACITY = 0.2  # Slicer's default, 0.5, hides the edge of a gland
_LABEL_MAP = "Binary labelmap"
_CHECKSUM_TAG = "IGRTEnhance.Checksum"


def add_segmentation(scene: slicer.vtkMRMLScene, name: str, volume: Node) -> Node:
    """Add an empty segmentation with the parent transform and the voxel grid of ``volume``."""
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode", choose_node_name(scene, name))
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetOpacity2DFill(_FILL_OPACITY)
    node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    store_header(node, get_identity_fields(get_node_header(volume)))
    return node


def get_segment_names(node: Node) -> dict[str, str]:
    """Return the names by segment ID."""
    segmentation = node.GetSegmentation()
    return {key: segmentation.GetSegment(key).GetName() for key in segmentation.GetSegmentIDs()}


def get_modified_times(node: Node) -> list[tuple[int, int]]:
    """Return the modification times of each segment and of its label map."""
    segmentation = node.GetSegmentation()
    segments = map(segmentation.GetSegment, segmentation.GetSegmentIDs())
    return [(segment.GetMTime(), (segment.GetRepresentation(_LABEL_MAP) or segment).GetMTime()) for segment in segments]


def add_parotids(node: Node) -> None:
    present = {get_match_key(name) for name in get_segment_names(node).values()}
    for name, colour in zip(DEFAULT_STRUCTURES, PALETTE, strict=False):
        if name not in present:
            node.GetSegmentation().AddEmptySegment("", name, colour)


def push_structure(node: Node, structure: Structure, lattice: np.ndarray, segment_id: str | None = None) -> None:
    """Add ``structure``, which lies on ``lattice``, or replace ``segment_id`` with it. Other segments are unchanged."""
    segmentation = node.GetSegmentation()
    if segment_id is None:
        colour = _choose_colour(structure.name, segmentation.GetNumberOfSegments())
        segment_id = segmentation.AddEmptySegment("", structure.name, colour)
    set_segment_voxels(node, segment_id, structure, lattice)
    segment = segmentation.GetSegment(segment_id)
    segment.SetTag(ORIGIN_TAG, structure.origin)
    segment.SetTag(ROI_TYPE_TAG, structure.roi_type)
    if structure.colour:
        segment.SetColor(*structure.colour)
    segment.SetTag(_CHECKSUM_TAG, compute_checksum(structure))


def set_segment_voxels(node: Node, segment_id: str, structure: Structure, lattice: np.ndarray) -> None:
    """Replace only the voxels, so that the segment counts as edited."""
    segmentation = node.GetSegmentation()
    segmentation.SeparateSegmentLabelmap(segment_id)
    segmentation.ClearSegment(segment_id)
    if structure.voxels.size:
        labels = slicer.vtkOrientedImageData()
        labels.SetImageToWorldMatrix(convert_to_vtk(RAS_TO_LPS @ lattice))
        labels.SetExtent(
            *(int(end) for span in structure.get_box(lattice)[::-1] for end in (span.start, span.stop - 1))
        )
        labels.GetPointData().SetScalars(
            numpy_support.numpy_to_vtk(structure.voxels.astype(np.uint8).ravel(), deep=True)
        )
        logic = slicer.vtkSlicerSegmentationsModuleLogic
        logic.SetBinaryLabelmapToSegment(labels, node, segment_id, logic.MODE_REPLACE)


def list_edited_segments(node: Node, segment_ids: Iterable[str]) -> list[str]:
    """Return the IDs of the segments that have changed since ``push_structure``."""
    segments = {key: node.GetSegmentation().GetSegment(key) for key in segment_ids}
    return [key for key, segment in segments.items() if _is_edited(segment, _pull_structure(segment))]


def mark_segment_edited(node: Node, segment_id: str) -> None:
    node.GetSegmentation().GetSegment(segment_id).SetTag(_CHECKSUM_TAG, "edited")


def pull_structures(node: Node, segment_ids: Iterable[str] | None = None) -> StructureSet:
    segmentation = node.GetSegmentation()
    if segmentation.GetNumberOfSegments() and not node.CreateBinaryLabelmapRepresentation():
        raise IgrtError("The contours cannot be converted to a label map. Check them in the Segmentations module.")
    keys = segmentation.GetSegmentIDs() if segment_ids is None else segment_ids
    return StructureSet([_pull_structure(segmentation.GetSegment(key)) for key in keys], None, get_stored_header(node))


def get_label_voxels(labels: slicer.vtkOrientedImageData) -> tuple[np.ndarray, np.ndarray]:
    """Return a view ``[k, j, i]`` of a label map, and its ``index_to_physical`` matrix."""
    to_world = vtk.vtkMatrix4x4()
    labels.GetImageToWorldMatrix(to_world)
    values = numpy_support.vtk_to_numpy(labels.GetPointData().GetScalars()).reshape(labels.GetDimensions()[::-1])
    return values, shift_origin(RAS_TO_LPS @ convert_from_vtk(to_world), labels.GetExtent()[::2])


def _choose_colour(name: str, segment_count: int) -> tuple[float, ...]:
    """The first colours of the palette are reserved for the parotids."""
    if (key := get_match_key(name)) in DEFAULT_STRUCTURES:
        return PALETTE[DEFAULT_STRUCTURES.index(key)]
    other_colours = PALETTE[len(DEFAULT_STRUCTURES) :]
    return other_colours[segment_count % len(other_colours)]


def _pull_structure(segment: slicer.vtkSegment) -> Structure:
    labels = segment.GetRepresentation(_LABEL_MAP)
    mask, matrix = np.zeros((0, 0, 0), bool), np.eye(4)
    if labels is not None and not labels.IsEmpty() and labels.GetPointData().GetScalars() is not None:
        values, matrix = get_label_voxels(labels)
        mask = values == segment.GetLabelValue()
    structure = Structure.from_mask(segment.GetName(), mask, matrix, _get_tag(segment, ORIGIN_TAG) or Origin.DRAWN)
    structure = replace(structure, colour=tuple(segment.GetColor()), roi_type=_get_tag(segment, ROI_TYPE_TAG))
    if is_automatic(structure.origin) and _is_edited(segment, structure):
        return replace(structure, origin=mark_edited(structure.origin))
    return structure


def _is_edited(segment: slicer.vtkSegment, structure: Structure) -> bool:
    return _get_tag(segment, _CHECKSUM_TAG) not in ("", compute_checksum(structure))


def _get_tag(segment: slicer.vtkSegment, name: str) -> str:
    value = vtk.reference("")
    segment.GetTag(name, value)
    return str(value)


def compute_checksum(structure: Structure) -> str:
    return str(zlib.crc32(structure.voxels.tobytes()))
