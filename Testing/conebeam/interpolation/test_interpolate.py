import numpy as np
import pytest
from hypothesis import given, strategies

from igrt.conebeam.interpolation import interpolate
from igrt.conebeam.interpolation.baselines import interpolate_spline
from igrt.conebeam.methods import choose_method
from igrt.core.options import InterpolationMethod
from igrt.core.trajectory import Trajectory
from support.shapes import SEEDS

NOISE_VIEWS = np.random.default_rng(0).normal(5e4, 1e4, (5, 9, 11)).astype(np.float32)
LAST_ANGLES = {"full": 350, "full with repeated angle": 360, "short": 200}


def create_sine_views(degrees):
    return np.sin(np.radians(degrees))[:, None, None] * np.ones((8, 8))


@pytest.fixture(scope="module", params=InterpolationMethod)
def noise_result(request, create_stack):
    return interpolate(create_stack(NOISE_VIEWS), choose_method(request.param))


def test_interpolate_without_trajectory_gives_2n_minus_1(noise_result):
    doubled, trajectory = noise_result
    assert (doubled.count, trajectory) == (9, None)


def test_interpolate_keeps_measured_projections(noise_result):
    doubled, _ = noise_result
    np.testing.assert_array_equal([doubled.view(index) for index in range(0, 9, 2)], NOISE_VIEWS)


def test_interpolate_gives_finite_values(noise_result):
    doubled, _ = noise_result
    assert all(np.isfinite(doubled.view(index)).all() for index in range(1, 9, 2))


@given(seed=SEEDS, direction=strategies.sampled_from([1, -1]), arc=strategies.sampled_from(list(LAST_ANGLES)))
def test_interpolate_bisects_uneven_gaps(create_stack, seed, direction, arc):
    rng = np.random.default_rng(seed)
    offsets = np.arange(0, LAST_ANGLES[arc] + 1, 10.0)
    offsets[1:-1] += rng.uniform(-2, 2, len(offsets) - 2)
    degrees = (rng.uniform(0, 360) + direction * offsets) % 360
    doubled, trajectory = interpolate(
        create_stack(create_sine_views(degrees)), interpolate_spline, Trajectory.create_circular(degrees, offset_u_mm=3)
    )
    gap_count = len(degrees) if arc == "full" else len(degrees) - 1
    assert doubled.count == len(trajectory) == len(degrees) + gap_count
    steps = direction * np.diff(np.unwrap(trajectory.degrees, period=360))
    assert 2.9 < steps.min() <= steps.max() < 7.1
    assert (trajectory.offset_u_mm == 3).all()
    views = [doubled.view(index) for index in range(doubled.count)]
    np.testing.assert_allclose(views, create_sine_views(trajectory.degrees), atol=5e-3)
