"""Every 4D reconstruction method, on a one-minute scan of a chest CT with a simulated 15 mm tumour.

Run: python benchmarks/phases.py CHEST_CT full|half [--physics] [--cost | --rooster ITERATIONS]
"""

import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from common import run_igrt, time_call
from scipy import ndimage

from igrt.conebeam.motion import measure_motion
from igrt.conebeam.reconstruction import Reconstruction
from igrt.conebeam.reconstruction.accuracy import compute_rmse, find_scored_regions
from igrt.conebeam.reconstruction.fdk import Fdk
from igrt.conebeam.reconstruction.reprojection import MARGIN_MM
from igrt.core.geometry import create_image_like, get_centre
from igrt.core.hounsfield import BODY_THRESHOLD_HU
from igrt.core.options import PhaseMethod
from igrt.core.projections import Projections
from igrt.io.volumes import read_volume
from igrt.simulation.cbct import BreathingScan, simulate_cbct, write_scan
from igrt.simulation.phantoms import get_coordinates
from igrt.simulation.protocol import ScanProtocol

PHASE_COUNT = 10
SIZE = (128, 128, 128)
VOXEL_MM = 3.0
TUMOUR_MM = 15
FAN_PROTOCOLS = {
    "full": ScanProtocol(lagging=True, phases=1, pixel_mm=1.164),
    "half": ScanProtocol(lagging=True, phases=1, offset_mm=159),
}


def add_tumour(ct: sitk.Image) -> tuple[sitk.Image, np.ndarray]:
    """Return ``ct`` with a tumour, and the tumour's centre relative to the isocentre.

    The tumour is surrounded by lung, at the most inferior position that a half-fan scan covers.
    """
    hu = sitk.GetArrayFromImage(ct)
    x, y, z = get_coordinates(ct)
    lungs = np.stack(
        [ndimage.binary_fill_holes(plane) & ~plane for plane in ndimage.gaussian_filter(hu, 1) > BODY_THRESHOLD_HU]
    )
    is_deep_in_lung = ndimage.distance_transform_edt(lungs, ct.GetSpacing()[::-1]) > TUMOUR_MM + 2
    index = np.argwhere(is_deep_in_lung & (z > get_centre(ct)[2] - 40))[0]
    centre = np.array(ct.TransformIndexToPhysicalPoint(index[::-1].tolist()))
    distance_mm = np.sqrt((x - centre[0]) ** 2 + (y - centre[1]) ** 2 + (z - centre[2]) ** 2)
    partial_volume = (TUMOUR_MM / 2 - distance_mm) / 1.6 + 0.5
    return create_image_like((hu + (40 - hu) * partial_volume.clip(0, 1)).astype(np.int16), ct), centre - get_centre(ct)


def locate_tumour(hu: np.ndarray, exhaled_mm: np.ndarray) -> np.ndarray:
    """Return the maximum of a difference of Gaussians along the tumour's path, to 0.25 mm."""
    narrow, wide = (ndimage.gaussian_filter(hu.astype(float), mm / VOXEL_MM) for mm in (3.5, 5.5))
    coefficients = ndimage.spline_filter(narrow - wide)
    centre_mm = exhaled_mm - (0, 0, 8)
    for search_radii_mm, step_mm in (((7, 7, 16), 1), ((1, 1, 1), 0.25)):
        offsets = np.meshgrid(*(np.arange(-mm, mm + step_mm, step_mm) for mm in search_radii_mm))
        points = centre_mm + np.stack(offsets, -1).reshape(-1, 3)
        indices = (points / VOXEL_MM + (np.array(SIZE) - 1) / 2).T[::-1]
        centre_mm = points[ndimage.map_coordinates(coefficients, indices, prefilter=False).argmax()]
    return centre_mm


def measure_edge_width(hu: np.ndarray, truth: np.ndarray, moving_mask: np.ndarray) -> float:
    """Return the diaphragm's contrast divided by its maximum gradient, where ``truth`` has a horizontal moving edge."""
    gradients = -np.diff(truth.astype(float), axis=0) * moving_mask[1:] * moving_mask[:-1]
    gradients[len(gradients) // 2 :] = 0
    widths = []
    for row, column in np.argwhere(gradients.max(0) > 0.7 * np.percentile(gradients.max(0)[gradients.max(0) > 0], 99)):
        edge_index = gradients[:, row, column].argmax()
        below = truth[edge_index - 3 : edge_index, row, column]
        above = truth[edge_index + 2 : edge_index + 5, row, column]
        if np.ptp(below) < 200 and np.ptp(above) < 200:
            profile = hu[edge_index - 3 : edge_index + 5, row, column].astype(float)
            widths.append((profile[:2].mean() - profile[-2:].mean()) / (-np.diff(profile)).max() * VOXEL_MM)
    return float(np.median(widths))


def reconstruct_rooster(
    reconstruction: Reconstruction, phase: np.ndarray, iteration_count: int
) -> Iterator[np.ndarray]:
    from support import rtk

    scan = reconstruction.scan
    average = create_image_like(
        Fdk(reconstruction.scan, reconstruction.grid, MARGIN_MM)().relu_().numpy(), reconstruction.grid
    )
    yield from rtk.reconstruct_rooster(
        scan.views.numpy(), scan.detector, scan.trajectory, average, phase, PHASE_COUNT, iteration_count
    )


def measure_quality(scan: BreathingScan, tumour_mm: np.ndarray) -> None:
    def create_reconstruction(stack: Projections) -> Reconstruction:
        return Reconstruction(stack, scan.trajectory, SIZE, VOXEL_MM, patient_position="HFS")

    reconstruction = create_reconstruction(scan.projections)
    truths = [
        sitk.GetArrayFromImage(create_reconstruction(scan.held(index, PHASE_COUNT)).average())
        for index in range(PHASE_COUNT)
    ]
    extreme_phases = (0, PHASE_COUNT // 2)
    true_centres = np.array([locate_tumour(truth, tumour_mm) for truth in truths])
    assert np.linalg.norm(true_centres[PHASE_COUNT // 2] - tumour_mm) < 1, "the tumour was not found in the truth"
    regions = find_scored_regions(truths[0], truths[PHASE_COUNT // 2], reconstruction.field_mask)
    breathing = reconstruction.breathing()
    bins = breathing.bins(PHASE_COUNT)
    error = np.abs((breathing.phase - scan.breathing["phase"] + 0.5) % 1 - 0.5).mean()
    depth_mm = scan.breathing["diaphragm_mm"]
    true_bins = np.round(scan.breathing["phase"] * PHASE_COUNT) % PHASE_COUNT
    binned_mm = max(
        abs(depth_mm[indices].mean() - depth_mm[true_bins == index].mean()) for index, indices in enumerate(bins)
    )
    print(f"Mean phase error {error:.1%}; maximum error in a bin's diaphragm position {binned_mm:.1f} mm")
    print(f"The tumour moves {np.ptp(true_centres[:, 2]):.1f} mm")
    print("| Method | Body, HU | Moving region, HU | Tumour, maximum mm | Motion range | Edge width | Seconds |")
    methods: dict[str, Iterator[np.ndarray]] = {
        name: map(sitk.GetArrayFromImage, reconstruction.phases(breathing, bins, name)) for name in PhaseMethod
    }
    if "--rooster" in sys.argv:
        methods["RTK's ROOSTER"] = reconstruct_rooster(reconstruction, breathing.phase, int(sys.argv[-1]))
    for name, volume_iterator in methods.items():
        volumes, seconds = time_call(list, volume_iterator)
        errors = [
            " / ".join(f"{compute_rmse(volumes[phase], truths[phase], mask):.0f}" for phase in extreme_phases)
            for mask in regions.values()
        ]
        centres = np.array([locate_tumour(volume, tumour_mm) for volume in volumes])
        widths = [
            [measure_edge_width(images[phase], truths[phase], regions["Moving region"]) for images in (volumes, truths)]
            for phase in extreme_phases
        ]
        print(
            f"| {name} | {' | '.join(errors)} | {np.linalg.norm(centres - true_centres, axis=1).max():.1f} "
            f"| {np.ptp(centres[:, 2]) / np.ptp(true_centres[:, 2]) - 1:+.0%} "
            f"| {' / '.join(f'{width / true_width - 1:+.0%}' for width, true_width in widths)} | {seconds:.0f} |",
            flush=True,
        )
        if name == PhaseMethod.LEARNED:
            images = [create_image_like(volume, reconstruction.grid) for volume in volumes]
            errors_mm = np.linalg.norm(measure_motion(images, true_centres[0]).path_mm - true_centres, axis=1)
            print(f"igrt motion: the centre is within {errors_mm.max():.1f} mm", flush=True)


def measure_cost(scan: BreathingScan) -> None:
    with tempfile.TemporaryDirectory() as directory:
        write_scan(scan, Path(directory) / "scan")
        files = [Path(directory) / "scan" / name for name in ("cbct_projections.mha", "cbct_geometry.xml")]
        for voxel_count in (128, 256):
            options = ("--phases", PHASE_COUNT, "--size", *[voxel_count] * 3, "--spacing", 384 / voxel_count)
            seconds, megabytes = run_igrt("reconstruct", *files, Path(directory) / str(voxel_count), *options)
            print(f"Ten phases of {voxel_count}³: {seconds:.0f} s, {megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    chest, tumour_mm = add_tumour(sitk.DICOMOrient(read_volume(Path(sys.argv[1])), "LPS"))
    protocol = replace(FAN_PROTOCOLS[sys.argv[2]], physics="--physics" in sys.argv)
    if "--cost" in sys.argv:
        measure_cost(simulate_cbct(chest, protocol))
    else:  # binned, as the reconstruction would bin it
        binned = replace(protocol, size=(256, 192), pixel_mm=2 * protocol.pixel_mm, photons=4 * protocol.photons)
        measure_quality(simulate_cbct(chest, binned), tumour_mm)
