"""The forward projector against RTK's Joseph projector, which reads the geometry file that igrt writes.

Run: python benchmarks/projector.py DATA
"""

import sys
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from common import time_call

from igrt.conebeam.projector import Projector
from igrt.core.geometry import create_centred_grid, get_bounds, get_centre
from igrt.core.hounsfield import AIR_HU
from igrt.core.projections import Detector
from igrt.core.trajectory import Trajectory
from igrt.io.volumes import read_volume
from support import rtk


def project_volume(volume: sitk.Image, detector: Detector, trajectory: Trajectory) -> np.ndarray:
    projector = Projector(volume, detector)
    return np.stack([projector.project_view(trajectory, index).numpy() for index in range(len(trajectory))])


if __name__ == "__main__":
    ct = read_volume(next((Path(sys.argv[1]) / "thorax/test").iterdir()))
    low, high = get_bounds(ct)
    for voxel_count, detector_size, view_count, offset_mm in (
        (128, (256, 256), 90, 0),
        (256, (512, 384), 36, 160),
        (256, (1024, 768), 18, 0),
    ):
        grid = create_centred_grid((voxel_count,) * 3, (high - low) / voxel_count, get_centre(ct))
        volume = (sitk.Resample(ct, grid, defaultPixelValue=AIR_HU, outputPixelType=sitk.sitkFloat32) - AIR_HU) * 2e-5
        volume.SetOrigin((volume.GetOrigin() - get_centre(ct) + (5, -8, 3)).tolist())
        detector = Detector.create_centred(detector_size, (400 / detector_size[0],) * 2)
        trajectory = Trajectory.create_circular(np.arange(view_count) * 360 / view_count, offset_u_mm=offset_mm)
        actual, igrt_s = time_call(project_volume, volume, detector, trajectory)
        expected, rtk_s = rtk.project_volume(volume, detector, trajectory)
        error = np.sqrt(((actual - expected) ** 2).mean() / (expected**2).mean())
        print(
            f"{voxel_count}³ to {detector_size}: {1000 * igrt_s / view_count:.0f} ms per projection, "
            f"RTK {1000 * rtk_s / view_count:.0f} ms; "
            f"ratio {rtk_s / igrt_s:.1f}; RMS difference {error:.2%}",
            flush=True,
        )
