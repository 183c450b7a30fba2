"""``course.json``, which records the planning CT and the structures of a course."""

import json
from collections.abc import Sequence
from pathlib import Path

import SimpleITK as sitk

from igrt.contours.pairing import find_structure, select_structures
from igrt.core.header import SCAN, set_header
from igrt.core.organs import DEFAULT_STRUCTURES, get_match_key
from igrt.core.scan_digest import identify_scan
from igrt.core.structures import StructureSet
from igrt.errors import IgrtError
from igrt.io.dicom.entries import Series
from igrt.io.files import write_text
from igrt.pipelines.course.migration import migrate_version_1

FORMAT_VERSION = 2
COURSE_FILE = "course.json"


def open_course(
    directory: Path, planning: sitk.Image, contours: StructureSet, mvcts: Sequence[Series], names: Sequence[str]
) -> list[str]:
    """Create, migrate or check the course in ``directory``. Return its structures, to which ``names`` are added."""
    path = directory / COURSE_FILE
    plan_digest = identify_scan(set_header(sitk.Image(planning), {})).get(SCAN, "")
    stored_names: list[str] | None
    try:
        stored = json.loads(path.read_text(encoding="utf-8")) if path.exists() else None
        if stored is None or not any(directory.glob("[!.]*/")):  # a course without fractions accepts any plan
            stored_names = []
        elif stored["format_version"] > FORMAT_VERSION:
            raise IgrtError(f"{directory} was written by a newer IGRTEnhance. Update IGRTEnhance.")
        elif stored["format_version"] == 1:
            stored_names = migrate_version_1(directory, stored["inputs"], planning, contours, mvcts, names)
        else:
            stored_names = list(stored["structures"]) if stored["planning_ct"] == plan_digest else None
    except (ValueError, KeyError, TypeError) as error:
        raise IgrtError(f"{path} is damaged. Restore the file from a backup.") from error
    if stored_names is None:
        raise IgrtError(f"{directory} contains a course with another plan. Choose a new directory for this plan.")

    if not names and not stored_names:
        names = [name for name in DEFAULT_STRUCTURES if find_structure(contours, name)] or DEFAULT_STRUCTURES
    requested_names = [structure.name for structure in select_structures(contours, names).structures]
    structures = list({get_match_key(name): name for name in (*stored_names, *requested_names)}.values())
    contents = {"format_version": FORMAT_VERSION, "planning_ct": plan_digest, "structures": structures}
    write_text(json.dumps(contents, indent=1), path, overwrite=True)
    return structures
