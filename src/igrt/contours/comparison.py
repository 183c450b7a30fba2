"""Scoring test contours against a reference, in physical space and inside the range that both scans cover."""

from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from igrt.contours.consensus import stack_masks
from igrt.contours.pairing import find_swapped_sides, pair_structures
from igrt.contours.scanned_range import get_scanned_grid
from igrt.contours.surfaces import compute_added_path_length, compute_surface_metrics
from igrt.core.geometry import get_index_to_physical
from igrt.core.header import FRAME, check_same_patient, has_conflict
from igrt.core.options import DEFAULT_SURFACE_TOLERANCE_MM
from igrt.core.organs import get_standard_name
from igrt.core.orientation import Orientation
from igrt.core.origin import get_model_name
from igrt.core.structures import Structure, StructureSet
from igrt.core.transforms import get_transform_matrix
from igrt.errors import IgrtError, ScanRequiredError

_MAX_GAP_MM = 30
_MAX_LATERAL_GAP_MM = 200


@dataclass(frozen=True)
class Score:
    """The metrics of one structure, as docs/methods.md defines them. None means undefined."""

    structure: str
    dice: float | None = None
    surface_dice: float | None = None
    hausdorff_mm: float | None = None
    hd95_mm: float | None = None
    mean_surface_mm: float | None = None
    reference_to_test_mm: float | None = None
    test_to_reference_mm: float | None = None
    added_path_length_mm: float | None = None
    reference_cc: float = 0.0
    test_cc: float = 0.0
    volume_change_percent: float | None = None
    centroid_shift_mm: float | None = None
    medial_shift_mm: float | None = None
    cut: bool = False
    origin: str = ""
    note: str = ""


@dataclass(frozen=True)
class Comparison:
    scores: list[Score]
    notes: list[str]


def compare(
    reference: StructureSet,
    test: StructureSet,
    transform: sitk.Transform | None = None,
    tolerance_mm: float = DEFAULT_SURFACE_TOLERANCE_MM,
    force: bool = False,
) -> Comparison:
    """Score each structure that is in both sets, on the grid of ``test`` and inside the range that both scans cover.

    Args:
        reference: Usually the planning contours.
        test: Usually the daily contours.
        transform: Maps test points to reference points, in LPS millimetres. By default, the identity.
        tolerance_mm: The tolerance of surface Dice.
        force: Skip the patient ID check.

    Returns:
        ``scores``, with one ``Score`` for each structure, and ``notes`` on what was not scored.

    Raises:
        SafetyCheckError: The contours are of different patients.
        IgrtError: They share no structure, or are in different frames of reference without ``transform``.
    """
    check_same_patient(reference.header, test.header, "The reference and test contours", force)
    if transform is None and has_conflict(reference.header, test.header, FRAME):
        raise IgrtError(
            "The reference and test contours are in different frames of reference. Give a transform between them."
        )
    if not tolerance_mm >= 0:
        raise IgrtError(f"tolerance_mm must be 0 or more, got {tolerance_mm}.")
    pairs, notes = pair_structures(reference, test)
    to_reference = np.eye(4) if transform is None else get_transform_matrix(transform)
    pairs = [
        (name, reference_structure.apply_matrix(np.linalg.inv(to_reference)), test_structure)
        for name, reference_structure, test_structure in pairs
    ]
    if transform is None and _are_far_apart(pairs):
        raise IgrtError(
            "The reference and test contours are far apart, so their coordinate systems differ. "
            "Give a transform between them."
        )
    swapped_names = find_swapped_sides([pair[1] for pair in pairs]) | find_swapped_sides([pair[2] for pair in pairs])
    scored_range = _ScoredRange(get_scanned_grid(test), get_scanned_grid(reference), to_reference)
    scores = []
    for name, reference_structure, test_structure in pairs:
        score = _score_structure(name, reference_structure, test_structure, scored_range, tolerance_mm)
        swap_note = "left and right look swapped" if name in swapped_names else ""
        model_note = (
            f"the reference is {reference_structure.origin}" if get_model_name(reference_structure.origin) else ""
        )
        scores.append(replace(score, note="; ".join(filter(None, [swap_note, score.note, model_note]))))
    return Comparison(scores, [*reference.notes, *test.notes, *notes])


@dataclass(frozen=True, eq=False)
class _ScoredRange:
    """The intersection of the test scan and the reference scan. A grid is None if it is unknown."""

    grid: sitk.Image | None
    reference_grid: sitk.Image | None
    to_reference: np.ndarray

    def resample_structure(self, structure: Structure, lattice: np.ndarray) -> Structure:
        resampled = (
            structure.resample_to_lattice(lattice) if self.grid is None else structure.resample_to_grid(self.grid)
        )
        if self.reference_grid is None:
            return resampled
        to_index = np.linalg.inv(get_index_to_physical(self.reference_grid)) @ self.to_reference
        return resampled.clip_to_scan(to_index, self.reference_grid.GetSize())


def _score_structure(
    name: str, reference: Structure, test: Structure, scored_range: _ScoredRange, tolerance_mm: float
) -> Score:
    lattice = test.matrix if scored_range.grid is None else get_index_to_physical(scored_range.grid)
    had_reference = reference.voxels.size > 0
    reference = scored_range.resample_structure(reference, lattice)
    test = scored_range.resample_structure(test, lattice)
    is_cut = reference.cut or test.cut
    volume_score = Score(name, reference_cc=reference.volume_cc, test_cc=test.volume_cc, cut=is_cut, origin=test.origin)
    if scored_range.grid is None and reference.voxels.size and not _covers_slice_range(test, reference, lattice):
        raise ScanRequiredError(
            f"The reference {name} is longer than the test contour, and the test file does not record "
            "the range of its scan."
        )
    if not reference.voxels.size:
        note = "the reference lies outside the scanned range" if had_reference else "the reference is empty"
        if not test.voxels.size:
            return replace(volume_score, note=note if had_reference else "both are empty")
        return replace(volume_score, dice=0.0, note=note)
    if not test.voxels.size:
        return replace(volume_score, dice=0.0, volume_change_percent=-100.0, note="the test contour is empty")

    masks, start_index = stack_masks([reference, test], lattice)
    dice = 2 * int(np.count_nonzero(masks[0] & masks[1])) / int(np.count_nonzero(masks))
    reference_mask, test_mask, spacing = _reorient_to_axial(masks, start_index, lattice, scored_range.grid)
    shift = test.centroid - reference.centroid
    medial_sign = {"_L": -1, "_R": 1}.get((get_standard_name(name) or "")[-2:])
    notes = []
    if dice == 0:
        notes.append("no overlap: check side and registration")
    if is_cut:
        notes.append("cut to the scanned range")
    score = replace(
        volume_score,
        dice=dice,
        added_path_length_mm=compute_added_path_length(reference_mask, test_mask, spacing),
        volume_change_percent=100 * (volume_score.test_cc / volume_score.reference_cc - 1),
        centroid_shift_mm=float(np.linalg.norm(shift)),
        medial_shift_mm=None if medial_sign is None else medial_sign * float(shift[0]),
        note="; ".join(notes),
    )
    surfaces = compute_surface_metrics(reference_mask, test_mask, spacing, tolerance_mm)
    return score if surfaces is None else replace(score, **vars(surfaces), mean_surface_mm=surfaces.mean_surface_mm)


def _reorient_to_axial(
    masks: np.ndarray, start_index: np.ndarray, lattice: np.ndarray, grid: sitk.Image | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return both masks as axial slices, and their spacing.

    A mask stays open at the ends of the scan, because that face is not a contoured surface.
    """
    axes = Orientation.from_matrix(lattice).axes
    masks = masks.transpose(0, *(axis + 1 for axis in axes))
    if grid is not None:
        if start_index[axes[0]] < 0:
            masks[:, 0] = masks[:, 1]
        if start_index[axes[0]] + masks.shape[1] > grid.GetSize()[2 - axes[0]]:
            masks[:, -1] = masks[:, -2]
    return masks[0], masks[1], np.linalg.norm(lattice[:3, :3], axis=0)[::-1][list(axes)]


def _covers_slice_range(outer: Structure, inner: Structure, lattice: np.ndarray) -> bool:
    if not outer.voxels.size:
        return False
    outer_range, inner_range = outer.get_box(lattice)[0], inner.get_box(lattice)[0]
    return outer_range.start <= inner_range.start and inner_range.stop <= outer_range.stop


def _are_far_apart(pairs: list[tuple[str, Structure, Structure]]) -> bool:
    """Return whether every pair is far apart. This detects different frames of reference that the files do not name."""
    gaps = [
        np.maximum(reference.corners.min(0) - test.corners.max(0), test.corners.min(0) - reference.corners.max(0))
        for _, reference, test in pairs
        if reference.voxels.size and test.voxels.size
    ]
    # A purely lateral gap indicates a contour on the wrong side, which must be reported as Dice 0.
    return bool(gaps) and all(gap[1:].max() > _MAX_GAP_MM or gap[0] > _MAX_LATERAL_GAP_MM for gap in gaps)
