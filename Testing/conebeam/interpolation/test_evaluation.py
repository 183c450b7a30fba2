import numpy as np
import pytest

from igrt.conebeam.interpolation.baselines import interpolate_linear
from igrt.conebeam.interpolation.evaluation import evaluate_methods


def test_scores_match_worked_example(create_stack):
    stack = create_stack(np.array([1, 2, 1])[:, None, None] * np.ones((8, 8)))
    [score] = evaluate_methods(stack, {"linear": interpolate_linear}).scores
    assert (score.rmse, score.psnr_db) == pytest.approx((1, 20 * np.log10(2)))
