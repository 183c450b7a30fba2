"""Finding the objects of one treatment fraction in a patient's DICOM export."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydicom.tag import Tag

from igrt.core.header import MODALITY, MODEL, PATIENT, has_conflict, is_daily_image, is_megavoltage
from igrt.errors import IgrtError
from igrt.io.dicom.catalogue import Catalogue, read_catalogue
from igrt.io.dicom.entries import Entry, Series
from igrt.io.dicom.plan_doses import PlanDose, find_planned_doses, list_plan_doses
from igrt.io.dicom.reading import open_dataset, open_partial_header

_TREATMENT_MACHINES = r"patient verification|cone.?beam|on-board imager|halcyon|ethos|truebeam|clearrt|\b(xvi|tds)\b"


@dataclass(frozen=True)
class PatientFiles:
    mvct: Series
    planning: Series | None
    contours: Entry | None
    registration: Entry | None
    doses: Sequence[PlanDose] = ()


def find_patient(directory: Path, chosen: Sequence[Path] = ()) -> PatientFiles:
    """Return the MVCT, planning CT, planning contours and registration in ``directory``.

    Raise ``AmbiguousInputError`` if several objects match. Call again with the selected path added to ``chosen``.
    """
    catalogue = read_catalogue(directory)
    choose_entry = partial(catalogue.choose_entry, chosen=chosen)
    mvcts = catalogue.find_mvcts()
    if len(mvcts) == 1 and is_megavoltage(mvcts[0].header) is False:
        raise IgrtError(f"{directory} holds no MVCT: its CT is a kVCT. Open the series as the planning CT.")
    mvct = choose_entry(mvcts, "MVCT")
    if not (planning_cts := find_planning_cts(catalogue, mvct)):
        return PatientFiles(mvct=mvct, planning=None, contours=None, registration=None)
    planning = choose_entry(planning_cts, "planning CT")
    contours = catalogue.find_contours(planning.header, planning.uid)
    registrations = catalogue.find_registrations(mvct, planning)
    return PatientFiles(
        mvct=mvct,
        planning=planning,
        contours=choose_entry(contours, "planning contours") if contours else None,
        registration=choose_entry(registrations, "registration") if registrations else None,
        doses=find_planned_doses(list_plan_doses(catalogue), planning.header, planning.uid),
    )


def find_planning_cts(catalogue: Catalogue, mvct: Series) -> list[Series]:
    """Return the planning CTs of the patient of ``mvct``, excluding MVCTs and converted images."""
    other_series = [
        series
        for series in catalogue.series
        if series is not mvct and not has_conflict(series.header, mvct.header, PATIENT)
    ]
    other_series = [series for series in other_series if not is_kilovoltage_daily_scan(series)]
    candidates = Catalogue(catalogue.directory, other_series, catalogue.contours).find_planning_cts()
    return [series for series in candidates if MODEL not in series.header and not is_megavoltage(series.header)]


def is_kilovoltage_daily_scan(series: Series) -> bool:
    """Return whether ``series`` is a kV CT from a treatment machine: Radixact ClearRT, or a cone-beam CT."""
    if is_megavoltage(series.header) or MODEL in series.header or series.header.get(MODALITY) != "CT":
        return False
    with open_partial_header(series.path, [Tag("Manufacturer"), Tag("ManufacturerModelName")]) as (dataset, _):
        device = f"{dataset.get('Manufacturer', '')} {dataset.get('ManufacturerModelName', '')}"
    return is_daily_image(series.header) or re.search(_TREATMENT_MACHINES, device, re.IGNORECASE) is not None


def have_equivalent_patient_ids(first: Path, second: Path) -> bool:
    """Return True if the patient IDs of two files differ at most in punctuation, which Pinnacle removes on export."""
    patient_ids = set()
    for path in (first, second):
        with open_dataset(path, stop_before_pixels=True, specific_tags=["PatientID"]) as dataset:
            patient_ids.add("".join(filter(str.isalnum, str(dataset.get("PatientID")))))
    return len(patient_ids) == 1
