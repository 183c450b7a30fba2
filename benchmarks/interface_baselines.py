"""The seconds that other software takes for each feature on the same input. Only Dice includes reading the files.

interfaces.py runs this script in a separate process, because elastix can be many times slower after igrt's jobs.
"""

import json
import sys
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from common import time_call
from conversion_speed import time_paper_generator_ms
from metrics_speed import compute_baseline_metrics
from registration_speed import create_elastix_method, register_with_elastix

from igrt.conebeam.interpolation.learned import LearnedInterpolator
from igrt.conebeam.interpolation.sepconv import SepConv
from igrt.core.hounsfield import AIR_HU
from igrt.core.options import DeviceName
from igrt.io.projection_files import read_projections
from igrt.io.trajectory import read_trajectory
from igrt.io.transforms import read_transform
from igrt.io.volumes import read_volume
from igrt.models.registry import create_model
from support import rtk


def compare_label_files(directory: Path) -> None:
    """Compute the metrics with surface-distance. SimpleITK reads the label maps and resamples them to one grid."""
    planning, daily = (sitk.ReadImage(directory / f"{name}.seg.nrrd") for name in ("plan", "today"))
    planning = sitk.Resample(planning, daily, read_transform(directory / "a.tfm"), sitk.sitkNearestNeighbor)
    for label in (1, 2):
        compute_baseline_metrics([sitk.GetArrayViewFromImage(image) == label for image in (planning, daily)], daily)


def time_baselines(directory: Path) -> dict[str, float]:
    """Time each baseline on the outputs of igrt's commands. The time of a network is extrapolated from a sample."""
    stack = read_projections(directory / "scan/cbct_projections.mha")
    projections = np.stack([stack.view(index) for index in range(stack.count)])
    sepconv = LearnedInterpolator(create_model("", SepConv(), {}), DeviceName.CPU)
    projection_s = float(
        np.median([time_call(sepconv, list(projections[:4]), np.arange(4.0), 0.5)[1] for _ in range(7)])
    )
    trajectory = read_trajectory(directory / "scan/cbct_geometry.xml")
    return {
        "Convert": time_paper_generator_ms() / 1000 * read_volume(directory / "mvct.nrrd").GetDepth(),
        "Register": register_with_elastix(directory)[1],
        "Propagate": time_elastix_bspline(directory),
        "Dice": time_call(compare_label_files, directory)[1],
        "Interpolate": projection_s * (stack.count - 1),
        "FDK": rtk.reconstruct_fdk(projections, stack.detector, trajectory, sitk.ReadImage(directory / "a.nrrd"))[1],
    }


def time_elastix_bspline(directory: Path) -> float:
    """Return the seconds that elastix takes with its default B-spline parameters, after igrt's rigid registration."""
    mvct, planning = (read_volume(directory / f"{name}.nrrd") for name in ("converted", "plan"))
    registered_directory = directory / "registered"
    registered_directory.mkdir()
    sitk.WriteImage(mvct, registered_directory / "mvct.nrrd")
    sitk.WriteImage(
        sitk.Resample(planning, mvct, read_transform(directory / "a.tfm"), sitk.sitkLinear, AIR_HU),
        registered_directory / "plan.nrrd",
    )
    return time_call(create_elastix_method(registered_directory, "bspline").Update)[1]


if __name__ == "__main__":
    print(json.dumps(time_baselines(Path(sys.argv[1]))))
