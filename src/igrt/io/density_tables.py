"""Reading a scanner's HU-to-density table, as exported from a planning system."""

import re
from itertools import zip_longest
from pathlib import Path

import numpy as np

from igrt.errors import IgrtError
from igrt.io.table_rows import Row, drop_summary_rows, is_unit_row
from igrt.io.tables import parse_number, read_rows

_HU_PATTERN = r"\bhu\b|hounsfield|ct.?(number|value|no|#|zahl|wert)"
_DENSITY_PATTERNS = {
    "electron": r"[eé]le[ck]tr[oó]n|\bred\b|\bed\b",
    "mass": r"mass|physical|g/c|g.cm|g/ml",
    "any": "densi[td]|dicht|rho|\N{GREEK SMALL LETTER RHO}",
}
_SPREAD_PATTERN = r"\b(sd|std|stdev)\b|deviation|uncertainty|error|tolerance"
_MAX_INVERSION_HU = 30  # inserts of similar density can be measured out of order

type DensityCurve = tuple[np.ndarray, np.ndarray]
type DensityTable = dict[str, DensityCurve]
"""Ascending HU and density, for each type of density in the table."""


def read_density_table(path: Path) -> DensityTable:
    headings, rows = _split_headings(read_rows(path)[0])
    rows = [row for row in drop_summary_rows(rows) if _has_number(row[1])]
    if len(rows) < 3:
        raise IgrtError(f"{path} must have at least three rows of HU and density values, got {len(rows)}.")
    normalised_headings = _normalise_headings(headings)
    hu_columns = [column for column, heading in enumerate(normalised_headings) if _is_hu_heading(heading)]
    density_types = map(_get_density_type, normalised_headings)
    density_columns = [(density_type, column) for column, density_type in enumerate(density_types) if density_type]
    numeric_columns = [column for column, cell in enumerate(rows[0][1]) if parse_number(cell) is not None]
    if not hu_columns:
        hu_columns = [
            column for column in numeric_columns if any((_parse_cell(cells, column) or 0) < -20 for _, cells in rows)
        ]
    if not headings:
        density_columns = [("any", column) for column in numeric_columns if column not in hu_columns]
    if len(hu_columns) != 1 or not density_columns or len(dict(density_columns)) < len(density_columns):
        found = f" Its headings are {', '.join(map(repr, headings))}." if headings else ""
        raise IgrtError(
            f"Cannot determine which columns of {path} to use.{found} Name one column 'HU' and one 'density'."
        )
    return {density_type: _parse_curve(path, rows, hu_columns[0], column) for density_type, column in density_columns}


def select_common_density(first: DensityTable, second: DensityTable) -> tuple[DensityCurve, DensityCurve]:
    """Return the curve of each table for a type of density that both have."""
    for density_type in _DENSITY_PATTERNS:
        if density_type in first and density_type in second:
            return first[density_type], second[density_type]
    if len(first) == len(second) == 1 and "any" in first | second:
        return next(iter(first.values())), next(iter(second.values()))
    raise IgrtError(
        "The tables give different kinds of density. Use mass density in both, or electron density in both."
    )


def _split_headings(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """Return the headings, with the units from the row below them, and the remaining rows."""
    index = next((index for index, (_, cells) in enumerate(rows) if _is_heading_row(cells)), None)
    if index is None:
        # Unrecognised headings may name another quantity, such as stopping power.
        start = next((index for index, (_, cells) in enumerate(rows) if _has_number(cells)), 0)
        if start and len(rows[start - 1][1]) == len(rows[start][1]) and all(rows[start - 1][1][-2:]):
            return rows[start - 1][1], rows[start:]
        return [], rows
    headings = rows[index][1]
    rows = rows[index + 1 :]
    if rows and is_unit_row(rows[0][1]):
        return [" ".join(pair).strip() for pair in zip_longest(headings, rows[0][1], fillvalue="")], rows[1:]
    return headings, rows


def _has_number(cells: list[str]) -> bool:
    return any(parse_number(cell) is not None for cell in cells)


def _normalise_headings(cells: list[str]) -> list[str]:
    """Return the headings in lower case. The heading of an uncertainty becomes empty."""
    headings = [cell.lower().replace("_", " ") for cell in cells]
    return ["" if re.search(_SPREAD_PATTERN, heading) else heading for heading in headings]


def _is_heading_row(cells: list[str]) -> bool:
    headings = _normalise_headings(cells)
    return any(map(_is_hu_heading, headings)) and any(map(_get_density_type, headings))


def _is_hu_heading(heading: str) -> bool:
    return bool(re.search(_HU_PATTERN, heading)) and not _get_density_type(heading)


def _get_density_type(heading: str) -> str:
    return next((name for name, pattern in _DENSITY_PATTERNS.items() if re.search(pattern, heading)), "")


def _parse_cell(cells: list[str], column: int) -> float | None:
    return parse_number(cells[column]) if column < len(cells) else None


def _parse_curve(path: Path, rows: list[Row], hu_column: int, density_column: int) -> DensityCurve:
    points = []
    for line_number, cells in rows:
        hu = _parse_cell(cells, hu_column)
        density = _parse_cell(cells, density_column)
        if hu is None or density is None or not 0 <= density <= 25:
            raise IgrtError(f"Line {line_number} of {path} must have an HU value and a relative density from 0 to 25.")
        if density < 1.2 and abs(hu - 1000 * (density - 1)) > 300:
            raise IgrtError(
                f"Line {line_number} of {path} gives {hu:g} HU for density {density:g}, which is implausible. "
                "Air is -1000 HU and water is 0 HU."
            )
        points.append((density, hu, line_number))
    densities, hu_values, line_numbers = np.transpose(sorted(points))
    is_inverted = np.maximum.accumulate(hu_values) - hu_values > _MAX_INVERSION_HU
    if is_inverted.any():
        index = is_inverted.argmax()
        raise IgrtError(
            f"Line {line_numbers[index]:.0f} of {path} gives {hu_values[index]:g} HU, less than a lower density. "
            "HU must increase with density."
        )
    return np.sort(hu_values), densities
