"""The field of view of a cone-beam scan, and the reconstruction grid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk
import torch
from torch import Tensor

from igrt.conebeam.detector_pose import DetectorPoses, intersect_intervals
from igrt.core.geometry import create_centred_grid
from igrt.core.limits import check_size
from igrt.core.options import DEFAULT_VOXEL_MM
from igrt.core.projections import Detector
from igrt.core.trajectory import Trajectory
from igrt.errors import IgrtError

_MIN_VOXEL_MM = 0.05
_MAX_VOXEL_MM = 50
_MAX_SOURCE_ELEVATION_DEGREES = 20  # the cone-beam error of FDK reaches 6% in a sphere
_MAX_RAY_DEGREES = 60


@dataclass(frozen=True, eq=False, kw_only=True)
class FieldOfView:
    """The region that every projection covers. In a half fan, the wider side of the detector sets the radius."""

    u_tangents: tuple[float, float]
    """Tangents of the lowest and highest fan angles."""
    source_mm: float
    height_mm: float
    """Of a cylinder that is centred on the isocentre, and contains the field."""
    boundaries: np.ndarray
    """Rows (a, b, c). A point at a radius r and a height z is in the field if ``a * r <= b * z + c`` for all rows."""

    @classmethod
    def from_geometry(cls, detector: Detector, trajectory: Trajectory) -> "FieldOfView":
        detector.check_pixel_size()
        if not trajectory.is_ideal:
            return cls._from_poses(DetectorPoses.from_geometry(detector, trajectory))
        u_edges, v_edges = (
            (detector.get_pixel_positions(axis)[[0, -1], None] + offset) / trajectory.detector_mm
            for axis, offset in enumerate((trajectory.offset_u_mm, trajectory.offset_v_mm))
        )
        u_tangents = (u_edges[0].max(), u_edges[1].min())
        low, high = v_edges[0].max(), v_edges[1].min()
        _check_axis_coverage(u_tangents[0] < 0 < u_tangents[1] and low < high)
        source_mm = trajectory.source_mm.min()
        return cls(
            u_tangents=u_tangents,
            source_mm=source_mm,
            height_mm=2 * source_mm * max(abs(low), abs(high)),
            boundaries=np.array([[abs(low), 1, -low * source_mm], [abs(high), -1, high * source_mm]]),
        )

    @classmethod
    def _from_poses(cls, poses: DetectorPoses) -> "FieldOfView":
        source_mm, source_height_mm = poses.source_radius_mm[:, None], poses.source_height_mm[:, None]
        _check_source_elevation(poses, 0, 2 * _MAX_SOURCE_ELEVATION_DEGREES)  # the axis plane is degenerate at 90°
        _check_ray_angles(poses)
        lateral, axial, constant = poses.compute_edge_lines().transpose(2, 0, 1)
        bottom_mm, top_mm = intersect_intervals(axial.ravel(), constant.ravel())
        _check_axis_coverage(bottom_mm < top_mm)
        centre_mm = float(bottom_mm + top_mm) / 2
        _check_source_elevation(poses, centre_mm, _MAX_SOURCE_ELEVATION_DEGREES)

        def find_tangents(height_mm: float, edge_count: int) -> np.ndarray:
            slopes, offsets = lateral * source_mm, axial * height_mm + constant
            return np.array(intersect_intervals(slopes[:, :edge_count].ravel(), offsets[:, :edge_count].ravel()))

        tangents = find_tangents(centre_mm, 4)
        _check_axis_coverage(tangents[0] < 0 < tangents[1])
        # Each edge spans a plane with the source. A circle about the axis must be on the inner side of that plane.
        radial = np.hypot(lateral, (axial * source_height_mm + constant) / source_mm)
        field = cls(
            u_tangents=tuple(tangents.tolist()),
            source_mm=float(source_mm.min()),
            height_mm=2 * float(max(abs(bottom_mm), abs(top_mm))),
            boundaries=np.column_stack([radial.ravel(), axial.ravel(), constant.ravel()]),
        )
        if not field.is_half_fan:
            return field

        # The narrow side needs to cover only the overlap, which a rotated detector reduces at one end of the axis.
        side = np.abs(tangents).argmin()
        ratios = [find_tangents(float(height_mm), 2)[side] / tangents[side] for height_mm in (bottom_mm, top_mm)]
        tangents[side] *= np.clip(min(ratios), 0.5, 1)
        is_narrow_edge = lateral * tangents[side] < 0
        is_narrow_edge[:, 2:] = False
        overlap_mm = 0.9 * field.source_mm * math.sin(math.atan(abs(tangents[side])))  # the last 10% has no weight
        boundaries = field.boundaries.copy()
        narrow_rows = is_narrow_edge.ravel()
        boundaries[narrow_rows, 2] -= overlap_mm * boundaries[narrow_rows, 0]
        boundaries[narrow_rows, 0] = 0
        return replace(field, u_tangents=tuple(tangents.tolist()), boundaries=boundaries)

    @property
    def is_half_fan(self) -> bool:
        return abs(sum(self.u_tangents)) > 0.1 * (self.u_tangents[1] - self.u_tangents[0])

    @property
    def radius_mm(self) -> float:
        tangents = map(abs, self.u_tangents)
        return self.source_mm * math.sin(math.atan(max(tangents) if self.is_half_fan else min(tangents)))

    def create_grid(self, size: Sequence[int] | None, spacing_mm: float | None) -> sitk.Image:
        """Return a grid centred on the isocentre.

        A missing ``size`` or ``spacing_mm`` is chosen to cover the field of view. If both are missing, the spacing is
        ``DEFAULT_VOXEL_MM``.
        """
        if size and min(size) < 2:
            raise IgrtError(f"size must be at least 2 voxels along each axis, got {tuple(size)}.")
        if spacing_mm is not None and not _MIN_VOXEL_MM <= spacing_mm <= _MAX_VOXEL_MM:
            raise IgrtError(f"spacing_mm must be between {_MIN_VOXEL_MM} and {_MAX_VOXEL_MM}, got {spacing_mm}.")
        diameter_mm = 2 * self.radius_mm
        spacing_mm = spacing_mm or (diameter_mm / max(size[:2]) if size else DEFAULT_VOXEL_MM)
        size = size or [max(math.ceil(mm / spacing_mm), 2) for mm in (diameter_mm, diameter_mm, self.height_mm)]
        check_size(size, "The reconstruction")
        return create_centred_grid(size, (spacing_mm,) * 3, (0, 0, 0))

    def create_mask(self, x: Tensor, y: Tensor, z: Tensor) -> Tensor:
        """Return ``[slice, y, x]``, true within the field of view, for a grid with these positions in mm."""
        radial, axial, constant = z.new_tensor(self.boundaries).T[..., None]
        max_radius = ((axial * z + constant) / radial.clamp(min=1e-9)).amin(0).clamp(max=self.radius_mm)
        return torch.hypot(x, y[:, None]) <= max_radius[:, None, None]


def _check_axis_coverage(is_covered: bool | np.ndarray) -> None:
    if not is_covered:
        raise IgrtError(
            "The detector does not cover the axis of rotation at one height in every projection. Check the origin and "
            "pixel size of the projections, and the offsets and collimation in the geometry. A helical scan is not "
            "supported."
        )


def _check_source_elevation(poses: DetectorPoses, centre_mm: float, max_degrees: float) -> None:
    degrees = np.degrees(np.arctan2(np.abs(poses.source_height_mm - centre_mm), poses.source_radius_mm)).max()
    if round(degrees) > max_degrees:
        raise IgrtError(
            f"OutOfPlaneAngle and the source offsets raise the source {degrees:.0f}° from the plane of rotation. "
            f"FDK reconstruction is limited to {_MAX_SOURCE_ELEVATION_DEGREES}°. Use an iterative method, as in RTK."
        )


def _check_ray_angles(poses: DetectorPoses) -> None:
    lateral, height, weight = poses.compute_corners().transpose(1, 0, 2)
    off_axis = np.hypot(lateral, height - poses.source_height_mm[:, None] * weight)
    degrees = np.degrees(np.arctan2(off_axis, poses.source_radius_mm[:, None] * weight)).max()
    if degrees > _MAX_RAY_DEGREES:
        raise IgrtError(
            f"A corner of the detector is {degrees:.0f}° from the direction to the axis of rotation, past the limit of "
            f"{_MAX_RAY_DEGREES}°. Check the pixel size, and SourceOffsetX and the detector offsets in the geometry."
        )
