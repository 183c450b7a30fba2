"""The soft-tissue error of raw scans with simulated scatter, hardening, lag and dead pixels.

Run: python benchmarks/shading.py CHEST_CT
"""

import sys
from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from igrt.conebeam.reconstruction import Reconstruction
from igrt.core.geometry import create_centred_grid, create_image_like, get_voxel_points
from igrt.io.volumes import read_volume
from igrt.simulation.cbct import simulate_cbct
from igrt.simulation.protocol import ScanProtocol

PROTOCOL = ScanProtocol(views=180, size=(128, 96), pixel_mm=3.1, photons=1e6, motion_mm=0, phases=1, physics=True)
HALF_FAN = replace(PROTOCOL, offset_mm=159)


def create_water_phantom(width_mm: float, height_mm: float) -> sitk.Image:
    grid = create_centred_grid((100, 100, 90), (4, 4, 4), (0, 0, 0))
    radii = np.linalg.norm(get_voxel_points(grid)[..., :2] / (width_mm / 2, height_mm / 2), axis=-1)
    return create_image_like(1000 * ((1 - radii) * height_mm / 8 + 0.5).clip(0, 1) - 1000, grid)


def print_errors(title: str, ct: sitk.Image, protocol: ScanProtocol, has_planning_ct: bool = False) -> None:
    scan = simulate_cbct(ct, protocol, seed=5)
    ideal = Reconstruction(scan.noiseless, scan.trajectory, None, 4)
    truth = sitk.GetArrayFromImage(ideal.average()).astype(float)
    mask = ndimage.binary_erosion((np.abs(truth) < 150) & ideal.field_mask, iterations=2)
    cases = {"uncorrected": (replace(scan.projections, is_raw=False), None), "corrected": (scan.projections, None)}
    if has_planning_ct:
        cases["with the planning CT"] = (scan.projections, ct)
    for name, (stack, planning) in cases.items():
        hu = sitk.GetArrayFromImage(Reconstruction(stack, scan.trajectory, None, 4, planning_ct=planning).average())
        errors = ndimage.gaussian_filter((hu - truth) * mask, 2)[mask] / ndimage.gaussian_filter(mask * 1.0, 2)[mask]
        print(f"{title}, {name}: error percentiles 1, 50 and 99: {np.percentile(errors, (1, 50, 99)).round()} HU")


if __name__ == "__main__":
    print_errors("Water, 16 cm, full fan", create_water_phantom(160, 160), PROTOCOL)
    print_errors("Water, 34 x 24 cm, half fan", create_water_phantom(340, 240), HALF_FAN)
    print_errors("Chest, half fan", sitk.BinShrink(read_volume(sys.argv[1]), (2, 2, 1)), HALF_FAN, True)
