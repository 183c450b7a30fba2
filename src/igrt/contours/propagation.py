"""Contour propagation from the planning CT to the daily image."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from igrt.contours.registration.deformable import estimate_deformation
from igrt.conversion.checks import check_scan_pair
from igrt.core.deformation import Deformation
from igrt.core.geometry import get_bounds, get_grid, get_index_to_physical
from igrt.core.header import get_identity_fields
from igrt.core.origin import Origin
from igrt.core.scan_digest import identify_scan
from igrt.core.structures import StructureSet
from igrt.core.transforms import get_transform_matrix
from igrt.errors import IgrtError
from igrt.progress import Progress, ignore_progress


def propagate(
    mvct: sitk.Image,
    planning: sitk.Image,
    contours: StructureSet,
    transform: sitk.Transform,
    rigid: bool = False,
    force: bool = False,
    progress: Progress = ignore_progress,
) -> StructureSet:
    """Propagate the planning contours to the daily image, as a starting point for editing.

    Args:
        mvct: The daily image in HU, raw or converted.
        planning: The planning CT in HU.
        contours: The contours of ``planning``.
        transform: The rigid transform from MVCT points to planning CT points, in LPS millimetres.
        rigid: Apply only ``transform``, without deformable registration.
        force: Skip the checks of scan type and patient ID.
        progress: Called with the completed fraction and the current step.

    Returns:
        The contours on the grid of ``mvct``.

    Raises:
        SafetyCheckError: The scans are swapped, or the inputs are of different patients.
        IgrtError: The contours are not of ``planning``, or none overlaps ``mvct``.
    """
    check_scan_pair(mvct, planning, force)
    contours.check_belongs_to(planning, "the planning CT", force)
    matrix = get_transform_matrix(transform)
    check_contours_overlap(contours, mvct, matrix)
    deformation = None if rigid else estimate_deformation(mvct, planning, matrix, progress=progress)
    progress(1, "Propagated")
    return warp_contours(contours, mvct, matrix, deformation)


def check_contours_overlap(contours: StructureSet, mvct: sitk.Image, rigid_matrix: np.ndarray) -> None:
    lower_bound, upper_bound = get_bounds(mvct)
    to_mvct = np.linalg.inv(rigid_matrix)
    boxes = [structure.apply_matrix(to_mvct).corners for structure in contours.structures if structure.voxels.size]
    if not any((box.max(0) > lower_bound).all() and (box.min(0) < upper_bound).all() for box in boxes):
        raise IgrtError("None of the contours overlaps the MVCT. Check the contours and the registration.")


def warp_contours(
    contours: StructureSet, mvct: sitk.Image, rigid_matrix: np.ndarray, deformation: Deformation | None
) -> StructureSet:
    """Resample planning contours to the grid of ``mvct``. A structure outside that grid becomes empty."""
    to_mvct = np.linalg.inv(rigid_matrix)
    structures = [replace(each.apply_matrix(to_mvct), origin=Origin.PROPAGATED) for each in contours.structures]
    if deformation is not None:
        lattice = get_index_to_physical(mvct)
        displacement = deformation.to_displacement_transform()
        max_mm = float(np.abs(deformation.field).max())
        structures = [each.resample_to_lattice(lattice, displacement, max_mm) for each in structures]
    header = get_identity_fields(identify_scan(mvct))
    return replace(contours, structures=structures, header=header).resample_to_grid(get_grid(mvct))
