"""One fraction's directory in a course, and its record of what igrt wrote there.

A file that differs from the record contains a correction by the user, and is never replaced.
"""

import hashlib
import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from igrt.core.deformation import Deformation
from igrt.core.geometry import get_index_to_physical
from igrt.core.organs import get_match_key
from igrt.core.structures import Structure
from igrt.core.transforms import get_transform_matrix
from igrt.errors import IgrtError
from igrt.io.contour_files import read_contours
from igrt.io.files import write_text
from igrt.io.image_files import read_image_file
from igrt.io.transforms import read_transform

CONVERTED_FILE = "converted.nrrd"
TRANSFORM_FILE = "registration.tfm"
CONTOURS_FILE = "contours.seg.nrrd"
DEFORMATION_FILE = "deformation.nrrd"
RECORD_FILE = "fraction.json"
NOT_CONVERTED = "none (kV scan)"


@dataclass
class FractionRecord:
    series: str
    """A digest of the series instance UID."""
    date: str
    size: list[int]
    matrix: list[list[float]]
    model: str
    transform: str = ""
    """The digest of the transform file as written; empty if that is unknown."""
    contours: dict[str, str] = field(default_factory=dict)
    """By structure key, the digest of the contour as written; empty if that is unknown."""
    planned: dict[str, str] = field(default_factory=dict)
    """By structure key, the digest of the planning contour that it was propagated from."""
    slice_count: int = 0
    """The number of source slices; 0 in an older record, where it equals the depth in ``size``."""
    notes: list[str] = field(default_factory=list)
    """What was resampled or skipped when the series was read."""
    correction: str = ""
    """The converted image's ``CORRECTION`` header field."""
    warnings: dict[str, str] = field(default_factory=dict)
    """By structure key, what to review in the contour as written."""

    deformation: str = ""
    """A digest of what the deformation was fitted to."""
    quality: dict[str, Any] = field(default_factory=dict)
    """The fields of its ``DeformationQuality``."""
    clinic_matrix: list[list[float]] | None = None
    """The treated position from the clinic's REG, from daily points to planning CT points."""

    @classmethod
    def read(cls, directory: Path) -> "FractionRecord":
        try:
            return cls(**json.loads((directory / RECORD_FILE).read_text(encoding="utf-8")))
        except (ValueError, TypeError) as error:
            raise IgrtError(f"{directory / RECORD_FILE} is damaged. Restore the file from a backup.") from error

    def write(self, directory: Path) -> None:
        write_text(json.dumps(asdict(self), indent=1), directory / RECORD_FILE, overwrite=True)

    def is_corrected(self, structure: Structure) -> bool:
        """Return whether ``structure`` differs from its recorded digest, or has no recorded digest."""
        return self.contours.get(get_match_key(structure.name)) != digest_structure(structure, np.array(self.matrix))


def describe_geometry(image: sitk.Image) -> tuple[list[int], list[list[float]]]:
    return list(image.GetSize()), get_index_to_physical(image).tolist()


def read_structures(directory: Path) -> list[Structure]:
    path = directory / CONTOURS_FILE
    return read_contours(path).structures if path.exists() else []


def read_rigid_matrix(directory: Path) -> np.ndarray:
    return get_transform_matrix(read_transform(directory / TRANSFORM_FILE))


def read_stored_deformation(directory: Path) -> Deformation:
    return Deformation.from_vector_field(read_image_file(directory / DEFORMATION_FILE), read_rigid_matrix(directory))


def create_backup(path: Path) -> None:
    """Copy the user's file before it is rewritten, since it may contain data that igrt does not read."""
    stem, _, suffixes = path.name.partition(".")
    shutil.copyfile(path, path.with_name(f"{stem}_backup_{digest_file(path)[:8]}.{suffixes}"))


def digest_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def digest_file(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def digest_structure(structure: Structure, lattice: np.ndarray) -> str:
    resampled = structure.resample_to_lattice(lattice)
    box = [(int(span.start), int(span.stop)) for span in resampled.get_box(lattice)]
    return hashlib.sha256(repr(box).encode() + resampled.voxels.tobytes()).hexdigest()[:16]
