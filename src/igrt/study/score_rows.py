"""Detection of summaries at the end of a score table whose labels are absent, abbreviated or in another language."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from igrt.errors import IgrtError
from igrt.io.table_rows import Row, is_summary_abbreviation
from igrt.study.score_columns import parse_score

_MIN_DATA_ROWS = 2


def drop_trailing_summaries(rows: list[Row], score_indices: Sequence[int], path: Path) -> list[Row]:
    """Return ``rows`` without the last ones that have unusual labels and contain statistics of the rows above.

    Raises:
        IgrtError: A row may be either a summary or data.
    """
    label_count = score_indices[0]
    reference_count = max(len(rows) // 2, _MIN_DATA_ROWS)
    usual_formats = {_get_label_format(cells[:label_count]) for _, cells in rows[:reference_count]}
    usual_labels = {cell for _, cells in rows[:reference_count] for cell in cells[:label_count]}
    usual_decimals = max(_count_decimals(cells, score_indices) for _, cells in rows[:reference_count])

    def has_abbreviation(cells: list[str]) -> bool:
        return any(is_summary_abbreviation(cell) and cell not in usual_labels for cell in cells[:label_count])

    def has_unusual_label(cells: list[str]) -> bool:
        return has_abbreviation(cells) or _get_label_format(cells[:label_count]) not in usual_formats

    end = len(rows)
    while end > reference_count and (
        has_unusual_label(rows[end - 1][1]) or _count_decimals(rows[end - 1][1], score_indices) > usual_decimals
    ):
        end -= 1
    data_rows = rows[:end]
    if end == len(rows):
        return rows
    scores = np.array([[parse_score(cells[index]) for index in score_indices] for _, cells in rows], float)
    for row_index in range(end, len(rows)):
        line, cells = rows[row_index]
        previous = scores[: len(data_rows)]
        tolerance = 0.51 * 10.0 ** -_count_decimals(cells, score_indices)
        is_statistic = _matches_statistic(scores[row_index], previous, tolerance, has_abbreviation(cells))
        if is_statistic and has_unusual_label(cells):
            continue
        is_unlabelled = has_unusual_label(cells) and not any(cells[:label_count])
        is_outlier = has_abbreviation(cells) and _is_outside_range(scores[row_index], previous)
        if is_statistic or is_unlabelled or is_outlier or len(data_rows) < row_index:
            raise IgrtError(
                f"Line {line} of {path} may be a summary of the rows above it. If so, delete it or label it 'Summary'. "
                "If it contains scores, label it like the other rows and move it to the top."
            )
        data_rows.append(rows[row_index])
    return data_rows


def _get_label_format(labels: list[str]) -> tuple[tuple[bool, bool], ...]:
    """Return whether each label is filled, and whether it contains a digit."""
    return tuple((bool(label), any(map(str.isdigit, label))) for label in labels)


def _count_decimals(cells: list[str], score_indices: Sequence[int]) -> int:
    """Return the largest number of decimal places of the scores, as ratios."""
    counts = []
    for index in score_indices:
        match = re.search(r"[.,](\d+)", cells[index])
        counts.append((len(match[1]) if match else 0) + (2 if cells[index].endswith("%") else 0))
    return max(counts)


def _matches_statistic(row: np.ndarray, previous: np.ndarray, tolerance: float, include_extremes: bool) -> bool:
    """Return whether one statistic of ``previous`` equals ``row`` in every column where ``row`` has a number."""
    matches = []
    for value, column in zip(row, previous.T, strict=True):
        column = column[~np.isnan(column)]
        if np.isnan(value) or len(column) < _MIN_DATA_ROWS:
            continue
        sd = column.std(ddof=1)
        statistics = [column.mean(), column.sum(), sd, column.std(), sd**2, sd / np.sqrt(len(column))]
        if include_extremes:
            statistics += [column.min(), column.max(), len(column)]
        matches.append(np.abs(np.array(statistics) - value) <= tolerance)
    return bool(matches) and bool(np.all(matches, axis=0).any())


def _is_outside_range(row: np.ndarray, previous: np.ndarray) -> bool:
    """Return whether every score is less than half, or more than twice, each of the ``previous`` scores."""
    return bool(np.all(row < np.fmin.reduce(previous) / 2) or np.all(row > 2 * np.fmax.reduce(previous)))
