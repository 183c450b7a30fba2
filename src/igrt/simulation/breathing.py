"""Simulated breathing traces, and the deformation of a chest CT by breathing."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from igrt.core.geometry import create_image_like
from igrt.errors import IgrtError
from igrt.simulation.phantoms import get_coordinates

_CHEST_WALL_MOTION_RATIO = 0.15  # relative to the diaphragm
_SLIDING_LAYER_MM = 12
_LUNG_RANGE_HU = (-980, -400)
_MIN_LUNG_VOLUME_MM3 = 300_000


def compute_depth(phase: np.ndarray) -> np.ndarray:
    """Return the breathing depth: 1 at end-inhale (phase 0), with a plateau at 0 around end-exhale."""
    return np.cos(np.pi * phase) ** 4


def compute_flow(phase: np.ndarray) -> np.ndarray:
    """Return the derivative of ``compute_depth``, scaled to the range -1 to 1."""
    return -(np.cos(np.pi * phase) ** 3) * np.sin(np.pi * phase) * (16 / 27**0.5)


def simulate_trace(
    seconds: np.ndarray, period_s: float, irregularity: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the phase and depth at ``seconds``. ``irregularity`` is the relative SD of a breath's length and depth."""
    breath_count = int(2 * seconds.max() / period_s) + 4
    lengths, amplitudes = (1 + irregularity * rng.normal(size=(2, breath_count))).clip(0.5, 1.5)
    peak_seconds = period_s * (lengths.cumsum() - lengths[0] - rng.random())
    cycles = np.interp(seconds, peak_seconds, np.arange(breath_count))
    return cycles % 1, compute_depth(cycles) * amplitudes[cycles.round().astype(int)]


class BreathingChest:
    """The diaphragm descends and stretches the lungs, which slide along the ribs. The anterior chest wall rises."""

    def __init__(self, exhaled: sitk.Image, motion_mm: float, lagging: bool = False) -> None:
        """``exhaled`` is in HU, with LPS orientation. ``motion_mm`` is the amplitude of the diaphragm.

        ``lagging`` adds hysteresis, lateral expansion, late filling of the upper lobes, and larger motion posteriorly
        and on the right.
        """
        self._exhaled = exhaled
        x, y, z = get_coordinates(exhaled)
        lungs = _segment_lungs(exhaled)
        areas = lungs.sum((1, 2))
        dome_z = z.ravel()[np.flatnonzero(areas > 0.6 * areas.max())[0]]
        apex_z = z.ravel()[areas > 0.05 * areas.max()][-1]
        rows, columns = np.nonzero(lungs.sum(0) > 0.05 * lungs.sum(0).max())
        right, left = np.percentile(x.ravel()[columns], (0.2, 99.8))
        front, back = np.percentile(y.ravel()[rows], (0.2, 99.8))
        # These two run from -1 to 1 across the lungs.
        lateral = (2 * x - right - left) / (left - right)
        posterior = (2 * y - front - back) / (back - front)
        inferior = ((apex_z - z) / max(apex_z - dome_z, 1)).clip(0, 1)
        wall_distance_mm = (1 - (np.abs(lateral) ** 3 + np.abs(posterior) ** 3) ** (1 / 3)) * (back - front) / 2
        spine_distance_mm = np.hypot(x - (left + right) / 2, (y - back).clip(max=0) * 0.45) - 28
        mobility = (np.minimum(wall_distance_mm, spine_distance_mm) / _SLIDING_LAYER_MM + 0.7).clip(0, 1)
        wall_rise = motion_mm * _CHEST_WALL_MOTION_RATIO * inferior * (-posterior).clip(0, 1)
        descent = motion_mm * inferior * mobility
        # The (x, y, z) displacements that are multiplied by depth, by depth squared, and by flow.
        self._fields: list[tuple[np.ndarray | int, ...]] = [(0, wall_rise, descent)]
        if lagging:
            expansion = -0.1 * motion_mm * inferior * lateral.clip(-1, 1)
            asymmetric_descent = descent * inferior**0.3 * (1 + 0.15 * posterior - 0.1 * lateral)
            late_descent = 0.8 * descent * (1 - inferior)
            self._fields = [
                (expansion, wall_rise, asymmetric_descent - late_descent),
                (0, 0, late_descent),
                (0, 0.1 * descent, 0.1 * descent * posterior),
            ]

    def deform_volume(self, depth: float, flow: float = 0) -> sitk.Image:
        """Return the CT in a breathing state. In a regular breath, ``depth`` and ``flow`` both peak at 1."""
        field = np.zeros((*self._exhaled.GetSize()[::-1], 3))
        for amplitude, components in zip((depth, depth**2, flow), self._fields, strict=False):
            for axis, component in enumerate(components):
                if np.ndim(component):
                    field[..., axis] += amplitude * component
        warp = sitk.DisplacementFieldTransform(create_image_like(field, self._exhaled))
        return sitk.Resample(self._exhaled, warp, sitk.sitkLinear, useNearestNeighborExtrapolator=True)


def _segment_lungs(ct: sitk.Image) -> np.ndarray:
    hu = sitk.GetArrayViewFromImage(ct)
    min_hu, max_hu = _LUNG_RANGE_HU
    cavities = np.stack([ndimage.binary_fill_holes(plane) & ~plane for plane in hu > max_hu])
    lungs = ndimage.minimum_filter(cavities & (hu > min_hu), (1, 3, 3))
    volume_mm3 = lungs.sum() * np.prod(ct.GetSpacing())
    if volume_mm3 < _MIN_LUNG_VOLUME_MM3:
        raise IgrtError(
            f"No lungs were found in the CT: simulated breathing needs at least {_MIN_LUNG_VOLUME_MM3 / 1000:.0f} cm³ "
            f"of lung, got {volume_mm3 / 1000:.0f} cm³. Give a chest CT."
        )
    return lungs
