"""A simulated MVCT of a kVCT volume."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
import torch

from igrt.conversion.checks import check_hounsfield
from igrt.core.geometry import create_centred_grid, create_image_like, get_bounds
from igrt.core.header import DESCRIPTION, KVP, MODALITY, PATIENT, get_header, set_header
from igrt.core.hounsfield import AIR_HU
from igrt.core.limits import check_size
from igrt.core.orientation import Orientation
from igrt.errors import IgrtError
from igrt.progress import Progress, ignore_progress
from igrt.simulation.physics import Acquisition, apply_slice_profile, compute_slice_profile, simulate_acquisition
from igrt.simulation.scanner import Scanner

_SLICES_PER_BATCH = 64


@dataclass(frozen=True)
class SimulatedScan:
    mvct: sitk.Image
    truth: sitk.Image
    """The kVCT on the MVCT's grid and with its slice profile: the result of a perfect conversion."""


def simulate_mvct(
    kvct: sitk.Image,
    scanner: Scanner | None = None,
    seed: int = 0,
    centre: Sequence[float] | None = None,
    slices: int | None = None,
    setup_transform: sitk.Transform | None = None,
    progress: Progress = ignore_progress,
) -> SimulatedScan:
    """Scan ``slices`` axial slices centred on the LPS point ``centre``. By default, scan the whole volume.

    ``setup_transform`` maps MVCT points to kVCT points: it is the transform that registration should find.
    """
    scanner = scanner or Scanner()
    check_hounsfield(kvct, "The kVCT")
    low, high = get_bounds(kvct)
    isocentre = (low + high) / 2 if centre is None else np.array(centre, float)
    slice_count = max(1, int((high - low)[2] / scanner.slice_mm + 1e-6)) if slices is None else slices
    if slice_count < 1:
        raise IgrtError(f"slices must be at least 1, got {slice_count}.")
    size = (scanner.matrix, scanner.matrix, slice_count)
    check_size(size, "The simulated scan")
    grid = create_centred_grid(size, (scanner.pixel_mm, scanner.pixel_mm, scanner.slice_mm), isocentre)
    scan_z = grid.GetOrigin()[2] + np.arange(slice_count) * scanner.slice_mm

    generator = torch.Generator().manual_seed(seed)
    mvct, truth = (np.empty(size[::-1], np.int16) for _ in range(2))
    for start in range(0, slice_count, _SLICES_PER_BATCH):
        progress(start / slice_count, "Simulating the MVCT")
        batch = slice(start, start + _SLICES_PER_BATCH)
        scan, kv = scan_slices(kvct, scanner, isocentre, scan_z[batch], setup_transform, generator, start)
        mvct[batch] = scan.compose_image().round().clamp(max=32767)
        truth[batch] = torch.where(scan.field, kv, AIR_HU).round().clamp(max=32767)
    header = {MODALITY: "CT", KVP: "6000", DESCRIPTION: "Simulated MVCT", PATIENT: get_header(kvct).get(PATIENT, "")}
    return SimulatedScan(set_header(create_image_like(mvct, grid), header), create_image_like(truth, grid))


def scan_slices(
    kvct: sitk.Image,
    scanner: Scanner,
    isocentre: np.ndarray,
    scan_z: np.ndarray,
    setup_transform: sitk.Transform | None = None,
    generator: torch.Generator | None = None,
    first_index: int = 0,
) -> tuple[Acquisition, torch.Tensor]:
    """Return the acquisition of the slices at ``scan_z``, and their kV ground truth."""
    # Sample on the kVCT's slice planes, so that only the slice profile blurs along z.
    source_mm = Orientation.from_image(kvct).spacing[0]
    origin_z = kvct.GetOrigin()[2]
    margin_mm = 1.5 * max(scanner.slice_profile_mm, scanner.slice_mm)
    first_index = math.floor((scan_z[0] - margin_mm - origin_z) / source_mm)
    last_index = math.ceil((scan_z[-1] + margin_mm - origin_z) / source_mm)
    source_z = origin_z + np.arange(first_index, last_index + 1) * source_mm
    if setup_transform is None:
        # The body continues beyond the kVCT, so air from outside the kVCT must not darken the end slices.
        low, high = get_bounds(kvct)
        inside = (source_z > low[2]) & (source_z < high[2])
        source_z = source_z[inside] if inside.any() else source_z
    planes = create_centred_grid(
        (scanner.matrix, scanner.matrix, len(source_z)),
        (scanner.pixel_mm, scanner.pixel_mm, source_mm),
        (isocentre[0], isocentre[1], source_z.mean()),
    )
    clipped = sitk.Maximum(sitk.Cast(kvct, sitk.sitkFloat32), float(AIR_HU))
    resampled = sitk.Resample(
        clipped, planes, setup_transform or sitk.Transform(), sitk.sitkLinear, AIR_HU, sitk.sitkFloat32
    )
    kv = torch.from_numpy(sitk.GetArrayFromImage(resampled))
    profile = compute_slice_profile(source_z, source_mm, scan_z, scanner)
    acquisition = simulate_acquisition(kv, profile, scanner, generator, first_index=first_index)
    return acquisition, apply_slice_profile(profile, kv)
