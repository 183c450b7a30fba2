import numpy as np
import pytest

from igrt.conebeam.breathing import BreathingSignal
from igrt.errors import IgrtError


def compute_phase_error(breathing, scan):
    return np.abs((breathing.phase - scan.breathing["phase"] + 0.5) % 1 - 0.5).mean()


@pytest.fixture
def depth(breathing_scan):
    return breathing_scan.breathing["diaphragm_mm"]


@pytest.mark.parametrize(
    "overrides", [{}, {"offset_mm": 215, "irregularity": 0.2}, {"pixel_mm": 4, "period_s": 2.5}, {"pixel_mm": 10}]
)
def test_breathing_recovers_irregular_phase(simulate_torso_scan, create_reconstruction, overrides):
    scan = simulate_torso_scan(lagging=False, **overrides)
    assert compute_phase_error(create_reconstruction(scan).breathing(), scan) < 0.03


@pytest.mark.parametrize("overrides", [{}, {"offset_mm": 215}, {"pixel_mm": 4, "photons": 1e4}, {"pixel_mm": 10}])
def test_breathing_rejects_static_scan(simulate_torso_scan, create_reconstruction, overrides):
    reconstruction = create_reconstruction(simulate_torso_scan(motion_mm=0, **overrides))
    with pytest.raises(IgrtError, match="No breathing"):
        reconstruction.breathing()


@pytest.mark.parametrize("is_inverted", [False, True])
def test_breathing_accepts_either_trace_polarity(reconstruction, breathing_scan, depth, is_inverted):
    trace = 5 - depth if is_inverted else depth
    assert compute_phase_error(reconstruction.breathing(trace), breathing_scan) < 0.03


@pytest.mark.parametrize("phase_range", [1, 100])
def test_breathing_accepts_phase_trace(reconstruction, breathing_scan, phase_range):
    trace = phase_range * breathing_scan.breathing["phase"]
    assert compute_phase_error(reconstruction.breathing(trace), breathing_scan) < 0.03


@pytest.mark.parametrize(
    ("trace", "message"),
    [(np.arange(329.0), "329 values"), (np.zeros(330), "flat"), (np.sin(np.arange(330)), "does not follow")],
)
def test_breathing_rejects_invalid_trace(reconstruction, trace, message):
    with pytest.raises(IgrtError, match=message):
        reconstruction.breathing(trace)


@pytest.mark.parametrize("binning", ["phase", "amplitude"])
def test_bins_partition_projections(depth, binning):
    assert sorted(np.concatenate(BreathingSignal.from_depth(depth).bins(6, binning))) == list(range(330))


@pytest.mark.parametrize("binning", ["phase", "amplitude"])
def test_bins_start_at_end_inhale(depth, binning):
    means = [depth[indices].mean() for indices in BreathingSignal.from_depth(depth).bins(6, binning)]
    assert means[0] > means[1] > means[2] > means[3] < means[4] < means[5] < means[0]


def test_amplitude_bins_have_similar_sizes(depth):
    assert np.ptp([len(indices) for indices in BreathingSignal.from_depth(depth).bins(6, "amplitude")]) < 12


def test_bins_rejects_too_many_phases(depth):
    with pytest.raises(IgrtError, match="at least 4 projections"):
        BreathingSignal.from_depth(depth[::5]).bins(30)


@pytest.mark.parametrize("count", [0, -2])
def test_bins_rejects_count_below_one(count):
    breathing = BreathingSignal(np.zeros(8), np.zeros(8), 4)
    with pytest.raises(IgrtError, match=f"at least 1, got {count}"):
        breathing.bins(count)
