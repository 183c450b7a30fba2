"""The motion of a lung target through the phases of a 4D scan."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import SimpleITK as sitk

from igrt.conebeam.motion.target import check_target, segment_target
from igrt.conebeam.motion.tracking import track_target
from igrt.core.geometry import create_image_like, get_index_to_physical, is_same_grid, shift_origin
from igrt.core.header import (
    DESCRIPTION,
    POSITION,
    SCAN,
    UNKNOWN_POSITION,
    UNKNOWN_POSITION_NOTE,
    get_header,
    get_identity_fields,
    has_unknown_position,
    set_header,
)
from igrt.core.origin import Origin
from igrt.core.structures import Structure, StructureSet
from igrt.errors import IgrtError
from igrt.progress import Progress, ignore_progress


@dataclass(frozen=True, eq=False)
class Motion:
    target: Structure
    """On phase 0."""
    path_mm: np.ndarray
    """The target's centre in each phase, ``[phase, LPS]``."""
    match_scores: np.ndarray
    """The fraction of the target's variance that its match in each phase explains."""
    itv: Structure
    """The volume that the target sweeps, without a margin."""
    is_position_known: bool
    """If False, the axes are those of the room, and may be opposite to the patient's."""
    notes: list[str] = field(default_factory=list)

    @property
    def range_mm(self) -> np.ndarray:
        return np.ptp(self.path_mm, axis=0)

    @property
    def mid_position_mm(self) -> np.ndarray:
        return self.path_mm.mean(0)

    def create_contours(self, phase: sitk.Image) -> StructureSet:
        """Return the ITV and the target at phase 0 and at its mid-position, on the grid of ``phase``."""
        centred = self.target.apply_matrix(shift_origin(np.eye(4), self.mid_position_mm - self.path_mm[0]))
        structures = [self.itv, replace(self.target, name="GTV_Phase0"), replace(centred, name="GTV_MidP")]
        return StructureSet(structures, None, get_identity_fields(get_header(phase))).resample_to_grid(phase)


def measure_motion(
    phases: Sequence[sitk.Image], target: Structure | Sequence[float], progress: Progress = ignore_progress
) -> Motion:
    """Track a lung target through the phases of a 4D scan.

    Args:
        phases: At least two volumes in HU on one grid, in the order of the breathing cycle.
        target: The target on the first phase: its contour, or a point inside it in LPS millimetres.
        progress: Called with the fraction done and the current step.

    Returns:
        The path, its ``range_mm`` along each axis, and the ITV.

    Raises:
        IgrtError: The grids differ, ``target`` is not a soft-tissue mass beside lung, or it is lost in a phase.
    """
    if len(phases) < 2:
        raise IgrtError(f"Measuring motion needs at least 2 phases, got {len(phases)}.")
    for index, phase in enumerate(phases):
        if not is_same_grid(phase, phases[0]):
            raise IgrtError(f"Phase {index} is on another grid than phase 0. Give the phases of one reconstruction.")
    notes: list[str] = []
    if not isinstance(target, Structure):
        target, notes = segment_target(phases[0], np.array(target, float))
    check_target(phases[0], target)
    shifts_mm, scores = track_target(phases, target, progress)
    is_position_known = not has_unknown_position(get_header(phases[0]))
    if not is_position_known:
        notes.append(UNKNOWN_POSITION_NOTE)
    itv = _sweep_target(target, shifts_mm, get_index_to_physical(phases[0]))
    return Motion(target, target.centroid + shifts_mm, scores, itv, is_position_known, notes)


def create_summary_image(voxels: np.ndarray, phase: sitk.Image, description: str) -> sitk.Image:
    image = create_image_like(voxels.round().astype(np.int16), phase)
    header = get_header(phase)
    position = UNKNOWN_POSITION if has_unknown_position(header) else header.get(POSITION, "")
    return set_header(image, header | {DESCRIPTION: description, POSITION: position, SCAN: ""})


def project_phases(phases: Sequence[sitk.Image]) -> dict[str, sitk.Image]:
    """Return the maximum and the mean of ``phases``."""
    voxels = np.array([sitk.GetArrayViewFromImage(phase) for phase in phases])
    return {
        "mip": create_summary_image(voxels.max(0), phases[0], "Maximum of the phases"),
        "average": create_summary_image(voxels.mean(0, np.float32), phases[0], "Average of the phases"),
    }


def _sweep_target(target: Structure, shifts_mm: np.ndarray, lattice: np.ndarray) -> Structure:
    """Return the union of ``target`` along the closed path, including the positions between phases."""
    fine_lattice = lattice @ np.diag([*1 / np.ceil(np.linalg.norm(lattice[:3, :3], axis=0)), 1])
    fine = target.resample_to_lattice(fine_lattice)
    corners = np.vstack([shifts_mm, shifts_mm[:1]]) @ np.linalg.inv(fine_lattice[:3, :3]).T
    steps = np.linspace(corners[:-1], corners[1:], int(np.abs(np.diff(corners, axis=0)).max()) + 2)
    offsets = np.unique(steps.reshape(-1, 3).round().astype(int), axis=0)
    mask = np.zeros(fine.voxels.shape + np.ptp(offsets, axis=0)[::-1], bool)
    for i, j, k in offsets - offsets.min(0):
        mask[k:, j:, i:][tuple(map(slice, fine.voxels.shape))] |= fine.voxels
    itv = Structure.from_mask("ITV", mask, shift_origin(fine.matrix, offsets.min(0)), Origin.PROPAGATED)
    return replace(itv, roi_type="CTV")
