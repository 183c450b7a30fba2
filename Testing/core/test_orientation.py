import numpy as np
import pytest
import SimpleITK as sitk

from igrt.core.geometry import get_index_to_physical, transform_points
from igrt.core.orientation import Orientation
from support.shapes import ORIENTATION_CODES, create_small_ct, get_array

LPS_IMAGE = create_small_ct()
SLICE_COUNT = LPS_IMAGE.GetDepth()


@pytest.fixture(scope="module")
def stored_images():
    """``LPS_IMAGE`` in each of the 48 orientations."""
    return [sitk.DICOMOrient(LPS_IMAGE, code) for code in ORIENTATION_CODES]


def test_to_axial_returns_lps_array(stored_images):
    for image in stored_images:
        np.testing.assert_array_equal(Orientation.from_image(image).to_axial(get_array(image)), get_array(LPS_IMAGE))


def test_get_stored_slices_matches_to_stored(stored_images):
    for image in stored_images:
        orientation = Orientation.from_image(image)
        for start in range(SLICE_COUNT):
            actual = get_array(image)[orientation.get_stored_slices(start, SLICE_COUNT, SLICE_COUNT)]
            np.testing.assert_array_equal(actual, orientation.to_stored(get_array(LPS_IMAGE)[start:]))


def test_spacing_is_in_axial_order(stored_images):
    for image in stored_images:
        assert Orientation.from_image(image).spacing == pytest.approx(LPS_IMAGE.GetSpacing()[::-1])


def test_find_slice_index_returns_axial_index(stored_images):
    points = [LPS_IMAGE.TransformIndexToPhysicalPoint((3, 4, index)) for index in range(SLICE_COUNT)]
    for image in stored_images:
        orientation = Orientation.from_image(image)
        assert [orientation.find_slice_index(image, point) for point in points] == list(range(SLICE_COUNT))


def test_get_index_to_physical_matches_itk(stored_images):
    for image in stored_images:
        actual = transform_points(get_index_to_physical(image), np.array([1, 2, 3]))
        assert actual == pytest.approx(image.TransformIndexToPhysicalPoint((1, 2, 3)))
