import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from igrt.conversion.paper_network import InstanceNorm, normalise_hu
from igrt.training.cycle_gan import LOSS_WEIGHTS, NOISE_SD, CycleGan, ImagePool, compute_air_loss
from igrt.training.perceptual import PerceptualLoss

MV = torch.tensor([[[[-1.0, 0], [0.5, 0.5]]]])
KV = torch.tensor([[[[0.2, 0.2], [-1.0, 0.6]]]])


class Gain(nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor(float(gain)))

    def forward(self, values):
        return self.gain * values


@pytest.fixture(scope="module")
def vgg(tmp_path_factory):
    """A perceptual loss whose features are the ReLU of the input, normalised as ImageNet's red channel."""
    weights = {"features.0.weight": torch.zeros(64, 3, 3, 3), "features.2.weight": torch.zeros(64, 64, 3, 3)}
    for kernel in weights.values():
        kernel[:, 0, 1, 1] = 1
    path = tmp_path_factory.mktemp("vgg") / "vgg.safetensors"
    save_file(weights | {f"features.{index}.bias": torch.zeros(64) for index in (0, 2)}, path)
    return PerceptualLoss("vgg16", path, stages=1)


@pytest.fixture
def linear_networks():
    """``to_kv`` halves an image and ``to_mv`` is the identity. The autoencoders return 2 MV and KV / 4."""
    networks = CycleGan(1, (32, 32))
    networks.to_kv.encoder, networks.to_kv.decoder = Gain(1), Gain(0.5)
    networks.to_mv.encoder, networks.to_mv.decoder = Gain(0.5), Gain(2)
    networks.kv_critic = networks.mv_critic = Gain(1)
    return networks


def test_networks_have_published_parameter_counts():
    networks = CycleGan(32, (300, 360))
    modules = (networks.to_kv.encoder, networks.to_mv.decoder, networks.kv_critic)
    counts = [sum(parameter.numel() for parameter in module.parameters()) for module in modules]
    assert counts == [1_569_792, 1_283_745, 2_762_689]


def test_instance_norm_matches_torch():
    features = torch.rand(2, 3, 8, 8)
    torch.testing.assert_close(InstanceNorm()(features), nn.InstanceNorm2d(3)(features))


def test_generator_losses_match_worked_example(linear_networks, vgg):
    terms, _, _ = linear_networks.compute_generator_losses(MV, KV, LOSS_WEIGHTS, 0, vgg)
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(
        {
            "cycle": 10 * (0.25 + 0.25),
            "autoencoder": 1 * (0.5 + 0.375),
            "adversarial": 0.1 * ((2.25 + 1 + 2 * 0.5625) / 4 + (2 * 0.64 + 4 + 0.16) / 4),
            "variation": 0.001 * (0.25 + 0.5),
            "air": 1 * (0.25 + 0),
            "perceptual": 0.1 * (2 * (0.125 / 0.229) ** 2 / 4 + 0),
        }
    )


def test_discriminator_losses_match_worked_example(linear_networks, vgg):
    _, fake_kv, fake_mv = linear_networks.compute_generator_losses(MV, KV, LOSS_WEIGHTS, 0, vgg)
    kv_loss = (2 * 0.64 + 4 + 0.16) / 4 + (0.25 + 2 * 0.0625) / 4
    mv_loss = (4 + 1 + 2 * 0.25) / 4 + (0.08 + 1 + 0.36) / 4
    loss = linear_networks.compute_discriminator_losses(MV, KV, fake_kv, fake_mv)
    assert loss.item() == pytest.approx(kv_loss + mv_loss)


def test_air_loss_uses_published_threshold():
    fake, real = (normalise_hu(torch.tensor([hu])) for hu in (-597.0, -599.0))
    assert compute_air_loss(fake, real) == pytest.approx(0.998)


@pytest.mark.parametrize("term", [*LOSS_WEIGHTS, "discriminators"])
def test_loss_term_updates_only_its_networks(term, vgg):
    torch.manual_seed(0)
    networks = CycleGan(2, (32, 32))
    mv, kv = torch.rand(2, 1, 1, 32, 32) * 2 - 1
    networks.to_kv.decoder[-1].weight.data *= 10  # so that part of the output is air
    terms, *fakes = networks.compute_generator_losses(mv, kv, LOSS_WEIGHTS, NOISE_SD, vgg)
    terms["discriminators"] = networks.compute_discriminator_losses(mv, kv, *fakes)
    terms[term].backward()
    modules = (networks.to_kv.encoder, networks.to_kv.decoder, networks.kv_critic)
    gradients = [next(module.parameters()).grad for module in modules]
    has_gradient = [gradient is not None and bool(gradient.any()) for gradient in gradients]
    assert has_gradient == ([False, False, True] if term == "discriminators" else [True, True, False])


@pytest.fixture(scope="module")
def image_ages():
    """For each step, the age in steps of the image that the pool returns."""
    torch.manual_seed(0)
    pool = ImagePool((2, 2))
    images = [pool.exchange_image(torch.full((1, 1, 2, 2), float(step)), step) for step in range(850)]
    return np.array([step - image.mean() for step, image in enumerate(images)])


def test_image_pool_returns_input_until_full(image_ages):
    assert not image_ages[:50].any()


def test_full_image_pool_returns_earlier_image_half_the_time(image_ages):
    assert (image_ages >= 0).all()
    assert (image_ages[50:] > 0).mean() == pytest.approx(0.5, abs=0.05)
