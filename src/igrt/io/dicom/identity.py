"""The patient and the date of a DICOM file, for display. Neither is stored or logged."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pydicom.tag import Tag

from igrt.io.dicom.instances import IMAGE_KEYWORDS, format_date
from igrt.io.dicom.reading import open_partial_header


@dataclass(frozen=True)
class Identity:
    patient: str
    date: str


@lru_cache(maxsize=256)
def read_identity(path: Path, frame_uid: str = "") -> Identity:
    """Return empty fields for an unreadable file, or if the file no longer has the frame of reference ``frame_uid``."""
    keywords = ("PatientName", "PatientID", "FrameOfReferenceUID", *IMAGE_KEYWORDS)
    with open_partial_header(path, [*map(Tag, keywords)]) as (dataset, _):
        if frame_uid and dataset.get("FrameOfReferenceUID") != frame_uid:
            return Identity("", "")
        name = ", ".join(filter(None, str(dataset.get("PatientName") or "").split("^")))
        patient_id = dataset.get("PatientID")
        return Identity(f"{name} ({patient_id})".strip() if patient_id else name, format_date(dataset))
