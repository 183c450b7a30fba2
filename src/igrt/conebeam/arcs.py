"""The angular range of a scan, and the angular weight of each projection."""

from dataclasses import dataclass

import numpy as np

from igrt.errors import IgrtError

_MAX_GAP_DEGREES = 20
_MIN_ARC_DEGREES = 175
_MIN_ANGLE_COUNT = 4


@dataclass(frozen=True, eq=False)
class Arc:
    degrees: np.ndarray
    """The angle of each projection, increasing from the start of the arc."""
    length: float
    """In degrees: 360 for a full rotation."""

    @classmethod
    def from_angles(cls, degrees: np.ndarray) -> "Arc":
        angles = np.unique(np.round(degrees % 360, 6))
        gaps = np.diff(angles, append=angles[0] + 360)
        # Clustered projections, as in one breathing phase, leave many wide gaps. A short scan leaves one.
        if len(angles) >= _MIN_ANGLE_COUNT and gaps.max() <= max(_MAX_GAP_DEGREES, 2.5 * np.sort(gaps)[-2]):
            return cls(degrees % 360, 360)
        length = 360 - float(gaps.max())
        if len(angles) < _MIN_ANGLE_COUNT or length < _MIN_ARC_DEGREES:
            raise IgrtError(
                f"The scan must have at least {_MIN_ANGLE_COUNT} gantry angles over {_MIN_ARC_DEGREES}°, "
                f"got {len(angles)} over {length:.0f}°. Give a scan of half a rotation or more."
            )
        start = angles[(gaps.argmax() + 1) % len(angles)]
        return cls((degrees - start + 1e-5) % 360, length)

    @property
    def is_full(self) -> bool:
        return self.length == 360

    def compute_angular_weights(self, indices: np.ndarray) -> np.ndarray:
        """Return weights in radians with which the projections at ``indices`` cover the whole arc.

        Projections at the same angle divide its weight equally.
        """
        angles, inverse, counts = np.unique(self.degrees[indices].round(6), return_inverse=True, return_counts=True)
        ends = (angles[-1] - 360, angles[0] + 360) if self.is_full else (-angles[0], 2 * self.length - angles[-1])
        padded = np.r_[ends[0], angles, ends[1]]
        return np.radians((padded[2:] - padded[:-2]) / 2 / counts)[inverse]
