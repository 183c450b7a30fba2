"""Study creation. Every case is converted, registered and resampled to the MVCT's grid in advance."""

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from igrt.contours.pairing import select_structures
from igrt.conversion.checks import check_mvct, check_scan_pair
from igrt.conversion.methods import choose_method
from igrt.conversion.streaming import Converter, check_method, convert
from igrt.core.geometry import get_index_to_physical, transform_points
from igrt.core.header import PATIENT, get_identity_fields, set_header
from igrt.core.hounsfield import AIR_HU, BODY_THRESHOLD_HU
from igrt.core.options import ReadingOrder
from igrt.core.organs import DEFAULT_STRUCTURES, get_match_key, get_standard_name, normalise_name, parse_segmented_names
from igrt.core.orientation import Orientation
from igrt.core.scan_digest import identify_scan
from igrt.core.structures import Structure, StructureSet
from igrt.core.transforms import get_transform_matrix
from igrt.errors import IgrtError, SafetyCheckError
from igrt.io.contour_files import read_contours, resample_to_scan, write_contours
from igrt.io.files import check_output, check_output_directory, stage_directory
from igrt.io.volumes import Scan, open_scan_pair, write_volume
from igrt.pipelines.fraction import FractionOptions, process_fraction
from igrt.progress import Progress, ignore_progress, scale_progress
from igrt.study.cases import CaseSource
from igrt.study.folder import PLANNING, RAW, ImageGeometry, Study, StudyCase, StudyDesign, StudyKey
from igrt.study.model_reader import add_model_readings
from igrt.study.order import create_balanced_orders, create_fixed_orders

CONDITIONS = ("mvct", "bundled", "planning")


@dataclass(frozen=True)
class Rules:
    """The design of a study.

    Args:
        observers: 1 to 99 unique names. With ``model_reader``, there may be none.
        structures: 1 to 99 unique names of structures to contour. By default, both parotids.
        order: ``"balanced"`` gives each observer a different order. ``"fixed"`` shows one condition after another.
        wash_out_days: The minimum time between an observer's readings of one patient, from 0 to 365.
        propagated: Start each reading from the rigidly propagated planning contours.
        seed: Determines the reading orders. By default it is random, so that observers cannot predict them.
        model_reader: Also contour every image with the bundled segmenter, which is reported apart from the observers.
        lock_window: Keep every reading at the soft-tissue window. Otherwise, observers may change the window and level.

    Raises:
        IgrtError: A value is outside its range, or a name is empty or repeated.
    """

    observers: Sequence[str]
    structures: Sequence[str] = DEFAULT_STRUCTURES
    order: str = ReadingOrder.BALANCED
    wash_out_days: float = 0
    propagated: bool = False
    seed: int | None = None
    model_reader: bool = False
    lock_window: bool = True

    def __post_init__(self) -> None:
        if self.model_reader:
            parse_segmented_names(self.structures)
        if self.observers or not self.model_reader:
            _check_names("observers", self.observers, normalise_name)
        _check_names("structures", self.structures, get_match_key)
        ReadingOrder.parse_value(self.order, "order")
        if not 0 <= self.wash_out_days <= 365:
            raise IgrtError(f"wash_out_days must be between 0 and 365, got {self.wash_out_days}.")


def _check_names(parameter: str, names: Sequence[str], get_key: Callable[[str], str]) -> None:
    keys = [get_key(name).strip() for name in names]
    if not all(keys) or not 1 <= len(set(keys)) == len(keys) <= 99:
        raise IgrtError(f"{parameter} must be 1 to 99 unique, non-empty names, got {list(names)}.")


@dataclass(frozen=True)
class PreparedCase:
    case: StudyCase
    """``write_study`` assigns its patient number and codes."""
    patient: str
    images: Mapping[str, sitk.Image]
    start: StructureSet | None = None


def create_study(
    sources: Sequence[CaseSource],
    out: str | Path,
    rules: Rules,
    conditions: Sequence[str] = CONDITIONS,
    device: str | None = None,
    force: bool = False,
    progress: Progress = ignore_progress,
    key_path: str | Path | None = None,
) -> Study:
    """Convert and register every case, and write a blinded study.

    Args:
        sources: The cases, from ``read_cases``.
        out: The study's directory, which must be new or empty.
        rules: The observers, the structures and the reading order.
        conditions: Each is ``"mvct"``, ``"planning"``, ``"bundled"`` or a model file. ``"NAME=FILE"`` names a model.
            ``"planning"`` and at least one other condition are required.
        device: ``"cpu"``, ``"cuda"`` or ``"mps"``. By default, it is chosen automatically.
        force: Skip the checks of scan type, patient ID and model.
        progress: Called with the completed fraction of the work and the current step.
        key_path: The file for the key, which maps the image codes to conditions. It must be outside ``out``. By
            default, the key is stored in the user's private directory.

    Returns:
        The new study.

    Raises:
        SafetyCheckError: A scan or a model failed a check that ``force`` skips.
        IgrtError: An output exists, or a case or a condition is invalid.
    """
    output_directory = Path(out)
    check_output_directory(output_directory, False)
    if key_path is not None:
        key_path = Path(key_path)
        check_output(key_path, False)
        if key_path.resolve().is_relative_to(output_directory.resolve()):
            raise IgrtError(f"key_path must be outside the study, or it would unblind the observers, got {key_path}.")
    converters = _create_converters(conditions, device)
    for converter in filter(None, converters.values()):
        check_method(converter, force)
    provenance = {
        name: f"{converter.name}, SHA-256 {converter.sha256[:12]}" if converter else ""
        for name, converter in converters.items()
    }

    def prepare_cases() -> Iterable[PreparedCase]:
        for index, source in enumerate(sources):
            case_progress = scale_progress(progress, index / len(sources), (index + 1) / len(sources))
            case_progress(0, f"Case {index + 1} of {len(sources)}")
            try:
                yield _prepare_case(source, converters, rules, force, case_progress)
            except IgrtError as error:
                error_type = SafetyCheckError if isinstance(error, SafetyCheckError) else IgrtError
                raise error_type(f"{source.name}: {error}") from error

    study = write_study(prepare_cases(), provenance, rules, output_directory, key_path)
    if rules.model_reader:
        add_model_readings(study, device=device, progress=scale_progress(progress, 1, 1))
    return study


def write_study(
    prepared_cases: Iterable[PreparedCase],
    conditions: Mapping[str, str],
    rules: Rules,
    output_directory: Path,
    key_path: Path | None = None,
) -> Study:
    """Write the images, the design and the key. ``output_directory`` must be new or empty, to protect readings."""
    cases: list[StudyCase] = []
    patient_numbers: dict[str, int] = {}
    with stage_directory(output_directory, False) as staging_directory:
        study = Study(staging_directory, StudyDesign(structures=[], orders={}, patients={}))
        for prepared_case in prepared_cases:
            codes = {name: secrets.token_hex(6) for name in conditions}
            for name in sorted(codes, key=codes.__getitem__):  # so that file times do not reveal conditions
                write_volume(set_header(sitk.Image(prepared_case.images[name]), {}), study.get_image_path(codes[name]))
                if prepared_case.start is not None:
                    write_contours(replace(prepared_case.start, header={}), study.get_start_contours_path(codes[name]))
            cases.append(
                replace(
                    prepared_case.case,
                    codes=codes,
                    patient=patient_numbers.setdefault(prepared_case.patient, len(patient_numbers) + 1),
                )
            )
        counts = (len(rules.observers), len(cases), len(conditions))
        seed = secrets.randbits(63) if rules.seed is None else rules.seed
        orders = (create_fixed_orders if rules.order == ReadingOrder.FIXED else create_balanced_orders)(*counts, seed)
        design = StudyDesign(
            structures=[get_standard_name(name) or name.strip() for name in rules.structures],
            orders={
                observer.strip(): [list(cases[case].codes.values())[condition] for case, condition in order]
                for observer, order in zip(rules.observers, orders, strict=True)
            },
            patients=dict(sorted((code, case.patient) for case in cases for code in case.codes.values())),
            wash_out_days=rules.wash_out_days,
            propagated=rules.propagated,
            id=secrets.token_hex(8),
            lock_window=rules.lock_window,
        )
        Study(staging_directory, design, key_path).save(StudyKey(dict(conditions), cases, rules.order, seed))
    return Study(output_directory, design, key_path)


def describe_study(study: Study) -> list[str]:
    cases = study.read_key().cases
    notes = [f"{case.name}: {note}" for case in cases for note in case.notes]
    notes += [
        f"{case.name}: the scans are {case.days} days apart, so Dice also measures anatomical change."
        for case in cases
        if case.days
    ]
    return [
        f"The study has {len(study.design.patients)} readings for each of {len(study.observers)} observers.",
        f"The key is {study.locate_key()}. Keep a copy where observers cannot read it: a report needs the key.",
        *notes,
    ]


def _create_converters(conditions: Sequence[str], device: str | None) -> dict[str, Converter | None]:
    converters: dict[str, Converter | None] = {}
    for condition in conditions:
        name, _, source = ("", "", condition) if Path(condition).is_file() else condition.rpartition("=")
        builtin_name = {"mvct": RAW, "planning": PLANNING}.get(source.casefold())
        model = None if source.casefold() == "bundled" else Path(source)
        name = builtin_name or name.strip() or (model.stem if model else "Converted")
        if name.casefold() in map(str.casefold, [*converters, *([] if builtin_name else [RAW, PLANNING])]):
            raise IgrtError(f"Two conditions have the name {name}. Specify a model as NAME=FILE.")
        converters[name] = None if builtin_name else choose_method(model=model, device=device)
    if PLANNING not in converters or len(converters) < 2:
        raise IgrtError(
            "conditions must include planning, which provides the reference, and at least one other, "
            f"got {list(conditions)}."
        )
    return converters


def _prepare_case(
    source: CaseSource, converters: Mapping[str, Converter | None], rules: Rules, force: bool, progress: Progress
) -> PreparedCase:
    mvct_scan, planning_scan = open_scan_pair(source.mvct, source.planning, log_notes=False)
    mvct_header, planning_header = identify_scan(mvct_scan.image), identify_scan(planning_scan.image)
    check_mvct(mvct_scan.image, "The MVCT", force)
    check_scan_pair(mvct_scan.image, planning_scan.image, force)
    mvct = set_header(sitk.DICOMOrient(mvct_scan.image, "LPS"), mvct_header)
    planning_contours = None
    if rules.propagated:
        contours = read_contours(source.contours or source.planning, planning_scan)
        planning_contours = resample_to_scan(select_structures(contours, rules.structures), planning_scan)
    (first_name, first_converter), *other_converters = [each for each in converters.items() if each[1]] or [(RAW, None)]
    # Rigid, so that all conditions, including the planning CT, start from the same contours and stay blinded.
    options = FractionOptions(converter=first_converter, transform=source.transform, rigid=True, force=force)
    result = process_fraction(mvct, planning_scan.image, planning_contours, options, progress)
    images = {first_name: result.image}
    transform = result.transform
    for name, converter in other_converters:
        images[name] = convert(
            mvct,
            converter,
            force=True,
            progress=scale_progress(progress, 1, 1),
            planning=planning_scan.image,
            transform=transform,
        )
    slice_range, notes = _select_covered_slices(
        mvct, planning_scan.image, get_transform_matrix(transform), source.slices or slice(None)
    )
    images |= {
        RAW: mvct,
        PLANNING: sitk.Resample(planning_scan.image, mvct, transform, sitk.sitkLinear, AIR_HU, sitk.sitkFloat32),
    }
    cropped = {name: sitk.Clamp(images[name][:, :, slice_range], sitk.sitkInt16, AIR_HU, 32767) for name in converters}
    start_contours = result.contours.resample_to_grid(cropped[PLANNING]) if result.contours else None
    case = StudyCase(
        name=source.name,
        patient=0,
        codes={},
        place=ImageGeometry.from_image(cropped[PLANNING], get_identity_fields(mvct_header)),
        planning=ImageGeometry.from_image(planning_scan.image, get_identity_fields(planning_header)),
        to_planning=get_transform_matrix(transform).tolist(),
        days=_count_days_between(mvct_scan, planning_scan) if source.days is None else source.days,
        notes=[*mvct_scan.describe_resampling("MVCT"), *planning_scan.describe_resampling("planning CT"), *notes],
    )
    patient = source.patient or mvct_header.get(PATIENT) or str(source.planning.resolve())
    return PreparedCase(case=case, patient=patient, images=cropped, start=start_contours)


def _select_covered_slices(
    mvct: sitk.Image, planning: sitk.Image, to_planning: np.ndarray, slice_range: slice
) -> tuple[slice, list[str]]:
    """Return the part of ``slice_range`` that the planning CT covers, and notes. Other slices have no reference."""
    slice_count = mvct.GetSize()[2]
    lattice = get_index_to_physical(mvct)
    if (slice_range.start or 0) >= slice_count:
        raise IgrtError(
            f"The slice range must start within the MVCT's {slice_count} slices, got {slice_range.start + 1}."
        )
    body_mask = sitk.GetArrayViewFromImage(mvct)[:, ::8, ::8] > BODY_THRESHOLD_HU
    body = Structure.from_mask("", body_mask, lattice @ np.diag([8, 8, 1, 1]))
    points = np.argwhere(body.voxels)[:, ::-1]
    slice_axis = 2 - Orientation.from_image(planning).axes[0]
    to_planning_index = np.linalg.inv(get_index_to_physical(planning)) @ to_planning @ body.matrix
    planning_slices = transform_points(to_planning_index, points)[:, slice_axis]
    mvct_slices = points[:, 2] + body.get_start_index(lattice)[2]
    is_inside = (planning_slices >= -0.5) & (planning_slices <= planning.GetSize()[slice_axis] - 0.5)
    point_counts = np.bincount(mvct_slices, minlength=slice_count)
    is_covered = np.bincount(mvct_slices, is_inside, slice_count) >= 0.98 * point_counts
    requested = np.arange(slice_count)[slice_range]
    if not len(covered := requested[is_covered[requested]]):
        raise IgrtError("The planning CT covers none of the selected slices. Check the range and the registration.")
    excluded_count = len(requested) - (covered[-1] - covered[0] + 1)
    notes = [f"{excluded_count} slices outside the planning CT were excluded."] if excluded_count else []
    return slice(int(covered[0]), int(covered[-1]) + 1), notes


def _count_days_between(mvct_scan: Scan, planning_scan: Scan) -> int | None:
    try:
        planning_date, mvct_date = (
            date.fromisoformat(scan.series.date[:10] if scan.series else "") for scan in (planning_scan, mvct_scan)
        )
    except ValueError:
        return None
    return (mvct_date - planning_date).days
