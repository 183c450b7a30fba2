"""Parsing the header of one image file, single-frame or multi-frame, into slices."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

from pydicom import Dataset, uid
from pydicom.datadict import keyword_dict
from pydicom.dataelem import RawDataElement, convert_raw_data_element

from igrt.core.header import KVP, MODALITY, Header
from igrt.io.dicom.entries import Slice
from igrt.io.dicom.reading import get_dataset_header

MULTI_FRAME_CLASSES = (uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage)
SLICE_MODALITIES: dict[str, str] = {
    uid.CTImageStorage: "CT",
    uid.MRImageStorage: "MR",
    uid.PositronEmissionTomographyImageStorage: "PT",
    **dict.fromkeys(MULTI_FRAME_CLASSES, "CT"),
}
IMAGE_KEYWORDS = (
    "SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "ImageType", "Rows", "Columns", "NumberOfFrames",
    "ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness", "RescaleSlope",
    "RescaleIntercept", "PixelRepresentation", "PixelPaddingValue", "PixelPaddingRangeLimit", "AcquisitionDate",
    "AcquisitionTime", "AcquisitionDateTime", "SeriesDate", "SeriesTime", "StudyDate",
    "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence",
)  # fmt: skip
_MAX_MAGNITUDE = 1e9


@dataclass
class Instance:
    """What is readable of a file that is, or may be, an image. Unknown values are empty."""

    path: Path
    sop_class: str = ""
    sop_instance: str = ""
    series_uid: str = ""
    header: Header = field(default_factory=dict)
    date: str = ""
    image_type: tuple[str, ...] = ()
    has_position: bool = False
    slices: list[Slice] = field(default_factory=list)
    """Empty if the geometry is absent or damaged."""


class _Attributes(Protocol):
    def get(self, keyword: str, /) -> Any: ...


class _CachedAttributes:
    """Attribute lookup that parses each distinct value once. Most values are equal in all slices of a series."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._elements = {int(tag): element for tag, element in dataset.items()}

    def get(self, keyword: str) -> Any:
        if (element := self._elements.get(keyword_dict[keyword])) is None:
            return None
        if isinstance(element, RawDataElement) and "Padding" not in keyword:  # its VR depends on the dataset
            return _parse_value(element._replace(value_tell=0))
        return self._dataset.get(keyword)


@lru_cache(maxsize=128)
def _parse_value(element: RawDataElement) -> Any:
    return convert_raw_data_element(element).value


class _FrameAttributes:
    """Attribute lookup in a frame's functional groups, then in the shared ones, then at the top level."""

    def __init__(self, dataset: Dataset, groups: Sequence[Dataset]) -> None:
        sequences = [element for group in groups for element in group if element.VR == "SQ" and not element.is_private]
        self._items = [*(sequence.value[0] for sequence in sequences if sequence.value), dataset]

    def get(self, keyword: str) -> Any:
        return next((value for item in self._items if (value := item.get(keyword)) not in (None, "")), None)


def parse_instance(path: Path, dataset: Dataset, sop_class: str) -> Instance:
    """Return as much as can be parsed, so that a damaged file can be assigned to its series."""
    instance = Instance(path, sop_class, has_position="ImagePositionPatient" in dataset)
    with contextlib.suppress(Exception):  # pydicom raises many exception types for a damaged value
        attributes = _CachedAttributes(dataset)
        instance.sop_instance = str(attributes.get("SOPInstanceUID") or "")
        instance.series_uid = str(attributes.get("SeriesInstanceUID") or "")
        image_type = attributes.get("ImageType") or ()
        instance.image_type = (image_type,) if isinstance(image_type, str) else tuple(image_type[:3])
        instance.header = get_dataset_header(dataset)
        if sop_class in SLICE_MODALITIES:
            instance.header.setdefault(MODALITY, SLICE_MODALITIES[sop_class])
        instance.date = format_date(attributes)
        if "PerFrameFunctionalGroupsSequence" in dataset:
            _parse_frames(instance, dataset)
        elif int(attributes.get("NumberOfFrames") or 1) == 1:
            instance.slices = [_parse_slice(instance, attributes, None)]
    return instance


def format_date(dataset: _Attributes) -> str:
    """Return ``YYYY-MM-DD HH:MM``, or as much of it as is known."""
    for prefix in ("Acquisition", "Series", "Study"):
        if len(date := "".join(filter(str.isdigit, str(dataset.get(f"{prefix}Date") or "")))) == 8:
            return _format_date_time(date + "".join(filter(str.isdigit, str(dataset.get(f"{prefix}Time") or ""))))
    return ""


def _format_date_time(digits: str) -> str:
    date = f"{digits[:4]}-{digits[4:6]}-{digits[6:8]}"
    return f"{date} {digits[8:10]}:{digits[10:12]}" if len(digits) >= 12 and digits[:12].isdigit() else date


def _parse_frames(instance: Instance, dataset: Dataset) -> None:
    shared_groups = list(dataset.get("SharedFunctionalGroupsSequence") or ())
    frames = [_FrameAttributes(dataset, [group, *shared_groups]) for group in dataset.PerFrameFunctionalGroupsSequence]
    if kvp := frames[0].get("KVP"):
        instance.header[KVP] = str(kvp)
    date_time = str(frames[0].get("AcquisitionDateTime") or frames[0].get("FrameAcquisitionDateTime") or "")
    instance.date = _format_date_time(date_time) if len(date_time) >= 8 else format_date(frames[0])
    if len(frames) == int(dataset.NumberOfFrames):
        instance.slices = [_parse_slice(instance, frame, number) for number, frame in enumerate(frames, start=1)]


def _parse_slice(instance: Instance, attributes: _Attributes, frame_number: int | None) -> Slice:
    if not instance.sop_class or not instance.sop_instance:
        raise ValueError("no SOP class or instance UID")
    slope, intercept, thickness_mm = _parse_numbers(
        [
            attributes.get("RescaleSlope") or 1,
            attributes.get("RescaleIntercept") or 0,
            attributes.get("SliceThickness") or 1,
        ],
        3,
    )
    return Slice(
        path=instance.path,
        sop_class=instance.sop_class,
        sop_instance=instance.sop_instance,
        frame_number=frame_number,
        position=_parse_numbers(attributes.get("ImagePositionPatient"), 3),
        orientation=_parse_numbers(attributes.get("ImageOrientationPatient"), 6),
        pixel_mm=_parse_numbers(attributes.get("PixelSpacing"), 2),
        shape=(int(attributes.get("Rows")), int(attributes.get("Columns"))),
        thickness_mm=abs(thickness_mm),
        slope=slope,
        intercept=intercept,
        padding_range=_parse_padding_range(attributes),
    )


def _parse_numbers(values: Sequence[float], count: int) -> tuple[float, ...]:
    numbers = tuple(map(float, values))[:count]
    if len(numbers) < count or not all(abs(number) < _MAX_MAGNITUDE for number in numbers):
        raise ValueError(f"expected {count} finite numbers")
    return numbers


def _parse_padding_range(attributes: _Attributes) -> tuple[int, int] | None:
    if not isinstance(value := attributes.get("PixelPaddingValue"), int):
        return None
    limit = attributes.get("PixelPaddingRangeLimit")
    # Exports confuse the VRs US and SS, so reinterpret the 16 bits with the signedness of the pixels.
    offset = 2**15 if attributes.get("PixelRepresentation") else 0
    low, high = sorted(
        (bound + offset) % 2**16 - offset for bound in (value, limit if isinstance(limit, int) else value)
    )
    return low, high
