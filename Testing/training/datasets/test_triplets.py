import numpy as np
import pytest

from igrt.errors import IgrtError
from igrt.training.datasets.triplets import augment_triplet, split_triplets


@pytest.mark.parametrize(("has_validation", "expected"), [(True, [72, 24, 24]), (False, [96, 0, 24])])
def test_split_triplets_matches_published_counts(has_validation, expected, create_stack):
    assert [len(split) for split in split_triplets([create_stack(360)], has_validation)] == expected


@pytest.mark.parametrize("has_validation", [True, False])
def test_split_triplets_uses_each_projection_once(has_validation, create_stack):
    splits = split_triplets([create_stack(360)], has_validation)
    indices = [triplet.index + offset for split in splits for triplet in split for offset in (-1, 0, 1)]
    assert indices == list(range(360))


@pytest.mark.parametrize("has_validation", [True, False])
def test_split_triplets_rejects_short_scan(has_validation, create_stack):
    with pytest.raises(IgrtError, match="at least 15 projections, got 9"):
        split_triplets([create_stack(9)], has_validation)


@pytest.fixture(scope="module")
def variants():
    triplet = np.arange(12).reshape(3, 2, 2)
    rng = np.random.default_rng(0)
    return np.unique([augment_triplet(triplet, 2, rng) for _ in range(300)], axis=0)


def test_augment_triplet_produces_all_symmetries(variants):
    assert len(variants) == 16


def test_augment_triplet_keeps_target_in_middle(variants):
    assert (variants[:, 1] * 2 == variants[:, 0] + variants[:, 2]).all()
