"""Where a rotated, offset or collimated detector lies, as seen from its source.

The axis plane of a projection contains the axis of rotation and faces the source. Its coordinates are in mm: lateral
(along u of an ideal detector) and height (along the axis). A homography maps it exactly onto any flat detector.
"""

from dataclasses import dataclass

import numpy as np

from igrt.core.projections import Detector
from igrt.core.trajectory import Trajectory
from igrt.errors import IgrtError


@dataclass(frozen=True, eq=False, kw_only=True)
class DetectorPoses:
    """Each field has one entry per projection."""

    source_degrees: np.ndarray
    source_radius_mm: np.ndarray
    source_height_mm: np.ndarray
    homographies: np.ndarray
    """``[projection, 3, 3]``, from (lateral, height, 1) to a positive multiple of (column, row, 1)."""
    measured_bounds: np.ndarray
    """``[projection, column or row, first or last]``: the rectangle of pixels that no jaw covers."""

    @classmethod
    def from_geometry(cls, detector: Detector, trajectory: Trajectory) -> "DetectorPoses":
        x, y, z = trajectory.compute_source_positions().T
        angles = np.arctan2(x, z)
        plane_to_rtk = np.zeros((len(trajectory), 4, 3))
        plane_to_rtk[:, 0, 0] = np.cos(angles)
        plane_to_rtk[:, 2, 0] = -np.sin(angles)
        plane_to_rtk[:, 1, 1] = plane_to_rtk[:, 3, 2] = 1
        index_to_mm = np.diag([*detector.pixel_mm, 1.0])
        index_to_mm[:2, 2] = detector.origin_mm
        # Rounding keeps constant values equal, so that the projector can batch the projections.
        return cls(
            source_degrees=np.degrees(angles),
            source_radius_mm=np.hypot(x, z).round(6),
            source_height_mm=y.round(6),
            homographies=-np.linalg.inv(index_to_mm) @ trajectory.compute_projection_matrices() @ plane_to_rtk,
            measured_bounds=_find_measured_bounds(detector, trajectory),
        )

    @property
    def is_transposed(self) -> np.ndarray:
        """Whether the axis of rotation is closer to the detector's u axis than to its v axis."""
        return np.abs(self.homographies[:, 0, 1]) > np.abs(self.homographies[:, 0, 0])

    def compute_edge_lines(self) -> np.ndarray:
        """Return ``[projection, edge, 3]``. A point is measured if each ``line @ (lateral, height, 1)`` is positive.

        The edges are the two at the patient's sides, then the two that cross the axis of rotation.
        """
        lines = self.homographies[:, :2, None] - self.measured_bounds[..., None] * self.homographies[:, 2:, None]
        lines[:, :, 1] *= -1
        lines[self.is_transposed] = lines[self.is_transposed, ::-1]
        lines = lines.reshape(-1, 4, 3)
        return lines / np.linalg.norm(lines[..., :2], axis=2, keepdims=True)

    def compute_corners(self) -> np.ndarray:
        """Return the corners of the measured pixels as homogeneous axis plane coordinates, ``[projection, 3, 4]``."""
        columns, rows = self.measured_bounds[:, 0, [0, 0, 1, 1]], self.measured_bounds[:, 1, [0, 1, 0, 1]]
        return np.linalg.solve(self.homographies, np.stack([columns, rows, np.ones_like(rows)], 1))


def intersect_intervals(slopes: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest and highest x for which ``slopes * x + offsets`` is positive along all of the last axis."""
    roots = -offsets / np.where(slopes == 0, 1e-30, slopes)
    return np.where(slopes >= 0, roots, -np.inf).max(-1), np.where(slopes < 0, roots, np.inf).min(-1)


def _find_measured_bounds(detector: Detector, trajectory: Trajectory) -> np.ndarray:
    """Return ``DetectorPoses.measured_bounds``, with the jaw positions defined as in RTK's ``rtkmaskcollimation``."""
    # Vectors are in the detector's frame: u, v and the normal.
    source = np.column_stack([trajectory.source_offset_u_mm, trajectory.source_offset_v_mm, trajectory.source_mm])
    distance_mm = np.linalg.norm(source, axis=1, keepdims=True)
    source_direction = source / distance_mm
    jaw_u_axis = np.cross((0, 1, 0), source_direction)
    jaw_u_axis /= np.linalg.norm(jaw_u_axis, axis=1, keepdims=True)
    jaw_axes = (jaw_u_axis, np.cross(source_direction, jaw_u_axis))
    jaws_mm = ((trajectory.jaw_u_low_mm, trajectory.jaw_u_high_mm), (trajectory.jaw_v_low_mm, trajectory.jaw_v_high_mm))
    detector_origin = np.column_stack([trajectory.offset_u_mm, trajectory.offset_v_mm]) + detector.origin_mm
    first_ray = np.column_stack([detector_origin - source[:, :2], -trajectory.detector_mm])
    last_indices = np.subtract(detector.size, 1)
    bounds = np.tile(np.column_stack([(0.0, 0.0), last_indices]), (len(trajectory), 1, 1))
    for axis, other_axis in ((0, 1), (1, 0)):
        for sign, jaw_mm in zip((1, -1), jaws_mm[axis], strict=True):
            # A ray passes the jaw if its product with this normal is positive. The normal of an open jaw is the beam.
            normal = np.cos(angle := np.arctan(jaw_mm[:, None] / distance_mm)) * sign * jaw_axes[axis]
            normal -= np.sin(angle) * source_direction
            slope = normal[:, axis] * detector.pixel_mm[axis]
            across = normal[:, other_axis] * detector.pixel_mm[other_axis] * last_indices[other_axis]
            # The whole pixel must pass, at both ends of the detector.
            offset = (normal * first_ray).sum(1) + np.minimum(across, 0) - np.abs(slope) / 2
            first, last = intersect_intervals(slope[:, None], offset[:, None])
            first_pixels, last_pixels = np.ceil(first - 1e-6), np.floor(last + 1e-6)
            bounds[:, axis, 0] = bounds[:, axis, 0].clip(min=first_pixels)
            bounds[:, axis, 1] = bounds[:, axis, 1].clip(max=last_pixels)
    if (is_closed := (bounds[..., 1] <= bounds[..., 0]).any(1)).any():
        raise IgrtError(
            f"The collimation leaves fewer than 2 x 2 pixels of projection {is_closed.argmax() + 1}. "
            "Check CollimationUInf, USup, VInf and VSup in the geometry: each is positive for an open jaw."
        )
    return bounds.astype(int)
