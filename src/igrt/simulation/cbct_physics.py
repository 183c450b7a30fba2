"""What a flat panel reads behind a patient: a bow-tie filter, a spectrum, scatter, lag and dead pixels."""

import numpy as np
from scipy import signal

from igrt.core.hounsfield import WATER_PER_MM
from igrt.core.projections import Detector

# A 125 kV beam in five bins, at 40, 50, 60, 80 and 100 keV. The coefficients are NIST's.
_SPECTRUM = np.array([0.12, 0.2, 0.28, 0.25, 0.15])
_WATER_PER_MM = np.array([0.0268, 0.0227, 0.0206, 0.0184, 0.0171])
_ALUMINIUM_PER_MM = np.array([0.153, 0.0994, 0.075, 0.0545, 0.046])
_BOW_TIE_MM = 25  # of aluminium, at the edge of the field
_BOW_TIE_HALF_WIDTH_MM = 170
_SCATTER_AMPLITUDE = 0.11  # with a grid: scatter about equals the primary behind 30 cm of water
_SCATTER_RANGE_MM = 75
_LAG_TERMS = ((0.02, 0.3), (0.003, 0.95))  # each trap's share of the next frame, and its decay per frame
_DEAD_FRACTION = 0.001


def simulate_readings(
    line_integrals: np.ndarray, detector: Detector, offset_mm: float, photons: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the readings ``[projection, v, u]`` and the air scan. With 0 ``photons``, there is no noise."""
    u_mm, v_mm = (detector.get_pixel_positions(axis) for axis in (0, 1))
    aluminium_mm = (
        _BOW_TIE_MM * np.sin(np.pi / 2 * (np.abs(u_mm + offset_mm) / _BOW_TIE_HALF_WIDTH_MM).clip(max=1)) ** 2
    )
    fluence = (_SPECTRUM[:, None] * np.exp(-_ALUMINIUM_PER_MM[:, None] * aluminium_mm)).astype(np.float32)[:, None]
    air = np.tile(fluence.sum(0), (len(v_mm), 1))
    relative_attenuation = (_WATER_PER_MM / WATER_PER_MM).astype(np.float32)[:, None, None]
    offsets_mm = [np.arange(1 - len(axis), len(axis)) * (axis[1] - axis[0]) for axis in (v_mm, u_mm)]
    kernel = (1 + (offsets_mm[0][:, None] ** 2 + offsets_mm[1] ** 2) / _SCATTER_RANGE_MM**2) ** -1.5
    kernel = (kernel * np.prod(detector.pixel_mm) / (2 * np.pi * _SCATTER_RANGE_MM**2)).astype(np.float32)
    is_dead = rng.random(air.shape) < _DEAD_FRACTION
    is_dead[:, rng.integers(len(u_mm))] = True
    shares, decays = np.array(_LAG_TERMS, np.float32).T[..., None, None]
    trapped = np.zeros((len(shares), *air.shape), np.float32)
    readings = np.empty_like(line_integrals)
    for index, view in enumerate(line_integrals.clip(0)):
        primary = (fluence * np.exp(-relative_attenuation * view)).sum(0)
        # Thick tissue scatters more for each transmitted photon.
        source = _SCATTER_AMPLITUDE * primary * view * np.exp(0.1 * view)
        frame = primary + signal.fftconvolve(source, kernel, "same")
        if index == 0:
            trapped += frame * shares / (1 - decays)
        expected = frame * (1 - (shares / (1 - decays)).sum()) + trapped.sum(0)
        trapped = trapped * decays + frame * shares
        readings[index] = rng.poisson(expected * photons) if photons else expected
    return readings * ~is_dead, air * (photons or 1) * ~is_dead
