"""Recognising whether projections hold line integrals, transmission I/I0 or raw intensities."""

import numpy as np

from igrt.core.projections import AirIntensityRequiredError, Projections
from igrt.errors import IgrtError

_MAX_TRANSMISSION = 1.3  # noise and flat-field errors exceed 1
_MAX_LINE_INTEGRAL = 20  # 1 m of water
_MAX_MEAN_WATER_MM = 2500
_AIR_TOLERANCE = 0.05
_MAX_PLATEAU_VARIATION = 0.01  # of the profile's range
_MIN_TRUNCATED_DENSITY = 0.1  # relative to water


def check_raw_intensities(stack: Projections, air: float, name: object) -> None:
    """Reject the unattenuated intensity ``air`` for a stack whose logarithm has been taken or that is normalised."""
    samples = np.array([stack.view(index) for index in stack.get_sample_indices(3)])
    if not np.isfinite(samples).all():
        return  # reported when the projection is read
    peak = np.percentile(samples, 99.9)
    if peak > _MAX_LINE_INTEGRAL or (samples == samples.round()).all():  # counts
        if np.median(samples) > 2 * air:
            raise IgrtError(
                f"The intensity in air must exceed most values of {name}, whose median is {np.median(samples):g}, "
                f"got {air:g}. Give the unattenuated I0 in the units of the projections."
            )
        return
    has_zero_background = np.mean(samples <= 0) > 0.1 and np.mean(np.abs(samples / air - 1) < _AIR_TOLERANCE) < 0.05
    if air > _MAX_LINE_INTEGRAL or peak > _MAX_TRANSMISSION * air or has_zero_background:
        raise IgrtError(
            f"{name} holds line integrals or transmission, not raw intensities with {air:g} in air: "
            f"its values reach {peak:.3g}. Omit the intensity in air."
        )


def detect_transmission(samples: np.ndarray, positions_mm: np.ndarray, water_per_mm: float) -> bool:
    """Return True for transmission, and False for line integrals.

    Rays at the edge of the field are attenuated less than rays near the axis of rotation, so they have lower line
    integrals and higher intensities.

    Args:
        samples: Projections ``[projection, v, u]`` from angles throughout the scan.
        positions_mm: The distance of each column from the axis of rotation, at the isocentre.
        water_per_mm: The attenuation coefficient of water.

    Raises:
        AirIntensityRequiredError: The values are intensities that are not 1 in air, or could be either kind.
    """
    profile = samples.mean((0, 1), dtype=float)
    if profile.mean() > _MAX_MEAN_WATER_MM * water_per_mm:
        raise _create_intensity_error(f"their mean is {profile.mean():.0f}")
    distances_mm = np.abs(positions_mm)
    order = np.argsort(distances_mm)
    inner = profile[order[: len(order) // 2 + 1]].mean()
    edge_count = max(len(order) // 40, 1) * 2  # even, to take both sides of a full fan equally
    outer = profile[order[-edge_count:]].mean()
    beside_outer = profile[order[-2 * edge_count :]][:edge_count].mean()
    low, high = np.percentile(samples, (1, 99))
    if low < -_AIR_TOLERANCE * high or high <= 0:
        return False
    is_normalised = high <= _MAX_TRANSMISSION
    is_edge_flat = abs(outer - beside_outer) < _MAX_PLATEAU_VARIATION * np.ptp(profile)
    if outer > inner:
        if is_normalised and (abs(outer - 1) <= _AIR_TOLERANCE or not is_edge_flat):
            return True
        if is_edge_flat or outer > 2 * inner or high > _MAX_MEAN_WATER_MM * water_per_mm / 2:
            raise _create_intensity_error(f"they rise from {inner:.3g} at the axis to {outer:.3g} at the edge")
        return False  # a wide patient with lung at the axis
    if not is_normalised:
        return False
    # The edge of a transmission image is dark in the shadow of a collimator, or if lung is at the axis.
    if np.mean(np.abs(profile - 1) < _AIR_TOLERANCE / 2) > 0.1 and profile[order[0]] < 1 - 2 * _AIR_TOLERANCE:
        return True
    is_truncated = outer > inner / 4 and not is_edge_flat
    if is_truncated and high < _MIN_TRUNCATED_DENSITY * water_per_mm * 2 * distances_mm.max():
        raise AirIntensityRequiredError(
            f"The projections reach only {high:.3g} and show no air, so they may be transmission or line integrals. "
            "For line integrals, give their attenuation coefficient of water. For transmission, give 1 as the "
            "intensity in air."
        )
    return False


def _create_intensity_error(evidence: str) -> AirIntensityRequiredError:
    return AirIntensityRequiredError(
        f"The projections are neither line integrals nor transmission from 0 to 1: {evidence}. "
        "To convert raw intensities, give the unattenuated intensity in air."
    )
