"""The inputs and models behind a result, identified without naming the patient."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import SimpleITK as sitk

from igrt.core.header import MODEL, MODEL_SHA256, SCAN, Header
from igrt.core.scan_digest import identify_scan

DIGEST_LENGTH = 12


@dataclass(frozen=True)
class Source:
    role: str
    description: str
    digest: str = ""
    """A scan's ``SCAN`` digest, or the start of a file's SHA-256."""


def identify_image(role: str, image: sitk.Image, date: str = "") -> Source:
    size, spacing = image.GetSize(), (f"{mm:.3g}" for mm in image.GetSpacing())
    geometry = f"{' x '.join(map(str, size))} voxels of {' x '.join(spacing)} mm"
    return Source(role, ", ".join(filter(None, [date, geometry])), identify_scan(image).get(SCAN, ""))


def identify_conversion_model(header: Header) -> Source:
    return Source("Conversion model", header.get(MODEL, "not recorded"), header.get(MODEL_SHA256, "")[:DIGEST_LENGTH])


def identify_files(paths: dict[str, Path | None]) -> list[Source]:
    """Return the files among ``paths``, which are by role. A directory is omitted: its name is often the patient's."""
    sources = []
    for role, path in paths.items():
        if path is not None and path.is_file():
            with path.open("rb") as file:
                sources.append(Source(role, path.name, hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]))
    return sources
