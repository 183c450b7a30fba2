import numpy as np
import pytest

from igrt.errors import IgrtError
from igrt.io.volumes import read_volume
from igrt.simulation.breathing import BreathingChest, simulate_trace
from igrt.simulation.phantoms import create_cylinder_phantom
from support.shapes import get_array

SECONDS = np.arange(0, 600, 0.05)


def measure_lung_litres(image):
    hu = get_array(image)
    return ((hu > -950) & (hu < -500)).sum() * np.prod(image.GetSpacing()) / 1e6


def find_cycle_ends(phase):
    return np.flatnonzero(np.diff(phase) < 0)


@pytest.fixture(scope="module")
def trace():
    return simulate_trace(SECONDS, 4, 0.12, np.random.default_rng(0))


def test_trace_has_requested_period_distribution(trace):
    phase, _ = trace
    periods = np.diff(SECONDS[find_cycle_ends(phase)])
    assert (periods.mean(), periods.std()) == pytest.approx((4, 0.48), abs=0.12)


def test_trace_peaks_at_phase_zero(trace):
    phase, depth = trace
    assert depth[find_cycle_ends(phase)].mean() == pytest.approx(1, abs=0.05)


def test_trace_is_continuous(trace):
    _, depth = trace
    assert np.abs(np.diff(depth)).max() < 0.15


def test_chest_has_plausible_tidal_volume(data):
    for path in (data / "thorax/train").iterdir():
        chest = BreathingChest(read_volume(path), 20)
        assert 0.2 < measure_lung_litres(chest.deform_volume(1)) - measure_lung_litres(chest.deform_volume(0)) < 1.2


def test_chest_rejects_ct_without_lungs():
    with pytest.raises(IgrtError, match="No lungs"):
        BreathingChest(create_cylinder_phantom(100, 0), 20)
