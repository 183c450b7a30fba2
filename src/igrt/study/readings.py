"""One observer's readings: their order, drafts and submissions.

Each observer writes only to their own directory, so several can work at once. A submission is a directory that is
renamed atomically. A rename never replaces a non-empty directory, so a submission cannot be overwritten.
"""

import hashlib
import json
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import IO

import SimpleITK as sitk

from igrt.core.geometry import get_index_to_physical
from igrt.core.organs import normalise_name
from igrt.core.structures import Structure, StructureSet
from igrt.errors import IgrtError
from igrt.io.files import remove_stale_staging, stage_directory, stage_file
from igrt.io.label_maps import read_label_file, write_cropped_segments
from igrt.io.locks import acquire_lock
from igrt.study.folder import Study

_CONTOURS_FILE, _RECORD_FILE = "contours.seg.nrrd", "reading.json"
_STAGING_MAX_AGE_S = 60


@dataclass(frozen=True)
class Submission:
    when: datetime
    seconds: float | None
    """None for contours that were imported."""
    sha256: str


class Readings:
    def __init__(self, study: Study, observer: str) -> None:
        names = list(map(normalise_name, study.observers))
        if (normalised_name := normalise_name(observer)) not in names:
            raise IgrtError(f"{observer} is not an observer of this study. Choose from: {', '.join(study.observers)}.")
        self.study = study
        self.observer = study.observers[names.index(normalised_name)]
        self.order = study.design.orders[self.observer]
        self._directory = study.directory / "readings" / f"observer_{names.index(normalised_name) + 1:02}"

    def acquire_session_lock(self) -> IO[bytes]:
        """Two sessions of one observer would overwrite each other's draft. Close the returned file to release it."""
        message = f"{self.observer} already has a session open, in another window or on another computer. End it first."
        return acquire_lock(self._directory / ".lock", message)

    def get_submitted_codes(self) -> list[str]:
        return [code for code in self.order if (self._directory / code).is_dir()]

    def has_draft(self, code: str) -> bool:
        return self._get_draft_path(code).is_file()

    def get_next_reading(self) -> str | datetime | None:
        """Return the next image code, or the time when the wash-out period ends, or None if all are submitted."""
        design = self.study.design
        submitted = set(self.get_submitted_codes())
        pending = sorted(
            (code for code in self.order if code not in submitted), key=lambda code: not self.has_draft(code)
        )
        wash_out = timedelta(days=design.wash_out_days)
        now = datetime.now(UTC)
        available_at = dict.fromkeys(design.patients.values(), now)
        if wash_out:
            for code in submitted:
                patient = design.patients[code]
                available_at[patient] = max(available_at[patient], self.read_submission(code).when + wash_out)
        for code in pending:
            if available_at[design.patients[code]] <= now:
                return code
        return min((available_at[design.patients[code]] for code in pending), default=None)

    def load_draft(self, code: str) -> tuple[list[Structure], float]:
        """Return the draft's structures, or the starting contours if there is no draft, and the seconds spent."""
        remove_stale_staging(self._directory, time.time() - _STAGING_MAX_AGE_S)
        if self.has_draft(code):
            seconds_path = self._get_draft_path(code).with_suffix(".seconds")
            structures = read_label_file(self._get_draft_path(code)).structures
            return structures, float(seconds_path.read_bytes()) if seconds_path.is_file() else 0
        start_path = self.study.get_start_contours_path(code)
        return read_label_file(start_path).structures if start_path.is_file() else [], 0

    def save_draft(self, code: str, structures: Sequence[Structure], grid: sitk.Image, seconds: float) -> None:
        with stage_file(self._get_draft_path(code), True) as temporary_path:
            _write_contours_synced(structures, grid, temporary_path)
        with stage_file(self._get_draft_path(code).with_suffix(".seconds"), True) as temporary_path:
            _write_text_synced(f"{seconds:.1f}", temporary_path)

    def submit(self, code: str, structures: Sequence[Structure], grid: sitk.Image, seconds: float | None) -> None:
        if (self._directory / code).exists():
            raise IgrtError("This reading was already submitted, and is locked.")
        with stage_directory(self._directory / code, False) as staging_directory:
            _write_contours_synced(structures, grid, staging_directory / _CONTOURS_FILE)
            digest = hashlib.sha256((staging_directory / _CONTOURS_FILE).read_bytes()).hexdigest()
            record = {"when": datetime.now(UTC).isoformat(timespec="seconds"), "seconds": seconds, "sha256": digest}
            _write_text_synced(json.dumps(record), staging_directory / _RECORD_FILE)
        for draft in self._directory.glob(f"{code}.draft.*"):
            draft.unlink(missing_ok=True)

    def read_submission(self, code: str) -> Submission:
        try:
            fields = json.loads((self._directory / code / _RECORD_FILE).read_text(encoding="utf-8"))
            return Submission(**fields | {"when": datetime.fromisoformat(fields["when"])})
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise IgrtError(f"{self._directory / code} is damaged. Restore it from a copy.") from error

    def read_contours(self, code: str) -> StructureSet:
        path = self._directory / code / _CONTOURS_FILE
        if not path.is_file() or hashlib.sha256(path.read_bytes()).hexdigest() != self.read_submission(code).sha256:
            raise IgrtError(f"{path} was changed after it was submitted. Restore it from a copy.")
        return read_label_file(path)

    def _get_draft_path(self, code: str) -> Path:
        return self._directory / f"{code}.draft.seg.nrrd"


class ModelReadings(Readings):
    """The segmenter's readings. It is not among the study's observers, so no observer statistic includes it."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.observer = "Model reader"
        self.order = list(study.design.patients)
        self._directory = study.directory / "readings" / "model"


def get_status_rows(study: Study) -> list[dict[str, object]]:
    """Return each observer's progress. The rows reveal no conditions, so observers may see them."""
    rows: list[dict[str, object]] = []
    readers = [Readings(study, observer) for observer in study.observers]
    if (model := ModelReadings(study)).get_submitted_codes() or not readers:
        readers.append(model)
    for readings in readers:
        submitted = readings.get_submitted_codes()
        next_reading = readings.get_next_reading()
        draft_count = sum(readings.has_draft(code) for code in readings.order if code not in submitted)
        if next_reading is None:
            next_text = "done"
        elif isinstance(next_reading, str):
            next_text = "now"
        else:
            next_text = f"{next_reading.astimezone():%Y-%m-%d %H:%M}"
        rows.append(
            {
                "observer": readings.observer,
                "submitted": len(submitted),
                "begun": draft_count,
                "of": len(readings.order),
                "next": next_text,
            }
        )
    return rows


def _write_contours_synced(structures: Sequence[Structure], grid: sitk.Image, path: Path) -> None:
    write_cropped_segments(
        [structure.resample_to_grid(grid) for structure in structures], get_index_to_physical(grid), path
    )
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def _write_text_synced(text: str, path: Path) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
