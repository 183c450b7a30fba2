import numpy as np
import pytest
from hypothesis import given, strategies

from igrt.conebeam.arcs import Arc
from support.shapes import SEEDS


@given(SEEDS, strategies.booleans())
def test_angular_weights_of_any_subset_cover_arc(seed, is_full):
    rng = np.random.default_rng(seed)
    offsets = np.arange(0, 361 if is_full else 201, 2.0)
    arc = Arc.from_angles((rng.uniform(0, 360) + rng.choice([-1, 1]) * offsets) % 360)
    weights = arc.compute_angular_weights(rng.permutation(len(offsets))[: rng.integers(1, len(offsets) + 1)])
    assert arc.is_full == is_full
    assert weights.min() > 0
    assert np.degrees(weights.sum()) == pytest.approx(360 if is_full else 200, abs=1e-3)


@pytest.mark.parametrize("cluster_size", [1, 4])
def test_arc_with_regular_wide_gaps_is_full(cluster_size):
    degrees = np.arange(0, 360, 24)[:, None] + np.arange(cluster_size) * 0.55
    assert Arc.from_angles(degrees.ravel()).is_full
