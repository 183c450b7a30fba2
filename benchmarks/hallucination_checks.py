"""Phantom checks that conversion does not add, remove or displace structures.

Run: python benchmarks/hallucination_checks.py [MODEL]
"""

import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from poisson_noise import simulate_poisson_scan
from scipy import ndimage

from igrt.conversion.methods import choose_method
from igrt.conversion.streaming import Converter, convert
from igrt.core.hounsfield import AIR_HU
from igrt.simulation.mvct import SimulatedScan
from igrt.simulation.phantoms import Sphere, create_cylinder_phantom, get_coordinates
from igrt.simulation.scanner import Scanner
from igrt.training.hallucination_checks import (
    BACKGROUND_HU,
    compute_radial_distance,
    measure_contrast_recovery,
    measure_edge_shift,
)

SCANNER = Scanner(matrix=320)
DIAMETERS_MM = (3, 4, 6, 10, 15)
CONTRASTS_HU = (-145, -80, -40, -20, 20, 255, 555)
POSITIONS_MM = [(x, y) for x in (-60, -30, 0, 30, 60) for y in (-60, -30, 0, 30, 60)]
REPEAT_COUNT = 20


def convert_to_arrays(scan: SimulatedScan, method: Converter) -> tuple[np.ndarray, ...]:
    """Return the raw, converted and true HU arrays."""
    images = (scan.mvct, convert(scan.mvct, method), scan.truth)
    return tuple(sitk.GetArrayFromImage(image).astype(float) for image in images)


def check_uniformity(method: Converter) -> None:
    scan = simulate_poisson_scan(create_cylinder_phantom(200, BACKGROUND_HU), 30, SCANNER)
    _, converted, _ = convert_to_arrays(scan, method)
    inside = converted[:, compute_radial_distance(scan, (0, 0)) < 97]
    print(
        f"Uniform {BACKGROUND_HU} HU cylinder, to 3 mm from its edge: mean {inside.mean():.1f} HU, "
        f"SD {inside.std():.1f} HU, maximum error {np.abs(inside - BACKGROUND_HU).max():.0f} HU"
    )
    print(f"Skin outline moved by at most {measure_edge_shift(converted, scan, (0, 0), 100):.2f} pixel")


def check_edges(method: Converter) -> None:
    rods = {"fat": ((-45, 0), -100), "bone": ((45, 0), 900), "air": ((0, 55), AIR_HU)}
    phantom = create_cylinder_phantom(200, BACKGROUND_HU)
    x, y, _ = get_coordinates(phantom)
    voxels = sitk.GetArrayFromImage(phantom)
    for (centre_x, centre_y), hu in rods.values():
        voxels += (hu - voxels) * np.clip((15 - np.hypot(x - centre_x, y - centre_y)) / 0.75 + 0.5, 0, 1)
    with_rods = sitk.GetImageFromArray(voxels)
    with_rods.CopyInformation(phantom)
    scan = simulate_poisson_scan(with_rods, 30, SCANNER, seed=1)
    _, converted, _ = convert_to_arrays(scan, method)
    for name, (centre, _) in rods.items():
        shift = measure_edge_shift(converted, scan, centre, 15)
        print(f"Outline of a 30 mm {name} rod moved by at most {shift:.2f} pixel")


def compute_detection_map(plane: np.ndarray, diameter_mm: float) -> np.ndarray:
    """Return the response of a difference of Gaussians that is matched to a sphere."""
    sd = diameter_mm / 3.5 / SCANNER.pixel_mm
    return ndimage.gaussian_filter(plane, sd) - ndimage.gaussian_filter(plane, 3 * sd)


def measure_detection_thresholds(method: Converter) -> dict[tuple[int, int], tuple[float, float]]:
    """Return, by image (0 raw, 1 converted) and diameter, the responses that 1 in 1,000 empty pixels exceeds."""
    scan = simulate_poisson_scan(create_cylinder_phantom(200, BACKGROUND_HU), 30, SCANNER, seed=3)
    inside = compute_radial_distance(scan, (0, 0)) < 65
    thresholds = {}
    for (index, image), diameter in product(enumerate(convert_to_arrays(scan, method)[:2]), DIAMETERS_MM):
        responses = [compute_detection_map(plane, diameter)[inside] for plane in image]
        thresholds[index, diameter] = tuple(np.percentile(responses, (0.1, 99.9)))
    return thresholds


def check_contrast_detail(method: Converter) -> None:
    thresholds = measure_detection_thresholds(method)
    cases = list(product(DIAMETERS_MM, CONTRASTS_HU))
    results: dict[tuple, list[list[float]]] = {case: [] for case in cases}
    rng = np.random.default_rng(0)
    for seed, indices in enumerate(rng.permutation(len(cases) * REPEAT_COUNT).reshape(-1, len(POSITIONS_MM))):
        scan_cases = [cases[index % len(cases)] for index in indices]
        spheres = [
            Sphere((*rng.uniform(-1, 1, 2) + position, rng.uniform(-1.5, 1.5)), diameter, BACKGROUND_HU + contrast)
            for position, (diameter, contrast) in zip(POSITIONS_MM, scan_cases, strict=True)
        ]
        phantom = create_cylinder_phantom(240, BACKGROUND_HU, 27, spheres)
        scan = simulate_poisson_scan(phantom, 30, replace(SCANNER, matrix=352), seed=10 + seed, slices=5)
        images = convert_to_arrays(scan, method)[:2]
        for (diameter, contrast), sphere in zip(scan_cases, spheres, strict=True):
            result = [measure_contrast_recovery(images[1], scan, sphere)]
            centre_index = compute_radial_distance(scan, sphere.centre).argmin()
            for index, image in enumerate(images):
                response = compute_detection_map(image[2], diameter).flat[centre_index]
                low, high = thresholds[index, diameter]
                result.append(response > high if contrast > 0 else response < low)
            results[diameter, contrast].append(result)
    print(f"\nMean of {REPEAT_COUNT} spheres: contrast kept (detected in the raw MVCT, and in the converted one)\n")
    print("| Diameter | " + " | ".join(f"{contrast:+} HU" for contrast in CONTRASTS_HU) + " |")
    print("|---" * (len(CONTRASTS_HU) + 1) + "|")
    for diameter in DIAMETERS_MM:
        means = (100 * np.mean(results[diameter, contrast], 0) for contrast in CONTRASTS_HU)
        print(f"| {diameter} mm | " + " | ".join("{:z.0f}% ({:.0f}, {:.0f})".format(*each) for each in means) + " |")
    print()


def check_teflon_noise(method: Converter) -> None:
    phantom = create_cylinder_phantom(300, 1697, 24)  # 1697 HU on a kVCT is 900 HU on an MVCT
    scan = simulate_poisson_scan(phantom, 90, Scanner(), seed=2)
    before, after = (
        image[:, compute_radial_distance(scan, (0, 0)) < 145] for image in convert_to_arrays(scan, method)[:2]
    )
    gain = (before.std() / (before.mean() + 1000)) / (after.std() / (after.mean() + 1000))
    print(
        f"30 cm Teflon: {before.mean():.0f} ± {before.std():.0f} HU becomes {after.mean():.0f} ± {after.std():.0f} HU, "
        f"{gain:.1f} times less noise relative to density"
    )


def run_checks(method: Converter) -> None:
    for check in (check_uniformity, check_edges, check_teflon_noise, check_contrast_detail):
        check(method)


if __name__ == "__main__":
    run_checks(choose_method(model=Path(sys.argv[1]) if len(sys.argv) > 1 else None))
