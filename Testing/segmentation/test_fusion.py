from dataclasses import replace

import pytest
import SimpleITK as sitk

from igrt.core.geometry import create_centred_grid
from igrt.segmentation.fusion import combine_contours
from support.shapes import create_ball

GRID = create_centred_grid((60, 60, 30), (1, 1, 2), (0, 0, 0))


def create_gland(radius_mm, centre=(0, 0, 0)):
    return replace(create_ball("Parotid_L", GRID, centre, radius_mm), origin="segmented by test")


def test_clinic_style_is_kept_without_change():
    propagated, network = create_gland(14), create_gland(18, (3, 0, 0))
    combination = combine_contours(propagated, network, network, GRID)
    assert (combination.structure.create_mask(GRID) == propagated.create_mask(GRID)).all()
    assert (combination.structure.origin, combination.warning) == ("propagated and segmented by test", "")


def test_missed_shrinkage_is_applied():
    combination = combine_contours(create_gland(14), create_gland(18), create_gland(15), GRID, weight=1)
    assert combination.structure.volume_cc == pytest.approx(create_gland(11).volume_cc, rel=0.15)


@pytest.mark.parametrize("orientation", ["LPS", "IRA"])
def test_disagreement_names_slices_from_inferior_end(orientation):
    grid = sitk.DICOMOrient(GRID, orientation)
    expected = create_gland(16)
    observed = expected.replace_mask(expected.voxels[:8], expected.matrix)  # the upper half is missing
    structures = (each.resample_to_grid(grid) for each in (expected, expected, observed))
    assert "Parotid_L on slices 16-22" in combine_contours(*structures, grid).warning


def test_gland_that_network_misses_is_flagged():
    gland = create_gland(14)
    combination = combine_contours(gland, gland, create_gland(0.1), GRID)
    assert combination.structure is gland
    assert "does not find it" in combination.warning
