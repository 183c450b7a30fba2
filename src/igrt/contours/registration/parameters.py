"""A rigid registration as the translation and rotation that map the planning CT onto the MVCT."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from igrt.core.transforms import create_rigid_transform, get_transform_matrix

_DIRECTION_NAMES = (("right", "left"), ("anterior", "posterior"), ("inferior", "superior"))
_ROTATION_AXES = (("pitch", "L"), ("yaw", "P"), ("roll", "S"))


@dataclass(frozen=True)
class RigidParameters:
    """The planning CT is translated, and then rotated about ``centre``, the centre of the MVCT."""

    shift_mm: tuple[float, ...]
    """The translation along L, P and S (left, posterior, superior)."""
    turn_degrees: tuple[float, ...]
    """The right-handed rotations about L, P and S."""
    centre: tuple[float, ...]

    @classmethod
    def from_transform(cls, transform: sitk.Transform, centre: np.ndarray) -> "RigidParameters":
        angles = create_rigid_transform(np.linalg.inv(get_transform_matrix(transform))).GetParameters()[:3]
        shift = centre - transform.TransformPoint(centre.tolist())
        return cls(tuple(shift.tolist()), tuple(np.degrees(angles).tolist()), tuple(centre.tolist()))

    def to_transform(self) -> sitk.Euler3DTransform:
        """Return the transform from MVCT points to planning CT points."""
        pivot = np.subtract(self.centre, self.shift_mm).tolist()
        to_mvct = sitk.Euler3DTransform(pivot, *np.radians(self.turn_degrees).tolist(), self.shift_mm)
        return create_rigid_transform(np.linalg.inv(get_transform_matrix(to_mvct)))

    def describe_motion(self) -> str:
        """Return a sentence with the direction of each translation, and the sign and axis of each rotation."""
        translations = [
            f"{abs(mm):.1f} mm {positive if mm > 0 else negative}"
            for mm, (negative, positive) in zip(self.shift_mm, _DIRECTION_NAMES, strict=True)
        ]
        rotations = [
            f"{name} {degrees:+z.1f}° (about {axis})"
            for degrees, (name, axis) in zip(self.turn_degrees, _ROTATION_AXES, strict=True)
        ]
        return f"The planning CT moves {', '.join(translations)}; {', '.join(rotations)}."
