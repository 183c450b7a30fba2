"""The time of a full-size CycleGAN training step, compared with a direct implementation of the paper's equations.

Run: python benchmarks/cycle_gan_speed.py [VGG16_WEIGHTS]
"""

import sys
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from torch import nn
from torch.nn.functional import l1_loss

from igrt.conversion.paper_network import InstanceNorm
from igrt.core.hounsfield import AIR_HU
from igrt.core.options import DeviceName, GeneratorPreset
from igrt.models import devices
from igrt.training.cycle_gan import LOSS_WEIGHTS, CycleGan, compute_air_loss, compute_total_variation
from igrt.training.datasets.site_scans import SiteScans, SliceBlock
from igrt.training.generator_run import GeneratorRun
from igrt.training.perceptual import PerceptualLoss
from igrt.training.recipes import paper_generator

DEVICE = devices.choose_device()
STEP_COUNT = 5 if DEVICE.type == DeviceName.CPU else 300
CROP = (300, 360)


def compute_step_seconds(end_times: list[float]) -> float:
    """Return the median duration of a step, without the first third as warm-up."""
    return float(np.median(np.diff(end_times[len(end_times) // 3 :])))


def time_igrt_step(use_bfloat16: bool, vgg_path: Path | None) -> float:
    hu = np.random.default_rng(0).integers(AIR_HU, 400, (8, *CROP), np.int16)
    blocks = [SliceBlock("", hu, (3, 0.75, 0.75))]
    scans = SiteScans(training=blocks, validation=blocks, notes=[])
    end_times: list[float] = []
    run = GeneratorRun(
        "", scans, scans, steps=STEP_COUNT + 1, progress=lambda *_: end_times.append(time.perf_counter())
    )
    with patch.object(devices, "has_fast_bfloat16", return_value=use_bfloat16):
        paper_generator.train_cycle_gan(run, paper_generator.PRESETS[GeneratorPreset.PAPER], vgg_path)
    return compute_step_seconds(end_times[:-1])


@patch.object(InstanceNorm, "forward", staticmethod(nn.functional.instance_norm))
def time_direct_step(vgg_path: Path | None) -> float:
    networks = CycleGan(32, CROP).to(DEVICE)
    perceptual_loss = PerceptualLoss("vgg16", vgg_path, 1).to(DEVICE)
    mv, kv = torch.rand(2, 1, 1, *CROP, device=DEVICE) * 2 - 1
    directions = (
        (mv, networks.to_kv, networks.to_mv, networks.kv_critic, kv),
        (kv, networks.to_mv, networks.to_kv, networks.mv_critic, mv),
    )
    generator_optimiser = torch.optim.Adam([*networks.to_kv.parameters(), *networks.to_mv.parameters()], 2e-4)
    discriminator_optimiser = torch.optim.Adam(
        [*networks.kv_critic.parameters(), *networks.mv_critic.parameters()], 2e-4
    )
    end_times = []
    for _ in range(STEP_COUNT):
        loss = LOSS_WEIGHTS["variation"] * compute_total_variation(networks.to_kv(mv))
        for source, forward, inverse, discriminator, _ in directions:
            loss = loss + LOSS_WEIGHTS["cycle"] * l1_loss(inverse(forward(source)), source)
            loss = loss + LOSS_WEIGHTS["autoencoder"] * l1_loss(inverse.decoder(forward.encoder(source)), source)
            loss = loss + LOSS_WEIGHTS["adversarial"] * (discriminator(forward(source)) - 1).square().mean()
            loss = loss + LOSS_WEIGHTS["air"] * compute_air_loss(forward(source), source)
            perceptual = perceptual_loss((forward(source)[:, 0] + 1) / 2, (source[:, 0] + 1) / 2)
            loss = loss + LOSS_WEIGHTS["perceptual"] * perceptual
        generator_optimiser.zero_grad()
        loss.backward()
        generator_optimiser.step()
        first_loss, second_loss = (
            discriminator(forward(source).detach()).square().mean() + (discriminator(target) - 1).square().mean()
            for source, forward, _, discriminator, target in directions
        )
        loss = first_loss + second_loss
        discriminator_optimiser.zero_grad()
        loss.backward()
        discriminator_optimiser.step()
        loss.item()  # waits for the GPU
        end_times.append(time.perf_counter())
    return compute_step_seconds(end_times)


if __name__ == "__main__":
    vgg_path = Path(sys.argv[1]) if len(sys.argv) > 1 else None
    direct_s = time_direct_step(vgg_path)
    float32_s = time_igrt_step(False, vgg_path)
    default_s = time_igrt_step(devices.has_fast_bfloat16(DEVICE), vgg_path)
    print(f"{devices.describe_device(DEVICE)}: direct implementation {direct_s:.3f} s")
    for name, seconds in (("single", float32_s), ("default", default_s)):
        print(f"igrt in {name} precision: {seconds:.3f} s, {direct_s / seconds:.1f} times as fast")
    print(f"Training on 256 slices for 300 epochs would take {default_s * 256 * 300 / 60:.0f} min")
