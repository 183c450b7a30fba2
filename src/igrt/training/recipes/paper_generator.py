"""The recipe of Ozaki et al., and the plain CycleGAN that they compare it with."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from igrt.conversion.paper_network import STRIDE
from igrt.core.options import GeneratorPreset
from igrt.errors import IgrtError
from igrt.models.devices import choose_device, use_mixed_precision
from igrt.models.file import Model
from igrt.models.networks import move_to_device
from igrt.models.registry import create_model
from igrt.training.checkpoints import History
from igrt.training.cycle_gan import LOSS_WEIGHTS, NOISE_SD, CycleGan
from igrt.training.datasets.crops import CropSampler
from igrt.training.generator_run import GeneratorRun
from igrt.training.loop import compile_for_device, seed_generators, train_network
from igrt.training.optimisers import Schedule
from igrt.training.perceptual import PerceptualLoss
from igrt.training.run_record import create_run_record

PLAIN_TERMS = ("cycle", "adversarial")
_EPOCHS_BY_SLICE_COUNT = {16: 5000, 32: 2500, 64: 1200, 128: 600, 256: 300, 512: 200, 1024: 100}  # Table 1
_SAMPLE_COUNT = 6


@dataclass(frozen=True)
class CycleRecipe:
    recipe: str = "paper"
    terms: tuple[str, ...] = tuple(LOSS_WEIGHTS)
    noise_sd: float = NOISE_SD
    width: int = 32
    crop: tuple[int, int] = (300, 360)
    epochs: int | None = None

    def __post_init__(self) -> None:
        if not all(32 <= side <= 1024 and side % STRIDE == 0 for side in self.crop):
            raise IgrtError(f"Each side of crop must be a multiple of {STRIDE} from 32 to 1024, got {self.crop}.")


PRESETS: dict[str, CycleRecipe] = {
    GeneratorPreset.PAPER: CycleRecipe(),
    GeneratorPreset.CYCLEGAN: CycleRecipe(recipe="cyclegan", terms=PLAIN_TERMS, noise_sd=0),
}


def choose_epoch_count(slice_count: int) -> int:
    """Return the paper's number of epochs for the training set that is nearest in size."""
    return _EPOCHS_BY_SLICE_COUNT[min(_EPOCHS_BY_SLICE_COUNT, key=lambda size: abs(math.log(size / slice_count)))]


def train_cycle_gan(run: GeneratorRun, recipe: CycleRecipe, vgg_weights: Path | None = None) -> Model:
    device = choose_device(run.device)
    perceptual = PerceptualLoss("vgg16", vgg_weights, 1) if "perceptual" in recipe.terms else None
    torch.manual_seed(run.seed)
    networks = CycleGan(recipe.width, recipe.crop)
    for module in filter(None, (networks, perceptual)):
        move_to_device(module, device)
    mv, kv = (CropSampler(scans.training, recipe.crop, device) for scans in (run.mv, run.kv))
    validation_samplers = [CropSampler(scans.validation, recipe.crop, device) for scans in (run.mv, run.kv)]
    networks.initialise_polarity(_sample_batch(mv, np.random.default_rng([run.seed, 4])))
    slice_count = max(len(mv), len(kv))
    weights = {term: LOSS_WEIGHTS[term] for term in recipe.terms}
    steps = run.steps or slice_count * (recipe.epochs or choose_epoch_count(slice_count))
    mixed_precision = use_mixed_precision(device)
    compute_generator_losses = compile_for_device(networks.compute_generator_losses, device)
    compute_discriminator_losses = compile_for_device(networks.compute_discriminator_losses, device)

    def compute_loss(step: int) -> dict[str, Tensor]:
        rng = seed_generators(run.seed, 0, step)
        real = []
        for domain_index, sampler in enumerate((mv, kv), start=1):
            epoch, position = divmod(step, len(sampler))
            order = np.random.default_rng([run.seed, domain_index, epoch]).permutation(len(sampler))
            real.append(sampler.sample_crop(int(order[position]), rng))
        with mixed_precision:
            terms, fake_kv, fake_mv = compute_generator_losses(*real, weights, recipe.noise_sd, perceptual)
            fakes = networks.kv_pool.exchange_image(fake_kv, step), networks.mv_pool.exchange_image(fake_mv, step)
            return terms | {"discriminators": compute_discriminator_losses(*real, *fakes)}

    def validate() -> float:
        """Return the cycle loss, on the same held-out crops each time."""
        rng = np.random.default_rng([run.seed, 3])
        x, y = (_sample_batch(sampler, rng) for sampler in validation_samplers)
        with mixed_precision:
            cycle_loss = F.l1_loss(networks.to_mv(networks.to_kv(x)), x) + F.l1_loss(
                networks.to_kv(networks.to_mv(y)), y
            )
        return LOSS_WEIGHTS["cycle"] * cycle_loss.item()

    def create_snapshot(history: History) -> Model:
        record = create_run_record(run.create_record(asdict(recipe)), device, history) | {"validated": "cycle term"}
        return create_model(run.name, networks.to_kv, record)

    schedule = Schedule(steps, 2e-4, optimiser="adam", momentum=0.5)
    checkpoint = run.create_checkpoint(asdict(recipe), create_snapshot)
    report_interval = min(max(steps // 25, 10), 200)
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        history = train_network(
            networks, compute_loss, schedule, run.progress, checkpoint, validate, report_interval, run.minutes
        )
        return create_snapshot(history)


def _sample_batch(sampler: CropSampler, rng: np.random.Generator) -> Tensor:
    return torch.cat(
        [sampler.sample_crop(index, rng) for index in rng.integers(len(sampler), size=_SAMPLE_COUNT).tolist()]
    )
