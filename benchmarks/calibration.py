"""The soft-tissue error on a miscalibrated scanner, and the time that calibration takes.

Run: python benchmarks/calibration.py KVCT_TEST_DIRECTORY
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from common import time_call

from igrt.contours.registration.parameters import RigidParameters
from igrt.conversion.methods import choose_method
from igrt.conversion.metrics import compute_soft_tissue_mask
from igrt.conversion.streaming import RegisteredPlan, convert
from igrt.core.geometry import create_image_like, get_centre
from igrt.core.hounsfield import MIN_HU
from igrt.io.volumes import read_volume
from igrt.pipelines.conversion import register_for_calibration
from igrt.simulation.mvct import simulate_mvct
from igrt.simulation.phantoms import get_coordinates
from igrt.simulation.scanner import Scanner


def shift_values(mvct: sitk.Image) -> sitk.Image:
    """Subtract 130 HU from every voxel, and add radial cupping of 35 HU at 15 cm. The simulator does neither."""
    x, y, _ = get_coordinates(mvct)
    cupping_hu = 35 * ((x - x.mean()) ** 2 + (y - y.mean()) ** 2) / 150**2
    return create_image_like(np.maximum(sitk.GetArrayFromImage(mvct) - 130 + cupping_hu, MIN_HU), mvct)


def measure_calibration(path: Path) -> None:
    planning = read_volume(path)
    setup = RigidParameters((3, -4, 0), (0, 0, 2), tuple(get_centre(planning).tolist())).to_transform()
    scanner = Scanner(slice_mm=planning.GetSpacing()[2])
    matched, scaled = (
        simulate_mvct(planning, each, slices=planning.GetSize()[2] - 4, setup_transform=setup)
        for each in (scanner, replace(scanner, offset_hu=-130, cupping_hu=35))
    )
    truth = sitk.GetArrayFromImage(matched.truth).astype(float)
    soft_tissue = compute_soft_tissue_mask(truth)
    method = choose_method()
    for name, mvct in {"matched": matched.mvct, "scaled": scaled.mvct, "shifted": shift_values(matched.mvct)}.items():
        transform, registration_s = time_call(register_for_calibration, mvct, planning, True)
        calibration_s = time_call(method.prepare_stack, mvct, RegisteredPlan(planning, transform))[1]
        images = (
            convert(mvct, choose_method(calibrate=False), True),
            convert(mvct, method, True),
            convert(mvct, method, True, planning=planning, transform=transform),
        )
        errors = (np.sqrt(np.mean((sitk.GetArrayFromImage(each) - truth)[soft_tissue] ** 2)) for each in images)
        cells = " | ".join(f"{error:.1f}" for error in errors)
        print(f"| {path.stem}, {name} | {cells} | {registration_s:.2f} + {calibration_s:.2f} |", flush=True)


if __name__ == "__main__":
    print("| Scanner | Uncalibrated | Fat and muscle | Planning CT | Seconds to register and calibrate |")
    for volume_path in sorted(Path(sys.argv[1]).iterdir()):
        measure_calibration(volume_path)
