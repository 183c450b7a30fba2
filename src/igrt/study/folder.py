"""A study on disk. Files are named by random codes and no path is stored, so the study is blinded and can be moved.

``study.json`` contains what an observer's session needs. The key contains the condition of each code, and everything
from which that could be derived. It is stored outside the study, in the private directory of the study's creator.
"""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from igrt.core.geometry import create_grid, get_index_to_physical
from igrt.errors import IgrtError
from igrt.io.files import write_text
from igrt.private_directory import create_private_directory, get_private_path

FORMAT_VERSION = 2
STUDY, KEY = "study.json", "key.json"
_KEY_DIRECTORY = "study-keys"
_KEY_FIELDS = ("order", "seed")  # format version 1 has them in study.json
RAW, PLANNING = "MVCT", "Planning CT"


@dataclass(frozen=True)
class StudyDesign:
    structures: list[str]
    orders: dict[str, list[str]]
    """For each observer, the images' codes."""
    patients: dict[str, int]
    """For each code, a number that one patient's images share."""
    wash_out_days: float = 0
    propagated: bool = False
    id: str = ""
    """Random, and the name of the key's file. Empty in format version 1."""
    lock_window: bool = True


@dataclass(frozen=True)
class ImageGeometry:
    """The voxel grid of a scan, and its frame of reference."""

    size: list[int]
    matrix: list[list[float]]
    header: dict[str, str]

    @classmethod
    def from_image(cls, image: sitk.Image, header: dict[str, str]) -> "ImageGeometry":
        return cls(list(image.GetSize()), get_index_to_physical(image).tolist(), header)

    def create_grid(self) -> sitk.Image:
        return create_grid(self.size, np.array(self.matrix))


@dataclass(frozen=True)
class StudyCase:
    name: str
    patient: int
    codes: dict[str, str]
    """By condition."""
    place: ImageGeometry
    """The geometry of the image in every condition."""
    planning: ImageGeometry
    to_planning: list[list[float]]
    days: int | None
    """From the planning CT to the MVCT."""
    notes: list[str]


@dataclass(frozen=True)
class StudyKey:
    conditions: dict[str, str]
    """For each condition, the model that produced it, or an empty string."""
    cases: list[StudyCase]
    order: str
    seed: int


@dataclass(frozen=True)
class Study:
    directory: Path
    design: StudyDesign
    key_path: Path | None = None
    """By default ``key.json`` in the study if that exists, and otherwise the key in the private directory."""

    @classmethod
    def open(cls, folder: str | Path, key_path: str | Path | None = None) -> "Study":
        """Open an existing study. The key is read only when it is needed.

        Args:
            folder: The study's directory, which contains ``study.json``.
            key_path: The key file, if it is neither in the study nor in this user's private directory.

        Returns:
            The study, for ``report_study``.

        Raises:
            IgrtError: ``study.json`` is missing, damaged, or in a newer format.
        """
        directory = Path(folder)
        fields = _read_record(directory / STUDY)
        design = StudyDesign(**{name: value for name, value in fields.items() if name not in _KEY_FIELDS})
        names = [design.id or "0", *(code for order in design.orders.values() for code in order)]
        if not all(name.isalnum() for name in names):  # they become file names
            raise IgrtError(f"{directory / STUDY} is damaged. Restore it from a copy.")
        return cls(directory, design, None if key_path is None else Path(key_path))

    @property
    def observers(self) -> list[str]:
        return list(self.design.orders)

    def locate_key(self) -> Path:
        if self.key_path is not None:
            return self.key_path
        is_inside = (self.directory / KEY).exists() or not self.design.id
        return self.directory / KEY if is_inside else get_private_path(_KEY_DIRECTORY, f"{self.design.id}.json")

    def read_key(self) -> StudyKey:
        if not (path := self.locate_key()).is_file():
            raise IgrtError(
                f"The study's key is not at {path}. Get the key from the study's creator, and specify its path."
            )
        fields = _read_record(self.directory / STUDY) | _read_record(path)
        codes = {code for case in fields.get("cases", []) for code in case["codes"].values()}
        if codes != set(self.design.patients):
            raise IgrtError(f"{path} is not the key of this study. Use the key that was created with the study.")
        cases = [
            StudyCase(**case | {key: ImageGeometry(**case[key]) for key in ("place", "planning")})
            for case in fields["cases"]
        ]
        return StudyKey(fields["conditions"], cases, fields["order"], fields["seed"])

    def get_image_path(self, code: str) -> Path:
        return self.directory / "images" / f"{code}.nrrd"

    def get_start_contours_path(self, code: str) -> Path:
        return self.directory / "images" / f"{code}.seg.nrrd"

    def save(self, key: StudyKey) -> None:
        if self.key_path is None:
            create_private_directory(_KEY_DIRECTORY)
        _write_record(asdict(key), self.locate_key())
        _write_record(asdict(self.design), self.directory / STUDY)

    def archive_key(self) -> None:
        """Copy the key into the study, which then no longer depends on one user's files. This ends the blinding."""
        if not (self.directory / KEY).exists():
            _write_record(asdict(self.read_key()), self.directory / KEY)


def _write_record(record: dict[str, Any], path: Path) -> None:
    write_text(
        json.dumps({"format_version": FORMAT_VERSION, "sha256": _compute_digest(record)} | record, indent=1), path
    )


def _compute_digest(record: dict[str, Any]) -> str:
    """Return the record's SHA-256. Without it, an edited key would silently assign readings to wrong conditions."""
    return hashlib.sha256(json.dumps(record).encode()).hexdigest()


def _read_record(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise IgrtError(f"{path.parent} has no {path.name}. Specify the directory of a study.")
    try:
        fields = json.loads(path.read_text(encoding="utf-8"))
        if fields.pop("format_version") > FORMAT_VERSION:
            raise IgrtError(f"{path.parent} was created by a newer IGRTEnhance. Update IGRTEnhance to use it.")
        if fields.pop("sha256") != _compute_digest(fields):
            raise ValueError("The SHA-256 digest does not match.")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise IgrtError(f"{path} is damaged or was edited. Restore it from a copy.") from error
    return fields
