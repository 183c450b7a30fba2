import numpy as np
import pytest

from igrt.core.polygons import rasterise_contours, rasterise_polygons, trace_outlines


@pytest.fixture(scope="module")
def traced_masks():
    """Random masks of increasing density, each with its outlines."""
    rng = np.random.default_rng(0)
    masks = [rng.random((14, 17)) < density for density in np.linspace(0.1, 0.95, 60)]
    return [(mask, trace_outlines(mask)) for mask in masks]


def test_outlines_reproduce_mask_under_even_odd_rule(traced_masks):
    for mask, outlines in traced_masks:
        np.testing.assert_array_equal(rasterise_polygons(outlines, mask.shape), mask)


def test_outlines_reproduce_mask_as_union(traced_masks):
    for mask, outlines in traced_masks:
        union = np.any([rasterise_polygons([outline], mask.shape) for outline in outlines], axis=0)
        np.testing.assert_array_equal(union, mask)


def test_outlines_enclose_mask_area(traced_masks):
    for mask, outlines in traced_masks:
        coordinates = (outline.T for outline in outlines)
        assert sum(x @ np.roll(y, -1) - y @ np.roll(x, -1) for x, y in coordinates) / 2 == mask.sum()


def create_rectangle(left, right, top=1, bottom=21):
    return np.array([(left, top), (right, top), (right, bottom), (left, bottom)]) - 0.5


def count_pixels(*polygons, use_xor=False):
    return rasterise_contours(polygons, (24, 24), use_xor).sum()


OUTER, HOLE = create_rectangle(1, 21), create_rectangle(6, 16, 6, 16)


@pytest.mark.parametrize("use_xor", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_repeated_contours_count_once(seed, use_xor):
    random = np.random.default_rng(seed)
    polygons = [OUTER, HOLE, create_rectangle(9, 11, 9, 11)]
    for polygon in polygons[:]:
        copy = np.roll(polygon, random.integers(4), axis=0)[:: random.choice([-1, 1])]
        polygons.append(np.vstack([copy, copy[:1]]) + random.uniform(-0.01, 0.01, (5, 2)))
    random.shuffle(polygons)
    assert count_pixels(*polygons, use_xor=use_xor) == 304


def test_contour_traced_twice_counts_once():
    assert count_pixels(np.vstack([OUTER, OUTER])) == 400


@pytest.mark.parametrize(("use_xor", "expected"), [(False, 400), (True, 320)])
def test_partial_overlap_is_excluded_only_with_xor(use_xor, expected):
    assert count_pixels(create_rectangle(1, 13), create_rectangle(9, 21), use_xor=use_xor) == expected


def test_shifted_copy_is_not_hole():
    assert count_pixels(OUTER, create_rectangle(2, 22)) == 420


def test_overlapping_holes_are_united():
    assert count_pixels(OUTER, create_rectangle(6, 13, 6, 16), create_rectangle(9, 16, 6, 16)) == 300


def test_wall_thinner_than_pixel_is_not_filled():
    assert count_pixels(OUTER, create_rectangle(1.3, 20.7, 1.3, 20.7)) == 0
