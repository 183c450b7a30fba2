"""Fine-tuning the bundled segmenter on a site's own contours."""

import math
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from igrt.contours.comparison import compare
from igrt.core.options import ModelTask
from igrt.errors import IgrtError
from igrt.io.files import check_output
from igrt.models.devices import choose_device
from igrt.models.file import BUNDLED_SEGMENTER, Model, read_model, write_model
from igrt.models.registry import build_network, create_model
from igrt.progress import Progress, ignore_progress, scale_progress
from igrt.segmentation.automatic import segment
from igrt.segmentation.inference import OrganSegmenter
from igrt.training.checkpoints import Checkpoint, get_checkpoint_path
from igrt.training.datasets.labelled_scans import LabelledScan, create_synthetic_scans
from igrt.training.datasets.site_contours import ContouredScan, read_contoured_scans
from igrt.training.loop import train_network
from igrt.training.optimisers import Schedule
from igrt.training.recipes.segmenter import create_step_loss, halve_kernels
from igrt.training.run_record import create_run_record

DEFAULT_MINUTES = 20
_HELD_OUT_PERIOD = 5
_MAX_HELD_OUT_SCANS = 10
_BATCH_SIZE = 2
_LEARNING_RATE = 2e-4


@dataclass(frozen=True, kw_only=True)
class SegmenterTrainingOptions:
    directory: Path
    output_path: Path
    minutes: float | None = None
    step_count: int | None = None
    seed: int = 0
    name: str | None = None
    device: str | None = None
    overwrite: bool = False

    @property
    def report_path(self) -> Path:
        return self.output_path.with_suffix(".html")


def train_site_segmenter(options: SegmenterTrainingOptions, progress: Progress = ignore_progress) -> Model:
    """Write the model. It has the bundled weights if fine-tuning does not raise the held-out Dice."""
    if options.output_path.suffix != ".safetensors":
        raise IgrtError(f"The file name of a model must end in .safetensors, got {options.output_path}.")
    for path in (options.output_path, options.report_path):
        check_output(path, options.overwrite)
    bundled, device = read_model(BUNDLED_SEGMENTER), choose_device(options.device)
    segmenter = OrganSegmenter(bundled, options.device)
    training, held_out, notes = _read_site(options.directory, segmenter, scale_progress(progress, 0, 0.1))
    initial_dice = _measure_dice(held_out, segmenter)

    # In evaluation mode, batch normalisation keeps the statistics of the bundled model's many more patients.
    network = build_network(bundled, ModelTask.SEGMENTER)
    _, *phantoms = create_synthetic_scans(options.seed, 6)
    run = {
        "recipe": "fine-tune",
        "started_from": bundled.sha256,
        "data": f"{len(training)} scans for training, and {len(held_out)} held out",
        "seed": options.seed,
    }
    checkpoint_path = get_checkpoint_path(options.output_path)
    history = train_network(
        network,
        create_step_loss(network, [(training, 0.95), (phantoms, 0.05)], _BATCH_SIZE, options.seed, device),
        Schedule(options.step_count or sys.maxsize, _LEARNING_RATE, optimiser="adam"),
        scale_progress(progress, 0.1, 0.95),
        Checkpoint(checkpoint_path, run),
        report_interval=10,
        minutes=options.minutes or (math.inf if options.step_count else DEFAULT_MINUTES),
    )
    progress(0.95, "Scoring the held-out scans")
    model = halve_kernels(create_model(options.name or options.output_path.stem, network, {}))
    tuned_dice = _measure_dice(held_out, OrganSegmenter(model, options.device))
    initial_mean, tuned_mean = (np.mean(np.concatenate(list(each.values()))) for each in (initial_dice, tuned_dice))
    notes.append(f"Mean held-out Dice: {initial_mean:.3f} with the bundled model, and {tuned_mean:.3f} after training.")
    if tuned_mean <= initial_mean:
        notes.append("The bundled weights are kept, because training did not improve them.")
        model = replace(model, weights=bundled.weights)
    scores = {name: {"bundled": initial_dice[name], "trained": tuned_dice[name]} for name in initial_dice}
    model = replace(model, training=create_run_record(run | {"notes": notes, "dice": scores}, device, history))
    write_model(model, options.output_path, options.overwrite)
    checkpoint_path.unlink(missing_ok=True)
    return model


def _read_site(
    directory: Path, segmenter: OrganSegmenter, progress: Progress
) -> tuple[list[LabelledScan], list[ContouredScan], list[str]]:
    """Return the training scans, the held-out ones and notes. The second patient and every fifth one are held out."""
    training, held_out = [], []
    patient_indices: dict[str, int] = {}
    excluded_counts: Counter[str] = Counter()
    for scan in read_contoured_scans(directory, excluded_counts, progress):
        index = patient_indices.setdefault(scan.patient, len(patient_indices))
        if index % _HELD_OUT_PERIOD == 1 and index < _HELD_OUT_PERIOD * _MAX_HELD_OUT_SCANS:
            held_out.append(scan)
            continue
        # The bundled model labels what the site did not draw, so that training does not forget those structures.
        drawn_names = {each.name for each in scan.contours.structures}
        others = [each for each in segment(scan.image, (), segmenter).structures if each.name not in drawn_names]
        contours = replace(scan.contours, structures=[*others, *scan.contours.structures])
        training.append(LabelledScan.from_contours(scan.image, contours))
    notes = [f"Excluded: {count} {reason}." for reason, count in excluded_counts.items()]
    if not held_out:
        raise IgrtError(
            " ".join(
                [f"{directory} must contain contoured CT of at least 2 patients, got {len(patient_indices)}.", *notes]
            )
        )
    return training, held_out, notes


def _measure_dice(scans: Sequence[ContouredScan], segmenter: OrganSegmenter) -> dict[str, list[float]]:
    dice: dict[str, list[float]] = {}
    for scan in scans:
        automatic = segment(scan.image, [each.name for each in scan.contours.structures], segmenter)
        for score in compare(scan.contours, automatic, sitk.Transform(), force=True).scores:
            dice.setdefault(score.structure, []).append(round(score.dice or 0, 4))
    return dice
