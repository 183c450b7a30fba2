import numpy as np
import pytest

from igrt.core.hounsfield import MIN_HU
from igrt.simulation.mvct import simulate_mvct
from igrt.simulation.phantoms import create_cylinder_phantom, get_coordinates
from igrt.simulation.scanner import Scanner
from support.shapes import get_array


def scan_cylinder_centre(diameter_mm, hu, **settings):
    scan = simulate_mvct(create_cylinder_phantom(diameter_mm, hu, 24), Scanner(**settings))
    return get_array(scan.mvct)[:, 216:296, 216:296].astype(float)


def compute_autocorrelation(noise, lag, axis):
    return (noise * np.roll(noise, lag, axis)).mean() / noise.var()


@pytest.fixture(scope="module")
def noise():
    hu = scan_cylinder_centre(200, 0)
    return hu - hu.mean()


@pytest.fixture(scope="module")
def head_mvct(day):
    return simulate_mvct(day.planning, seed=1, slices=2).mvct


@pytest.mark.parametrize(
    ("diameter_mm", "hu", "min_sd", "max_sd"), [(120, 40, 18, 24), (300, 0, 35, 47), (300, 1697, 65, 90)]
)
def test_noise_grows_with_path_length(diameter_mm, hu, min_sd, max_sd):
    assert min_sd < scan_cylinder_centre(diameter_mm, hu).std() < max_sd


def test_noise_has_measured_in_plane_correlation(noise):
    assert 0.3 < compute_autocorrelation(noise, lag=1, axis=2) < 0.5
    assert abs(compute_autocorrelation(noise, lag=2, axis=2)) < 0.1


def test_noise_has_measured_slice_correlation(noise):
    assert compute_autocorrelation(noise, lag=1, axis=0) == pytest.approx(0.25, abs=0.06)


@pytest.mark.parametrize(("kv_hu", "mv_hu"), [(-100, -75), (50, 71), (150, 95), (1000, 527)])
def test_hu_follow_measured_response(kv_hu, mv_hu):
    assert scan_cylinder_centre(120, kv_hu, noise_hu=0).mean() == pytest.approx(mv_hu, abs=6)


def test_mvct_is_padded_outside_field_of_view(head_mvct):
    x, y, _ = get_coordinates(head_mvct)
    assert (get_array(head_mvct)[:, np.hypot(x, y)[0] > 196.1] == MIN_HU).all()


@pytest.mark.parametrize(("seed", "is_identical"), [(1, True), (2, False)])
def test_seed_determines_noise(day, head_mvct, seed, is_identical):
    repeated = simulate_mvct(day.planning, seed=seed, slices=2).mvct
    assert np.array_equal(get_array(repeated), get_array(head_mvct)) == is_identical
