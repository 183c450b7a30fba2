"""The levels at which a change calls for a review of the plan, and a user's table of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from igrt.core.contour_stack import Shape
from igrt.core.organs import get_match_key, get_standard_name
from igrt.dose.metrics import Metric
from igrt.errors import IgrtError
from igrt.io.tables import parse_number, read_records

VOLUME, SKIN_LOSS = "Volume", "Loss"
_MAX_LIMIT_GY = 200
TARGETS, SKIN = "Targets", "Skin"
_COLUMNS = {
    "structure": r"(structure|organ|roi|oar)s?( name)?|name",
    "metric": r"(dose )?(metric|measure|parameter|quantity|index)s?",
    "condition": r"(flag )?(condition|when|direction|comparison|operator)",
    "limit": r"(action )?(limit|level|threshold|value|tolerance)s?( (gy|cgy|mm|cc))?",
    "unit": r"units?",
    "source": r"source|reference|citation",
}
_CONDITIONS = {
    "above": r"above|over|exceeds?|(more|greater) than|max(imum)?|>=?|≥",
    "below": r"below|under|less than|min(imum)?|<=?|≤",
    "increase": r"increases?|rises?|\+",
    "decrease": r"decreases?|falls?|drops?|loss|[-\N{MINUS SIGN}]",
}


@dataclass(frozen=True)
class ActionLevel:
    structure: str
    """A structure, a paired organ without a side, ``TARGETS`` or ``SKIN``."""
    metric: Metric | str
    """A dose metric, ``VOLUME`` or ``SKIN_LOSS``."""
    condition: str
    """``above`` or ``below`` the limit, or an ``increase`` or ``decrease`` from the plan. ``off`` never applies."""
    limit: float = 0
    unit: str = ""
    source: str = "your table"

    @property
    def is_upper(self) -> bool:
        return self.condition in ("above", "increase")

    def describe_rule(self) -> str:
        amount = f"{self.limit:g} {self.unit}".replace(" %", "%")
        return f"{self.condition} {amount}" if self.condition in ("above", "below") else f"{self.condition} of {amount}"

    def compute_threshold(self, planned: float) -> float:
        if self.condition in ("above", "below"):
            return self.limit
        is_relative = self.unit == "%" and get_unit(self.metric) != "%"
        return planned + (1 if self.is_upper else -1) * self.limit * (planned / 100 if is_relative else 1)

    def applies_to(self, name: str, is_target_volume: bool = False) -> bool:
        keys = {get_match_key(self.structure + side) for side in ("", "_L", "_R")}
        return get_match_key(name) in keys or (is_target_volume and self.structure == TARGETS)


DEFAULT_LEVELS = (
    ActionLevel("Parotid", Metric("mean"), "increase", 3, "Gy", "Brouwer et al., Radiother Oncol 120:36 (2016)"),
    ActionLevel(
        "Parotid",
        VOLUME,
        "decrease",
        26,
        "%",
        "the mean loss over a course in Brouwer et al., Radiother Oncol 115:285 (2015)",
    ),
    ActionLevel("SpinalCord", Metric("dose_at_cc", 0.03), "above", 45, "Gy", "NRG-HN001"),
    ActionLevel("Brainstem", Metric("dose_at_cc", 0.03), "above", 54, "Gy", "NRG-HN001"),
    ActionLevel(TARGETS, Metric("dose_at_percent", 95), "decrease", 5, "%", "the 5% accuracy of ICRU Report 24"),
    ActionLevel(SKIN, SKIN_LOSS, "above", 15, "mm", "Weppler et al., J Appl Clin Med Phys 19(6):26 (2018)"),
)


def get_metric_name(metric: Metric | str) -> str:
    return metric if isinstance(metric, str) else metric.name


def get_unit(metric: Metric | str) -> str:
    return {VOLUME: "cc", SKIN_LOSS: "mm"}[metric] if isinstance(metric, str) else metric.unit


def is_target(shape: Shape) -> bool:
    """Return whether ``shape`` is a target volume, and not a helper for optimisation."""
    is_named_target = re.match(r"(?i)[pcgi]tv", shape.name) or shape.roi_type in ("PTV", "CTV", "GTV")
    return bool(is_named_target) and not re.search(r"(?i)^[xz_]|opt|ring|wall|shell", shape.name)


def select_levels(name: str, is_target_volume: bool, user_levels: Sequence[ActionLevel]) -> list[ActionLevel]:
    """Return the levels of one structure. A user's level replaces the default for the same metric."""
    own, defaults = (
        [level for level in levels if level.applies_to(name, is_target_volume)]
        for levels in (user_levels, DEFAULT_LEVELS)
    )
    levels = [level for level in defaults if level.metric not in {each.metric for each in own}] + own
    return [level for level in levels if level.condition != "off"]


def get_main_metric(name: str, is_target_volume: bool) -> Metric:
    """Return the dose metric of the structure's default level, or else the mean."""
    metrics = (level.metric for level in select_levels(name, is_target_volume, ()))
    return next((metric for metric in metrics if isinstance(metric, Metric)), Metric("mean"))


def read_action_levels(path: Path) -> list[ActionLevel]:
    table = read_records(path, _COLUMNS, ("structure", "metric", "limit"))
    levels = []
    for line_number, record in table.records:
        try:
            levels.append(_parse_level(record))
        except IgrtError as error:
            raise IgrtError(f"{path}, line {line_number}: {error}") from None
    if not levels:
        raise IgrtError(f"{path} has no action level below its headings.")
    return levels


def _parse_level(record: dict[str, str]) -> ActionLevel:
    structure, metric = _parse_structure(record["structure"]), _parse_metric(record["metric"])
    level = ActionLevel(
        SKIN if metric == SKIN_LOSS else structure, metric, "off", source=record["source"] or "your table"
    )
    text = " ".join(filter(None, (record["condition"], record["limit"], record["unit"]))).casefold()
    if re.match(r"(off|none|ignore)\b", text) or record["limit"].casefold() in ("off", "none"):
        return level
    match = re.fullmatch(r"(\D*?)\s*(?:of|by)?\s*(\d[\d.,]*)\s*(c?gy|%|mm|cc|cm3|cm³|)(?: \3)?", text)
    if not match or (limit := parse_number(match[2])) is None:
        raise IgrtError(f"the limit must be like 45 Gy, increase 3 Gy, decrease 5% or off, got {text!r}.")
    words = match[1].split()
    condition = next((name for name, pattern in _CONDITIONS.items() if re.fullmatch(pattern, " ".join(words))), None)
    if words and condition is None:
        raise IgrtError(f"the condition must be above, below, increase or decrease, got {match[1]!r}.")
    unit = {"cgy": "Gy", "gy": "Gy", "cm3": "cc", "cm³": "cc", "": get_unit(metric)}.get(match[3], match[3])
    if metric == VOLUME and condition not in ("above", "below"):
        condition, unit = condition or "decrease", unit if match[3] else "%"
    condition = condition or ("below" if _is_coverage(structure, metric) else "above")
    if unit != get_unit(metric) and (unit != "%" or condition in ("above", "below") or metric == SKIN_LOSS):
        raise IgrtError(
            f"the limit of {get_metric_name(metric)} must be in {get_unit(metric)}, or a change in %, got {text!r}."
        )
    if not match[3] and unit == "%" and 0 < limit < 1:
        raise IgrtError(f"{text!r} may be a ratio or a percentage. Add the % sign.")
    limit /= 100 if match[3] == "cgy" else 1
    if unit == "Gy" and limit > _MAX_LIMIT_GY:
        raise IgrtError(f"{limit:g} Gy is implausible. Write the unit after a value in cGy.")
    return replace(level, condition=condition, limit=limit, unit=unit)


def _parse_structure(text: str) -> str:
    if re.fullmatch(r"(?i)(all )?targets?", text):
        return TARGETS
    standard_name = get_standard_name(text) or get_standard_name(f"{text.removesuffix('s')}_L") or text
    return standard_name if get_standard_name(text) or standard_name == text else standard_name.removesuffix("_L")


def _parse_metric(text: str) -> Metric | str:
    if re.fullmatch(r"(?i)vol(ume)?([ _](loss|change))?", text):
        return VOLUME
    return SKIN_LOSS if re.fullmatch(r"(?i)(skin[ _]?)?loss|skin", text) else Metric.parse_name(text)


def _is_coverage(structure: str, metric: Metric | str) -> bool:
    """Return whether a limit without a condition is a lower one."""
    is_target_name = structure == TARGETS or re.match(r"(?i)[pcgi]tv", structure)
    is_minimum = isinstance(metric, Metric) and (
        metric.kind == "min" or (metric.kind == "dose_at_percent" and metric.value > 50)
    )
    if (
        is_target_name
        and not is_minimum
        and isinstance(metric, Metric)
        and metric.kind not in ("max", "dose_at_cc", "dose_at_percent")
    ):
        raise IgrtError(f"say whether {metric.name} of {structure} is flagged above or below its limit.")
    return is_minimum
