"""Reading and writing CSV tables."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import chardet

from igrt.errors import IgrtError
from igrt.io.files import write_text
from igrt.io.table_rows import Row, drop_summary_rows, is_unit_row, split_words

MAX_TABLE_BYTES = 20_000_000
# Each additional code page makes chardet misread more short tables.
_EXCEL_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252", "mac-roman")
_SEPARATORS = ";\t|,"


@dataclass(frozen=True)
class RecordTable:
    records: list[tuple[int, dict[str, str]]]
    """The line number of each row, and its cells by column name."""
    unrecognised_columns: dict[str, list[str]]
    """The non-empty cells of every other column, by heading. Without a heading, the key is like ``column 3``."""

    def describe_unrecognised_columns(self) -> list[str]:
        if not self.unrecognised_columns:
            return []
        return [f"Columns that were not used: {', '.join(map(repr, self.unrecognised_columns))}."]


def read_rows(path: Path) -> tuple[list[Row], str]:
    """Return the line number and cells of each non-empty row, and the separator."""
    lines = io.StringIO(_read_text(path), newline=None).readlines()
    if lines and (declaration := re.fullmatch(r'"?sep=(.)"?[;,\t ]*\n?', lines[0], re.IGNORECASE)):
        separator = declaration[1]
        lines[0] = ""
    else:
        separator = _detect_separator(lines)
    try:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip().replace("\n", " ") for cell in row]) for row in reader]
    except (csv.Error, ValueError) as error:
        raise IgrtError(f"{path} is not a table ({error}). Save the file as CSV.") from error
    return [(line_number, cells) for line_number, cells in rows if any(cells)], separator


def _read_text(path: Path) -> str:
    if not path.is_file():
        raise IgrtError(f"There is no table at {path}. Check the path.")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise IgrtError(f"{path} is larger than the {MAX_TABLE_BYTES // 10**6} MB limit for a table.")
    content = path.read_bytes()
    encoding = chardet.detect(content, max_bytes=MAX_TABLE_BYTES, include_encodings=_EXCEL_ENCODINGS)["encoding"]
    if encoding is None:
        raise IgrtError(f"{path} is not UTF-8, UTF-16, Windows or Mac text. For a workbook, save the sheet as CSV.")
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        raise IgrtError(f"{path} is not valid {encoding} text. Save the file as CSV UTF-8.") from error


def _detect_separator(lines: list[str]) -> str:
    """Return the first of ``_SEPARATORS`` that most lines contain, or else a space."""
    samples = [line.strip(" \n") for line in lines if line.strip() and not line.startswith("# ")]
    # In a line of space-separated numbers, commas are decimal separators.
    samples = ["" if re.fullmatch(r"[-\d.,]*\d( +[-\d.,]*\d)+", line) else line for line in samples]
    samples = [re.sub(r'"[^"]*"', "", line) if '"' in line else line for line in samples]
    # The second half is for a short table below several lines of titles.
    for subset in (samples, samples[len(samples) // 2 :]):
        for separator in _SEPARATORS:
            if 2 * sum(separator in line for line in subset) > len(subset):
                return separator
    return " "


def read_records(path: Path, columns: Mapping[str, str], required: Sequence[str]) -> RecordTable:
    """Return the rows below the headings, without units, summaries and comments.

    ``columns`` maps each column name to a regular expression for the words of its heading.
    """
    rows = read_rows(path)[0]
    heading_index, column_indices = _find_headings(path, rows, columns, required)
    headings = rows[heading_index][1]
    body = [row for row in rows[heading_index + 1 :] if row[1] != headings]
    if body and is_unit_row(body[0][1]):
        del body[0]
    data_lines = {line_number for line_number, cells in drop_summary_rows(body) if not cells[0].startswith("# ")}
    table = RecordTable([], {})
    for line_number, cells in body:
        record = dict.fromkeys(columns, "")
        record.update({name: cells[index] for name, index in column_indices.items() if index < len(cells)})
        # A row that starts like a total or a comment is still a record if it has text in every required column.
        if line_number not in data_lines and not _has_text(record, required, path.parent):
            continue
        table.records.append((line_number, record))
        for index, cell in enumerate(cells):
            if cell and index not in column_indices.values():
                heading = headings[index] if index < len(headings) else ""
                table.unrecognised_columns.setdefault(heading or f"column {index + 1}", []).append(cell)
    return table


def _find_headings(
    path: Path, rows: list[Row], columns: Mapping[str, str], required: Sequence[str]
) -> tuple[int, dict[str, int]]:
    """Return the index of the first row with all ``required`` headings, and the index of each column that it has."""
    missing = list(required)
    closest_headings: list[str] = []
    for row_index, (_, cells) in enumerate(rows):
        headings = [" ".join(split_words(re.sub(r"(?<=\w) *[(\[].*[)\]]", "", cell))) for cell in cells]
        matches = [
            (name, index)
            for name, pattern in columns.items()
            for index, heading in enumerate(headings)
            if re.fullmatch(pattern, heading)
        ]
        column_indices = dict(matches)
        absent = [name for name in required if name not in column_indices]
        if not absent:
            for name, index in matches:
                if index != column_indices[name]:
                    raise IgrtError(
                        f"{path} has more than one column for '{name}': {cells[index]!r} and "
                        f"{cells[column_indices[name]]!r}. Remove one."
                    )
            return row_index, column_indices
        if len(absent) < len(missing):
            missing, closest_headings = absent, cells
    found = f" Its headings are {', '.join(map(repr, closest_headings))}." if closest_headings else ""
    raise IgrtError(f"{path} has no row of headings with {', '.join(missing)}.{found} Add or rename the headings.")


def get_encoding_advice(text: str) -> str:
    """Return a sentence for an error about ``text`` from a table, if its code page may have been misidentified."""
    return "" if text.isascii() else " If a letter is shown incorrectly, save the table as CSV UTF-8."


def _has_text(record: Mapping[str, str], names: Sequence[str], directory: Path) -> bool:
    """Return whether all cells of ``names`` are filled, and one after the first is text or an existing path.

    After its label, a row of totals has only numbers and empty cells.
    """
    cells = [record[name] for name in names]
    return all(cells) and any(parse_number(cell) is None or (directory / cell).exists() for cell in cells[1:])


def parse_number(cell: str) -> float | None:
    """Return the finite number in ``cell``, which may have a decimal point or comma, or None."""
    try:
        number = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in cell else None  # float reads the label "1_2" as 12


def write_csv(rows: Sequence[Mapping[str, object]], path: Path, overwrite: bool = False) -> None:
    """Write one column for each key. A missing value or None is an empty cell."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    writer.writerows({key: _format_cell(value) for key, value in row.items()} for row in rows)
    write_text(text.getvalue(), path, overwrite)


def _format_cell(value: object) -> object:
    if isinstance(value, float):
        return round(value, 5)
    # A spreadsheet would evaluate a structure named "=..." as a formula.
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(tuple("=+-@")) else value
