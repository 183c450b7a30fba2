"""Which fraction each scan belongs to, and how the scans stand in for the fractions without one."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np

_SAME_FRACTION = timedelta(hours=4)
PROJECTION_FRACTION_COUNT = 3


def number_fractions(dates: Sequence[str], fraction_count: int | None) -> list[int]:
    """Return the fraction number of each scan, in date order. The first is 1, and each weekday adds one.

    A scan that was repeated has the number of the scan before it. Numbers stay within ``fraction_count`` if they can,
    since a holiday looks like an unscanned fraction.
    """
    try:
        times = [datetime.fromisoformat(date) for date in dates]
    except ValueError:  # anonymised exports may have no dates
        return list(range(1, len(dates) + 1))
    steps = [
        0 if later - earlier < _SAME_FRACTION else max(int(np.busday_count(earlier.date(), later.date())), 1)
        for earlier, later in pairwise(times)
    ]
    if steps and not any(steps) and len(set(times)) == 1:  # anonymisation has made the dates equal
        steps = [1] * len(steps)
    numbers, ranks = np.cumsum([1, *steps]), np.cumsum([1, *np.sign(steps).astype(int)])
    if fraction_count is not None:
        numbers = np.minimum(numbers, max(fraction_count, ranks[-1]) - (ranks[-1] - ranks))
    return numbers.tolist()


def compute_weights(numbers: Sequence[int], fraction_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each scan's weight in the dose up to the last of the ascending ``numbers``, and in the whole course.

    An unscanned fraction is interpolated between its neighbours. The rest of the course is like the last fractions.
    """
    fractions = np.arange(1, numbers[-1] + 1)
    delivered = np.array([np.interp(fractions, numbers, row).sum() for row in np.eye(len(numbers))])
    is_recent = np.array(numbers) > numbers[-1] - PROJECTION_FRACTION_COUNT
    remaining = is_recent / is_recent.sum() * (fraction_count - numbers[-1])
    return delivered / fraction_count, (delivered + remaining) / fraction_count
