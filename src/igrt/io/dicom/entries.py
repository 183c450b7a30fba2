"""The records of a catalogue: slices, series, and other DICOM objects."""

from dataclasses import dataclass, field
from pathlib import Path

from igrt.core.header import DESCRIPTION, KVP, MODALITY, Header


@dataclass(frozen=True)
class Slice:
    """A single-frame image, or one frame of a multi-frame image."""

    path: Path
    sop_class: str
    sop_instance: str
    frame_number: int | None
    """Starts at 1. None for a single-frame image."""
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_mm: tuple[float, ...]
    """Between rows, then between columns, in DICOM's order."""
    shape: tuple[int, int]
    thickness_mm: float
    slope: float
    intercept: float
    padding_range: tuple[int, int] | None
    """The inclusive range of stored values that are padding."""


@dataclass
class Entry:
    path: Path
    header: Header
    date: str
    """``YYYY-MM-DD HH:MM``, or as much of it as is known."""
    refers_to: set[str] = field(default_factory=set)
    """The UIDs of referenced frames of reference, series and images."""
    uid: str = ""
    """The SOP instance UID. For a series, the series instance UID."""
    is_fragment: bool = False
    """True for a series of one image, or an object without readable references. Other candidates take precedence."""

    @property
    def label(self) -> str:
        return ", ".join(filter(None, [self.header.get(MODALITY), self.header.get(DESCRIPTION), self.date]))


@dataclass
class Series(Entry):
    slices: list[Slice] = field(default_factory=list)
    skipped_image_count: int = 0
    """The number of reference images, which have the series' UID but are not slices of its volume."""
    failure_reason: str = ""
    """Why the series cannot be read. It is reported only if the series is selected."""

    @property
    def label(self) -> str:
        kvp = f", {self.header[KVP]} kV" if KVP in self.header else ""
        return f"{super().label}, {len(self.slices)} slices{kvp}"

    @property
    def instance_uids(self) -> set[str]:
        return {dicom_slice.sop_instance for dicom_slice in self.slices}
