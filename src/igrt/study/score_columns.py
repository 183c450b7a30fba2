"""Classification of the columns of a score table as conditions or labels."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from igrt.core.organs import normalise_name
from igrt.errors import IgrtError
from igrt.io.table_rows import split_words
from igrt.io.tables import parse_number

_PATIENT_PATTERN = (
    r"((patient|subject|case|participant)s?|pat|pt|patiënt|paciente|paziente|patienten) ?"
    r"(id|no|nr|num|number|nummer|name|code)?|mrn|pid"
)
_LABEL_PATTERN = (
    rf"{_PATIENT_PATTERN}|(block|observer|reader|rater|structure|gland|side|seed|row|slice|index|) ?(id|no|nr)?|"
    r".+ (id|uid|nr|number|date)|unnamed \d+|(diff|difference|delta|\N{GREEK SMALL LETTER DELTA})( .*)?"
)
_COVARIATE_PATTERN = (
    r"(fraction|fraktion|fx|session|visit|day|week|month|year|date|time ?point|scan|series|study|image|repeat|"
    r"repetition|replicate|run|trial|round|fold|order|sample|group|cohort|arm|site|centre|center|organ|roi|"
    r"laterality|age|sex|gender|weight|height|bmi|stage)s?( (index|num|years|kg|cm))?|.+ no"
)
_STATISTIC_PATTERN = r"mean|average|avg|median|total|sum|sd|std( ?dev)?|stdev|min|max|range|change|ratio|p( value)?"
_MISSING_PATTERN = re.compile(r"|n/?a|n\.a\.?|nan|null|none|missing|undefined|[-.?\N{EN DASH}\N{EM DASH}]+|#[\w/!?. ]+")
_DATE_OR_TIME_PATTERN = re.compile(r"\d+([-/]\d+|[.:]\d+\.\d+|:\d+).*")
_NUMBER_LIKE_PATTERN = re.compile(r"\W*\d[\d\W]*(e\W?\d+)?", re.IGNORECASE)
_MAX_SCALE_RATIO = 10


def normalise_text(text: str) -> str:
    return " ".join(normalise_name(text).replace("_", " ").split())


def is_missing(cell: str) -> bool:
    return _MISSING_PATTERN.fullmatch(cell.casefold()) is not None


def parse_score(cell: str) -> float | None:
    """Return the number in ``cell``, with a percentage as a ratio, or None."""
    number = parse_number(cell.removesuffix("%"))
    return number / 100 if number is not None and cell.endswith("%") else number


def is_patient_heading(heading: str) -> bool:
    return _matches_heading(_PATIENT_PATTERN, heading)


def is_score_column(heading: str, cells: Sequence[str], control_cells: Sequence[str]) -> bool:
    """Return whether a column contains mostly numbers, and is not known to identify or describe the rows."""
    if _matches_heading(_LABEL_PATTERN, heading) or re.fullmatch(r".*[a-z](ID|Id)|.*#", heading):
        return False
    filled = [cell for cell in cells if not is_missing(cell)]
    numbers = [cell for cell in filled if _NUMBER_LIKE_PATTERN.fullmatch(cell)]
    if 2 * sum(not _DATE_OR_TIME_PATTERN.fullmatch(cell) for cell in numbers) < max(len(filled), 1):
        return False
    if _matches_heading(_COVARIATE_PATTERN, heading):
        # "Scan" or "Repeat" can also name a condition. If the values resemble scores, check_score_column asks.
        values, control_values = _parse_column(cells), _parse_column(control_cells)
        return not _is_mostly_integer(cells) and _has_overlap(values, control_values)
    return True


def check_score_column(heading: str, cells: Sequence[str], control_cells: Sequence[str], path: Path) -> None:
    """Raise an error if a numeric column may be an identifier, a covariate or a summary of the other columns."""
    values, control_values = _parse_column(cells), _parse_column(control_cells)
    if not len(values) or not len(control_values):
        return
    if _matches_heading(f"{_COVARIATE_PATTERN}|{_STATISTIC_PATTERN}", heading):
        reason = "its heading usually describes or summarises the rows"
    elif _has_only_integers(cells) and 2 * np.count_nonzero(control_values % 1) > len(control_values):
        reason = "it contains only integers, unlike the control"
    elif _has_only_integers(cells) and _is_counter(values) and not _is_counter(control_values):
        reason = "it counts the rows"
    elif 0 < np.median(control_values) <= control_values.max() <= 1 and values.min() > _MAX_SCALE_RATIO:
        reason = "its scale differs from the control's"
    else:
        return
    raise IgrtError(
        f"Column {heading!r} of {path} may not be a condition: {reason}. To exclude it, add ' ID' to its heading. "
        "To test it, specify each condition by name."
    )


def _matches_heading(pattern: str, heading: str) -> bool:
    return re.fullmatch(pattern, " ".join(split_words(heading))) is not None


def _parse_column(cells: Sequence[str]) -> np.ndarray:
    return np.array([score for score in map(parse_score, cells) if score is not None])


def _has_only_integers(cells: Sequence[str]) -> bool:
    """Return True for identifiers such as "2" or "2.0", but False for a column of Dice scores of "1.0"."""
    values = _parse_column(cells)
    return not (values % 1).any() and (values.max() > 1 or all(cell.isdecimal() or is_missing(cell) for cell in cells))


def _is_mostly_integer(cells: Sequence[str]) -> bool:
    values = _parse_column(cells)
    return bool(2 * np.count_nonzero(values % 1) < len(values))


def _has_overlap(first: np.ndarray, second: np.ndarray) -> bool:
    return bool(len(first) and len(second) and first.min() <= second.max() and second.min() <= first.max())


def _is_counter(values: np.ndarray) -> bool:
    """Return whether at least six ``values`` follow 1, 2, 3, ... or a repeated 1, 2, 3. Ratings seldom do."""
    if len(values) < 6 or values[0] not in (0, 1):
        return False
    period = len(np.unique(values))
    return period > 1 and np.array_equal(values - values[0], np.arange(len(values)) % period)
