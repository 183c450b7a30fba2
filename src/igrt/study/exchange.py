"""Blinded DICOM for an observer's own planning system, and the import of the structure sets that come back.

The frame of reference of each series encodes the image's code and the observer, so neither step needs the key.
"""

import hashlib
from dataclasses import replace
from pathlib import Path
from uuid import UUID

from igrt.contours.pairing import select_structures
from igrt.core.header import DESCRIPTION, FRAME, PLACEHOLDER_ID_PREFIX, set_header
from igrt.errors import IgrtError
from igrt.io.contour_files import read_contours, write_contours
from igrt.io.files import check_output_directory, stage_directory
from igrt.io.volumes import open_scan, read_volume
from igrt.progress import Progress, ignore_progress
from igrt.study.folder import Study
from igrt.study.importing import CheckedReading, submit_readings
from igrt.study.readings import Readings

_START_FILE = "start_contours.dcm"


def export_readings(
    study: Study, observer: str, output_directory: Path, progress: Progress = ignore_progress
) -> list[str]:
    """Write one CT series for each reading that ``observer`` has not submitted, numbered in the reading order."""
    from igrt.io.dicom.ct_writer import write_series

    readings = Readings(study, observer)
    submitted = readings.get_submitted_codes()
    pending = [(number, code) for number, code in enumerate(readings.order, 1) if code not in submitted]
    if not pending:
        raise IgrtError(f"{readings.observer} has submitted every reading, so there is nothing to export.")
    check_output_directory(output_directory, False)
    with stage_directory(output_directory, False) as staging_directory:
        for index, (number, code) in enumerate(pending):
            progress(index / len(pending), "Writing the series")
            title, frame = f"Reading {number:03}", _create_frame_uid(readings, code)
            # Each reading is another patient, so that a planning system does not show two conditions together.
            attributes = {
                "PatientName": f"Study^{title}",
                "PatientID": PLACEHOLDER_ID_PREFIX + frame[-10:],
                "FrameOfReferenceUID": frame,
            }
            directory = staging_directory / f"reading_{number:03}"
            image = set_header(read_volume(study.get_image_path(code)), {DESCRIPTION: f"{title} - research only"})
            write_series(image, directory, False, None, attributes)
            if (start_path := study.get_start_contours_path(code)).is_file():
                write_contours(read_contours(start_path), directory / _START_FILE, scan=open_scan(directory))
    notes = [f"Exported {len(pending)} series. Contour {', '.join(study.design.structures)} in the numbered order."]
    if study.design.wash_out_days:
        notes.append(f"Another program cannot enforce the wash-out of {study.design.wash_out_days:g} days.")
    return notes


def import_structure_sets(
    study: Study, directory: Path, progress: Progress = ignore_progress, force: bool = False
) -> list[str]:
    """Submit the RTSTRUCTs in ``directory`` that were drawn on exported series. Return notes."""
    from igrt.io.dicom.catalogue import read_catalogue

    all_readings = [Readings(study, observer) for observer in study.observers]
    by_frame = {
        _create_frame_uid(readings, code): (readings, code) for readings in all_readings for code in readings.order
    }
    entries = [entry for entry in read_catalogue(directory).contours if entry.path.name != _START_FILE]
    checked: dict[str, CheckedReading] = {}
    submitted_count = unknown_count = 0
    for index, entry in enumerate(entries):
        progress(index / len(entries), "Reading the contours")
        frame = next((each for each in (entry.header.get(FRAME), *entry.refers_to) if each in by_frame), None)
        if frame is None:
            unknown_count += 1
            continue
        readings, code = by_frame[frame]
        label = f"{readings.observer}, reading {readings.order.index(code) + 1}"
        if code in readings.get_submitted_codes():
            submitted_count += 1
            continue
        if frame in checked:
            raise IgrtError(f"{label}: {directory} has several structure sets for it. Keep only the final one.")
        image = set_header(read_volume(study.get_image_path(code)), {FRAME: frame})
        try:
            contours = select_structures(read_contours(entry.path, image), study.design.structures)
        except IgrtError as error:
            raise IgrtError(f"{label}: {error}") from error
        structures = [
            replace(each, name=name) for each, name in zip(contours.structures, study.design.structures, strict=True)
        ]
        checked[frame] = CheckedReading(label, readings, code, structures)
    if not checked and not submitted_count:
        raise IgrtError(f"{directory} has no RTSTRUCT that was drawn on a series from this study's export.")
    skipped = {"of readings that are already submitted": submitted_count, "that are not of this study": unknown_count}
    notes = [f"Skipped {count} structure sets {reason}." for reason, count in skipped.items() if count]
    return submit_readings(list(checked.values()), force) + notes


def _create_frame_uid(readings: Readings, code: str) -> str:
    """Return a UID in the UUID-derived root 2.25."""
    digest = hashlib.sha256(f"{code} {readings.study.observers.index(readings.observer)}".encode()).digest()
    return f"2.25.{UUID(bytes=digest[:16], version=4).int}"
