"""The migration of a course of format version 1."""

import contextlib
import hashlib
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from igrt.contours.pairing import find_structure, select_structures
from igrt.contours.registration.rigid import register_rigid
from igrt.core.geometry import get_grid, get_index_to_physical, transform_points
from igrt.core.header import MODEL, MODEL_SHA256, get_header
from igrt.core.organs import DEFAULT_STRUCTURES, get_match_key
from igrt.core.origin import Origin
from igrt.core.structures import Structure, StructureSet
from igrt.core.transforms import get_transform_matrix
from igrt.errors import IgrtError
from igrt.io.dicom.entries import Series
from igrt.io.dicom.series_geometry import compute_geometry
from igrt.io.image_files import open_image_file
from igrt.io.transforms import read_transform
from igrt.io.volumes import read_volume
from igrt.pipelines.course.fraction_store import (
    CONTOURS_FILE,
    CONVERTED_FILE,
    RECORD_FILE,
    TRANSFORM_FILE,
    FractionRecord,
    create_backup,
    digest_structure,
    digest_text,
    read_structures,
)
from igrt.progress import ignore_progress

_VERSION_1_RELEASE = "0.1.0"
_VERSION_1_MODEL = ("mvct-generator-2", "8aa28706b1606b98ee0578473a899eb25c9db4fa2e1c91bb615c9e78f20b669e")
_MAX_REGISTRATION_CHANGE_MM = 2


def migrate_version_1(
    directory: Path,
    inputs_digest: str,
    planning: sitk.Image,
    contours: StructureSet,
    mvcts: Sequence[Series],
    names: Sequence[str],
) -> list[str] | None:
    """Write each fraction's record. Return the course's structures, or None if the course has another planning CT."""
    fractions = {}
    for series in mvcts:
        key = hashlib.sha256(repr((inputs_digest, series.uid, len(series.slices))).encode()).hexdigest()[:10]
        if (path := directory / f"{series.date[:10] or 'undated'}_{key}").is_dir():
            fractions[path] = series

    models = {path: _read_model_identity(path) for path in fractions}
    stored_name_lists = {_read_structure_names(path) for path in fractions}
    name_lists = {tuple(names), DEFAULT_STRUCTURES, *stored_name_lists}
    planned = _find_planned_structures(
        inputs_digest, planning, contours, name_lists, {_VERSION_1_MODEL, *models.values()}
    )
    if planned is not None:
        course_names = [structure.name for structure in planned]
    elif any(_has_valid_registration(path, planning) for path in fractions):
        # The planning contours were edited, or are now read differently.
        course_names = max(map(list, stored_name_lists), key=len)
    else:
        return None

    lattice = get_index_to_physical(planning)
    for path, series in fractions.items():
        if (path / RECORD_FILE).exists():
            continue
        geometry = compute_geometry(series)
        record = FractionRecord(
            series=digest_text(series.uid),
            date=series.date,
            size=list(geometry.size),
            matrix=geometry.matrix.tolist(),
            model=models[path][0],
            contours=dict.fromkeys(map(get_match_key, course_names), ""),  # version 1 stored no contour digests
            planned={get_match_key(each.name): digest_structure(each, lattice) for each in planned or []},
        )
        if planned is None:
            _invalidate_propagated_contours(path, record)
        record.write(path)
    return course_names


def _read_model_identity(fraction_directory: Path) -> tuple[str, str]:
    """Return the name and the SHA-256 of the model that converted this fraction."""
    try:
        header = get_header(open_image_file(fraction_directory / CONVERTED_FILE))
    except IgrtError:
        return _VERSION_1_MODEL
    return header.get(MODEL, ""), header.get(MODEL_SHA256, "")


def _read_structure_names(fraction_directory: Path) -> tuple[str, ...]:
    try:
        return tuple(structure.name for structure in read_structures(fraction_directory))
    except IgrtError:
        return ()


def _find_planned_structures(
    inputs_digest: str,
    planning: sitk.Image,
    contours: StructureSet,
    name_lists: set[tuple[str, ...]],
    models: set[tuple[str, str]],
) -> list[Structure] | None:
    """Version 1 stored one digest of the plan, the structures and the model, so the last two are found by search."""
    planning_hash = sitk.Hash(planning)
    for name_list, model in itertools.product(name_lists, models):
        if not all(find_structure(contours, name) for name in name_list):
            continue
        planned = select_structures(contours, name_list).resample_to_grid(get_grid(planning)).structures
        digest = hashlib.sha256(repr((_VERSION_1_RELEASE, *model, planning_hash)).encode())
        for structure in planned:
            digest.update(structure.name.encode() + structure.voxels.tobytes() + structure.matrix.round(3).tobytes())
        if digest.hexdigest() == inputs_digest:
            return planned
    return None


def _has_valid_registration(fraction_directory: Path, planning: sitk.Image) -> bool:
    """Return whether the stored registration aligns this fraction with ``planning``."""
    try:
        image = read_volume(fraction_directory / CONVERTED_FILE)
        stored = read_transform(fraction_directory / TRANSFORM_FILE, get_header(image), get_header(planning))
        refined = register_rigid(image, planning, None, stored, ignore_progress).trusted()
    except IgrtError:
        return False
    indices = np.outer([0.25, 0.5, 0.75], image.GetSize())
    points = transform_points(get_index_to_physical(image), indices)
    before, after = (transform_points(get_transform_matrix(each), points) for each in (stored, refined))
    return bool(np.linalg.norm(after - before, axis=1).max() <= _MAX_REGISTRATION_CHANGE_MM)


def _invalidate_propagated_contours(fraction_directory: Path, record: FractionRecord) -> None:
    """Have them propagated again. The file is backed up, since other software edits a contour without marking it."""
    with contextlib.suppress(IgrtError):  # a damaged file is reported when its fraction is updated
        propagated = [each for each in read_structures(fraction_directory) if each.origin == Origin.PROPAGATED]
        if propagated:
            create_backup(fraction_directory / CONTOURS_FILE)
            record.contours |= {
                get_match_key(each.name): digest_structure(each, np.array(record.matrix)) for each in propagated
            }
            record.notes.append(
                "was propagated again, because the planning contours differ from those of the first run. "
                "The earlier contours are in the contours_backup file."
            )
