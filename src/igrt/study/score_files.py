"""Reading of score tables with a column for each condition, a row for each block, and optional label columns."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from igrt.errors import IgrtError
from igrt.io.table_rows import Row, drop_summary_rows, is_unit_row
from igrt.io.tables import get_encoding_advice, parse_number, read_rows
from igrt.study.score_columns import (
    check_score_column,
    is_missing,
    is_patient_heading,
    is_score_column,
    normalise_text,
    parse_score,
)
from igrt.study.score_rows import drop_trailing_summaries
from igrt.study.statistics import ScoreTable


def read_scores(
    path: str | Path, control: str, patient: str | None = None, conditions: Sequence[str] = ()
) -> tuple[ScoreTable, str, list[str]]:
    """Read a table of paired scores.

    Args:
        path: A CSV file with a column for each condition and a row for each block. An empty cell is a missing score.
        control: The heading of the control condition, in upper or lower case.
        patient: The heading of the column that identifies patients. By default, one such as ``Patient`` or ``Case``.
        conditions: The headings of the conditions to compare with the control. By default, every column of scores.

    Returns:
        The table for ``analyse``, the control's heading as the file spells it, and notes on the columns and rows that
        were not read as scores.

    Raises:
        IgrtError: The file is missing, a heading is missing or repeated, a score is not an unambiguous number, or a
            row or column may or may not contain scores.
    """
    path = Path(path)
    headings, body = _read_body(path, control)
    control_index = _find_column(headings, control, path)
    rows = _drop_annotations(body, control_index)
    if not rows:
        raise IgrtError(f"{path} has no scores below its headings.")
    if conditions:
        score_indices = sorted({control_index, *(_find_column(headings, name, path) for name in conditions)})
    else:
        patient_index = _find_column(headings, patient, path) if patient else None
        columns = _transpose_rows(rows)
        score_indices = [
            index
            for index, heading in enumerate(headings)
            if index == control_index
            or (index != patient_index and is_score_column(heading, columns[index], columns[control_index]))
        ]
    rows = drop_trailing_summaries(rows, score_indices, path)
    columns = _transpose_rows(rows)
    names = [headings[index] for index in score_indices]
    if any(list(map(normalise_text, headings)).count(normalise_text(name)) > 1 for name in names):
        raise IgrtError(f"Two columns of {path} have the same heading. Rename one.")
    _check_decimal_marks([cell for index in score_indices for cell in columns[index]], path)
    scores = [[_parse_cell(cells[index], line, path) for index in score_indices] for line, cells in rows]
    for index in score_indices:
        if not conditions and index != control_index:
            check_score_column(headings[index], columns[index], columns[control_index], path)

    labels = [(headings[index], cells) for index, cells in enumerate(columns) if index not in score_indices]
    labels = [(heading, cells) for heading, cells in labels if heading or any(cells)]
    blocks = [
        ", ".join(filter(None, (cells[index] for _, cells in labels))) or f"line {line}"
        for index, (line, _) in enumerate(rows)
    ]
    notes = []
    if labels:
        notes.append(f"Columns read as labels: {', '.join(heading or '(no heading)' for heading, _ in labels)}.")
    if skipped_lines := sorted({line for line, _ in body} - {line for line, _ in rows}):
        notes.append(f"Lines skipped as units, summaries or comments: {', '.join(map(str, skipped_lines))}.")
    patients = _read_patients([label for label in labels if any(label[1])], patient, path)
    return ScoreTable(names, np.array(scores), blocks, patients), headings[control_index], notes


def _read_body(path: Path, control: str) -> tuple[list[str], list[Row]]:
    """Return the headings, and the rows below them with one cell for each heading."""
    rows = read_rows(path)[0]
    control_name = normalise_text(control)
    heading_indices = (
        index
        for index, (_, cells) in enumerate(rows)
        if control_name in map(normalise_text, cells) and sum(map(bool, cells)) > 1
    )
    if (heading_index := next(heading_indices, None)) is None:
        raise IgrtError(
            f"{path} has no column headed {control!r} beside another column. Check the control's heading."
            + get_encoding_advice(control)
        )
    headings = rows[heading_index][1]
    rows = [(line, cells) for line, cells in rows[heading_index:] if cells != headings]
    for line, cells in rows:
        if any(cells[len(headings) :]):
            raise IgrtError(
                f"Line {line} of {path} has more cells than headings. Decimal commas need semicolons between cells."
            )
    return headings, [(line, (cells + [""] * len(headings))[: len(headings)]) for line, cells in rows]


def _find_column(headings: list[str], name: str, path: Path) -> int:
    names = list(map(normalise_text, headings))
    if normalise_text(name) not in names:
        raise IgrtError(f"{path} has no column headed {name!r}. Choose from: {', '.join(filter(None, headings))}.")
    return names.index(normalise_text(name))


def _transpose_rows(rows: list[Row]) -> list[tuple[str, ...]]:
    return list(zip(*(cells for _, cells in rows), strict=True))


def _drop_annotations(rows: list[Row], control_index: int) -> list[Row]:
    """Return ``rows`` without units, comments and labelled summaries."""
    if rows and (is_unit_row(rows[0][1]) or _is_subheading(rows[0][1], control_index)):
        rows = rows[1:]
    return drop_summary_rows([row for row in rows if not _is_comment(row[1])], max(control_index, 1))


def _is_subheading(cells: list[str], control_index: int) -> bool:
    """Return True for a row without numbers that has a unit below the control, or no label."""
    if is_missing(cells[control_index]) or any(parse_score(cell) is not None for cell in cells):
        return False
    return not cells[0] or is_unit_row([cells[control_index]])


def _read_patients(
    labels: list[tuple[str, tuple[str, ...]]], patient_heading: str | None, path: Path
) -> list[str] | None:
    """Return the patient of each row. A blank cell repeats the one above, which is how merged cells are saved."""
    candidates = [
        (heading, cells)
        for heading, cells in labels
        if (
            normalise_text(heading) == normalise_text(patient_heading)
            if patient_heading
            else is_patient_heading(heading)
        )
    ]
    if patient_heading and not candidates:
        raise IgrtError(f"{path} has no column headed {patient_heading!r}. Check the heading of the patient column.")
    if not candidates:
        return None
    patients = [""]
    for cell in min(candidates, key=lambda column: len(set(column[1]) - {""}))[1]:
        patients.append(normalise_text(cell) or patients[-1])
    return patients[1:]


def _is_comment(cells: list[str]) -> bool:
    return not any(cells[1:]) and not cells[0].isalnum() and parse_number(cells[0]) is None


def _check_decimal_marks(cells: list[str], path: Path) -> None:
    if any("." in cell and parse_number(cell) for cell in cells) and any("," in cell for cell in cells):
        grouped = next((cell for cell in cells if re.search(r"[1-9]\d*[.,]\d{3}(?!\d)", cell)), None)
        if grouped and not re.match(r"-?0", grouped):
            raise IgrtError(
                f"{path} mixes points and commas, so {grouped} is ambiguous. Remove the thousands separators."
            )


def _parse_cell(cell: str, line: int, path: Path) -> float:
    if (score := parse_score(cell)) is not None:
        return score
    if not is_missing(cell):
        raise IgrtError(f"Line {line} of {path}: expected a number or an empty cell, got {cell!r}.")
    return np.nan
