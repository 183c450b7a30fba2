"""A circular cone-beam trajectory, with RTK's parameters. See docs/formats.md for the axes."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial

import numpy as np

from igrt.errors import IgrtError

_COLLIMATION_FIELDS = ("jaw_u_low_mm", "jaw_u_high_mm", "jaw_v_low_mm", "jaw_v_high_mm")
_IDEAL_VALUES = {
    "out_of_plane_degrees": 0.0,
    "in_plane_degrees": 0.0,
    "source_offset_u_mm": 0.0,
    "source_offset_v_mm": 0.0,
} | dict.fromkeys(_COLLIMATION_FIELDS, np.inf)
_create_empty_column = partial(np.empty, 0)


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Each field has one value per projection. By default, there is no rotation, source offset or collimation."""

    degrees: np.ndarray
    source_mm: np.ndarray
    """From the source to the isocentre, along the detector normal."""
    detector_mm: np.ndarray
    """From the source to the detector, along the detector normal."""
    offset_u_mm: np.ndarray
    offset_v_mm: np.ndarray
    out_of_plane_degrees: np.ndarray = field(default_factory=_create_empty_column)
    """Rotates the source and the detector together, about the u axis through the isocentre."""
    in_plane_degrees: np.ndarray = field(default_factory=_create_empty_column)
    """Rotates the source and the detector together, about the detector normal through the isocentre."""
    source_offset_u_mm: np.ndarray = field(default_factory=_create_empty_column)
    source_offset_v_mm: np.ndarray = field(default_factory=_create_empty_column)
    jaw_u_low_mm: np.ndarray = field(default_factory=_create_empty_column)
    """Each jaw's distance from the isocentre, in the plane normal to the central ray. Infinite if the jaw is open."""
    jaw_u_high_mm: np.ndarray = field(default_factory=_create_empty_column)
    jaw_v_low_mm: np.ndarray = field(default_factory=_create_empty_column)
    jaw_v_high_mm: np.ndarray = field(default_factory=_create_empty_column)

    def __post_init__(self) -> None:
        for name, value in _IDEAL_VALUES.items():
            if not len(getattr(self, name)):
                object.__setattr__(self, name, np.full(len(self), value))

    @classmethod
    def create_circular(
        cls, degrees: np.ndarray, source_mm: float = 1000, detector_mm: float = 1500, offset_u_mm: float = 0
    ) -> "Trajectory":
        projection_count = len(degrees)
        return cls(
            degrees=degrees,
            source_mm=np.full(projection_count, float(source_mm)),
            detector_mm=np.full(projection_count, float(detector_mm)),
            offset_u_mm=np.full(projection_count, float(offset_u_mm)),
            offset_v_mm=np.zeros(projection_count),
        )

    def __len__(self) -> int:
        return len(self.degrees)

    @property
    def is_ideal(self) -> bool:
        """Whether there is no detector rotation, source offset or collimation."""
        return not self._non_ideal_fields

    @property
    def table(self) -> np.ndarray:
        """An array with one row per projection and one column per field. An ideal trajectory has the first five."""
        names = [column.name for column in fields(self) if not (self.is_ideal and column.name in _IDEAL_VALUES)]
        return np.column_stack([getattr(self, name) for name in names])

    @cached_property
    def upright_table(self) -> np.ndarray:
        """The geometry for the projector and FDK, whose detector is upright and faces the axis of rotation.

        The columns are the angle, the two distances, the two detector offsets from the source, and the source height.
        """
        if unsupported := self._non_ideal_fields - {"source_offset_v_mm"}:
            raise ValueError(f"A trajectory with {min(unsupported)} must be resampled onto a VirtualDetector.")
        height_mm = self.source_offset_v_mm
        return np.column_stack(
            [self.degrees, self.source_mm, self.detector_mm, self.offset_u_mm, self.offset_v_mm - height_mm, height_mm]
        )

    @cached_property
    def _non_ideal_fields(self) -> set[str]:
        return {name for name, value in _IDEAL_VALUES.items() if (getattr(self, name) != value).any()}

    def check_count(self, projection_count: int) -> None:
        if projection_count != len(self):
            raise IgrtError(
                f"There are {projection_count} projections, but the geometry lists {len(self)}. "
                "Give the geometry of the same scan."
            )

    def select_projections(self, indices: np.ndarray) -> "Trajectory":
        return Trajectory(*(getattr(self, column.name)[indices] for column in fields(self)))

    def compute_midpoints(self, other: "Trajectory") -> "Trajectory":
        """Return the geometry halfway to ``other``. Each jaw takes the narrower position, which both have measured."""
        columns = {}
        for name in (column.name for column in fields(self)):
            first, second = getattr(self, name), getattr(other, name)
            if name in _COLLIMATION_FIELDS:
                columns[name] = np.minimum(first, second)
            elif name.endswith("degrees"):
                columns[name] = first + ((second - first + 180) % 360 - 180) / 2
            else:
                columns[name] = (first + second) / 2
        return replace(self, **columns)

    def compute_source_positions(self) -> np.ndarray:
        """Return ``[projection, xyz]`` in RTK coordinates."""
        offsets = np.column_stack([self.source_offset_u_mm, self.source_offset_v_mm, self.source_mm])
        return np.einsum("nij,ni->nj", self._compute_rotations(), offsets)

    def compute_projection_matrices(self) -> np.ndarray:
        """Return RTK's matrices ``[projection, 3, 4]``, from RTK coordinates to homogeneous detector millimetres."""
        source = np.column_stack([self.source_offset_u_mm, self.source_offset_v_mm, self.source_mm])
        extrinsics = np.concatenate([self._compute_rotations(), -source[..., None]], axis=2)
        intrinsics = np.tile(np.eye(3), (len(self), 1, 1))
        intrinsics[:, 0, 0] = intrinsics[:, 1, 1] = -self.detector_mm
        intrinsics[:, 0, 2] = self.source_offset_u_mm - self.offset_u_mm
        intrinsics[:, 1, 2] = self.source_offset_v_mm - self.offset_v_mm
        return intrinsics @ extrinsics

    def _compute_rotations(self) -> np.ndarray:
        """Return ``[projection, 3, 3]``, whose rows are the detector's u axis, v axis and normal."""
        from scipy.spatial.transform import Rotation  # slow to import

        angles = np.column_stack([self.degrees, self.out_of_plane_degrees, self.in_plane_degrees])
        return Rotation.from_euler("yxz", -angles, degrees=True).as_matrix()
