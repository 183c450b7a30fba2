"""An index of the DICOM objects in a directory, and selection by role. If several match, the user selects one."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydicom import Dataset, uid
from pydicom.tag import Tag

from igrt.core.header import (
    DESCRIPTION,
    FRAME,
    MODALITY,
    MODEL,
    PATIENT,
    Header,
    has_conflict,
    is_daily_image,
    is_megavoltage,
)
from igrt.core.limits import MAX_FILES
from igrt.errors import AmbiguousInputError, IgrtError
from igrt.io.dicom import is_dicom, resolve_dicomdir
from igrt.io.dicom.duplicates import remove_duplicates
from igrt.io.dicom.entries import Entry, Series
from igrt.io.dicom.instances import IMAGE_KEYWORDS, SLICE_MODALITIES, Instance, format_date, parse_instance
from igrt.io.dicom.reading import HEADER_TAGS, get_dataset_header, open_dataset, open_partial_header
from igrt.io.dicom.series_grouping import group_series
from igrt.io.source_series import find_source_series

_REFERENCE_SEQUENCES = (
    "ReferencedFrameOfReferenceSequence", "StructureSetROISequence", "ReferencedSeriesSequence", "RegistrationSequence",
    "ReferencedRTPlanSequence", "ReferencedStructureSetSequence",
)  # fmt: skip
_REFERENCE_UIDS = (
    "FrameOfReferenceUID",
    "ReferencedFrameOfReferenceUID",
    "SeriesInstanceUID",
    "ReferencedSOPInstanceUID",
)
_CATALOGUE_TAGS = [
    *map(Tag, HEADER_TAGS.values()),
    *map(Tag, (*IMAGE_KEYWORDS, "StructureSetLabel", "RTPlanLabel", *_REFERENCE_SEQUENCES)),
]
_MODALITIES: dict[str, str] = SLICE_MODALITIES | {
    uid.RTStructureSetStorage: "RTSTRUCT",
    uid.SegmentationStorage: "SEG",
    uid.SpatialRegistrationStorage: "REG",
    uid.RTDoseStorage: "RTDOSE",
    uid.RTPlanStorage: "RTPLAN",
}


@dataclass
class Catalogue:
    directory: Path
    series: list[Series] = field(default_factory=list)
    contours: list[Entry] = field(default_factory=list)
    registrations: list[Entry] = field(default_factory=list)
    doses: list[Entry] = field(default_factory=list)
    plans: list[Entry] = field(default_factory=list)

    def find_mvcts(self) -> list[Series]:
        """Return the MVCTs by date. If no header shows megavoltage, return the series that could be MVCTs."""
        candidates = _filter_with_fallback(self._list_ct_series(), lambda series: MODEL not in series.header)
        candidates = _filter_with_fallback(candidates, lambda series: is_megavoltage(series.header) is not False)
        candidates = _filter_with_fallback(candidates, lambda series: is_megavoltage(series.header))
        return sorted(candidates, key=lambda series: series.date)

    def find_planning_cts(self) -> list[Series]:
        candidates = _filter_with_fallback(
            self._list_ct_series(), lambda series: MODEL not in series.header and not is_megavoltage(series.header)
        )
        candidates = _filter_with_fallback(
            candidates, lambda series: any(series.uid in entry.refers_to for entry in self.contours)
        )
        return _filter_with_fallback(candidates, lambda series: not is_daily_image(series.header))

    def find_contours(self, header: Header, series_uid: str = "") -> list[Entry]:
        candidates = [
            entry
            for entry in self.contours
            if (not has_conflict(entry.header, header, PATIENT) or series_uid in entry.refers_to)
            and (not has_conflict(entry.header, header, FRAME) or header[FRAME] in entry.refers_to)
        ]
        return remove_duplicates(_filter_with_fallback(candidates, lambda entry: series_uid in entry.refers_to))

    def find_registrations(self, first: Header | Series, second: Header | Series) -> list[Entry]:
        """Return the registrations that refer to images of both scans, or else to their two frames of reference."""
        (first_frame, first_images), (second_frame, second_images) = map(_get_scan_uids, (first, second))
        scores = [
            bool(first_images & entry.refers_to) + bool(second_images & entry.refers_to) for entry in self.registrations
        ]
        candidates = [
            (score, entry)
            for score, entry in zip(scores, self.registrations, strict=True)
            if (first_frame != second_frame or score == 2)
            and {first_frame, *first_images} & entry.refers_to
            and {second_frame, *second_images} & entry.refers_to
        ]
        return remove_duplicates(
            [entry for score, entry in candidates if score == 2] or [entry for _, entry in candidates]
        )

    def choose_entry[EntryT: Entry](
        self, entries: Sequence[EntryT], description: str, chosen: Sequence[Path] = ()
    ) -> EntryT:
        """Return the only entry, or the one whose path is in ``chosen``. ``description`` is used in errors."""
        entries = [entry for entry in entries if entry.path in chosen] or entries
        entries = [entry for entry in entries if not entry.is_fragment] or entries
        if not entries:
            raise IgrtError(f"{self.directory} holds no DICOM {description}. Check the directory.")
        if len(entries) == 1:
            return entries[0]
        patients = list(dict.fromkeys(entry.header.get(PATIENT) for entry in entries))
        question = f"{self.directory} holds {len(entries)} candidates for the {description}"
        labels = [entry.label for entry in entries]
        if len(patients) > 1:
            question += f", of {len(patients)} different patients"
            labels = [f"patient {patients.index(entry.header.get(PATIENT)) + 1}: {entry.label}" for entry in entries]
        choices = [(label, entry.path) for label, entry in zip(labels, entries, strict=True)]
        raise AmbiguousInputError(f"{question}.", choices)

    def _list_ct_series(self) -> list[Series]:
        volumes = [series for series in self.series if not series.is_fragment or is_megavoltage(series.header)]
        return _filter_with_fallback(volumes or self.series, lambda series: series.header.get(MODALITY) == "CT")


def read_catalogue(directory: Path, recursive: bool = True) -> Catalogue:
    """Index ``directory``. A damaged file raises an error only when its series or object is read."""
    catalogue = Catalogue(directory := resolve_dicomdir(directory))
    instances = []
    for path in _list_files(directory, recursive):
        with open_partial_header(path, _CATALOGUE_TAGS) as (dataset, sop_class):
            modality = _MODALITIES.get(sop_class) or _get_modality(dataset)
            if modality in ("RTSTRUCT", "SEG"):
                catalogue.contours.append(_create_entry(path, dataset))
            elif modality == "REG" and sop_class != uid.DeformableSpatialRegistrationStorage:
                catalogue.registrations.append(_create_entry(path, dataset))
            elif modality in ("RTDOSE", "RTPLAN"):
                (catalogue.doses if modality == "RTDOSE" else catalogue.plans).append(_create_entry(path, dataset))
            elif modality in ("CT", "MR", "PT"):
                instances.append(parse_instance(path, dataset, sop_class))
            elif not modality and not sop_class:
                instances.append(Instance(path))
    catalogue.series = group_series([instance for instance in instances if "LOCALIZER" not in instance.image_type])
    for entry in catalogue.registrations:  # an item may identify its scan only by images
        entry.refers_to |= {
            series.header[FRAME]
            for series in catalogue.series
            if FRAME in series.header and series.instance_uids & entry.refers_to
        }
    return catalogue


def find_series(path: Path, role: str, contours: Path | None = None) -> Series:
    """Return the series of the file ``path``. In a directory, select it by ``contours``, then by ``role``."""
    if (path := resolve_dicomdir(path)).is_dir():
        catalogue = read_catalogue(path)
        if contours is not None and is_dicom(contours):
            with open_dataset(contours, specific_tags=_CATALOGUE_TAGS) as dataset:
                uids = _create_entry(contours, dataset).refers_to
            catalogue.series = (
                [series for series in catalogue.series if {series.uid, *series.instance_uids} & uids]
                or [series for series in catalogue.series if series.header.get(FRAME) in uids]
                or catalogue.series
            )
        if role == "MVCT":
            candidates = catalogue.find_mvcts()
        elif role == "planning CT":
            candidates = catalogue.find_planning_cts()
        else:
            candidates = catalogue.series
        return catalogue.choose_entry(candidates, role)
    with open_dataset(path, stop_before_pixels=True) as dataset:
        series_uid = dataset.get("SeriesInstanceUID")
        modality = dataset.get("Modality")
        if not series_uid and "Rows" not in dataset:
            raise ValueError("truncated header")
    for series in read_catalogue(path.parent, recursive=False).series:
        if series.uid == (series_uid or ""):
            return series
    raise IgrtError(f"{path} is a DICOM {modality} object, not a slice of a scan. Give the {role}.")


def _list_files(directory: Path, recursive: bool) -> list[Path]:
    paths = []
    for path in directory.rglob("[!.]*") if recursive else directory.glob("[!.]*"):
        paths.append(path)
        if len(paths) > MAX_FILES:
            raise IgrtError(f"{directory} contains more than {MAX_FILES:,} files. Give one patient's directory.")
    return sorted(filter(Path.is_file, paths))


def _get_modality(dataset: Dataset) -> str:
    with contextlib.suppress(Exception):  # pydicom raises many exception types for a damaged value
        return str(dataset.get("Modality") or "")
    return ""


def _create_entry(path: Path, dataset: Dataset) -> Entry:
    """Return the entry of an object that is not an image, with as much as can be parsed."""
    entry = Entry(path, {}, "")
    with contextlib.suppress(Exception):  # the error is reported if the entry is selected and read
        entry.uid = str(dataset.get("SOPInstanceUID") or "")
        entry.header = get_dataset_header(dataset)
        entry.date = format_date(dataset)
        if label := dataset.get("StructureSetLabel") or dataset.get("RTPlanLabel"):
            entry.header[DESCRIPTION] = str(label)
        for frame in dataset.get("ReferencedFrameOfReferenceSequence", [])[:1]:
            entry.header.setdefault(FRAME, frame.FrameOfReferenceUID)
        entry.refers_to = {entry.header[FRAME]} if FRAME in entry.header else set()
        entry.refers_to |= {
            str(element.value)
            for keyword in _REFERENCE_SEQUENCES
            for item in dataset.get(keyword, [])
            for element in item.iterall()
            if element.keyword in _REFERENCE_UIDS and element.value
        }
    entry.is_fragment = not entry.refers_to and DESCRIPTION not in entry.header
    return entry


def _get_scan_uids(scan: Header | Series) -> tuple[str | None, set[str]]:
    """Return the frame of reference UID and the known image UIDs of ``scan``."""
    header, series = (scan.header, scan) if isinstance(scan, Series) else (scan, find_source_series(scan))
    return header.get(FRAME), series.instance_uids if series else set()


def _filter_with_fallback[EntryT: Entry](
    entries: Iterable[EntryT], predicate: Callable[[EntryT], object]
) -> list[EntryT]:
    """Return each patient's entries that satisfy ``predicate``, or all of that patient's entries if none does.

    No patient is dropped, because another patient's scan could then be selected without asking the user.
    """
    entries = list(entries)
    matches = [entry for entry in entries if predicate(entry)]
    matched_patients = {entry.header.get(PATIENT) for entry in matches}
    return matches + [entry for entry in entries if entry.header.get(PATIENT) not in matched_patients]
