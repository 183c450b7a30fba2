"""A study's report: one page, with its tables and figures as files beside it."""

import contextlib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from igrt import __version__
from igrt.core.header import SCAN
from igrt.core.options import StudyReference
from igrt.core.origin import Origin
from igrt.core.provenance import Source
from igrt.errors import IgrtError
from igrt.io.files import check_output_directory, stage_directory
from igrt.io.tables import write_csv
from igrt.progress import Progress, ignore_progress, scale_progress
from igrt.report import study_figures as figures
from igrt.report.model_reader import MODEL_TABLE_FILE, create_model_section, write_model_table
from igrt.report.page import Section, write_page
from igrt.report.provenance import create_provenance_section
from igrt.report.statistics import (
    describe_patient_test,
    describe_rank_tests,
    format_patient_rows,
    format_rank_rows,
)
from igrt.report.study_observers import create_flag_sections, create_observer_section
from igrt.report.tables import SCORE_COLUMNS, Row
from igrt.study.folder import PLANNING, Study, StudyKey
from igrt.study.model_reader import score_model_reader
from igrt.study.readings import Readings
from igrt.study.scoring import NOT_SUBMITTED, REFERENCES, StudyResults, score_study
from igrt.study.statistics import analyse

PAGE, PLOT = "report.html", "dice.png"
OUTPUT_FILES = (
    PAGE,
    PLOT,
    MODEL_TABLE_FILE,
    *(f"{name}.csv" for name in ("scores", "dice", "agreement", "times", "missing")),
)
OUTPUT_FILES += tuple(f"{name}.svg" for name in ("dice", "observers", "metrics", "agreement", "times"))


def report_study(
    study: Study,
    out: str | Path,
    reference: str = StudyReference.MEAN,
    control: str | None = None,
    overwrite: bool = False,
    progress: Progress = ignore_progress,
) -> dict[str, Any]:
    """Score a study's readings, and write an HTML report with its CSV tables and SVG figures.

    If every reading has been submitted, the key is also copied into the study, which ends the blinding.

    Args:
        study: From ``Study.open`` or ``create_study``.
        out: The output directory, which must be outside the study.
        reference: The consensus of the readings on the planning CT: ``"mean"``, ``"staple"`` or ``"leave-one-out"``.
        control: The condition that the others are tested against. By default the MVCT, or else the first condition.
        overwrite: Replace an earlier report in ``out``.
        progress: Called with the completed fraction of the work and the current step.

    Returns:
        A dictionary with ``rows``, the Dice summary as text; ``notes`` for the user; and ``statistics``, the result of
        ``analyse``, or None if there are too few readings to test.

    Raises:
        IgrtError: No reading is submitted, the key is missing, or ``out``, ``reference`` or ``control`` is invalid.
    """
    output_directory = Path(out)
    check_output_directory(output_directory, overwrite, *OUTPUT_FILES)
    if output_directory.resolve().is_relative_to(study.directory.resolve()):
        raise IgrtError(
            f"The report must be outside the study, or it would unblind the observers, got {output_directory}."
        )
    key = study.read_key()
    control = _choose_control(key, control)
    model_scores = score_model_reader(study, key)
    model_sections = [create_model_section(model_scores, control)] if model_scores else []
    if model_scores and not any(Readings(study, name).get_submitted_codes() for name in study.observers):
        with stage_directory(output_directory, overwrite, *OUTPUT_FILES) as directory:
            write_model_table(model_scores, directory)
            cases = Section("Cases", _describe_scan_intervals(key), rows=_format_case_rows(key))
            write_page(
                "Contouring study (model reader only)",
                [*model_sections, cases, _create_source_section(study, key), _create_file_section(directory)],
                directory / PAGE,
            )
        return {"rows": list(model_sections[0].rows), "notes": [model_sections[0].text], "statistics": None}

    results = score_study(study, reference, scale_progress(progress, 0, 0.8))
    progress(0.8, "Writing the report")
    tests, notes = _run_tests(results, control)
    if results.missing:
        notes.append(f"{_describe_missing(results)} The report lists them.")
    rows = _format_dice_rows(results, tests)
    with stage_directory(output_directory, overwrite, *OUTPUT_FILES) as directory:
        _write_tables(results, directory)
        if model_scores:
            write_model_table(model_scores, directory)
        sections = [
            Section(
                "Dice against the reference",
                " ".join(notes),
                figures.plot_dice(results, tests, directory / "dice.svg", directory / PLOT),
                rows,
            ),
            create_observer_section(results, directory / "observers.svg"),
            *create_flag_sections(results),
            Section("Cases", _describe_scan_intervals(key), rows=_format_case_rows(key)),
            Section(
                "All metrics",
                "Medians, quartiles and the number of contours for which the metric is defined.",
                figures.plot_metrics(results, directory / "metrics.svg"),
                _format_metric_rows(results),
            ),
            *figures.create_condition_sections(results, directory),
            *figures.create_extreme_sections(results),
            *model_sections,
            Section("Methods", _describe_methods(results, tests)),
            _create_source_section(study, key),
            _create_file_section(directory),
        ]
        if tests:
            rank_rows = format_rank_rows(tests, include_trends=False)
            sections.insert(1, Section("The paper's tests", describe_rank_tests(tests), rows=rank_rows))
        if results.missing:
            missing_rows = [{name.capitalize(): text for name, text in each.items()} for each in results.missing]
            text = f"{_describe_missing(results)} The paired tests exclude each block that lacks a score."
            sections.insert(1, Section("Missing", text, rows=missing_rows))
        title = "Contouring study (simulated observers)" if _is_simulated(results) else "Contouring study"
        write_page(title, sections, directory / PAGE)
    if not any(entry["cause"] == NOT_SUBMITTED for entry in results.missing):
        with contextlib.suppress(IgrtError):  # the study may be read-only
            study.archive_key()
    return {"rows": rows, "notes": notes, "statistics": tests}


def _choose_control(key: StudyKey, control: str | None) -> str:
    names = {name.casefold(): name for name in key.conditions if name != PLANNING}
    if control is not None and control.casefold() not in names:
        raise IgrtError(f"control must be one of {', '.join(names.values())}, got {control!r}.")
    return names[control.casefold()] if control else names.get("mvct", next(iter(names.values()), PLANNING))


def _run_tests(results: StudyResults, control: str) -> tuple[dict[str, Any] | None, list[str]]:
    table = results.create_dice_table()
    if len(table.conditions) < 2 or (~np.isnan(table.scores)).all(1).sum() < 2:
        return None, ["No tests were run. They require at least two conditions, and two blocks with a score in each."]
    tests = analyse(table, control)
    return tests, [describe_patient_test(tests)]


def _write_tables(results: StudyResults, directory: Path) -> None:
    table = results.create_dice_table()
    tables = {
        "scores": [
            {
                "case": reading.case.name,
                "patient": reading.case.patient,
                "observer": reading.observer,
                "condition": reading.condition,
            }
            | {"tested": reading.condition != PLANNING, "days": reading.case.days}
            | asdict(reading.score)
            for reading in results.scored
        ],
        "dice": [
            {"patient": case.patient, "case": case.name, "observer": observer, "structure": structure}
            | {name: None if np.isnan(dice) else dice for name, dice in zip(table.conditions, row, strict=True)}
            for (case, observer, structure), row in zip(results.list_blocks(), table.scores.tolist(), strict=True)
        ],
        "agreement": results.agreement,
        "times": results.times,
        "missing": results.missing,
    }
    for name, rows in tables.items():
        if rows:
            write_csv(rows, directory / f"{name}.csv")


def _format_dice_rows(results: StudyResults, tests: Mapping[str, Any] | None) -> list[Row]:
    test_rows = {row.pop(next(iter(row))): row for row in format_patient_rows(tests)} if tests else {}
    blank = dict.fromkeys(next(iter(test_rows.values()), {}), "")
    rows = []
    for name, values in figures.group_scores(results, "dice").items():
        role = ""
        if name == PLANNING:
            role = " (reference)"
        elif tests and name == tests["control"]:
            role = " (control)"
        row = {
            "Condition": name + role,
            "Contours": str(len(values)),
            "Median Dice (quartiles)": figures.format_quartiles(values, ".3f"),
        }
        rows.append(row | test_rows.get(name, blank))
    return rows


def _format_metric_rows(results: StudyResults) -> list[Row]:
    return [
        {"Metric": heading}
        | {
            name: f"{figures.format_quartiles(values, format_spec)}, n = {len(values)}"
            for name, values in figures.group_scores(results, key).items()
        }
        for key, (heading, format_spec) in SCORE_COLUMNS.items()
    ]


def _format_case_rows(key: StudyKey) -> list[Row]:
    return [
        {
            "Case": case.name,
            "Days from planning CT to MVCT": "unknown" if case.days is None else str(case.days),
            "Slices": str(case.place.size[2]),
            "Note": " ".join(case.notes),
        }
        for case in key.cases
    ]


def _describe_scan_intervals(key: StudyKey) -> str:
    if all(case.days == 0 for case in key.cases):
        return "In each case, both scans were acquired on the same day."
    return "If the scans are days apart, Dice also measures anatomical change, in all conditions."


def _describe_missing(results: StudyResults) -> str:
    return f"Missing readings or references: {len(results.missing)}."


def _create_source_section(study: Study, key: StudyKey) -> Section:
    sources = [Source("Study", f"{len(key.cases)} cases, {len(study.observers)} observers", study.design.id)]
    sources += [Source(f"Model of {name}", model) for name, model in key.conditions.items() if model]
    for case in key.cases:
        for role, geometry in (("MVCT", case.place), ("planning CT", case.planning)):
            description = f"{' x '.join(map(str, geometry.size))} voxels"
            sources.append(Source(f"Case {case.name}, {role}", description, geometry.header.get(SCAN, "")))
    return create_provenance_section(sources)


def _create_file_section(directory: Path) -> Section:
    return Section("Tables", "", links=sorted(path.name for path in directory.glob("*.csv")))


def _is_simulated(results: StudyResults) -> bool:
    return any(each.contour.origin == Origin.SIMULATED for each in results.scored)


def _describe_methods(results: StudyResults, tests: Mapping[str, Any] | None) -> str:
    design = results.study.design
    cases = results.key.cases
    observers = "simulated observers" if _is_simulated(results) else "observers"
    conditions = ", ".join(
        f"{name} ({provenance})" if provenance else name for name, provenance in results.key.conditions.items()
    )
    imported_count = sum(each["seconds"] is None for each in results.times)
    days = [case.days for case in cases if case.days is not None]
    sentences = [
        f"{len(design.orders)} {observers} contoured",
        f"{', '.join(design.structures)} in {len(cases)} cases of {len({case.patient for case in cases})} patients,",
        f"on these images: {conditions}. The planning CT was rigidly registered to the MVCT and resampled to its grid.",
    ]
    if days:
        sentences.append(
            f"In the {len(days)} dated cases, the MVCT followed the planning CT by {min(days)} to {max(days)} days."
        )
    if imported_count < len(results.times):
        sentences += [
            f"Readings in IGRTEnhance {__version__} were blinded, in a window",
            "of -300 to 300 HU, in a" if design.lock_window else "that each observer could change, in a",
            f"{results.key.order} order, with a wash-out of {design.wash_out_days:g} days, and",
            "began from the plan's contours." if design.propagated else "began without contours.",
        ]
    if imported_count:
        sentences.append(f"{imported_count} of {len(results.times)} readings were imported from other software.")
    sentences.append(f"The reference was {REFERENCES[results.reference]}. The planning CT was not tested.")
    if tests:
        sentences.append(
            f"Dice was compared with that of {tests['control']} by a paired t-test on each patient's mean difference, "
            "with Holm's correction for the number of conditions. The 95% intervals are not corrected. Friedman's test "
            f"and Nemenyi's many-to-one test, on the {tests['blocks']} blocks of case, observer and structure, are "
            "given for comparison with Ozaki et al."
        )
    if results.missing:
        sentences.append(_describe_missing(results))
    return " ".join(sentences)
