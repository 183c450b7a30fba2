"""FDK compared with RTK's at its fastest thread count, on noiseless scans of a chest without truncation.

Run: python benchmarks/fdk.py CHEST_CT
"""

import os
import sys
from pathlib import Path

import itk
import numpy as np
import SimpleITK as sitk
from common import time_call

from igrt.conebeam.projector import Projector
from igrt.conebeam.reconstruction import Reconstruction
from igrt.core.geometry import get_centre
from igrt.core.hounsfield import AIR_HU, BODY_THRESHOLD_HU
from igrt.core.options import DeviceName
from igrt.core.projections import Detector, Projections
from igrt.core.trajectory import Trajectory
from igrt.io.volumes import read_volume
from support import rtk

CPU_COUNT = os.cpu_count() or 1
# Name, voxels per side, voxel size in mm, detector size, pixel size in mm, gantry angles, detector offset in mm.
SCANS = (
    ("full fan", 128, 3.0, (256, 256), 2.6, np.arange(180) * 2.0, 0),
    ("short scan", 128, 3.0, (256, 256), 2.6, np.arange(180) * 1.2, 0),
    ("half fan", 256, 1.5, (512, 384), 0.776, np.arange(330) * 360 / 330, 159),
)


def reconstruct_fdk(
    stack: Projections, trajectory: Trajectory, voxel_count: int, voxel_mm: float
) -> tuple[Reconstruction, np.ndarray]:
    reconstruction = Reconstruction(stack, trajectory, (voxel_count,) * 3, voxel_mm, device=DeviceName.CPU)
    return reconstruction, sitk.GetArrayFromImage(reconstruction.average())


if __name__ == "__main__":
    ct = sitk.Cast(read_volume(Path(sys.argv[1])), sitk.sitkFloat32)
    ct.SetOrigin((ct.GetOrigin() - get_centre(ct)).tolist())
    for name, voxel_count, voxel_mm, detector_size, pixel_mm, degrees, offset_mm in SCANS:
        detector = Detector.create_centred(detector_size, (pixel_mm, pixel_mm))
        trajectory = Trajectory.create_circular(degrees, offset_u_mm=offset_mm)
        projector = Projector((sitk.Maximum(ct, AIR_HU) - AIR_HU) * 2e-5, detector)
        projections = np.stack([projector.project_view(trajectory, index).numpy() for index in range(len(degrees))])
        (reconstruction, actual), igrt_s = time_call(
            reconstruct_fdk, Projections.from_array(projections, detector), trajectory, voxel_count, voxel_mm
        )
        rtk_times_s = []
        thread_counts = (CPU_COUNT, 2 * CPU_COUNT) if voxel_count > 128 else (1, CPU_COUNT, 2 * CPU_COUNT)
        for thread_count in thread_counts:
            itk.MultiThreaderBase.SetGlobalDefaultNumberOfThreads(thread_count)
            expected, seconds = rtk.reconstruct_fdk(projections, detector, trajectory, reconstruction.grid)
            rtk_times_s.append(seconds)
        rmse = np.sqrt(np.mean((actual - expected)[reconstruction.field_mask & (expected > BODY_THRESHOLD_HU)] ** 2))
        print(
            f"| {voxel_count}³ from {len(projections)} of {detector_size[0]} x {detector_size[1]}, {name} "
            f"| {igrt_s:.2f} s | {min(rtk_times_s):.2f} s "
            f"| {min(rtk_times_s) / igrt_s:.1f} | {rmse:.1f} HU |",
            flush=True,
        )
