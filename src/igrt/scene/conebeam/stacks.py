"""Projection stacks as volume nodes. Each projection is a coronal slice, head up, at A = its index in mm."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import lru_cache

import numpy as np
import slicer

from igrt.core.projections import Detector
from igrt.core.trajectory import Trajectory
from igrt.errors import IgrtError
from igrt.scene.coordinates import RAS_TO_LPS, Node, convert_to_vtk
from igrt.scene.volumes import add_blank_volume, add_volume, set_saved_with_scene
from igrt.worker.jobs.conebeam import LoadedStack, StackView

_DETECTOR_ATTRIBUTE = "IGRTEnhance.Detector"
_TRAJECTORY_ATTRIBUTE = "IGRTEnhance.Trajectory"
_BOW_TIE_ATTRIBUTE = "IGRTEnhance.BowTie"
_FRAME_SIZE = 96


def add_display_stack(scene: slicer.vtkMRMLScene, name: str, projections: np.ndarray, detector: Detector) -> Node:
    """Add projections for display only. The node stores no detector or trajectory."""
    return add_volume(scene, name, projections, _get_index_to_lps(detector))


def add_frames(scene: slicer.vtkMRMLScene, stack: Node) -> Node:
    """Add a coarse label map with a frame around each interpolated projection, whose pixels stay unchanged."""
    detector = get_detector(stack)
    cell_mm = tuple(count * mm / _FRAME_SIZE for count, mm in zip(detector.size, detector.pixel_mm, strict=True))
    origin_mm = tuple(detector.origin_mm[axis] + (cell_mm[axis] - detector.pixel_mm[axis]) / 2 for axis in (0, 1))
    frames = np.zeros((get_projection_count(stack), _FRAME_SIZE, _FRAME_SIZE), np.uint8)
    frames[1::2] = np.pad(np.zeros((_FRAME_SIZE - 2,) * 2, np.uint8), 1, constant_values=1)
    node = scene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode", scene.GenerateUniqueName("Interpolation frames"))
    node.SetIJKToRASMatrix(
        convert_to_vtk(RAS_TO_LPS @ _get_index_to_lps(Detector(frames.shape[1:], cell_mm, origin_mm)))
    )
    slicer.util.updateVolumeFromArray(node, frames)
    node.CreateDefaultDisplayNodes()
    return node


def _get_index_to_lps(detector: Detector) -> np.ndarray:
    """Return a right-handed matrix, because Slicer reverses the slices of a left-handed volume when it loads it."""
    (du, dv), (u, v) = detector.pixel_mm, detector.origin_mm
    return np.array([[du, 0, 0, u], [0, 0, -1, 0], [0, dv, 0, v], [0, 0, 0, 1]])


def get_projection_count(node: Node) -> int:
    return int(node.GetImageData().GetDimensions()[2]) if node.GetImageData() else 0


def get_detector(node: Node) -> Detector:
    values = json.loads(node.GetAttribute(_DETECTOR_ATTRIBUTE))
    return Detector(
        size=tuple(values["size"]),
        pixel_mm=tuple(values["pixel_mm"]),
        origin_mm=tuple(values["origin_mm"]),
        has_pixel_size=values.get("has_pixel_size", True),  # absent from older scenes
    )


def get_trajectory(node: Node) -> Trajectory | None:
    table = node.GetAttribute(_TRAJECTORY_ATTRIBUTE)
    return _parse_trajectory(table) if table else None


@lru_cache(maxsize=2)  # the caption needs it at every scroll step
def _parse_trajectory(table: str) -> Trajectory:
    """Parse ``Trajectory.table``, which has five columns if the geometry is ideal."""
    return Trajectory(*np.transpose(json.loads(table)))


def set_trajectory(node: Node, trajectory: Trajectory | None) -> None:
    if trajectory is not None:
        trajectory.check_count(get_projection_count(node))
        node.SetAttribute(_TRAJECTORY_ATTRIBUTE, json.dumps(trajectory.table.tolist()))


def set_bow_tie(node: Node, bow_tie: Sequence[float] | None) -> None:
    node.SetAttribute(_BOW_TIE_ATTRIBUTE, json.dumps(bow_tie))


def pull_stack(node: Node) -> LoadedStack:
    """Return the stack of ``node``. Its pixels share the node's memory."""
    detector = get_detector(node)
    if not get_projection_count(node) or node.GetImageData().GetDimensions()[:2] != detector.size:
        raise IgrtError("The projections were cropped, resampled or emptied in the scene. Open the projections again.")
    bow_tie = json.loads(node.GetAttribute(_BOW_TIE_ATTRIBUTE) or "null")
    return LoadedStack(slicer.util.arrayFromVolume(node), detector, get_trajectory(node), bow_tie)


class ProjectionStackReceiver:
    """Collects a stack that the worker sends one projection at a time."""

    def __init__(self, scene: slicer.vtkMRMLScene, name: str) -> None:
        self._scene = scene
        self._name = name
        self._node: Node | None = None

    def receive_projection(self, part: StackView) -> None:
        if self._node is None:
            shape = (part.view_count, *part.pixels.shape)
            detector = part.detector
            self._node = add_blank_volume(self._scene, self._name, shape, np.float32(0), _get_index_to_lps(detector))
            self._node.SetAttribute(_DETECTOR_ATTRIBUTE, json.dumps(asdict(detector)))
        slicer.util.arrayFromVolume(self._node)[part.index] = part.pixels

    def finish_stack(self, trajectory: Trajectory | None) -> Node:
        assert self._node is not None
        set_trajectory(self._node, trajectory)
        slicer.util.arrayFromVolumeModified(self._node)
        set_saved_with_scene(self._node, True)
        return self._node

    def discard_stack(self) -> None:
        if self._node is not None and not self._scene.IsClosing():
            self._scene.RemoveNode(self._node)
