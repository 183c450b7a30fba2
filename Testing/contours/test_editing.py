import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from igrt.contours.editing import (
    SlicePlane,
    combine_structures,
    copy_nearest_slice,
    fill_between_slices,
    smooth_structure,
)
from igrt.core.geometry import create_centred_grid, get_index_to_physical
from igrt.errors import IgrtError
from igrt.io.contour_files import read_contours
from support.shapes import compute_dice, create_ball

GRID = create_centred_grid((80, 70, 21), (1, 1.2, 3), (0, 0, 0))
LATTICE, SIZE = get_index_to_physical(GRID), np.array(GRID.GetSize())
BALL = create_ball("Parotid_L", GRID, (5, -3, 0), 22)


def create_plane(position_mm, axis=2):
    return SlicePlane.from_view(LATTICE, SIZE, np.eye(3)[axis] * position_mm, np.eye(3)[axis])


def keep_five_slices(structure):
    voxels = np.zeros_like(structure.voxels)
    indices = np.linspace(0, len(voxels) - 1, 5).round().astype(int)
    voxels[indices] = structure.voxels[indices]
    return structure.replace_mask(voxels, structure.matrix)


@given(st.lists(st.tuples(st.floats(-25, 25), st.floats(-25, 25), st.just(6)), min_size=1, max_size=4))
def test_stroke_covers_points_within_radius(points):
    path = np.concatenate([np.linspace(*pair, 100) for pair in zip(points, [*points[1:], points[-1]], strict=True)])
    mask = create_plane(6).rasterise_stroke(np.array(points), 10).create_mask(GRID)
    centres = np.stack([*np.mgrid[:70, :80][::-1], np.full((70, 80), 12)], -1) @ LATTICE[:3, :3] + LATTICE[:3, 3]
    distances = np.linalg.norm(centres[:, :, None] - path, axis=-1).min(-1)
    assert mask[12][distances < 4.9].all()
    assert mask.sum() == mask[12][distances < 5.1].sum()


def test_plane_outside_image_is_rejected():
    with pytest.raises(IgrtError, match="outside the image"):
        create_plane(40)


def test_erasing_structure_leaves_nothing():
    assert combine_structures(BALL, BALL, LATTICE, erase=True).volume_cc == 0


@pytest.mark.parametrize("axis", range(3))
def test_copy_repeats_nearest_slice(axis):
    plane = create_plane(-30, axis)
    before, after = (
        np.moveaxis(each.create_mask(GRID), 2 - axis, 0) for each in (BALL, copy_nearest_slice(BALL, plane))
    )
    before[plane.index] = before[before.any((1, 2)).argmax()]
    assert np.array_equal(before, after)


def test_fill_keeps_drawn_slices():
    sparse = keep_five_slices(BALL)
    filled, is_drawn = fill_between_slices(sparse), sparse.voxels.any((1, 2))
    assert np.array_equal(filled.voxels[is_drawn], sparse.voxels[is_drawn])
    assert compute_dice(filled.create_mask(GRID), BALL.create_mask(GRID)) > 0.96


def test_fill_joins_outlines_without_overlap():
    ends = [create_plane(z).rasterise_stroke(np.array([[2 * z, 0, z]]), 16) for z in (-9, 9)]
    filled = fill_between_slices(combine_structures(*ends, LATTICE))
    assert ndimage.label(filled.voxels)[1] == 1
    assert filled.volume_cc == pytest.approx(7 * ends[0].volume_cc, rel=0.05)


def test_fill_of_five_outlines_restores_clinical_parotid(data):
    contours = read_contours(data / "parotid/openkbp/pt_25_labels.nrrd")
    gland = contours.structures[0]
    filled = fill_between_slices(keep_five_slices(gland))
    assert compute_dice(filled.create_mask(contours.grid), gland.create_mask(contours.grid)) > 0.85


def test_fill_requires_gap():
    with pytest.raises(IgrtError, match="no empty slice"):
        fill_between_slices(BALL)


def test_smoothing_removes_ragged_edge():
    mask = BALL.create_mask(GRID)
    edge = ndimage.binary_dilation(mask, axes=(1, 2)) ^ ndimage.binary_erosion(mask, axes=(1, 2))
    ragged = BALL.replace_mask(np.where(edge, np.random.default_rng(0).random(mask.shape) < 0.5, mask), LATTICE)
    smooth = smooth_structure(ragged)
    assert smooth.volume_cc == pytest.approx(ragged.volume_cc, rel=0.01)
    assert (smooth.create_mask(GRID) ^ mask).sum() < 0.6 * (ragged.create_mask(GRID) ^ mask).sum()


def test_smoothing_keeps_separate_slices():
    sparse = keep_five_slices(BALL)
    assert smooth_structure(sparse).voxels.sum((1, 2)) == pytest.approx(sparse.voxels.sum((1, 2)), rel=0.08)
