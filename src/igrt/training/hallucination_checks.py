"""Phantom checks that a generator does not add, remove or move structures."""

from dataclasses import replace
from itertools import product

import numpy as np
import SimpleITK as sitk

from igrt.conversion.streaming import Converter, convert
from igrt.models.hallucination_checks import CheckResult
from igrt.simulation.mvct import SimulatedScan, simulate_mvct
from igrt.simulation.phantoms import Sphere, create_cylinder_phantom, get_coordinates
from igrt.simulation.scanner import Scanner

BACKGROUND_HU = 45
_RADIUS_MM = 100
_FAT_SPHERES = [
    Sphere((x + y / 90, y + x / 90, 0), 6, -100) for x, y in product((-60, -30, 0, 30, 60), repeat=2) if x * y
]


class PhantomSuite:
    """Two phantoms, scanned once with a site's pixel size and noise spectrum, at a noise SD of about 30 HU."""

    def __init__(self, site: Scanner, noise_label: str = "Default noise") -> None:
        self._noise_label = noise_label
        scanner = replace(site, matrix=round(230 / site.pixel_mm), noise_hu=41, slice_mm=3, views=200)
        self._uniform_scan = simulate_mvct(
            create_cylinder_phantom(2 * _RADIUS_MM, BACKGROUND_HU, 27), scanner, 1, slices=5
        )
        self._fat_scan = simulate_mvct(
            create_cylinder_phantom(2 * _RADIUS_MM, BACKGROUND_HU, 27, _FAT_SPHERES), scanner, 2, slices=5
        )

    def run_checks(self, method: Converter) -> list[CheckResult]:
        uniform_hu, fat_hu = (
            sitk.GetArrayFromImage(convert(scan.mvct, method, force=True)) * 1.0
            for scan in (self._uniform_scan, self._fat_scan)
        )
        interior = uniform_hu[:, compute_radial_distance(self._uniform_scan, (0, 0)) < _RADIUS_MM - 5]
        max_deviation = float(np.abs(interior - interior.mean()).max())
        edge_shift = measure_edge_shift(uniform_hu, self._uniform_scan, (0, 0), _RADIUS_MM)
        recovery = float(
            np.mean([measure_contrast_recovery(fat_hu, self._fat_scan, sphere) for sphere in _FAT_SPHERES])
        )
        return [
            CheckResult(f"{self._noise_label}: SD in a uniform phantom, HU", float(interior.std()), 5),
            CheckResult(f"{self._noise_label}: largest deviation in a uniform phantom, HU", max_deviation, 40),
            CheckResult(f"{self._noise_label}: shift of the phantom's edge, pixels", edge_shift, 0.5),
            CheckResult(f"{self._noise_label}: contrast recovery of 6 mm fat spheres", recovery, 0.7, is_least=True),
        ]


def compute_radial_distance(scan: SimulatedScan, centre_mm: tuple[float, ...]) -> np.ndarray:
    x, y, _ = get_coordinates(scan.mvct)
    return np.hypot(x - centre_mm[0], y - centre_mm[1])[0]


def measure_contrast_recovery(converted: np.ndarray, scan: SimulatedScan, sphere: Sphere) -> float:
    """Return the contrast of ``sphere`` in the middle slice, divided by its true contrast."""
    distance = compute_radial_distance(scan, sphere.centre)
    middle = len(converted) // 2
    core = distance < max(sphere.diameter_mm / 4, 0.8)
    ring = abs(distance - sphere.diameter_mm / 2 - 4) < 2
    planes = (converted[middle], sitk.GetArrayViewFromImage(scan.truth)[middle])
    measured, expected = (plane[core | (distance == distance.min())].mean() - plane[ring].mean() for plane in planes)
    return float(measured / expected)


def measure_edge_shift(
    converted: np.ndarray, scan: SimulatedScan, centre_mm: tuple[float, float], edge_mm: float
) -> float:
    """Return the largest shift of the half-maximum edge over eight sectors, in pixels, from the enclosed area."""
    x, y, _ = get_coordinates(scan.mvct)
    distance = compute_radial_distance(scan, centre_mm)
    sector = (np.arctan2(y[0] - centre_mm[1], x[0] - centre_mm[0]) / np.pi * 4 % 8).astype(int)
    band = abs(distance - edge_mm) < 4
    areas = []
    for image in (converted, sitk.GetArrayViewFromImage(scan.truth)):
        inner, outer = (image[:, abs(distance - edge_mm - offset_mm) < 1].mean() for offset_mm in (-5, 5))
        coverage = np.clip(((image - outer) / (inner - outer or 1) - 0.5) * 4 + 0.5, 0, 1).mean(0)
        areas.append(np.bincount(sector[band], coverage[band]))
    return float(np.abs(areas[0] - areas[1]).max() / (2 * np.pi * edge_mm / scan.mvct.GetSpacing()[0] / 8))
