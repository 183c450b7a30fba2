"""A simulated treatment day with its ground truth: shrunken glands, a set-up error, and an MVCT."""

from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from igrt.contours.registration.parameters import RigidParameters
from igrt.core.geometry import create_image_like, get_grid, get_index_to_physical, transform_points
from igrt.core.header import get_header, get_identity_fields, set_header
from igrt.core.hounsfield import AIR_HU
from igrt.core.origin import Origin
from igrt.core.structures import Structure, StructureSet
from igrt.core.transforms import get_transform_matrix
from igrt.progress import Progress, ignore_progress, scale_progress
from igrt.simulation.head import create_head_phantom
from igrt.simulation.mvct import simulate_mvct
from igrt.simulation.scanner import Scanner

_DECAY_SD_MM = 9.0


@dataclass(frozen=True)
class TreatmentDay:
    planning: sitk.Image
    planning_contours: StructureSet
    mvct: sitk.Image
    kv_truth: sitk.Image
    true_contours: StructureSet
    transform: sitk.Transform
    """The true transform from MVCT points to planning CT points."""


def simulate_demo_patient(seed: int = 0, progress: Progress = ignore_progress) -> TreatmentDay:
    progress(0, "Building the synthetic patient")
    planning, parotids = create_head_phantom(seed)
    return simulate_treatment_day(planning, parotids, seed=seed, progress=scale_progress(progress, 0.5, 1))


def simulate_treatment_day(
    planning: sitk.Image,
    glands: StructureSet,
    shrink: float = 0.2,
    medial_mm: float = 3.0,
    shift_mm: tuple[float, ...] = (4.0, -3.0, 6.0),
    rotation_degrees: tuple[float, ...] = (1.5, -1.0, 2.0),
    slices: int = 30,
    scanner: Scanner | None = None,
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> TreatmentDay:
    """Scan the two ``glands`` after each has lost ``shrink`` (0 to 1) of its volume and moved ``medial_mm`` inwards."""
    midpoint = np.mean([gland.centroid for gland in glands.structures], axis=0)
    warp = _create_shrinkage_transform(planning, glands, shrink, medial_mm, midpoint[0])
    deformed_ct = set_header(sitk.Resample(planning, planning, warp, sitk.sitkLinear, AIR_HU), get_header(planning))
    centre = midpoint + shift_mm
    transform = RigidParameters(shift_mm, rotation_degrees, tuple(centre.tolist())).to_transform()
    scan = simulate_mvct(deformed_ct, scanner, seed, centre.tolist(), slices, transform, progress)

    to_mvct = np.linalg.inv(get_transform_matrix(transform))
    # Each gland is moved rigidly, and then deformed by the same warp in MVCT coordinates.
    mvct_warp = sitk.CompositeTransform([transform.GetInverse(), warp, transform])
    mvct_lattice = get_index_to_physical(scan.mvct)
    true_glands = [
        replace(
            gland.apply_matrix(to_mvct).resample_to_lattice(mvct_lattice, mvct_warp, medial_mm + 3),
            origin=Origin.SIMULATED,
        )
        for gland in glands.structures
    ]
    true_contours = StructureSet(true_glands, None, get_identity_fields(get_header(scan.mvct)))
    return TreatmentDay(
        planning=planning,
        planning_contours=glands,
        mvct=scan.mvct,
        kv_truth=scan.truth,
        true_contours=true_contours.resample_to_grid(get_grid(scan.mvct)),
        transform=transform,
    )


def _create_shrinkage_transform(
    planning: sitk.Image, glands: StructureSet, shrink: float, medial_mm: float, midline_x: float
) -> sitk.Transform:
    """Return the transform from treatment-day to planning points: affine in each gland, and decaying around it."""
    coarse = sitk.BinShrink(get_grid(planning), [max(1, round(2 / mm)) for mm in planning.GetSpacing()])
    indices = np.moveaxis(np.indices(coarse.GetSize()[::-1]), 0, -1)[..., ::-1]
    points = transform_points(get_index_to_physical(coarse), indices)
    field = np.zeros(points.shape)
    for gland in glands.structures:
        field += _compute_gland_displacement(gland, points, coarse, (1 - shrink) ** (1 / 3), medial_mm, midline_x)
    return sitk.DisplacementFieldTransform(create_image_like(field, coarse))


def _compute_gland_displacement(
    gland: Structure, points: np.ndarray, grid: sitk.Image, scale: float, medial_mm: float, midline_x: float
) -> np.ndarray:
    centroid = gland.centroid
    affine = np.diag([scale, scale, scale, 1])
    affine[:3, 3] = centroid * (1 - scale) + (np.sign(midline_x - centroid[0]) * medial_mm, 0, 0)
    distance_mm = ndimage.distance_transform_edt(~gland.apply_matrix(affine).create_mask(grid), grid.GetSpacing()[::-1])
    weight = np.exp(-(np.maximum(distance_mm - 2, 0) ** 2) / (2 * _DECAY_SD_MM**2))
    return (transform_points(np.linalg.inv(affine), points) - points) * weight[..., None]
