"""The detection rates for a kVCT without a header and for a mirrored MVCT, and the false rejection rate.

Run: python benchmarks/safety_checks.py DATA
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from igrt.contours.registration import register
from igrt.conversion.beam_energy import has_kilovoltage_bone
from igrt.core.geometry import create_image_like, get_centre
from igrt.io.volumes import read_volume
from igrt.simulation.mvct import simulate_mvct
from igrt.simulation.phantoms import get_coordinates
from igrt.simulation.scanner import Scanner


def add_spinal_rods(kvct: sitk.Image, metal_hu: int) -> sitk.Image:
    x, y, _ = (axis - centre for axis, centre in zip(get_coordinates(kvct), get_centre(kvct), strict=True))
    voxels = np.where(np.hypot(abs(x) - 15, y - 30) < 3, metal_hu, sitk.GetArrayViewFromImage(kvct))
    return create_image_like(voxels.astype(np.int16), kvct)


def simulate_scan(kvct: sitk.Image, rng: np.random.Generator) -> sitk.Image:
    noise_hu = int(rng.choice([5, 15, 36, 60]))
    offset_hu = rng.uniform(-130, 130)
    scanner = Scanner(matrix=384, pixel_mm=1, views=200, noise_hu=noise_hu, offset_hu=offset_hu)
    centre = get_centre(kvct).tolist()
    setup_transform = sitk.Euler3DTransform(
        centre, *np.radians(rng.uniform(-4, 4, 3)), rng.uniform(-10, 10, 3).tolist()
    )
    return simulate_mvct(kvct, scanner, 0, centre, int(rng.integers(12, 31)), setup_transform).mvct


if __name__ == "__main__":
    data_directory = Path(sys.argv[1])
    counts: Counter[str] = Counter()
    rng = np.random.default_rng(2)
    paths = [
        *data_directory.glob("organs/test/*_ct.nrrd"),
        *data_directory.glob("kvct/test/*"),
        *data_directory.glob("thorax/test/*"),
    ]
    for path in sorted(paths):
        kvct = sitk.DICOMOrient(read_volume(path), "LPS")
        kvct_with_rods = add_spinal_rods(kvct, int(rng.choice([3071, 9000])))
        mvct = simulate_scan(kvct, rng)
        mvct_with_rods = simulate_scan(kvct_with_rods, rng)
        mirrored = create_image_like(sitk.GetArrayFromImage(mvct)[..., ::-1].copy(), mvct)
        failure_reason, mirrored_failure_reason = (register(image, kvct).failure_reason for image in (mvct, mirrored))
        results = {
            "kVCT recognised": has_kilovoltage_bone(kvct),
            "MVCT classified as kVCT": has_kilovoltage_bone(mvct),
            "MVCT with rods classified as kVCT": has_kilovoltage_bone(mvct_with_rods),
            "MVCT reported as poor": bool(failure_reason),
            "MVCT reported as mirrored": "mirrored" in failure_reason,
            "Mirrored MVCT reported as poor": bool(mirrored_failure_reason),
            "Mirrored MVCT reported as mirrored": "mirrored" in mirrored_failure_reason,
        }
        counts.update(results)
        print(path.stem, *map(int, results.values()), failure_reason, flush=True)
    for name, count in counts.items():
        print(f"{name}: {int(count)} of {len(paths)}")
