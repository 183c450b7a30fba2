"""Resampling projections onto an upright virtual detector that faces the axis of rotation.

The source positions are unchanged, so each ray keeps its path. The only error is that of bicubic interpolation.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from igrt.conebeam.detector_pose import DetectorPoses, intersect_intervals
from igrt.conebeam.truncation import EXTRAPOLATION_MM, extrapolate_water_cylinder
from igrt.core.projections import Detector
from igrt.core.trajectory import Trajectory


class VirtualDetector:
    """The axis plane of each projection, at the scan's mean magnification.

    Attributes:
        detector: The virtual pixels, which cover the measured pixels of all projections.
        trajectory: The geometry of the resampled projections.
        physical_detector: The detector that is resampled.
    """

    def __init__(self, detector: Detector, trajectory: Trajectory) -> None:
        self.physical_detector = detector
        self._poses = poses = DetectorPoses.from_geometry(detector, trajectory)
        self._edge_lines = poses.compute_edge_lines()
        self._magnification = float(np.mean(trajectory.detector_mm / trajectory.source_mm))
        corners = poses.compute_corners()
        corners_mm = corners[:, :2] / corners[:, 2:] * self._magnification
        low_mm, high_mm = corners_mm.min((0, 2)), corners_mm.max((0, 2))
        pixel_mm = detector.pixel_mm[::-1] if poses.is_transposed.all() else detector.pixel_mm
        size = np.ceil((high_mm - low_mm) / pixel_mm - 1e-3).astype(int) + 1
        self.detector = Detector(tuple(size.tolist()), tuple(pixel_mm), tuple(low_mm.tolist()))
        self.trajectory = Trajectory(
            degrees=poses.source_degrees,
            source_mm=poses.source_radius_mm,
            detector_mm=poses.source_radius_mm * self._magnification,
            offset_u_mm=np.zeros(len(trajectory)),
            offset_v_mm=poses.source_height_mm * (1 - self._magnification),
            source_offset_v_mm=poses.source_height_mm,
        )

    def resample_view(self, view: Tensor, index: int, water_per_mm: float | None) -> Tensor:
        """Return the projection at ``index`` on the virtual detector.

        Unmeasured pixels repeat the nearest row along the axis, because the patient continues there. Sideways, they
        follow a water cylinder or, without ``water_per_mm``, repeat the nearest column.
        """
        lateral_mm, height_mm = (self.detector.get_pixel_positions(axis) / self._magnification for axis in (0, 1))
        sides, ends = self._edge_lines[index].reshape(2, 2, 3)
        height_limits = intersect_intervals(ends[:, 1], ends[:, 0] * lateral_mm[:, None] + ends[:, 2])
        heights = view.new_tensor(height_mm)[:, None].clamp(*map(view.new_tensor, height_limits))
        lateral_limits = intersect_intervals(sides[:, 0], sides[:, 1] * height_mm[:, None] + sides[:, 2])
        requested = view.new_tensor(lateral_mm)
        laterals = requested.clamp(*(view.new_tensor(limit)[:, None] for limit in lateral_limits))
        (left, right), (top, bottom) = self._poses.measured_bounds[index]
        crop = np.array([[1, 0, -left], [0, 1, -top], [0, 0, 1]])
        measured = view[top : bottom + 1, left : right + 1]
        resampled = _sample_view(measured, crop @ self._poses.homographies[index], laterals, heights)
        if water_per_mm is None:
            return resampled
        distance_mm = (laterals - requested).abs_()
        max_mm = EXTRAPOLATION_MM / self._magnification
        is_unmeasured = distance_mm > 1e-3
        resampled[is_unmeasured] = extrapolate_water_cylinder(
            resampled[is_unmeasured], distance_mm[is_unmeasured], max_mm, water_per_mm
        )
        return resampled

    def restore_view(self, view: Tensor, index: int) -> Tensor:
        """Return the virtual projection at ``index`` on the physical detector."""
        index_to_plane = np.diag([*self.detector.pixel_mm, self._magnification])
        index_to_plane[:2, 2] = self.detector.origin_mm
        columns, rows = (view.new_tensor(range(count)) for count in self.physical_detector.size)
        homography = np.linalg.inv(self._poses.homographies[index] @ index_to_plane)
        return _sample_view(view, homography, columns, rows[:, None])


def _sample_view(view: Tensor, homography: np.ndarray, x: Tensor, y: Tensor) -> Tensor:
    """Return ``view`` at the pixel indices to which ``homography`` maps the points (x, y)."""
    rows, columns = view.shape
    normalisation = np.array([[2 / (columns - 1), 0, -1], [0, 2 / (rows - 1), -1], [0, 0, 1]])
    u, v, weight = (a * x + (b * y + c) for a, b, c in (normalisation @ homography).tolist())
    grid = torch.stack([u / weight, v / weight], -1).clamp_(-1, 1)
    return F.grid_sample(view[None, None], grid[None], "bicubic", "border", align_corners=True)[0, 0]
