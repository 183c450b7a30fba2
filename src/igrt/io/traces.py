"""Reading a recorded breathing trace: a table with one row per projection."""

import re
from pathlib import Path

import numpy as np

from igrt.errors import IgrtError
from igrt.io.table_rows import Row, drop_summary_rows, is_summary_abbreviation, is_unit_row
from igrt.io.tables import parse_number, read_rows

_HEADING_PATTERNS = ("amplitude|depth|diaphragm|displacement", "signal|position|trace|breath|resp", "phase")
_ACQUISITION_PATTERN = r"angle|gantry|couch|table|detector|\b(time|frame|index|projection|view|number|no|id)\W*$"


def read_trace(path: Path) -> np.ndarray:
    """Return the breathing column: the one with a matching heading, or else the only one that ever decreases."""
    rows, separator = read_rows(path)
    headings, rows = _split_headings(rows)
    if not rows:
        raise IgrtError(f"{path} contains no numbers. Give a table with one row per projection.")
    column_count = max(len(cells) for _, cells in rows)
    is_unnamed_pair = separator == "," and column_count == 2 and len(headings) < 2
    if is_unnamed_pair and all(_is_decimal_comma_number(cells) for _, cells in rows):
        raise IgrtError(
            f"The commas in {path} may be decimal or column separators. Use decimal points, or add headings."
        )
    columns = [
        [parse_number(cells[index]) if index < len(cells) else None for _, cells in rows]
        for index in range(column_count)
    ]
    candidates = [index for index in range(column_count) if not _is_non_decreasing(columns[index])]
    if len(headings) >= column_count:
        candidates = _filter_by_heading(candidates, headings)
    if len(candidates) != 1:
        found = f" Its headings are {', '.join(map(repr, headings))}." if headings else ""
        raise IgrtError(
            f"Cannot determine which column of {path} is the breathing signal.{found} "
            "Name exactly one column 'amplitude'."
        )
    values = columns[candidates[0]]
    if None in values:
        raise IgrtError(f"Line {rows[values.index(None)][0]} of {path} has no number for the breathing signal.")
    return np.array(values, float)


def _split_headings(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """Return the headings, if any, and the samples: the rows below them without units, summaries and comments."""
    start = _find_first_data_row([cells for _, cells in rows])
    if start is None:
        return [], []
    heading_index = start - 1
    if start > 1 and is_unit_row(rows[heading_index][1]) and len(rows[start - 2][1]) == len(rows[heading_index][1]):
        heading_index -= 1
    headings = rows[heading_index][1] if start else []
    samples = [row for row in drop_summary_rows(rows[start:]) if row[1] != headings and not _is_annotation(row[1])]
    return headings, samples


def _find_first_data_row(rows: list[list[str]]) -> int | None:
    """Return the index of the row after the headings or, without headings, of the first row with only numbers."""
    has_number = list(map(_has_number, rows))
    if not any(has_number):
        return None
    last_number_index = len(rows) - 1 - has_number[::-1].index(True)
    pattern = "|".join(_HEADING_PATTERNS)
    heading_rows = [
        cells
        for index, cells in enumerate(rows[:last_number_index])
        if not has_number[index] and re.search(pattern, str(cells).lower())
    ]
    if heading_rows:
        return rows.index(heading_rows[-1]) + 1  # the headings may be repeated on each page
    return next(
        (index for index, cells in enumerate(rows) if has_number[index] and not re.search("[A-Za-z]{2}", str(cells))),
        None,
    )


def _has_number(cells: list[str]) -> bool:
    return any(parse_number(cell) is not None for cell in cells)


def _is_annotation(cells: list[str]) -> bool:
    """Return True for a row of units, a comment, or a statistic such as "Max". A missing sample is none of these."""
    if parse_number(cells[0]) is not None:
        return False
    if is_summary_abbreviation(cells[0]):
        return True
    is_comment = " " in cells[0] and not any(cells[1:])
    return not _has_number(cells) and (is_comment or (is_unit_row(cells) and cells != ["-"]))


def _filter_by_heading(candidates: list[int], headings: list[str]) -> list[int]:
    """Return the columns with the most specific heading. A gantry position also varies, but is not a signal."""
    names = {index: headings[index].lower().replace("_", " ") for index in candidates}
    candidates = [index for index in candidates if not re.search(_ACQUISITION_PATTERN, names[index])]
    for pattern in _HEADING_PATTERNS:
        if matches := [index for index in candidates if re.search(pattern, names[index])]:
            return matches
    return candidates


def _is_decimal_comma_number(cells: list[str]) -> bool:
    return bool(re.fullmatch(r"-?\d+(,\d+)?", ",".join(cells)))


def _is_non_decreasing(column: list[float | None]) -> bool:
    """Return True for a column of times or indices, a constant column, or a column of text."""
    return bool((np.diff([value for value in column if value is not None]) >= 0).all())
