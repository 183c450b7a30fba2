"""Opening one DICOM file."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pydicom
from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.filereader import read_file_meta_info

from igrt.core.header import SOURCE_TAGS, Header, parse_header
from igrt.errors import Cancelled, IgrtError, raise_if_out_of_memory
from igrt.io.dicom import is_dicom

HEADER_TAGS = {name: int(name.replace("|", ""), 16) for name in SOURCE_TAGS}
_WARNING_LOCK = threading.RLock()


@contextmanager
def _silence_warnings() -> Iterator[None]:
    """pydicom's warnings quote values, which may name the patient. The filters are shared by all threads."""
    with _WARNING_LOCK, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


@contextmanager
def open_dataset(path: Path, **options: Any) -> Iterator[Dataset]:
    """Yield the dataset. pydicom parses lazily, so an exception in the block is reported as a damaged file."""
    with _silence_warnings():
        try:
            yield pydicom.dcmread(path, force=True, **options)
        except (IgrtError, Cancelled, MemoryError, ImportError):
            raise
        except Exception as error:
            raise_if_out_of_memory(error)
            raise IgrtError(f"{path} is a damaged or incomplete DICOM file. Export the file again.") from error


@contextmanager
def open_partial_header(path: Path, tags: Sequence[int]) -> Iterator[tuple[Dataset, str]]:
    """Yield the readable elements among ``tags``, and the SOP class UID. For an unreadable file, both are empty."""
    dataset, file_meta, sop_class = Dataset(), None, ""
    with _silence_warnings():
        try:
            if is_dicom(path):
                dataset = pydicom.dcmread(path, force=True, stop_before_pixels=True, specific_tags=list(tags))
                file_meta = dataset.file_meta
        except Exception:  # pydicom raises many exception types for a damaged file
            with suppress(Exception):
                file_meta = read_file_meta_info(path)
        with suppress(Exception):
            _remove_truncated_element(dataset)
            if file_meta is not None:
                _remove_truncated_element(file_meta)
                for keyword in ("SOPClassUID", "SOPInstanceUID"):  # a truncated file may have only these copies
                    if keyword not in dataset:
                        setattr(dataset, keyword, file_meta.get(f"MediaStorage{keyword}"))
            sop_class = str(dataset.get("SOPClassUID") or "")
        yield dataset, sop_class


def _remove_truncated_element(dataset: Dataset) -> None:
    """pydicom returns a partial value at the end of a truncated file. A partial UID would identify another object."""
    element = dataset.get_item(max(map(int, dataset.keys()))) if dataset else None
    if isinstance(element, RawDataElement) and len(element.value or b"") < element.length:
        del dataset[element.tag]


def get_dataset_header(dataset: Dataset) -> Header:
    values = {name: dataset[tag].value for name, tag in HEADER_TAGS.items() if tag in dataset}
    return parse_header({name: str(value) for name, value in values.items() if value is not None})
