"""Which structures and metrics a course follows, and their flags."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from igrt.core.contour_stack import Shape
from igrt.core.organs import get_match_key, get_standard_name
from igrt.dose.action_levels import SKIN, SKIN_LOSS, VOLUME, ActionLevel, is_target, select_levels
from igrt.dose.metrics import Metric
from igrt.errors import IgrtError
from igrt.pipelines.course.flags import Flag
from igrt.pipelines.course.fraction import Fraction


@dataclass(frozen=True, eq=False)
class Review:
    shapes: list[Shape]
    """The structures whose dose is followed."""
    levels: dict[str, list[ActionLevel]]

    @classmethod
    def from_plan(cls, shapes: Sequence[Shape], names: Sequence[str], user_levels: Sequence[ActionLevel]) -> "Review":
        """Follow the structures that have an action level, and those in ``names``."""
        for level in user_levels:
            is_matched = any(level.applies_to(shape.name, is_target(shape)) for shape in shapes)
            if not is_matched and level.structure != SKIN and level.condition != "off":
                choices = ", ".join(shape.name for shape in shapes)
                raise IgrtError(
                    f"The action levels name {level.structure}, which the plan lacks. Choose from: {choices}."
                )
        followed, levels = [], {}
        standard_names = [get_standard_name(shape.name) for shape in shapes]
        for shape, standard_name in zip(shapes, standard_names, strict=True):
            name = standard_name if standard_name and standard_names.count(standard_name) == 1 else shape.name
            own = [each for each in select_levels(name, is_target(shape), user_levels) if each.metric != SKIN_LOSS]
            if (own or get_match_key(name) in map(get_match_key, names)) and name not in levels:
                followed.append(replace(shape, name=name))
                levels[name] = own
        skin_levels = [level for level in select_levels(SKIN, False, user_levels) if level.metric == SKIN_LOSS]
        return cls(followed, levels | {SKIN: levels.get(SKIN, []) + skin_levels})

    @property
    def metrics(self) -> dict[str, list[Metric]]:
        return {
            name: list(
                dict.fromkeys([Metric("mean"), *(each.metric for each in levels if isinstance(each.metric, Metric))])
            )
            for name, levels in self.levels.items()
        }

    def create_flags(self, fractions: Sequence[Fraction]) -> list[Flag]:
        flags = []
        for name, levels in self.levels.items():
            for level in levels:
                pairs = {each.number: pair for each in fractions if (pair := _get_values(each, name, level.metric))}
                planned = next((planned for planned, _ in pairs.values()), None)
                flags.append(Flag(name, level, planned, list(pairs), [value for _, value in pairs.values()]))
        return flags


def _get_values(fraction: Fraction, name: str, metric: Metric | str) -> tuple[float, float] | None:
    """Return the planned value and this fraction's, if both were measured."""
    if metric == SKIN_LOSS:
        loss_mm = fraction.quality.skin_loss_mm if fraction.quality else None
        return None if loss_mm is None else (0, loss_mm)
    if metric == VOLUME:
        for point in fraction.points:
            if get_match_key(point.score.structure) == get_match_key(name) and not point.exclusion:
                scale = 100 / point.coverage_percent  # to the whole structure, since scans differ in length
                return scale * point.score.reference_cc, scale * point.score.test_cc
    for each in fraction.dose_points:
        if (each.structure, each.metric) == (name, metric) and each.planned is not None and each.projected is not None:
            return each.planned, each.projected
    return None
