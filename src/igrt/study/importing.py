"""Import of contours from other software, as submitted readings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from igrt.contours.pairing import select_structures
from igrt.core.geometry import create_grid, get_index_to_physical, is_same_grid
from igrt.core.header import FRAME, has_conflict, set_header
from igrt.core.organs import normalise_name
from igrt.core.structures import Structure, StructureSet
from igrt.errors import IgrtError, SafetyCheckError
from igrt.io.contour_files import read_contours, resample_to_scan
from igrt.io.image_files import IMAGE_SUFFIXES
from igrt.io.tables import get_encoding_advice, read_records
from igrt.io.volumes import Scan, read_volume
from igrt.progress import Progress, ignore_progress
from igrt.study.cases import resolve_table_path
from igrt.study.folder import PLANNING, Study, StudyCase
from igrt.study.readings import Readings
from igrt.study.validation import validate_reading

_COLUMNS = {
    "observer": "(observer|reader|rater)( ?(id|name))?",
    "case": "case( ?(id|name|no|nr|number))?",
    "condition": "condition( name)?",
    "file": "(contours? )?(file( ?(name|path))?|path)|contours?",
}


@dataclass(frozen=True)
class CheckedReading:
    label: str
    """What messages call it."""
    readings: Readings
    code: str
    structures: list[Structure]


def import_readings(
    study: Study,
    table: Path,
    labels: Mapping[int, str] | None = None,
    progress: Progress = ignore_progress,
    force: bool = False,
) -> list[str]:
    """Import the readings that ``table`` lists, and return notes. Nothing is imported unless every row is valid.

    A structure that is empty or on the wrong side is accepted only with ``force``.
    """
    key = study.read_key()
    record_table = read_records(table, _COLUMNS, list(_COLUMNS))
    records = record_table.records
    if not records:
        raise IgrtError(f"{table} lists no readings. Add a row for each reading.")
    validated: dict[tuple[str, str], CheckedReading] = {}
    for index, (line, cells) in enumerate(records):
        progress(index / len(records), "Reading the contours")
        path = resolve_table_path(table, line, cells["file"], "contours")
        try:
            readings = Readings(study, cells["observer"])
            case = key.cases[_find_name_index(cells["case"], [each.name for each in key.cases], "case")]
            condition = list(key.conditions)[_find_name_index(cells["condition"], list(key.conditions), "condition")]
            code = case.codes[condition]
            if code in readings.get_submitted_codes() or (readings.observer, code) in validated:
                raise IgrtError("The reading is already submitted or listed, and is locked. Remove the row.")
            structures = _read_case_structures(path, case, condition == PLANNING, study.design.structures, labels)
        except IgrtError as error:
            advice = get_encoding_advice(cells["observer"] + cells["case"] + cells["condition"])
            raise IgrtError(f"Line {line} of {table}: {error}{advice}") from error
        validated[readings.observer, code] = CheckedReading(f"Line {line}", readings, code, structures)
    imported, *warnings = submit_readings(list(validated.values()), force)
    return [imported, *record_table.describe_unrecognised_columns(), *warnings]


def submit_readings(checked: Sequence[CheckedReading], force: bool) -> list[str]:
    """Submit all of ``checked``, or none if one has a warning and ``force`` is false. Return notes."""
    warnings, grids = [], []
    for each in checked:
        image = read_volume(each.readings.study.get_image_path(each.code))
        warnings += [f"{each.label}: {warning}" for warning in validate_reading(each.structures, image)]
        grids.append((image.GetSize(), get_index_to_physical(image)))
    if warnings and not force:
        raise SafetyCheckError(
            " ".join([*warnings, "Nothing was imported, because an imported reading is locked. Correct the files."])
        )
    for each, grid in zip(checked, grids, strict=True):
        each.readings.submit(each.code, each.structures, create_grid(*grid), None)
    return [f"Imported {len(checked)} readings.", *warnings]


def _find_name_index(name: str, names: Sequence[str], category: str) -> int:
    if normalise_name(name) not in (keys := list(map(normalise_name, names))):
        raise IgrtError(f"The study has no {category} {name!r}. Choose from: {', '.join(names)}.")
    return keys.index(normalise_name(name))


def _read_case_structures(
    path: Path, case: StudyCase, is_planning: bool, names: Sequence[str], labels: Mapping[int, str] | None
) -> list[Structure]:
    """Return the structures ``names`` in the coordinates of the case's MVCT.

    Contours of the planning condition may have been drawn on the planning CT before registration.
    """
    study_scan, planning_scan = (
        Scan(set_header(geometry.create_grid(), geometry.header)) for geometry in (case.place, case.planning)
    )
    is_unregistered = False
    if is_planning and not np.allclose(case.to_planning, np.eye(4), atol=1e-3):
        contours = _read_contour_source(path, None, labels)
        if FRAME in contours.header and has_conflict(case.place.header, case.planning.header, FRAME):
            is_unregistered = not has_conflict(contours.header, case.planning.header, FRAME)
        elif contours.grid is not None and is_same_grid(contours.grid, planning_scan.image) != _is_grid_aligned(
            contours, study_scan
        ):
            is_unregistered = is_same_grid(contours.grid, planning_scan.image)
        else:
            raise IgrtError(
                f"Cannot determine whether {path} refers to the original or the registered planning CT. "
                "Use a label map."
            )
    scan = planning_scan if is_unregistered else study_scan
    selected = resample_to_scan(
        select_structures(_read_contour_source(path, scan, labels), names), scan, "this case's scan"
    ).structures
    to_mvct = np.linalg.inv(case.to_planning) if is_unregistered else np.eye(4)
    return [
        replace(structure.apply_matrix(to_mvct), name=name) for structure, name in zip(selected, names, strict=True)
    ]


def _read_contour_source(path: Path, scan: Scan | None, labels: Mapping[int, str] | None) -> StructureSet:
    """Read a contour file, or a directory with one mask file for each structure, named after the structure."""
    masks = [read_contours(each) for each in sorted(path.glob("[!.]*")) if each.name.lower().endswith(IMAGE_SUFFIXES)]
    if not masks:
        return read_contours(path, scan, labels)
    return replace(masks[0], structures=[structure for each in masks for structure in each.structures])


def _is_grid_aligned(contours: StructureSet, scan: Scan) -> bool:
    """Return whether the voxel centres of ``contours`` coincide with those of ``scan``."""
    assert contours.grid is not None
    relative = np.linalg.inv(get_index_to_physical(scan.image)) @ get_index_to_physical(contours.grid)
    return np.allclose(relative, relative.round(), atol=0.02) and np.abs(relative[:3, :3].round()).sum() == 3
