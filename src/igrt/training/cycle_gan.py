"""The six networks of Ozaki et al. and their losses, equations 3 to 14. Images are ``(batch, 1, y, x)``."""

from collections.abc import Callable, Mapping
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from igrt.conversion.paper_network import InstanceNorm, PaperGenerator, normalise_hu

LOSS_WEIGHTS = {
    "cycle": 10.0,
    "autoencoder": 1.0,
    "adversarial": 0.1,
    "variation": 0.001,
    "air": 1.0,
    "perceptual": 0.1,
}
NOISE_SD = 0.01
POOL_SIZE = 50
_INITIAL_WEIGHT_SD = 0.02
_AIR_THRESHOLD = normalise_hu(torch.tensor(-598.0)).item()

type Distance = Callable[[Tensor, Tensor], Tensor]


class Discriminator(nn.Sequential):
    def __init__(self, width: int) -> None:
        layers: list[nn.Module] = []
        for level, (in_channels, out_channels) in enumerate(pairwise([1, 2 * width, 4 * width, 8 * width, 16 * width])):
            layers += [nn.Conv2d(in_channels, out_channels, 4, 2 if level < 3 else 1, 2)]
            if level > 0:
                layers.append(InstanceNorm())
            layers.append(nn.LeakyReLU(0.2, True))
        super().__init__(*layers, nn.Conv2d(16 * width, 1, 4, 1, 2))


class ImagePool(nn.Module):
    """The history of generated images (Shrivastava et al.). It is a module so that checkpoints include it."""

    images: Tensor

    def __init__(self, crop: tuple[int, int]) -> None:
        super().__init__()
        self.register_buffer("images", torch.zeros(POOL_SIZE, 1, *crop))

    def exchange_image(self, fake: Tensor, step: int) -> Tensor:
        """Return ``fake``. Once the pool is full, return an earlier image instead with probability 0.5."""
        slot = step if step < POOL_SIZE else int(torch.randint(2 * POOL_SIZE, ()))
        selected = fake.detach() if step < POOL_SIZE or slot >= POOL_SIZE else self.images[slot : slot + 1].clone()
        if slot < POOL_SIZE:
            self.images[slot] = fake.detach()[0]
        return selected


class CycleGan(nn.Module):
    def __init__(self, width: int, crop: tuple[int, int]) -> None:
        super().__init__()
        self.to_kv, self.to_mv = PaperGenerator(width, crop), PaperGenerator(width, crop)
        self.kv_critic, self.mv_critic = Discriminator(width), Discriminator(width)
        self.kv_pool, self.mv_pool = ImagePool(crop), ImagePool(crop)

    @torch.no_grad()
    def initialise_polarity(self, samples: Tensor) -> None:
        """Initialise both generators with the same weights, and with an output that increases with the input.

        Two generators that both invert the intensities also satisfy cycle consistency, and training seldom corrects it.
        """
        for name, weight in self.named_parameters():
            weight.normal_(0, _INITIAL_WEIGHT_SD if name.endswith("weight") else 0.0)
        if (self.to_kv(samples) * (samples - samples.mean((2, 3), keepdim=True))).mean() < 0:
            self.to_kv.decoder.head.weight.neg_()
        self.to_mv.load_state_dict(self.to_kv.state_dict())

    def compute_generator_losses(
        self, mv: Tensor, kv: Tensor, weights: Mapping[str, float], noise_sd: float, perceptual: Distance | None
    ) -> tuple[dict[str, Tensor], Tensor, Tensor]:
        """Return the weighted loss terms, the fake kVCT and the fake MVCT. Each image is encoded only once."""

        def add_noise(values: Tensor) -> Tensor:
            return values + noise_sd * torch.randn_like(values) if noise_sd else values

        mv_latent = add_noise(self.to_kv.encoder(add_noise(mv)))
        kv_latent = add_noise(self.to_mv.encoder(add_noise(kv)))
        fake_kv, fake_mv = self.to_kv.decoder(mv_latent), self.to_mv.decoder(kv_latent)
        mv_cycle_latent, kv_cycle_latent = (
            add_noise(self.to_mv.encoder(fake_kv)),
            add_noise(self.to_kv.encoder(fake_mv)),
        )
        if "autoencoder" in weights:  # decoded in one batch with the cycle
            mv_cycle_latent, kv_cycle_latent = (
                torch.cat([mv_cycle_latent, mv_latent]),
                torch.cat([kv_cycle_latent, kv_latent]),
            )
        decoded_mv, decoded_kv = (
            self.to_mv.decoder(mv_cycle_latent).split(len(mv)),
            self.to_kv.decoder(kv_cycle_latent).split(len(kv)),
        )

        def compute_perceptual_loss(fake: Tensor, real: Tensor) -> Tensor:
            assert perceptual is not None
            return perceptual((fake[:, 0] + 1) / 2, (real[:, 0] + 1) / 2)

        terms: dict[str, Callable[[], Tensor]] = {
            "cycle": lambda: F.l1_loss(decoded_mv[0], mv) + F.l1_loss(decoded_kv[0], kv),
            "autoencoder": lambda: F.l1_loss(decoded_mv[1], mv) + F.l1_loss(decoded_kv[1], kv),
            "adversarial": lambda: (
                compute_adversarial_loss(self.kv_critic, fake_kv) + compute_adversarial_loss(self.mv_critic, fake_mv)
            ),
            "variation": lambda: compute_total_variation(fake_kv),
            "air": lambda: compute_air_loss(fake_kv, mv) + compute_air_loss(fake_mv, kv),
            "perceptual": lambda: compute_perceptual_loss(fake_kv, mv) + compute_perceptual_loss(fake_mv, kv),
        }
        return {name: weight * terms[name]() for name, weight in weights.items()}, fake_kv, fake_mv

    def compute_discriminator_losses(self, mv: Tensor, kv: Tensor, fake_kv: Tensor, fake_mv: Tensor) -> Tensor:
        return compute_discriminator_loss(self.kv_critic, kv, fake_kv) + compute_discriminator_loss(
            self.mv_critic, mv, fake_mv
        )


def compute_adversarial_loss(critic: nn.Module, fake: Tensor) -> Tensor:
    """Return the generator's least-squares GAN loss.

    The critic's weights are detached, so that one backward pass can update both the generators and the critics.
    """
    detached_weights = {name: weight.detach() for name, weight in critic.named_parameters()}
    return (torch.func.functional_call(critic, detached_weights, (fake,)).float() - 1).square().mean()


def compute_discriminator_loss(critic: nn.Module, real: Tensor, fake: Tensor) -> Tensor:
    real_scores, fake_scores = critic(torch.cat([real, fake.detach()])).float().chunk(2)
    return (real_scores - 1).square().mean() + fake_scores.square().mean()


def compute_total_variation(images: Tensor) -> Tensor:
    return images.diff(dim=-1).abs().mean() + images.diff(dim=-2).abs().mean()


def compute_air_loss(fake: Tensor, real: Tensor) -> Tensor:
    return F.l1_loss(fake * (fake < _AIR_THRESHOLD), real * (real < _AIR_THRESHOLD))
