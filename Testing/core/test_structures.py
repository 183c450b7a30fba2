import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given

from igrt.core.geometry import create_centred_grid, transform_points
from igrt.core.structures import Structure
from igrt.core.transforms import get_transform_matrix
from support.shapes import SEEDS, create_ball, create_block, create_small_ct


@given(SEEDS)
def test_resample_to_grid_preserves_rigidly_moved_structure(seed):
    rng = np.random.default_rng(seed)
    source_grid = create_centred_grid((50, 50, 20), (1, 1, 2.5), (0, 0, 0))
    original = create_ball("a", source_grid, rng.uniform(-3, 3, 3), rng.uniform(8, 18))
    motion = get_transform_matrix(sitk.Euler3DTransform((0, 0, 0), *rng.uniform(-0.3, 0.3, 3), rng.uniform(-9, 9, 3)))
    target_grid = create_centred_grid((120, 120, 40), (0.76, 0.76, rng.uniform(2, 4)), (0, 0, 0))
    resampled = original.apply_matrix(motion).resample_to_grid(target_grid)
    assert resampled.volume_cc == pytest.approx(original.volume_cc, rel=0.02)
    assert resampled.centroid == pytest.approx(transform_points(motion, original.centroid), abs=0.5)
    assert not resampled.cut


def test_resample_to_grid_preserves_volume_at_half_slice_shift():
    grid = create_small_ct()
    original = create_block("a", grid, *np.s_[2:5, 5:9, 5:9])
    shift = np.eye(4)
    shift[2, 3] = 1.5
    assert original.apply_matrix(shift).resample_to_grid(grid).volume_cc == pytest.approx(original.volume_cc)


def test_structure_between_voxel_centres_survives_resampling():
    matrix = np.diag([1, 1, 0.5, 1])
    matrix[2, 3] = 4
    resampled = Structure("Clip", np.ones((1, 2, 2), bool), matrix).resample_to_lattice(np.diag([1.0, 1, 3, 1]))
    assert resampled.centroid == pytest.approx((0.5, 0.5, 3))
