"""Adaptation of the bundled generator to a site, from unpaired scans.

The MVCTs are used only to estimate the scanner, so no loss rewards hallucinated anatomy. The offset and shading are
stored in a calibration. The network is then fine-tuned on the site's kVCTs, with the site's noise simulated.
"""

import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch

from igrt.conversion.calibration import Calibration, CalibrationCurve
from igrt.conversion.learned import LearnedConverter
from igrt.core.options import ModelTask
from igrt.models.devices import choose_device
from igrt.models.file import Model, read_model
from igrt.models.hallucination_checks import CheckResult
from igrt.models.networks import get_weights
from igrt.models.registry import build_network
from igrt.simulation.scanner import Scanner
from igrt.training.checkpoints import History
from igrt.training.datasets.patches import PATCHES_PER_SLAB, PatchPool
from igrt.training.datasets.site_scans import SliceBlock, get_central_block, group_by_patient
from igrt.training.datasets.slabs import SlabMaker
from igrt.training.datasets.target_scans import TargetScan, clean_target
from igrt.training.generator_run import GeneratorRun
from igrt.training.hallucination_checks import PhantomSuite
from igrt.training.loop import compile_for_device, train_network
from igrt.training.optimisers import Schedule
from igrt.training.recipes.bundled_generator import create_batch_loss
from igrt.training.run_record import create_run_record
from igrt.training.scanner_estimation import estimate_scanner

_BATCH_SIZE = 16
_LEARNING_RATE = 1e-4
_POOL_SLABS = 96
_VALIDATION_INTERVAL = 200
_SLICES_PER_MINUTE = 40  # kVCT slices to denoise per minute of the time limit, which keeps preparation short
_MIN_LOSS_REDUCTION = 0.02
_UPDATE_RATIOS = (1, 0.5, 0.25)  # weights closer to the initial ones are more likely to pass the checks


def create_calibrated_model(
    name: str, calibration: Calibration, training: dict[str, Any], weights: Model | None = None
) -> Model:
    """Return the bundled generator with ``calibration``, and with the weights of ``weights`` if given."""
    bundled = read_model()
    settings = bundled.settings | calibration.to_settings()
    record = {"recipe": "adapt", "started_from": bundled.sha256} | training
    return Model(name, bundled.architecture, settings, record, (weights or bundled).weights)


def adapt_generator(run: GeneratorRun, curve: CalibrationCurve | None = None) -> Model:
    """Return the adapted model. ``run.minutes`` includes the checks. ``curve`` comes from the site's density tables."""
    start_time = time.monotonic()
    device = choose_device(run.device)
    bundled = read_model()
    run.progress(0, "Measuring the scanner")
    calibration, scanner, noise_sd, notes = estimate_scanner(run.mv.blocks, run.kv.blocks, curve)
    site = replace(scanner, noise_hu=float(np.clip(noise_sd, 8, 150)))
    run.progress(0, "Preparing the scans")
    suites = [PhantomSuite(Scanner(), "Default noise"), PhantomSuite(site, "Site noise")]

    def run_checks(model: Model) -> list[CheckResult]:
        return [check for suite in suites for check in suite.run_checks(LearnedConverter(model, run.device))]

    network = build_network(bundled, ModelTask.GENERATOR)
    compute_loss = create_batch_loss(network, device)
    pool, validation_pool = _create_pools(run, site, device)
    batches = [validation_pool.sample_batch(index, 4 * _BATCH_SIZE, network.context) for index in range(2)]

    @torch.no_grad()
    def validate() -> float:
        return float(np.mean([compute_loss(*batch).item() for batch in batches]))

    def create_tuned_model() -> Model:
        return replace(bundled, weights=get_weights(network))

    def create_snapshot(history: History, is_tuned: bool = True, **extra_fields: object) -> Model:
        record = create_run_record(run.create_record({"notes": notes}), device, history) | extra_fields
        return create_calibrated_model(run.name, calibration, record, create_tuned_model() if is_tuned else None)

    check_start_time = time.monotonic()
    initial_loss = validate()
    initial_checks = run_checks(bundled)
    compiled_loss = compile_for_device(compute_loss, device)
    check_seconds = time.monotonic() - check_start_time
    reserved_seconds = time.monotonic() - start_time + (len(_UPDATE_RATIOS) + 1) * check_seconds + 3
    minutes = max(0.99 * run.minutes - reserved_seconds / 60, 1e-6)
    history = train_network(
        network,
        lambda step: compiled_loss(*pool.sample_batch(step, _BATCH_SIZE, network.context)),
        Schedule(run.steps or sys.maxsize, _LEARNING_RATE, optimiser="adam"),
        run.progress,
        run.create_checkpoint({"recipe": "adapt", "curve": curve}, create_snapshot),
        validate,
        _VALIDATION_INTERVAL,
        minutes,
    )
    history.validation.insert(0, [0, initial_loss])
    run.progress(1, "Running the hallucination checks")
    trained_weights = {key: value.clone() for key, value in network.state_dict().items()}
    for update_ratio in _UPDATE_RATIOS:
        network.load_state_dict(
            {
                key: value.new_tensor(bundled.weights[key]).lerp(value, update_ratio)
                for key, value in trained_weights.items()
            }
        )
        if (loss_reduction := 1 - validate() / initial_loss) < _MIN_LOSS_REDUCTION:
            continue
        checks = _add_baselines(run_checks(create_tuned_model()), initial_checks)
        if all(check.is_acceptable for check in checks):
            notes.append(
                f"{update_ratio:.0%} of the weight update is applied, "
                f"which reduces the held-out loss by {loss_reduction:.0%}."
            )
            return create_snapshot(history, checks=[asdict(check) for check in checks])
    notes.append(
        "The bundled weights are kept: no trained network both reduced the held-out loss and passed the checks."
    )
    return create_snapshot(
        history, is_tuned=False, checks=[asdict(check) for check in _add_baselines(initial_checks, initial_checks)]
    )


def _add_baselines(checks: Sequence[CheckResult], initial_checks: Sequence[CheckResult]) -> list[CheckResult]:
    """Record the initial value as the baseline of each check that the bundled generator also fails at this noise."""
    return [
        check if initial.has_passed else replace(check, baseline=initial.value)
        for check, initial in zip(checks, initial_checks, strict=True)
    ]


def _create_pools(run: GeneratorRun, site: Scanner, device: torch.device) -> tuple[PatchPool, PatchPool]:
    """Return the training pool and the validation pool."""
    minutes = min(run.minutes, run.steps / 400 if run.steps else 20, 20)
    size = int(np.clip(minutes * 400 * _BATCH_SIZE / PATCHES_PER_SLAB, 4, _POOL_SLABS))
    slice_count = round(minutes * _SLICES_PER_MINUTE)
    training, validation = (
        SlabMaker(_create_targets(blocks, count), device, site)
        for blocks, count in ((run.kv.training, slice_count), (run.kv.validation, slice_count // 8))
    )
    return PatchPool(training, size, device, run.seed), PatchPool(validation, size // 2, device, run.seed + 1)


def _create_targets(blocks: Sequence[SliceBlock], slice_count: int) -> list[TargetScan]:
    patients = group_by_patient(blocks)[: slice_count // 8 + 1]
    central_blocks = [
        get_central_block(patient_blocks, max(slice_count // len(patients), 8)) for patient_blocks in patients
    ]
    return [TargetScan("", clean_target(block.hu), block.spacing) for block in central_blocks]
