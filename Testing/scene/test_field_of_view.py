import pytest

from support.shapes import create_small_ct


@pytest.fixture
def view(driver):
    driver.load_mvct(create_small_ct())
    return driver.views["Red"]


@pytest.mark.parametrize(("size_pixels", "expected_mm"), [((300, 900), (260, 780)), ((900, 300), (720, 240))])
def test_resize_keeps_extent_in_view(view, size_pixels, expected_mm):
    view.ResizeSliceNode(*size_pixels)
    assert view.GetSliceNode().GetFieldOfView()[:2] == pytest.approx(expected_mm)


def test_refit_during_matrix_update_reaches_the_view(driver, view):
    node = view.GetSliceNode()
    node.SetDimensions(300, 900, 1)
    driver.wait_until_idle()
    assert 300 * abs(node.GetXYToRAS().GetElement(0, 0)) == pytest.approx(260)


def test_resize_keeps_user_zoom(view):
    node = view.GetSliceNode()
    node.SetFieldOfView(100, 100, node.GetFieldOfView()[2])
    view.ResizeSliceNode(800, 400)
    assert node.GetFieldOfView()[:2] == pytest.approx((200, 100))
