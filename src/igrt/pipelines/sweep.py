"""The experiments of Ozaki et al.: both recipes on training sets of increasing size, and a loss ablation."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from igrt.conversion.learned import LearnedConverter
from igrt.conversion.quality import measure_quality
from igrt.conversion.streaming import convert
from igrt.errors import IgrtError
from igrt.io.files import claim_directory, remove_stale_staging
from igrt.models.file import read_model, write_model
from igrt.progress import Progress, ignore_progress, scale_progress
from igrt.training.checkpoints import get_checkpoint_path
from igrt.training.cycle_gan import LOSS_WEIGHTS
from igrt.training.datasets.site_scans import (
    SiteScans,
    SliceBlock,
    count_slices,
    get_central_block,
    group_by_patient,
    read_site_scans,
)
from igrt.training.generator_run import GeneratorRun
from igrt.training.recipes.paper_generator import PLAIN_TERMS, PRESETS, CycleRecipe, train_cycle_gan

FORMAT_VERSION = 1
MEASURES = ("dig", "nselfssim", "fat_mean_hu", "muscle_mean_hu")
RAW, KVCT = "MVCT", "kVCT"
_SLICES_PER_PATIENT = 8  # as in the paper's small sets
_ABLATION_SIZE = 256
_MAX_SCORED_PATIENTS = 16
_SCORED_SLICES = 4

type Record = dict[str, Any]


@dataclass(frozen=True)
class SweepPlan:
    sizes: tuple[int, ...] = ()
    seeds: int = 3
    ablation: bool = True
    steps: int | None = None
    width: int | None = None
    crop: tuple[int, int] | None = None


@dataclass(frozen=True)
class Sweep:
    plan: SweepPlan
    records: list[Record]
    """One for each recipe, size, seed and held-out patient. The unconverted scans have no size or seed."""
    ablation_size: int


def run_sweep(
    mv: SiteScans,
    kv: SiteScans,
    plan: SweepPlan,
    output_directory: Path,
    vgg_weights: Path | None = None,
    device: str | None = None,
    progress: Progress = ignore_progress,
) -> Sweep:
    """Train and score every model of ``plan``. Models are saved in ``output_directory``, so a second call resumes."""
    max_size = min(count_slices(scans.training) for scans in (mv, kv))
    sizes = sorted(set(plan.sizes)) or [
        *(16 << exponent for exponent in range(8) if 16 << exponent < 0.8 * max_size),
        max_size,
    ]
    if sizes[-1] > max_size:
        raise IgrtError(f"sizes must not exceed the {max_size} available training slices, got {sizes[-1]}.")
    plan = replace(plan, sizes=tuple(sizes))
    ablation_size = max([sizes[0], *(size for size in sizes if size <= _ABLATION_SIZE)])
    recipes = [(recipe, size) for size in sizes for recipe in PRESETS.values()]
    if plan.ablation:
        recipes += [(recipe, ablation_size) for recipe in _create_ablation_recipes()]
    recipes = [
        (replace(recipe, width=plan.width or recipe.width, crop=plan.crop or recipe.crop), size)
        for recipe, size in recipes
    ]
    inputs = {"format_version": FORMAT_VERSION, "mvct": mv.describe_content(), "kvct": kv.describe_content()}
    inputs |= asdict(replace(plan, sizes=(), seeds=0, ablation=True))  # these fields only add runs, so they may change
    claim_directory(
        output_directory / "sweep.json",
        inputs,
        f"{output_directory} is in use by a sweep with different scans or options. Choose another directory.",
    )
    remove_stale_staging(output_directory / "runs")

    test_images = _select_test_images(mv)
    bundled = LearnedConverter(read_model(), device)
    guides = [convert(image, bundled, force=True) for image in test_images]  # same tissue masks for every model
    records = [{"recipe": RAW} | row | {"dig": None} for row in _score_images(test_images, test_images, guides)]
    records += [{"recipe": KVCT} | row | {"dig": None} for row in _score_images(*[_select_test_images(kv)] * 3)]
    runs = [(seed, *each) for seed in range(plan.seeds) for each in recipes]
    for index, (seed, recipe, size) in enumerate(runs):
        run_progress = scale_progress(progress, index / len(runs), (index + 1) / len(runs))
        name = f"{recipe.recipe}-{size}-seed{seed}"
        path = output_directory / "runs" / f"{name.replace(' ', '-')}.safetensors"
        if not path.exists():
            mv_subset, kv_subset = (
                replace(scans, training=select_subset(scans.training, size, seed)) for scans in (mv, kv)
            )
            checkpoint_path = get_checkpoint_path(path)
            run = GeneratorRun(
                name=name,
                mv=mv_subset,
                kv=kv_subset,
                seed=seed,
                steps=plan.steps,
                device=device,
                progress=run_progress,
                checkpoint=checkpoint_path,
            )
            write_model(train_cycle_gan(run, recipe, vgg_weights), path)
            checkpoint_path.unlink(missing_ok=True)
        run_progress(1, f"Scoring {name}")
        method = LearnedConverter(read_model(path), device)
        rows = _score_images(test_images, [convert(image, method, force=True) for image in test_images], guides)
        records += [{"recipe": recipe.recipe, "slices": size, "seed": seed} | row for row in rows]
    return Sweep(plan, records, ablation_size)


def select_subset(blocks: Sequence[SliceBlock], size: int, seed: int) -> list[SliceBlock]:
    """Return ``size`` slices, eight from each patient in rotation. Subsets with the same seed are nested."""
    rng = np.random.default_rng(seed)
    patients = group_by_patient(blocks)
    ranked = []
    for patient_rank, patient_blocks in zip(rng.permutation(len(patients)).tolist(), patients, strict=True):
        slices = [block.get_slices(index, 1) for block in patient_blocks for index in range(len(block.hu))]
        round_indices = rng.permutation(len(slices)) // _SLICES_PER_PATIENT
        ranked += [
            ((round_index, patient_rank), single_slice)
            for round_index, single_slice in zip(round_indices.tolist(), slices, strict=True)
        ]
    return [single_slice for _, single_slice in sorted(ranked, key=lambda pair: pair[0])[:size]]


def _create_ablation_recipes() -> list[CycleRecipe]:
    added = [term for term in LOSS_WEIGHTS if term not in PLAIN_TERMS]
    return [replace(PRESETS["cyclegan"], recipe=f"plus {term}", terms=(*PLAIN_TERMS, term)) for term in added]


def _select_test_images(scans: SiteScans) -> list[sitk.Image]:
    patients = group_by_patient(scans.validation)[:_MAX_SCORED_PATIENTS]
    return [get_central_block(patient_blocks, _SCORED_SLICES).to_image() for patient_blocks in patients]


def _score_images(
    raw: Sequence[sitk.Image], converted: Sequence[sitk.Image], guides: Sequence[sitk.Image]
) -> list[Record]:
    triples = zip(raw, converted, guides, strict=True)
    figures = [measure_quality(mvct, image, guide, force=True).figures["converted"] for mvct, image, guide in triples]
    return [
        {"patient": patient_number} | {key: measures[key] for key in MEASURES}
        for patient_number, measures in enumerate(figures, start=1)
    ]


@dataclass(frozen=True, kw_only=True)
class SweepOptions:
    mvct_directory: Path
    kvct_directory: Path
    output_directory: Path
    plan: SweepPlan
    slice_ranges: tuple[slice, slice] = (slice(None), slice(None))
    """Of each MVCT and each kVCT."""
    vgg_weights_path: Path | None = None
    device: str | None = None


def sweep_site(options: SweepOptions, progress: Progress = ignore_progress) -> tuple[Sweep, list[str]]:
    """Read a site's scans and run the sweep. Return it with notes on the scans."""
    mv, kv = read_site_scans(
        options.mvct_directory, options.kvct_directory, options.slice_ranges, 0, scale_progress(progress, 0, 0.01)
    )
    sweep = run_sweep(
        mv,
        kv,
        options.plan,
        options.output_directory,
        options.vgg_weights_path,
        options.device,
        scale_progress(progress, 0.01, 1),
    )
    return sweep, [*mv.notes, *kv.notes]
