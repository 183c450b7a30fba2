from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, strategies

from igrt.conebeam.interpolation.baselines import interpolate_linear
from igrt.conebeam.interpolation.evaluation import evaluate_methods, hold_out_views, score_held_out_views
from igrt.conebeam.methods import choose_method, choose_methods_to_compare
from igrt.io.volumes import read_volume
from igrt.simulation.cbct import simulate_cbct
from igrt.simulation.protocol import ScanProtocol
from igrt.simulation.torso import create_torso_phantom
from support.shapes import SEEDS

STATIC_PROTOCOL = ScanProtocol(views=120, size=(200, 150), pixel_mm=2, motion_mm=0, photons=0, phases=1)
EVEN_POSITIONS = np.arange(4.0)
RANDOM_VIEWS = strategies.builds(
    lambda seed, rows, columns: list(np.random.default_rng(seed).random((4, rows, columns), np.float32)),
    SEEDS,
    strategies.integers(1, 70),
    strategies.integers(1, 300),
)


@pytest.fixture(scope="module")
def learned():
    return choose_method()


@pytest.fixture(scope="module")
def stack():
    return simulate_cbct(create_torso_phantom(7), STATIC_PROTOCOL).projections


def compute_gain_db(method, stack, input_indices, target_index):
    """Return the PSNR gain over linear interpolation, pooled over six gantry angles."""
    ratio = (target_index - input_indices[1]) / (input_indices[2] - input_indices[1])
    positions = np.array(input_indices, float)
    errors = np.zeros(2)
    for start in range(0, 90, 15):
        views = [stack.view(start + index) for index in input_indices]
        estimates = (interpolator(views, positions, ratio) for interpolator in (interpolate_linear, method))
        errors += [np.mean((estimate - stack.view(start + target_index)) ** 2) for estimate in estimates]
    return 10 * np.log10(errors[0] / errors[1])


def convert_to_intensity(view, index):
    return 5e4 * np.exp(-view)


def add_tube_flicker(view, index):
    return view + np.float32(np.random.default_rng(index).normal(0, 0.02))


def test_learned_outperforms_baselines_on_held_out_patient(data):
    scan = simulate_cbct(read_volume(data / "thorax/test/4dlung_113.nrrd"), replace(STATIC_PROTOCOL, views=60))
    *baselines, learned = evaluate_methods(scan.projections, choose_methods_to_compare(), 2, scan.trajectory).scores
    assert learned.psnr_db > max(score.psnr_db for score in baselines) + 2.5
    assert learned.ssim > max(score.ssim for score in baselines)


@pytest.mark.parametrize(
    ("input_indices", "target_index"),
    [
        ((0, 4, 8, 12), 6),
        ((0, 4, 8, 12), 5),
        ((0, 5, 10, 15), 9),
        ((0, 3, 7, 12), 5),
        ((0, 0, 4, 8), 2),
        ((0, 1, 5, 25), 3),
    ],
)
def test_learned_outperforms_linear_at_any_spacing(learned, stack, input_indices, target_index):
    assert compute_gain_db(learned, stack, input_indices, target_index) > 1.5


@pytest.mark.parametrize("distort_view", [convert_to_intensity, add_tube_flicker])
def test_learned_outperforms_linear_on_distorted_input(learned, stack, distort_view):
    distorted = replace(stack, view=lambda index: distort_view(stack.view(index), index))
    methods = {"linear": interpolate_linear, "learned": learned}
    linear_score, learned_score = score_held_out_views(hold_out_views(distorted, 2)[::4], methods).scores
    assert learned_score.psnr_db > linear_score.psnr_db


@pytest.mark.parametrize(("scale", "offset"), [(1e-6, 0), (6e4, 0), (1, 100), (1e25, 0)])
def test_learned_commutes_with_affine_rescaling(learned, stack, scale, offset):
    views = [stack.view(index) for index in (0, 4, 8, 12)]
    expected = learned(views, EVEN_POSITIONS, 0.5)
    actual = (learned([view * scale + offset for view in views], EVEN_POSITIONS, 0.5) - offset) / scale
    assert np.std(actual - expected) < 0.05 * np.std(expected - interpolate_linear(views, EVEN_POSITIONS, 0.5))


@given(RANDOM_VIEWS)
def test_learned_accepts_any_detector_size(learned, views):
    estimate = learned(views, EVEN_POSITIONS, 0.3)
    assert (estimate.shape, estimate.dtype) == (views[0].shape, np.float32)
    assert np.abs(estimate - 0.5).max() < 2


@given(RANDOM_VIEWS)
def test_learned_returns_measured_projections_at_gap_ends(learned, views):
    np.testing.assert_allclose([learned(views, EVEN_POSITIONS, ratio) for ratio in (0, 1)], views[1:3], atol=1e-6)


def test_learned_preserves_identical_projections(learned, stack):
    view = stack.view(0)
    np.testing.assert_array_equal(learned([view] * 4, EVEN_POSITIONS, 0.5), view)


def test_learned_reduces_noise_without_motion(learned, stack):
    view = stack.view(0)
    noisy = list(view + np.random.default_rng(0).normal(0, 0.02, (4, *view.shape)).astype(np.float32))
    linear_error = np.std(interpolate_linear(noisy, EVEN_POSITIONS, 0.5) - view)
    assert np.std(learned(noisy, EVEN_POSITIONS, 0.5) - view) < linear_error


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_learned_on_gpu_matches_cpu(stack):
    views = [stack.view(index) for index in (0, 4, 8, 12)]
    cpu, gpu = (choose_method(device=device)(views, EVEN_POSITIONS, 0.5) for device in ("cpu", "cuda"))
    assert np.std(gpu - cpu) < 0.05 * np.std(cpu - interpolate_linear(views, EVEN_POSITIONS, 0.5))
