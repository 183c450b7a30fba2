import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from igrt.contours.registration.fields import compute_jacobian, invert_at_points, remove_folding, sample_field
from igrt.core.geometry import create_grid, get_voxel_points

MATRIX = np.array([[0, -2, 0, 5], [1.5, 0, 0, -8], [0, 0, 3, 1], [0, 0, 0, 1]])
POINTS = get_voxel_points(create_grid((14, 12, 10), MATRIX))


def create_random_field(seed, sd_mm):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(3, *POINTS.shape[:3])), (0, 2, 2, 2))
    return (field * sd_mm / field.std()).astype(np.float32)


def test_jacobian_of_affine_map_is_its_determinant():
    linear = np.eye(3) + np.random.default_rng(0).normal(0, 0.2, (3, 3))
    field = np.moveaxis(POINTS @ linear.T - POINTS, -1, 0)
    assert compute_jacobian(field, MATRIX) == pytest.approx(np.linalg.det(linear), abs=1e-4)


@given(st.integers(0, 1000))
def test_folding_is_removed(seed):
    field = create_random_field(seed, 5)
    assert compute_jacobian(field, MATRIX).min() < 0 < compute_jacobian(remove_folding(field, MATRIX), MATRIX).min()


@given(st.integers(0, 1000))
def test_inverse_returns_to_targets(seed):
    field, targets = create_random_field(seed, 0.8), POINTS.reshape(-1, 3)[::7]
    points = invert_at_points(field, MATRIX, targets)
    assert points + sample_field(field, MATRIX, points) == pytest.approx(targets, abs=0.15)
