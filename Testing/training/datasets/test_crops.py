import numpy as np
import pytest
import torch

from igrt.conversion.paper_network import PIXEL_MM, denormalise_hu
from igrt.training.datasets.crops import CropSampler
from igrt.training.datasets.site_scans import SliceBlock

SPACING_MM = 1.074
Y, X = np.mgrid[-99:100, -99:100] * SPACING_MM
# A bar with one dense half, so that a flip would appear as a rotation by 180 degrees.
BAR_HU = np.where((abs(X) < 40) & (abs(Y) < 10), np.where(X > 0, 900, 0), -1000).astype(np.int16)


@pytest.fixture(scope="module")
def crops():
    sampler = CropSampler([SliceBlock("", BAR_HU[None], (2, SPACING_MM, SPACING_MM))], (300, 360), torch.device("cpu"))
    rng = np.random.default_rng(0)
    return [denormalise_hu(sampler.sample_crop(0, rng))[0, 0].numpy() for _ in range(100)]


def get_centroid(mask):
    return np.argwhere(mask).mean(0)


def test_crops_are_clipped_to_window(crops):
    assert {(crop.min(), crop.max()) for crop in crops} == {(-600, 400)}


def test_crops_have_published_rotation_range(crops):
    angles = [np.degrees(np.arctan2(*(get_centroid(crop > 200) - get_centroid(crop > -300)))) for crop in crops]
    assert np.abs(angles).max() == pytest.approx(20, rel=0.1)


def test_crops_have_published_zoom_range(crops):
    area_mm2 = (BAR_HU > -1000).sum() * SPACING_MM**2
    zooms = [((crop > -300).sum() * PIXEL_MM**2 / area_mm2) ** 0.5 for crop in crops]
    assert max(zooms) == pytest.approx(1.1, rel=0.1)
    assert min(zooms) > 0.89


def test_crops_have_published_shift_range(crops):
    shifts = [np.hypot(*(get_centroid(crop > -300) - (150, 180))) for crop in crops]
    assert max(shifts) == pytest.approx(70, rel=0.1)
