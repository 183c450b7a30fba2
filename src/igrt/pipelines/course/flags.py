"""Comparing a course with its action levels."""

from collections.abc import Sequence
from dataclasses import dataclass

from igrt.dose.action_levels import ActionLevel

_NEGLIGIBLE_RATIO = 0.01


@dataclass(frozen=True)
class Flag:
    """One action level of one structure, and its values in the fractions that could be measured."""

    structure: str
    level: ActionLevel
    planned: float | None
    fraction_numbers: Sequence[int]
    values: Sequence[float]
    """For a dose, the projection to the end of the course."""

    @property
    def threshold(self) -> float | None:
        return None if self.planned is None else self.level.compute_threshold(self.planned)

    @property
    def is_beyond_in_plan(self) -> bool:
        if self.planned is None or self.threshold is None:
            return False
        return self.planned > self.threshold if self.level.is_upper else self.planned < self.threshold

    @property
    def is_raised(self) -> bool:
        return any(self._list_crossings()[-1:])

    @property
    def crossing_number(self) -> int | None:
        """The fraction since which the level has been crossed or, if it no longer is, the first in which it was."""
        crossings = self._list_crossings()
        if not any(crossings):
            return None
        if not self.is_raised:
            return self.fraction_numbers[crossings.index(True)]
        return self.fraction_numbers[max((index + 1 for index, each in enumerate(crossings) if not each), default=0)]

    def _list_crossings(self) -> list[bool]:
        """A plan that was accepted beyond the level is flagged only when it gets worse."""
        if self.planned is None or (threshold := self.threshold) is None:
            return []
        sign = 1 if self.level.is_upper else -1
        if self.is_beyond_in_plan:
            threshold = self.planned * (1 + sign * _NEGLIGIBLE_RATIO)
        return [sign * (value - threshold) > 0 for value in self.values]
