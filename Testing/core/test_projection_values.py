import numpy as np
import pytest
from hypothesis import given, strategies

from igrt.core.hounsfield import WATER_PER_MM
from igrt.core.projection_values import check_raw_intensities, detect_transmission
from igrt.core.projections import AirIntensityRequiredError, Detector, Projections
from igrt.errors import IgrtError
from support.shapes import SEEDS

FULL_FAN_MM = np.linspace(-128, 128, 80)
HALF_FAN_MM = np.linspace(-25, 230, 80)


def project_cylinder(radius_mm, positions_mm=FULL_FAN_MM, offset_mm=0):
    """Return the line integrals ``[projection, v, u]`` of a water cylinder that is ``offset_mm`` from the axis."""
    centres_mm = offset_mm * np.sin(np.arange(7) * 2 * np.pi / 7)[:, None, None]
    chords_mm = 2 * np.sqrt((radius_mm**2 - (positions_mm - centres_mm) ** 2).clip(0))
    return WATER_PER_MM * chords_mm.repeat(30, 1)


def create_stack(values):
    return Projections.from_array(values, Detector.create_centred(values.shape[:0:-1], (1, 1)))


@given(SEEDS, strategies.floats(8, 200), strategies.booleans(), strategies.booleans())
def test_detect_transmission_classifies_cylinders(seed, radius_mm, is_half_fan, is_transmission):
    rng = np.random.default_rng(seed)
    positions_mm = HALF_FAN_MM if is_half_fan else FULL_FAN_MM
    transmission = rng.poisson(2e4 * np.exp(-project_cylinder(radius_mm, positions_mm, rng.uniform(0, 40)))) / 2e4
    samples = transmission if is_transmission else -np.log(transmission.clip(1e-5))
    assert detect_transmission(samples, positions_mm, WATER_PER_MM) == is_transmission


@pytest.mark.parametrize(
    "samples",
    [
        project_cylinder(25),
        project_cylinder(100) - project_cylinder(96),
        project_cylinder(20) + 0.3,
        project_cylinder(160) - 0.8 * project_cylinder(110),
        np.random.default_rng(0).normal(0, 0.01, (7, 30, 80)),
    ],
    ids=["peak of 1", "tube", "offset in air", "lung at the axis", "empty"],
)
def test_detect_transmission_keeps_line_integrals(samples):
    assert not detect_transmission(samples, FULL_FAN_MM, WATER_PER_MM)


def test_detect_transmission_ignores_dark_border():
    samples = np.exp(-project_cylinder(60)) * (np.abs(FULL_FAN_MM) < 110)
    assert detect_transmission(samples, FULL_FAN_MM, WATER_PER_MM)


@pytest.mark.parametrize(("radius_mm", "air"), [(60, 0.7), (60, 4), (110, 100), (135, 255), (60, 6e4)])
def test_detect_transmission_rejects_other_intensities(radius_mm, air):
    with pytest.raises(AirIntensityRequiredError, match="raw intensities"):
        detect_transmission(air * np.exp(-project_cylinder(radius_mm)), FULL_FAN_MM, WATER_PER_MM)


def test_detect_transmission_rejects_second_logarithm():
    samples = np.log(1.6 / project_cylinder(40).clip(1e-5))
    with pytest.raises(AirIntensityRequiredError, match="neither line integrals"):
        detect_transmission(samples, FULL_FAN_MM, WATER_PER_MM)


def test_detect_transmission_rejects_ambiguous_values():
    samples = np.tile(0.06 - 0.03 * (FULL_FAN_MM / 128) ** 2, (7, 30, 1))
    with pytest.raises(AirIntensityRequiredError, match="may be transmission or line integrals"):
        detect_transmission(samples, FULL_FAN_MM, WATER_PER_MM)


@pytest.mark.parametrize(("radius_mm", "air"), [(40, 6e4), (40, 1), (15, 1), (200, 1)])
def test_check_raw_intensities_rejects_line_integrals(radius_mm, air):
    with pytest.raises(IgrtError, match="line integrals"):
        check_raw_intensities(create_stack(project_cylinder(radius_mm)), air, "scan")


@pytest.mark.parametrize(("true_air", "air"), [(1, 6e4), (6e4, 1)])
def test_check_raw_intensities_rejects_wrong_scale(true_air, air):
    with pytest.raises(IgrtError, match="in air"):
        check_raw_intensities(create_stack(true_air * np.exp(-project_cylinder(40))), air, "scan")


def test_check_raw_intensities_accepts_low_counts():
    check_raw_intensities(create_stack(np.round(255 * np.exp(-project_cylinder(170)))), 255, "scan")


@pytest.mark.parametrize("radius_mm", [40, 170])
@pytest.mark.parametrize("air", [0.7, 1, 6e4])
def test_check_raw_intensities_accepts_intensities(radius_mm, air):
    check_raw_intensities(create_stack(air * np.exp(-project_cylinder(radius_mm))), air, "scan")
