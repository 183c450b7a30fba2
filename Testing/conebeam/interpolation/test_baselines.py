import numpy as np
import pytest

from igrt.conebeam.interpolation.baselines import BASELINES, interpolate_spline
from igrt.conebeam.interpolation.evaluation import evaluate_methods


def test_spline_is_exact_for_parabola():
    positions = np.arange(4.0)
    views = [np.full((1, 1), position**2) for position in positions]
    assert interpolate_spline(views, positions, 0.3) == pytest.approx(1.3**2)


def test_registration_outperforms_linear_on_translation(create_stack):
    y, x = np.indices((48, 64))
    stack = create_stack([np.exp(-((x - 18 - 2 * step) ** 2 + (y - 24) ** 2) / 50) for step in range(13)])
    linear, _, registration = evaluate_methods(stack, BASELINES, every=3).scores
    assert registration.psnr_db > linear.psnr_db + 6
    assert registration.ssim > linear.ssim
