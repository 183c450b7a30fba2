"""The progress callback of long-running functions."""

from collections.abc import Callable

type Progress = Callable[[float, str], None]
"""Called with the fraction done and the current step. It cancels by raising ``igrt.errors.Cancelled``."""


def ignore_progress(fraction: float, step: str) -> None:
    """Report nothing."""


def scale_progress(progress: Progress, start: float, end: float) -> Progress:
    """Return a callback that maps a step's progress from 0 to 1 onto ``start`` to ``end`` of ``progress``."""
    return lambda fraction, step: progress(start + (end - start) * fraction, step)
