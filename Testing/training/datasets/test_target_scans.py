import numpy as np

from igrt.training.datasets.target_scans import clean_target


def test_clean_target_recovers_noisy_step_edge():
    expected = np.full((1, 80, 80), 50.0)
    expected[..., 40:] = -100
    noisy = expected + np.random.default_rng(0).normal(0, 12, expected.shape)
    assert (clean_target(noisy) - expected).std() < 3
