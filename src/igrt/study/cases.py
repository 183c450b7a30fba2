"""The cases of a new study: a table of files, or a directory with a DICOM export for each patient."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from igrt.core.organs import normalise_name
from igrt.core.slice_ranges import parse_slices
from igrt.errors import IgrtError
from igrt.io.table_rows import split_words
from igrt.io.tables import RecordTable, get_encoding_advice, parse_number, read_records

MAX_CASES = 500
_ID_SUFFIX = "( ?(id|name|no|nr|number))?"
_PATH_SUFFIX = "( ?(path|file( ?name)?|folder|directory|dir))?"
_COLUMNS = {
    "case": f"case{_ID_SUFFIX}|name|id",
    "patient": f"(patient|subject){_ID_SUFFIX}",
    "mvct": f"mvct( scan| image)?{_PATH_SUFFIX}",
    "planning": f"((planning|plan) ?(ct)?|kvct)( scan| image)?{_PATH_SUFFIX}",
    "slices": "slices|slices? ?range|range",
    "first": "first|(first|start|from|min) ?slice|slice ?(first|start|from|min)",
    "last": "last|(last|end|stop|to|max) ?slice|slice ?(last|end|stop|to|max)",
    "transform": f"(transform(ation)?|registration){_PATH_SUFFIX}",
    "contours": f"(planning )?(contours?|rtstruct|structure set){_PATH_SUFFIX}",
    "days": "days( between( scans)?| apart)?|gap( days)?|interval days",
}
_SETTING_PATTERN = r"slice|transform|registr|contour|struct|mvct|kvct|planning|patient|subject|\bmrn\b|\bdays?\b"
_DESCRIPTION_PATTERN = (
    r"(.* )?(notes?|comments?|remarks?|description|date|age|sex|gender|weight|height|stage|diagnosis|site|thickness)"
    r"( .*)?|fraction( no| number)?|no|nr|number|row|index|column 1|"
)


@dataclass(frozen=True)
class CaseSource:
    name: str
    mvct: Path
    planning: Path
    slices: slice | None = None
    patient: str = ""
    transform: Path | None = None
    contours: Path | None = None
    days: int | None = None


def read_cases(path: str | Path, notes: list[str] | None = None) -> list[CaseSource]:
    """Read the list of a new study's cases. The scans are not loaded.

    Args:
        path: A CSV table with the columns ``mvct`` and ``planning``, and optionally ``case``, ``patient``, ``slices``,
            ``transform``, ``contours`` and ``days``. Its paths are relative to the table. Alternatively, a directory
            with one DICOM export for each patient.
        notes: If given, a note that names the table's unused columns is appended to this list.

    Returns:
        The cases, for ``create_study``. Cases without a name are called ``Case 1``, ``Case 2`` and so on.

    Raises:
        IgrtError: A file is missing, a cell is invalid, an unrecognised column may be a setting, two cases have the
            same name, or there are not 1 to 500 cases.
    """
    path = Path(path)
    if path.is_dir():
        # Directory names are not used as case names, because they often identify the patient.
        directories = sorted(filter(Path.is_dir, path.glob("[!.]*")), key=lambda each: normalise_name(each.name))
        sources = [CaseSource(f"Case {number}", each, each) for number, each in enumerate(directories, start=1)]
    else:
        table = read_records(path, _COLUMNS, ("mvct", "planning"))
        _check_unrecognised_columns(table, path)
        sources = [_parse_case(path, line, cells, number) for number, (line, cells) in enumerate(table.records, 1)]
        if notes is not None:
            notes += table.describe_unrecognised_columns()
    if not 1 <= len(sources) <= MAX_CASES:
        raise IgrtError(
            f"{path} must contain 1 to {MAX_CASES} cases, got {len(sources)}. Add a row or a directory for each case."
        )
    name_counts = Counter(normalise_name(source.name) for source in sources)
    if duplicates := [name for name, count in name_counts.items() if count > 1]:
        raise IgrtError(f"{path} has two cases named {duplicates[0]}. Case names must be unique.")
    return sources


def resolve_table_path(table_path: Path, line: int, cell: str, column_name: str) -> Path:
    """Return the path in ``cell``, relative to the table. Both forward slashes and backslashes are accepted."""
    # macOS stores an accent in a file name as a separate character, and other systems distinguish the two forms.
    for name in (cell, unicodedata.normalize("NFC", cell), unicodedata.normalize("NFD", cell)):
        path = table_path.parent / name.replace("\\", "/")
        if cell and path.exists():
            return path
    raise IgrtError(
        f"Line {line} of {table_path}: the {column_name} path {cell!r} does not exist. Check the path."
        + get_encoding_advice(cell)
    )


def _check_unrecognised_columns(table: RecordTable, path: Path) -> None:
    """Reject a column whose heading, numbers or paths suggest a setting. Omitting it would change the study."""
    for heading, cells in table.unrecognised_columns.items():
        words = " ".join(split_words(heading))
        if re.fullmatch(_DESCRIPTION_PATTERN, words):
            continue
        has_values = any(re.fullmatch(r"\d+(\D{1,5}\d+)?|\S*[/\\]\S{2,}|\S+\.[a-z]{2,4}", cell) for cell in cells)
        if has_values or re.search(_SETTING_PATTERN, words):
            raise IgrtError(
                f"{path} has an unrecognised column, {heading!r}. Rename it to one of {', '.join(_COLUMNS)}. "
                "If the study does not need it, start its heading with 'Note'."
            )


def _parse_case(table_path: Path, line: int, cells: dict[str, str], number: int) -> CaseSource:
    paths = {
        name: resolve_table_path(table_path, line, cells[name], name)
        for name in ("mvct", "planning", "transform", "contours")
        if cells[name] or name in ("mvct", "planning")
    }
    first, last, days = (_parse_integer(table_path, line, cells[name]) for name in ("first", "last", "days"))
    try:
        range_text = "" if first is None and last is None else f"{1 if first is None else first} to {last or 100_000}"
        slices = parse_slices(cells["slices"] or range_text)
    except IgrtError as error:
        raise IgrtError(f"Line {line} of {table_path}: {error}") from None
    name = cells["case"] or f"Case {number}"
    return CaseSource(name, slices=slices, patient=normalise_name(cells["patient"]), days=days, **paths)


def _parse_integer(table_path: Path, line: int, cell: str) -> int | None:
    if cell.casefold() in ("", "-", "na", "n/a"):
        return None
    if (number := parse_number(cell)) is None or not number.is_integer():
        raise IgrtError(f"Line {line} of {table_path}: expected an integer, got {cell!r}.")
    return int(number)
