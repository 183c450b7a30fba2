import numpy as np
import pytest

from igrt.conversion import metrics

NOISE = np.random.default_rng(0).normal(0, 30, (20, 20))


def test_dig_ignores_constant_offset():
    assert metrics.compute_dig_map(NOISE, NOISE + 25).max() < 1e-6


def test_dig_is_square_of_slope():
    assert metrics.compute_dig_map(NOISE, NOISE + 3 * np.arange(20))[:, :-1] == pytest.approx(9, abs=1e-3)
