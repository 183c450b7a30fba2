"""Processing a treatment course: every MVCT of one patient."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from igrt.contours.pairing import find_structure, list_skipped_notes, select_structures
from igrt.contours.registration.verification import DeformationQuality
from igrt.conversion.methods import choose_method
from igrt.conversion.streaming import Converter, check_method
from igrt.core.correction import Correction
from igrt.core.dose import Dose
from igrt.core.provenance import DIGEST_LENGTH, Source, identify_image
from igrt.core.structures import StructureSet
from igrt.dose.action_levels import read_action_levels
from igrt.dose.schedule import number_fractions
from igrt.errors import IgrtError
from igrt.io.contour_files import find_contours, read_contours, read_shapes, resample_to_scan
from igrt.io.dicom import resolve_dicomdir
from igrt.io.dicom.entries import Series
from igrt.io.files import check_directory_unused, remove_stale_staging
from igrt.io.locks import acquire_lock
from igrt.io.volumes import read_volume
from igrt.pipelines.combination import ContourCombiner
from igrt.pipelines.course.deformation_update import update_deformation
from igrt.pipelines.course.dosimetry import CourseDose, accumulate_course, compute_fraction_dose
from igrt.pipelines.course.flags import Flag
from igrt.pipelines.course.format import COURSE_FILE, open_course
from igrt.pipelines.course.fraction import Fraction
from igrt.pipelines.course.fraction_store import (
    CONTOURS_FILE,
    CONVERTED_FILE,
    RECORD_FILE,
    FractionRecord,
    digest_file,
    digest_text,
)
from igrt.pipelines.course.fraction_update import FractionUpdater
from igrt.pipelines.course.patient import PatientExport
from igrt.pipelines.course.review import Review
from igrt.pipelines.course.trends import score_fraction
from igrt.pipelines.threads import map_in_threads
from igrt.progress import Progress, ignore_progress, scale_progress
from igrt.segmentation.inference import OrganSegmenter


@dataclass(frozen=True, kw_only=True)
class CourseOptions:
    """The options of ``process_course``.

    Attributes:
        converter: From ``choose_method``. By default, the bundled generator.
        segmenter: An ``OrganSegmenter``, which checks the propagated parotids. By default, the bundled one.
        combine: Also correct the propagated parotids with the segmenter.
        planning_path: The planning CT. By default, the one in the export.
        contours_path: Its contours. By default, those in the export.
        structures: The structures to propagate and score. By default, both parotids.
        dose_path: The planned dose. By default, the one in the export, if there is one.
        fraction_count: The number of fractions of the dose. By default, that of its RTPLAN.
        action_levels_path: A table that overrides the default action levels.
        chosen_paths: Answers to earlier ``AmbiguousInputError``s.
        overwrite: Compute everything again, except what the user has corrected.
        force: Skip the checks of scan type and model.
    """

    converter: Converter | None = None
    segmenter: OrganSegmenter | None = None
    combine: bool = False
    planning_path: str | Path | None = None
    contours_path: str | Path | None = None
    structures: Sequence[str] = ()
    dose_path: str | Path | None = None
    fraction_count: int | None = None
    action_levels_path: str | Path | None = None
    chosen_paths: Sequence[Path] = ()
    overwrite: bool = False
    force: bool = False


@dataclass(frozen=True)
class Course:
    directory: Path
    fractions: list[Fraction]
    """In date order."""
    notes: list[str]
    flags: Sequence[Flag] = ()
    dose: CourseDose | None = None
    export: PatientExport | None = None
    planned: StructureSet | None = None
    sources: Sequence[Source] = ()


def process_course(
    patient_directory: str | Path,
    output_directory: str | Path,
    options: CourseOptions | None = None,
    progress: Progress = ignore_progress,
) -> Course:
    """Convert, register, contour and score every daily scan of a patient, and accumulate the dose if there is one.

    A second call adds only what is missing.

    Args:
        patient_directory: One patient's DICOM export.
        output_directory: Receives one directory for each fraction.
        options: See ``CourseOptions``.
        progress: Called with the completed fraction of the work and the current step.

    Returns:
        The scores of each fraction, for ``write_course_report``. A fraction that failed has a ``failure_reason``.

    Raises:
        AmbiguousInputError: The export has several planning CTs or structure sets.
        IgrtError: The export has no MVCT or no plan, or ``output_directory`` is in use by something else.
    """
    options = options or CourseOptions()
    directory = Path(output_directory)
    if options.fraction_count is not None and not 1 <= options.fraction_count <= 200:
        raise IgrtError(f"fraction_count must be between 1 and 200, got {options.fraction_count}.")
    converter = options.converter or choose_method()
    check_method(converter, options.force)
    progress(0, "Reading the patient's directory")
    user_levels = read_action_levels(Path(options.action_levels_path)) if options.action_levels_path else []
    export = PatientExport.open(
        resolve_dicomdir(Path(patient_directory)),
        options.planning_path,
        options.contours_path,
        options.chosen_paths,
        options.force,
    )
    mvcts, planning = export.daily_scans, export.planning
    contours = read_contours(export.contours_path, planning)
    shapes = read_shapes(export.contours_path, planning)[0]
    Review.from_plan(shapes, (), user_levels)  # rejects a misspelt structure before the long computation
    dose, dose_notes = _read_dose(export, options)
    check_directory_unused(directory / COURSE_FILE)
    lock_message = f"Another run is writing the course in {directory}. Wait until that run has finished."
    with acquire_lock(directory / ".lock", lock_message):
        remove_stale_staging(directory)
        names = open_course(directory, planning.image, contours, mvcts, options.structures)
        missing_names = [name for name in names if not find_structure(contours, name)]
        selected = select_structures(replace(contours, notes=[]), [name for name in names if name not in missing_names])
        planned = resample_to_scan(selected, planning, "the planning CT")
        updater = FractionUpdater(
            planning=planning.image,
            planned=planned,
            converter=converter,
            combiner=ContourCombiner(options.segmenter or OrganSegmenter(), planning.image, options.combine),
            overwrite=options.overwrite,
            force=options.force,
        )
        fractions, update_notes = _update_fractions(mvcts, updater, directory, scale_progress(progress, 0, 0.88))
        fractions.sort(key=lambda fraction: fraction.date)
        numbers = number_fractions([fraction.date for fraction in fractions], dose.fraction_count if dose else None)
        fractions = [
            _add_scores(replace(each, number=number), planned) for each, number in zip(fractions, numbers, strict=True)
        ]
        review = Review.from_plan(shapes, names, user_levels)
        sources = _list_sources(export, updater, dose)
        course = Course(directory, fractions, dose_notes, export=export, planned=planned, sources=sources)
        if dose is not None:
            course = _add_dose(course, export, dose, review, scale_progress(progress, 0.88, 1))

    notes = planning.describe_resampling("planning CT")
    if missing_names:
        notes += list_skipped_notes(contours)
    notes += [f"{name} is no longer in the plan, and is not scored." for name in missing_names] + update_notes
    used_directories = {fraction.directory for fraction in fractions}
    for path in sorted(directory.glob(f"[!.]*/{CONTOURS_FILE}")):
        if path.parent not in used_directories:
            notes.append(f"{path.parent.name} is not a fraction of this course, and is not scored.")
    return replace(course, notes=notes + course.notes, flags=review.create_flags(course.fractions))


def _list_sources(export: PatientExport, updater: FractionUpdater, dose: Dose | None) -> list[Source]:
    series = export.planning.series
    sources = [
        identify_image("Planning CT", export.planning.image, series.date if series else ""),
        Source(
            "Planning contours", "", digest_file(find_contours(export.contours_path, export.planning))[:DIGEST_LENGTH]
        ),
        Source("Conversion model", updater.converter.name, updater.converter.sha256[:DIGEST_LENGTH]),
    ]
    if updater.combiner is not None:
        sources.append(Source("Segmenter", updater.combiner.segmenter.name))
    if dose is not None:
        sources.append(
            Source("Planned dose", f"maximum {dose.values.max():.2f} Gy, plan UID {dose.plan_uid or 'unknown'}")
        )
    return sources


def _update_fractions(
    mvcts: Sequence[Series], updater: FractionUpdater, directory: Path, progress: Progress
) -> tuple[list[Fraction], list[str]]:
    records = {path.parent: FractionRecord.read(path.parent) for path in sorted(directory.glob(f"[!.]*/{RECORD_FILE}"))}
    # A copy of a fraction's directory has a longer name than the original.
    stored_directories = {records[path].series: path for path in sorted(records, key=lambda path: -len(path.name))}
    fractions = []
    for series in mvcts:
        series_digest = digest_text(series.uid)
        new_directory = directory / f"{series.date[:10] or 'undated'}_{series_digest[:10]}"
        fractions.append(Fraction(series.date, stored_directories.pop(series_digest, new_directory), series=series))

    def update_fraction(fraction: Fraction, fraction_progress: Progress) -> tuple[Fraction, list[str]]:
        assert fraction.series is not None
        try:
            return fraction, updater.update_fraction(fraction.series, fraction.directory, fraction_progress)
        except IgrtError as error:
            cause = _remove_directory_names(str(error), fraction.series.path.parent, directory)
            if fraction.directory in records:  # its stored result is still scored
                return fraction, [f"could not be updated. {cause}"]
            return replace(fraction, failure_reason=cause), []

    results = map_in_threads(update_fraction, fractions, progress, "Fraction")
    fractions = [fraction for fraction, _ in results]
    notes = [f"{fraction.label}: {note}" for fraction, fraction_notes in results for note in fraction_notes]
    for path in stored_directories.values():  # no longer in the export
        fractions.append(fraction := Fraction(records[path].date, path))
        try:
            update_deformation(path, updater.planning, updater.planned, partial(read_volume, path / CONVERTED_FILE))
        except IgrtError as error:
            notes.append(f"{fraction.label}: could not be updated. {_remove_directory_names(str(error), directory)}")
    return fractions, notes


def _add_scores(fraction: Fraction, planned: StructureSet) -> Fraction:
    if fraction.failure_reason:
        return fraction
    try:
        record, points = FractionRecord.read(fraction.directory), score_fraction(planned, fraction.directory)
        quality = DeformationQuality(**record.quality) if record.quality else None
        return replace(fraction, points=points, correction=Correction.parse_text(record.correction), quality=quality)
    except IgrtError as error:
        return replace(fraction, failure_reason=_remove_directory_names(str(error), fraction.directory.parent))


def _remove_directory_names(message: str, *directories: Path) -> str:
    """Return ``message`` without ``directories``, which often contain the patient's name and must not be reported."""
    for directory in directories:
        if directory.name:
            message = re.sub(rf"(?<!\S){re.escape(str(directory))}(?=[\\/ ])", "…", message)
    return message


def _add_dose(course: Course, export: PatientExport, dose: Dose, review: Review, progress: Progress) -> Course:
    # Of a repeated scan, the last shows the treated position.
    latest = {fraction.number: fraction for fraction in course.fractions if fraction.quality}
    if not latest:
        return course
    count = max(dose.fraction_count or 0, course.fractions[-1].number)
    notes = [*dose.notes]
    if dose.fraction_count and count > dose.fraction_count:
        notes.append(
            f"The plan has {dose.fraction_count} fractions, but {count} were scanned. Its dose is divided among these."
        )
    get_fraction_dose = partial(compute_fraction_dose, export, dose, fraction_count=count)
    course_dose, dosed, dose_notes = accumulate_course(
        get_fraction_dose, dose, review.shapes, review.metrics, list(latest.values()), count, progress
    )
    by_directory = {fraction.directory: fraction for fraction in dosed}
    fractions = [by_directory.get(fraction.directory, fraction) for fraction in course.fractions]
    directories = (export.catalogue.directory, course.directory)
    notes += [_remove_directory_names(note, *directories) for note in dose_notes]
    return replace(course, fractions=fractions, dose=course_dose, notes=course.notes + notes)


def _read_dose(export: PatientExport, options: CourseOptions) -> tuple[Dose | None, list[str]]:
    """The contours do not need the dose, so an error in a dose that was not asked for becomes a note."""
    try:
        dose = export.read_planned_dose(options.dose_path, options.force)
    except IgrtError as error:
        if options.dose_path is not None:
            raise
        return None, [f"No dose is shown. {_remove_directory_names(str(error), export.catalogue.directory)}"]
    return dose and replace(dose, fraction_count=options.fraction_count or dose.fraction_count), []
