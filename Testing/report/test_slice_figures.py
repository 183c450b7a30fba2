import base64
import io

import numpy as np
import pytest
from matplotlib.image import imread

from igrt.report.slice_figures import Outline, SlicePanel, create_fusion_image, plot_slice_panels


def find_red_pixels(png):
    """Return the row and column of each pure red pixel of a base64-encoded PNG."""
    rgb = imread(io.BytesIO(base64.b64decode(png)))[..., :3]
    return np.argwhere(np.abs(rgb - (1, 0, 0)).max(-1) < 0.1)


def test_slice_panel_respects_pixel_spacing():
    red_square = np.broadcast_to((1.0, 0.0, 0.0), (8, 8, 3))
    height, width = np.ptp(find_red_pixels(plot_slice_panels([SlicePanel("", red_square)], (1, 2))), axis=0)
    assert width / height == pytest.approx(2, rel=0.03)


def test_slice_panel_draws_outline():
    def count_red_pixels(mask):
        panel = SlicePanel("", np.zeros(mask.shape), outlines=[Outline("Gland", mask, "red")])
        return len(find_red_pixels(plot_slice_panels([panel], (1, 1))))

    mask = np.pad(np.ones((8, 8), bool), 4)
    assert count_red_pixels(mask) > count_red_pixels(np.zeros_like(mask)) + 100  # both have a legend


def test_fusion_image_colours_differences():
    fused = create_fusion_image(np.array([[600, -300, 150]]), np.array([[-300, 600, 150]]))
    assert fused.tolist() == [[[0, 1, 0], [1, 0, 1], [0.5, 0.5, 0.5]]]
