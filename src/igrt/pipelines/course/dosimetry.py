"""The dose of each fraction of a course, and its accumulation."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from igrt.core.contour_stack import Shape
from igrt.core.dose import Dose
from igrt.core.geometry import transform_points
from igrt.core.header import FRAME, Header
from igrt.core.scanned_field import ScannedField
from igrt.dose.accumulation import DoseAccumulator
from igrt.dose.dvh import Dvh
from igrt.dose.fraction_dose import RecomputedDose, TreatedAnatomy, map_fraction_dose
from igrt.dose.metrics import Metric
from igrt.errors import IgrtError
from igrt.io.contour_files import read_contours
from igrt.io.dicom.plan_doses import read_plan_dose
from igrt.pipelines.course.fraction import Fraction
from igrt.pipelines.course.fraction_store import (
    CONTOURS_FILE,
    TRANSFORM_FILE,
    FractionRecord,
    digest_file,
    read_stored_deformation,
)
from igrt.pipelines.course.patient import PatientExport
from igrt.progress import Progress

_MAX_POSITION_DIFFERENCE_MM = 10


@dataclass(frozen=True, eq=False)
class CourseDose:
    planned: Dose
    accumulated: Dose
    projected: Dose
    fraction_count: int
    is_count_known: bool
    histograms: dict[str, tuple[Dvh, Dvh, Dvh]]
    """By structure: planned, accumulated and projected."""


@dataclass(frozen=True, eq=False)
class FractionDose:
    dose: Dose
    """From ``map_fraction_dose``."""
    anatomy: TreatedAnatomy
    source: str
    notes: list[str]


def compute_fraction_dose(
    export: PatientExport, planned: Dose, fraction: Fraction, fraction_count: int
) -> FractionDose:
    """A clinic's REG or recomputed dose that cannot be used becomes a note."""
    record, notes = FractionRecord.read(fraction.directory), []
    header = read_contours(fraction.directory / CONTOURS_FILE).header
    deformation = read_stored_deformation(fraction.directory)
    field = ScannedField(record.size, np.array(record.matrix))
    is_corrected = record.transform not in ("", digest_file(fraction.directory / TRANSFORM_FILE))
    anatomy = TreatedAnatomy(deformation, field, deformation.rigid_matrix)
    position = "your registration.tfm" if is_corrected else "the automatic rigid match"
    try:
        if (matrix := _update_clinic_matrix(export, fraction, record, header)) is not None:
            anatomy, position = replace(anatomy, treated_matrix=matrix), "the clinic's REG"
            notes += _check_position(anatomy)
    except IgrtError as error:
        notes.append(f"the clinic's REG is not used. {error}")
    try:
        if fraction.series and (entry := export.find_recomputed_dose(fraction.series, header)):
            dose = read_plan_dose(entry)
            # A dose on the completed CT is in the planning CT's frame of reference.
            is_on_daily_scan = entry.series is None or entry.series.header.get(FRAME) == fraction.series.header.get(
                FRAME
            )
            recomputed = RecomputedDose(dose, np.eye(4) if is_on_daily_scan else anatomy.treated_matrix)
            mapped = map_fraction_dose(planned, anatomy, fraction_count, recomputed)
            return FractionDose(mapped, anatomy, "recomputed by the clinic", notes)
    except IgrtError as error:
        notes.append(f"the recomputed dose is not used. {error}")
    mapped = map_fraction_dose(planned, anatomy, fraction_count)
    return FractionDose(mapped, anatomy, f"unchanged dose cloud, at {position}", notes)


def accumulate_course(
    get_fraction_dose: Callable[[Fraction], FractionDose],
    planned: Dose,
    shapes: Sequence[Shape],
    metrics: Mapping[str, Sequence[Metric]],
    fractions: Sequence[Fraction],
    fraction_count: int,
    progress: Progress,
) -> tuple[CourseDose, list[Fraction], list[str]]:
    """Return the course's dose, ``fractions`` with their dose points, and notes. Fraction numbers must ascend."""
    accumulator = DoseAccumulator(planned, shapes, [fraction.number for fraction in fractions], fraction_count)
    results, notes = [], [dvh.note for dvh in accumulator.planned_histograms.values() if dvh.note]
    for index, fraction in enumerate(fractions):
        progress(index / len(fractions), "Accumulating the dose")
        today = get_fraction_dose(fraction)
        notes += [f"{fraction.label}: {note}" for note in today.notes]
        results.append(
            replace(fraction, dose_points=accumulator.add_fraction(today.dose, metrics), dose_source=today.source)
        )
    histograms = {name: (dvh, *accumulator.histograms[name]) for name, dvh in accumulator.planned_histograms.items()}
    is_count_known = planned.fraction_count is not None
    return CourseDose(planned, *accumulator.get_doses(), fraction_count, is_count_known, histograms), results, notes


def _update_clinic_matrix(
    export: PatientExport, fraction: Fraction, record: FractionRecord, header: Header
) -> np.ndarray | None:
    """The matrix is stored, because a later export may no longer have this fraction."""
    if fraction.series is not None:
        matrix = export.read_clinic_matrix(fraction.series, header)
        if (values := None if matrix is None else matrix.tolist()) != record.clinic_matrix:
            record.clinic_matrix = values
            record.write(fraction.directory)
    return None if record.clinic_matrix is None else np.array(record.clinic_matrix)


def _check_position(anatomy: TreatedAnatomy) -> list[str]:
    centre = transform_points(anatomy.field.matrix, (np.array(anatomy.field.size) - 1) / 2)
    difference = transform_points(anatomy.treated_matrix, centre) - transform_points(
        anatomy.deformation.rigid_matrix, centre
    )
    if (distance_mm := np.linalg.norm(difference)) <= _MAX_POSITION_DIFFERENCE_MM:
        return []
    return [
        f"the clinic's REG is {distance_mm:.0f} mm from the anatomical match. Check that it is the treated position."
    ]
