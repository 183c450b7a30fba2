"""The segmenter as a reader of a study, and its scores."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from igrt.contours.comparison import compare
from igrt.core.organs import parse_segmented_names
from igrt.core.origin import get_model_name
from igrt.core.structures import StructureSet
from igrt.errors import IgrtError
from igrt.io.volumes import read_volume
from igrt.progress import Progress, ignore_progress
from igrt.study.folder import PLANNING, Study, StudyKey
from igrt.study.readings import ModelReadings
from igrt.study.statistics import ScoreTable


@dataclass(frozen=True)
class ModelScores:
    model_names: list[str]
    dice: ScoreTable
    """Each block is one structure of one case. The reference is the model's contour of the planning CT."""
    blocks: list[tuple[str, str]]
    """The case and the structure of each block."""


def add_model_readings(
    study: Study, model: Path | None = None, device: str | None = None, progress: Progress = ignore_progress
) -> int:
    """Contour each image that the model reader has not read, and return their number. It needs no key."""
    names = parse_segmented_names(study.design.structures)
    from igrt.segmentation.automatic import segment  # Slicer's own process imports this module
    from igrt.segmentation.inference import OrganSegmenter

    readings, segmenter = ModelReadings(study), OrganSegmenter(model, device)
    with readings.acquire_session_lock():
        submitted = readings.get_submitted_codes()
        pending = [code for code in readings.order if code not in submitted]
        if submitted and model is not None and not pending:
            raise IgrtError("The study has a model reader already. To replace it, delete readings/model in the study.")
        for index, code in enumerate(pending):
            progress(index / len(pending), f"Segmenting image {index + 1} of {len(pending)}")
            image = read_volume(study.get_image_path(code))
            readings.submit(code, segment(image, names, segmenter).structures, image, None)
    return len(pending)


def score_model_reader(study: Study, key: StudyKey) -> ModelScores | None:
    """Return None if the study has no model reader."""
    readings = ModelReadings(study)
    submitted = set(readings.get_submitted_codes())
    if not submitted:
        return None
    conditions = [name for name in key.conditions if name != PLANNING]
    model_names: set[str] = set()
    rows: list[list[float | None]] = []
    blocks, patients = [], []
    for case in (case for case in key.cases if submitted.issuperset(case.codes.values())):
        grid = case.place.create_grid()
        contours = [readings.read_contours(case.codes[name]).structures for name in (PLANNING, *conditions)]
        for reference, *tests in zip(*contours, strict=True):
            model_names.add(get_model_name(reference.origin) or "an unnamed model")
            blocks.append((case.name, reference.name))
            patients.append(str(case.patient))
            if not reference.voxels.size:
                rows.append([None] * len(tests))
                continue
            pairs = ((StructureSet([reference], grid), StructureSet([test], grid)) for test in tests)
            rows.append([compare(*pair, sitk.Transform()).scores[0].dice for pair in pairs])
    scores = np.array(rows, float).reshape(-1, len(conditions))
    table = ScoreTable(conditions, scores, [", ".join(block) for block in blocks], patients)
    return ModelScores(sorted(model_names), table, blocks)
