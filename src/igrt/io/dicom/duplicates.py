"""Detecting structure sets, registrations and doses that an export contains more than once."""

import contextlib
import hashlib
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from pydicom import Dataset
from pydicom.datadict import dictionary_has_tag, dictionary_VR
from pydicom.tag import BaseTag, Tag

from igrt.errors import IgrtError
from igrt.io.dicom.entries import Entry
from igrt.io.dicom.reading import open_dataset

_CONTENT_KEYWORDS = (
    "StructureSetROISequence", "ROIContourSequence", "SegmentSequence", "SharedFunctionalGroupsSequence",
    "PerFrameFunctionalGroupsSequence", "PixelData", "RegistrationSequence", "DoseGridScaling",
    "ImagePositionPatient", "ReferencedRTPlanSequence",
)  # fmt: skip


def remove_duplicates(entries: Sequence[Entry]) -> list[Entry]:
    """Keep one of each set of equal objects. UIDs do not decide, because systems reuse and replace them."""
    digest_content = cache(_digest_content)

    def is_duplicate(entry: Entry, other: Entry) -> bool:
        if entry.uid in ("", other.uid) and other.path.read_bytes().startswith(entry.path.read_bytes()):
            return True  # an exact or a truncated copy
        is_same_header = (entry.header, entry.refers_to) == (other.header, other.refers_to)
        return is_same_header and digest_content(entry.path) == digest_content(other.path)

    unique: list[Entry] = []
    for entry in sorted(entries, key=lambda entry: -entry.path.stat().st_size):
        if not any(is_duplicate(entry, other) for other in unique):
            unique.append(entry)
    return [entry for entry in entries if entry in unique]


def _digest_content(path: Path) -> str:
    """Return a digest of the contours, matrices or pixels. For a damaged file, return its path."""
    with contextlib.suppress(IgrtError), open_dataset(path) as dataset:
        tags = [Tag(keyword) for keyword in _CONTENT_KEYWORDS if keyword in dataset]
        return hashlib.sha256(b"\0".join(_iterate_values(dataset, tags))).hexdigest()
    return str(path)


def _iterate_values(dataset: Dataset, tags: Sequence[BaseTag]) -> Iterator[bytes]:
    """Yield the raw values of standard attributes. Parsing the numbers of a structure set takes seconds."""
    for tag in filter(dictionary_has_tag, tags):
        if dictionary_VR(tag) == "SQ":
            for item in dataset[tag].value:
                yield from _iterate_values(item, sorted(item.keys()))
        else:
            value = dataset.get_item(tag).value
            yield value if isinstance(value, bytes) else str(value).encode()
