import pytest
import torch
from hypothesis import given

from igrt.conebeam.interpolation.sepconv import TAPS, SepConv, apply_separable_convolution
from igrt.models.tensor_operations import blur_planes
from igrt.training.loop import train_network
from igrt.training.optimisers import Schedule
from support.shapes import SEEDS


def convolve_naively(padded, vertical, horizontal):
    _, rows, columns, tap_count = vertical.shape
    kernels = vertical[..., :, None] * horizontal[..., None, :]
    pixels = [
        (padded[:, y : y + tap_count, x : x + tap_count] * kernels[:, y, x]).sum((1, 2))
        for y in range(rows)
        for x in range(columns)
    ]
    return torch.stack(pixels, 1).view(-1, rows, columns)


def run_convolutions(seed):
    """Return random inputs, the output computed in several bands, and the naive output."""
    torch.manual_seed(seed)
    batch_size, rows, columns, tap_count = (int(torch.randint(1, limit, ())) for limit in (3, 8, 6, 7))
    kernel_shape = (batch_size, rows, columns, tap_count)
    shapes = [(batch_size, rows + tap_count - 1, columns + tap_count - 1), kernel_shape, kernel_shape]
    inputs = [torch.randn(shape, dtype=torch.double, requires_grad=True) for shape in shapes]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("igrt.conebeam.interpolation.sepconv._MAX_CPU_BAND_PIXELS", 12)
        return inputs, apply_separable_convolution(*inputs), convolve_naively(*inputs)


@pytest.fixture(scope="module")
def network():
    return SepConv()


@given(SEEDS)
def test_convolution_matches_naive_output(seed):
    _, actual, expected = run_convolutions(seed)
    torch.testing.assert_close(actual, expected)


@given(SEEDS)
def test_convolution_matches_naive_gradients(seed):
    inputs, actual, expected = run_convolutions(seed)
    output_gradient = torch.randn_like(actual)
    torch.testing.assert_close(
        torch.autograd.grad(actual, inputs, output_gradient), torch.autograd.grad(expected, inputs, output_gradient)
    )


def test_convolution_memory_is_linear_in_taps():
    kernels = [torch.randn(1, 64, 64, TAPS, requires_grad=True) for _ in range(2)]
    saved_bytes = {}

    def record_storage(tensor):
        saved_bytes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(record_storage, lambda tensor: tensor):
        apply_separable_convolution(torch.randn(1, 63 + TAPS, 63 + TAPS), *kernels)
    assert 2 * kernels[0].nbytes < sum(saved_bytes.values()) < 5 * kernels[0].nbytes


def test_sepconv_has_published_parameter_count(network):
    assert round(sum(weights.numel() for weights in network.parameters()) / 1e6, 1) == 21.7


def test_untrained_sepconv_equals_linear_interpolation(network):
    assert network(torch.rand(1, 4, 32, 64), (-1.5, -0.5, 0.5, 1.5)).abs().max() < 1e-6


def test_sepconv_fits_one_batch_and_learns_a_shift():
    def create_triplets(seed):
        noise = torch.randn((3, 32, 38), generator=torch.Generator().manual_seed(seed))
        texture = blur_planes(noise, (2, 2))
        return torch.stack([texture[..., shift : shift + 32] for shift in (0, 3, 6)], 1)

    def compute_relative_error(triplets):
        expected = triplets[:, 1] - triplets[:, ::2].mean(1)
        return (
            network(triplets[:, [0, 0, 2, 2]], (-0.5, -0.5, 0.5, 0.5)) - expected
        ).abs().mean() / expected.abs().mean()

    torch.manual_seed(0)
    network, batch = SepConv(4, is_conditioned=True), create_triplets(0)
    train_network(network, lambda _: compute_relative_error(batch), Schedule(60, 1e-3, optimiser="adamax"))
    assert compute_relative_error(batch) < 0.25
    assert compute_relative_error(create_triplets(1)) < 0.5
