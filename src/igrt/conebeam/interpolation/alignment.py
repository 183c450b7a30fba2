"""Interpolating between projections whose detector is rotated, or differs in pose or collimation."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from igrt.conebeam.detector_pose import DetectorPoses
from igrt.conebeam.interpolation.baselines import Interpolator, interpolate_linear
from igrt.core.projections import Detector
from igrt.core.trajectory import Trajectory

_MIN_SHIFT_PIXELS = 0.01


def create_aligned_interpolator(
    method: Interpolator, detector: Detector, neighbours: Trajectory, target: Trajectory
) -> Interpolator:
    """Return ``method`` for four projections with the geometry ``neighbours``, and one with the geometry ``target``."""
    detector.check_pixel_size()
    poses = DetectorPoses.from_geometry(detector, neighbours)
    target_pose = DetectorPoses.from_geometry(detector, target)
    homographies = poses.homographies @ np.linalg.inv(target_pose.homographies[0])
    (left, right), (top, bottom) = target_pose.measured_bounds[0]
    measured = np.s_[top : bottom + 1, left : right + 1]

    def interpolate_aligned(views: Sequence[np.ndarray], positions: np.ndarray, ratio: float) -> np.ndarray:
        aligned = [
            _warp_view(view, homography, bounds, measured)
            for view, homography, bounds in zip(views, homographies, poses.measured_bounds, strict=True)
        ]
        result = interpolate_linear(views, positions, ratio)  # remains behind the jaws
        if target_pose.is_transposed[0]:  # the learned method expects motion along the rows
            result[measured] = method([np.ascontiguousarray(view.T) for view in aligned], positions, ratio).T
        else:
            result[measured] = method(aligned, positions, ratio)
        return result

    return interpolate_aligned


def _warp_view(view: np.ndarray, homography: np.ndarray, bounds: np.ndarray, region: tuple[slice, slice]) -> np.ndarray:
    """Return the target's ``region``, sampled from ``view`` within ``bounds``. ``homography`` maps target pixels."""
    rows, columns = np.ogrid[region]
    column, row, weight = (a * columns + (b * rows + c) for a, b, c in homography)
    indices = np.array([(row / weight).clip(*bounds[1]), (column / weight).clip(*bounds[0])])
    if np.abs(indices[0] - rows).max() + np.abs(indices[1] - columns).max() < _MIN_SHIFT_PIXELS:
        return view[region]
    return ndimage.map_coordinates(view, indices, order=1, mode="nearest")
