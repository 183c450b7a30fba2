"""The doses of a DICOM export, one for each plan: the plan's own dose, or the sum of its beams."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from igrt.core.dose import ESTIMATE_PREFIX, Dose
from igrt.core.geometry import create_grid, get_corners, get_index_to_physical, shift_origin, transform_points
from igrt.core.header import DESCRIPTION, FRAME, PATIENT, SCAN, Header, get_header, has_conflict, set_header
from igrt.errors import IgrtError
from igrt.io.dicom.catalogue import Catalogue
from igrt.io.dicom.duplicates import remove_duplicates
from igrt.io.dicom.entries import Entry, Series
from igrt.io.dicom.reading import open_dataset
from igrt.io.dicom.rtdose import DoseScope, read_dose_grid, read_dose_scope


@dataclass
class PlanDose(Entry):
    parts: list[tuple[Path, DoseScope]] = field(default_factory=list)
    plan: Entry | None = None
    series: Series | None = None
    """The scan of the plan's structure set, if the export has all three."""


def list_plan_doses(catalogue: Catalogue) -> list[PlanDose]:
    """Return the doses that a planning system calculated. A damaged file is listed, and fails when it is read."""
    groups = defaultdict(list)
    for entry in remove_duplicates(catalogue.doses):
        if not entry.header.get(DESCRIPTION, "").startswith(ESTIMATE_PREFIX):
            try:
                scope = read_dose_scope(entry.path)
            except IgrtError:
                scope, entry.is_fragment = DoseScope("PLAN", "", frozenset(), None), True
            is_summed = scope.is_partial and scope.plan_uid
            groups[(scope.plan_uid, scope.summation_type) if is_summed else entry.path].append((entry, scope))
    whole_plans = {scope.plan_uid for (_, scope), *_ in groups.values() if not scope.is_partial}
    doses = []
    for group in groups.values():
        entry, scope = group[0]
        if scope.is_partial and scope.plan_uid and scope.plan_uid in whole_plans:
            continue
        plan = next((plan for plan in catalogue.plans if plan.uid == scope.plan_uid), None)
        contours = [each for each in catalogue.contours if plan and each.uid in plan.refers_to]
        series = next(
            (series for series in catalogue.series for each in contours if series.uid in each.refers_to), None
        )
        label = (plan or entry).header.get(DESCRIPTION, "")
        doses.append(
            PlanDose(
                path=entry.path,
                header=entry.header | {DESCRIPTION: f"{label} ({scope.summation_type.lower()} dose)".strip()},
                date=entry.date,
                is_fragment=entry.is_fragment,
                parts=[(each.path, each_scope) for each, each_scope in group],
                plan=plan,
                series=series,
            )
        )
    return sorted(doses, key=lambda dose: dose.path)


def find_planned_doses(doses: Sequence[PlanDose], header: Header, series_uid: str = "") -> list[PlanDose]:
    """Return the doses that may have been calculated on the planning CT with ``header``."""
    candidates = [
        dose
        for dose in doses
        if not has_conflict(dose.header, header, PATIENT)
        and not has_conflict(dose.header, header, FRAME)
        and not (dose.series and series_uid and dose.series.uid != series_uid)
    ]
    return [dose for dose in candidates if dose.series] or candidates


def find_recomputed_doses(
    doses: Sequence[PlanDose], daily: Series, scan_digest: str, is_frame_unique: bool
) -> list[PlanDose]:
    """Return the doses that were calculated on ``daily`` or on its conversion."""

    def is_on_scan(dose: PlanDose) -> bool:
        if dose.series is not None:
            return dose.series.uid == daily.uid or dose.series.header.get(SCAN) == scan_digest
        return is_frame_unique and FRAME in dose.header and dose.header[FRAME] == daily.header.get(FRAME)

    return list(filter(is_on_scan, doses))


def read_plan_dose(entry: PlanDose) -> Dose:
    """Raise ``IgrtError`` if the dose of a beam is missing or repeated."""
    scope = entry.parts[0][1]
    fraction_count, planned_beams = _read_plan(entry.plan.path, scope) if entry.plan else (None, set())
    notes = []
    if scope.is_partial:
        beams = [number for _, each in entry.parts for number in each.beam_numbers]
        if scope.summation_type != "CONTROL_POINT" and len(beams) != len(set(beams)):
            raise IgrtError(f"{entry.path.parent} has two doses of one beam. Export the plan's total dose.")
        if beams and (missing := planned_beams - set(beams)):
            raise IgrtError(
                f"The doses of beams {sorted(missing)} are missing. Export every beam, or the plan's total."
            )
        unchecked = "" if entry.plan else " Without the RTPLAN, a missing beam cannot be detected."
        notes.append(f"The dose is the sum of {len(entry.parts)} beam doses.{unchecked}")
    image = _sum_grids([read_dose_grid(path) for path, _ in entry.parts])
    if scope.is_one_session and fraction_count:
        image = set_header(image * fraction_count, get_header(image))
        notes.append(f"The dose of one session was multiplied by the plan's {fraction_count} fractions.")
    elif scope.is_one_session:
        fraction_count = 1
    return Dose(image, fraction_count, "" if "+" in scope.plan_uid else scope.plan_uid, notes)


def _read_plan(path: Path, scope: DoseScope) -> tuple[int | None, set[int]]:
    """Return the number of fractions, and the numbers of the beams that deliver dose."""
    with open_dataset(path) as dataset:
        groups = [
            group
            for group in dataset.get("FractionGroupSequence") or []
            if scope.fraction_group_number in (None, group.get("FractionGroupNumber"))
        ]
        beams = {
            int(beam.ReferencedBeamNumber)
            for group in groups
            for beam in group.get("ReferencedBeamSequence") or []
            if beam.get("BeamMeterset") or beam.get("BeamDose")
        }
        return sum(int(group.get("NumberOfFractionsPlanned") or 0) for group in groups) or None, beams


def _sum_grids(images: Sequence[sitk.Image]) -> sitk.Image:
    """Return the sum on the lattice of the first image, extended to cover all."""
    if len(images) == 1:
        return images[0]
    lattice = get_index_to_physical(images[0])
    indices = transform_points(np.linalg.inv(lattice), np.concatenate([get_corners(image) for image in images]))
    start, stop = np.ceil(indices.min(0)), np.ceil(indices.max(0))
    grid = create_grid(stop - start, shift_origin(lattice, start))
    total = sum(sitk.Resample(image, grid, sitk.Transform(), sitk.sitkLinear, 0) for image in images)
    return set_header(total, get_header(images[0]))
