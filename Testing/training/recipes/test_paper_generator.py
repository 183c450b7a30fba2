import pytest
import torch

from igrt.conversion.tiled_inference import convert_slice
from igrt.training.recipes.paper_generator import choose_epoch_count


@pytest.mark.parametrize(("slice_count", "expected"), [(5, 5000), (16, 5000), (250, 300), (512, 200), (2745, 100)])
def test_choose_epoch_count_follows_published_table(slice_count, expected):
    assert choose_epoch_count(slice_count) == expected


def test_tiled_inference_with_identity_network_returns_input():
    identity = torch.nn.Conv2d(1, 1, 1)
    identity.weight.data[:] = 1
    identity.bias.data[:] = 0
    identity.crop = (48, 32)
    ramp = torch.linspace(-400, 100, 101)[:, None] + torch.linspace(0, 50, 77)
    assert (convert_slice(identity, ramp, (1.1, 0.6)) - ramp).abs().max() < 3
