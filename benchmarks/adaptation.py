"""Adaptation to a simulated site. The training MVCTs, training kVCTs and test scans are of different patients.

Run: python benchmarks/adaptation.py DATA drifted|matched MINUTES
To write a matched site for `igrt sweep`: python benchmarks/adaptation.py DATA sites DIRECTORY
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from common import run_igrt
from poisson_noise import simulate_poisson_scan

from igrt.conversion.methods import choose_method
from igrt.conversion.metrics import compute_soft_tissue_mask
from igrt.conversion.streaming import convert
from igrt.io.volumes import read_volume, write_volume
from igrt.simulation.mvct import SimulatedScan, simulate_mvct
from igrt.simulation.scanner import Scanner

DRIFTED_SCANNER = Scanner(offset_hu=45, shading=0.12)


def simulate_site_scan(
    kvct: sitk.Image, is_drifted: bool, seed: int, slice_count: int, matrix: int = 512
) -> SimulatedScan:
    """Return the site's MVCT. A drifted site has stronger noise, from a method that training never uses."""
    if is_drifted:
        return simulate_poisson_scan(kvct, 40, replace(DRIFTED_SCANNER, matrix=matrix), seed, slices=slice_count)
    return simulate_mvct(kvct, Scanner(matrix=matrix), seed, slices=slice_count)


def write_site(data_directory: Path, directory: Path, is_drifted: bool) -> None:
    for index, path in enumerate(sorted((data_directory / "kvct/train").iterdir())):
        kvct = read_volume(path)
        if is_drifted:
            slice_count = 4
        elif "head" in path.name:
            slice_count = 40
        else:
            slice_count = 16 if "soft" in path.name else 12
        image = kvct if index % 2 else simulate_site_scan(kvct, is_drifted, index, slice_count, 384).mvct
        write_volume(image, directory / ("kv" if index % 2 else "mv") / path.name)


def measure_soft_tissue_rmse(scan: SimulatedScan, model_path: Path | None) -> float:
    truth, converted = map(sitk.GetArrayFromImage, (scan.truth, convert(scan.mvct, choose_method(model=model_path))))
    return float(np.sqrt(np.mean((converted - truth)[compute_soft_tissue_mask(truth)] ** 2.0)))


def measure_adaptation(data_directory: Path, directory: Path, is_drifted: bool, minutes: str) -> None:
    write_site(data_directory, directory, is_drifted)
    model_path = directory / "site.safetensors"
    site_options = ("--mvct", directory / "mv", "--kvct", directory / "kv")
    print(
        "{:.0f} s, {:.0f} MB".format(*run_igrt("train", "generator", model_path, *site_options, "--minutes", minutes))
    )
    print(model_path.with_suffix(".md").read_text(encoding="utf-8"))
    for path in sorted((data_directory / "kvct/test").iterdir()):
        kvct = read_volume(path)
        scan = simulate_site_scan(kvct, is_drifted, 99, 16)
        matched_hu = measure_soft_tissue_rmse(simulate_site_scan(kvct, False, 99, 16), None)
        before_hu = measure_soft_tissue_rmse(scan, None)
        after_hu = measure_soft_tissue_rmse(scan, model_path)
        print(f"{path.name}: {before_hu:.1f} HU before adaptation, {after_hu:.1f} after; matched {matched_hu:.1f}")


if __name__ == "__main__":
    if sys.argv[2] == "sites":
        write_site(Path(sys.argv[1]), Path(sys.argv[3]), is_drifted=False)
    else:
        with tempfile.TemporaryDirectory() as temporary_directory:
            measure_adaptation(Path(sys.argv[1]), Path(temporary_directory), sys.argv[2] == "drifted", sys.argv[3])
