"""The default 4D method beside McKinnon-Bates, on a scan that RTK projects from a patient's own breathing motion.

The motion is ITK's demons field between two phases of a 4D CT. Its timing varies through the chest.

Run: python benchmarks/real_motion.py EXHALE INHALE CACHE.npz [--rooster ITERATIONS]
"""

import sys
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from common import time_call
from phases import reconstruct_rooster

from igrt.conebeam.reconstruction import Reconstruction
from igrt.conebeam.reconstruction.accuracy import compute_rmse, find_scored_regions
from igrt.core.geometry import create_image_like, get_centre
from igrt.core.hounsfield import AIR_HU, WATER_PER_MM
from igrt.core.projections import Detector, Projections
from igrt.core.trajectory import Trajectory
from igrt.io.volumes import read_volume
from igrt.simulation.breathing import simulate_trace
from igrt.simulation.phantoms import get_coordinates

VIEW_COUNT, PHASE_COUNT, DEPTH_STEP, PHOTONS = 660, 10, 0.08, 4e5
DETECTOR = Detector.create_centred((256, 160), (2.33, 2.33))
TRAJECTORY = Trajectory.create_circular(np.arange(VIEW_COUNT) * 360 / VIEW_COUNT)
EXTREME_PHASES = (0, PHASE_COUNT // 2)


def estimate_motion(exhale: sitk.Image, inhale: sitk.Image) -> np.ndarray:
    demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
    demons.SetStandardDeviations(1.5)
    field = sitk.Image(exhale.GetSize(), sitk.sitkVectorFloat64)
    field.CopyInformation(exhale)
    for factor, iteration_count in ((4, 40), (2, 15)):
        fixed, moving = (sitk.BinShrink(image, [factor] * 3) for image in (inhale, exhale))
        demons.SetNumberOfIterations(iteration_count)
        field = demons.Execute(fixed, moving, sitk.Resample(field, fixed, useNearestNeighborExtrapolator=True))
    return sitk.GetArrayFromImage(sitk.Resample(field, exhale, useNearestNeighborExtrapolator=True))


def simulate_scan(exhale_path: Path, inhale_path: Path) -> dict[str, np.ndarray]:
    """Return the noisy projections, and noiseless breath-hold scans at the extreme phases."""
    from support import rtk

    exhale, inhale = (sitk.Cast(read_volume(path), sitk.sitkFloat32) for path in (exhale_path, inhale_path))
    exhale.SetOrigin((exhale.GetOrigin() - get_centre(exhale)).tolist())
    inhale.CopyInformation(exhale)
    field = estimate_motion(exhale, inhale)
    x, _, z = get_coordinates(exhale)
    exponents = np.exp(z / 300 + x / 600)[..., None]

    def project_views(depth: float, indices: np.ndarray) -> np.ndarray:
        warp = sitk.DisplacementFieldTransform(create_image_like(field * depth**exponents, exhale))
        hu = sitk.Maximum(sitk.Resample(exhale, warp, useNearestNeighborExtrapolator=True), float(AIR_HU))
        attenuation = (hu - AIR_HU) * (WATER_PER_MM / 1000)
        return rtk.project_volume(attenuation, DETECTOR, TRAJECTORY.select_projections(indices))[0]

    rng = np.random.default_rng(0)
    phase, depth = simulate_trace(np.arange(VIEW_COUNT) * 60 / VIEW_COUNT, 4, 0.12, rng)
    depth = (depth / DEPTH_STEP).round() * DEPTH_STEP
    views = np.empty((VIEW_COUNT, *DETECTOR.size[::-1]), np.float32)
    for level in np.unique(depth):
        views[depth == level] = project_views(level, np.flatnonzero(depth == level))
    bins = np.round(phase * PHASE_COUNT) % PHASE_COUNT
    held = [project_views(depth[bins == index].mean(), np.arange(VIEW_COUNT)) for index in EXTREME_PHASES]
    return {"views": np.log(PHOTONS / rng.poisson(PHOTONS * np.exp(-views)).clip(1)), "held": np.array(held)}


def compare_methods(scan: dict[str, np.ndarray], voxel_mm: float, rooster_iterations: int) -> None:
    def create_reconstruction(views: np.ndarray) -> Reconstruction:
        size = [round(mm / voxel_mm) for mm in (384, 384, 240)]
        return Reconstruction(Projections.from_array(views, DETECTOR), TRAJECTORY, size, voxel_mm)

    reconstruction = create_reconstruction(scan["views"])
    truths = [sitk.GetArrayFromImage(create_reconstruction(views).average()) for views in scan["held"]]
    regions = find_scored_regions(*truths, reconstruction.field_mask)
    breathing = reconstruction.breathing()
    bins = breathing.bins(PHASE_COUNT)
    methods = {
        name: map(sitk.GetArrayFromImage, reconstruction.phases(breathing, bins, name))
        for name in ("mckinnon-bates", "learned")
    }
    if rooster_iterations:
        methods["ROOSTER"] = reconstruct_rooster(reconstruction, breathing.phase, rooster_iterations)
    for name, iterator in methods.items():
        volumes, seconds = time_call(list, iterator)
        for region, mask in regions.items():
            errors = [compute_rmse(volumes[phase], truths[phase > 0], mask) for phase in EXTREME_PHASES]
            print(f"{name}, {region}: {errors[0]:.1f} HU at end-inhale, {errors[1]:.1f} at end-exhale; {seconds:.0f} s")


if __name__ == "__main__":
    exhale_path, inhale_path, cache_path = map(Path, sys.argv[1:4])
    if not cache_path.exists():
        np.savez(cache_path, **simulate_scan(exhale_path, inhale_path))
    iterations = int(sys.argv[-1]) if "--rooster" in sys.argv else 0
    compare_methods(dict(np.load(cache_path)), 8 if iterations else 3, iterations)
