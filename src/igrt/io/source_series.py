"""The DICOM series that this process has read, so that derived DICOM keeps their patient and frame of reference.

The link is kept in memory, because a path in an image's header could reveal the patient's name.
"""

from typing import TYPE_CHECKING

from igrt.core.header import FRAME, PATIENT, SCAN, Header

if TYPE_CHECKING:
    from igrt.io.dicom.entries import Series

_MAX_SERIES_COUNT = 256
_series_by_identity: dict[tuple[str | None, ...], "Series"] = {}


def record_source_series(header: Header, series: "Series") -> None:
    if SCAN in header:
        _series_by_identity[_get_identity(header)] = series
    if len(_series_by_identity) > _MAX_SERIES_COUNT:
        del _series_by_identity[next(iter(_series_by_identity))]


def find_source_series(header: Header) -> "Series | None":
    """Return the series of the scan that ``header`` identifies, if it was read and its files still exist."""
    series = _series_by_identity.get(_get_identity(header))
    return series if series is not None and series.path.is_file() else None


def list_source_series() -> "list[Series]":
    return list(_series_by_identity.values())


def _get_identity(header: Header) -> tuple[str | None, ...]:
    return tuple(header.get(key) for key in (SCAN, FRAME, PATIENT))
