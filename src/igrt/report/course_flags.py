"""The answer of a course report: which action levels are crossed, and since when."""

from collections.abc import Sequence

from igrt.core.dose import DOSE_CLOUD_NOTE
from igrt.dose.action_levels import get_metric_name, get_unit
from igrt.dose.metrics import Metric
from igrt.pipelines.course import Course
from igrt.pipelines.course.flags import Flag
from igrt.report.page import Section


def describe_verdict(course: Course) -> str:
    raised = [f"{flag.structure} {get_metric_name(flag.level.metric)}" for flag in course.flags if flag.is_raised]
    if raised:
        return f"Review the plan: {', '.join(raised)}."
    unmeasured_count = sum(not flag.values for flag in course.flags)
    if course.dose is None:
        return "No action level of the anatomy is crossed. The dose was not evaluated."
    return "No action level is crossed" + (
        f", but {unmeasured_count} could not be measured." if unmeasured_count else "."
    )


def create_flag_section(course: Course) -> Section:
    flags = sorted(_list_shown_flags(course), key=lambda flag: not flag.is_raised)
    last_number = max((fraction.number for fraction in course.fractions if fraction.points), default=0)
    text = f"After fraction {last_number}."
    if (dose := course.dose) is not None:
        count = f"of {dose.fraction_count}" if dose.is_count_known else "(the number of fractions is unknown)"
        text = f"After fraction {last_number} {count}. Doses are projected to the end of the course. {DOSE_CLOUD_NOTE}"
    text += " Automatic contours and deformations need review."
    rows = [
        {
            "Structure": flag.structure,
            "Measure": get_metric_name(flag.level.metric),
            "Plan": _format_value(flag, flag.planned),
            "Now": _format_value(flag, flag.values[-1] if flag.values else None),
            "Action level": flag.level.describe_rule(),
            "Status": _describe_status(flag, last_number),
        }
        for flag in flags
    ]
    return Section(
        describe_verdict(course), text, rows=rows, highlighted_rows=range(sum(flag.is_raised for flag in flags))
    )


def create_level_section(course: Course) -> Section:
    levels = dict.fromkeys(flag.level for flag in _list_shown_flags(course))
    rows = [
        {
            "Structure": each.structure,
            "Measure": get_metric_name(each.metric),
            "Level": each.describe_rule(),
            "Source": each.source,
        }
        for each in levels
    ]
    return Section("Action levels", "Your clinic's own levels replace these through a table.", rows=rows)


def list_flag_records(flags: Sequence[Flag]) -> list[dict[str, object]]:
    return [
        {
            "structure": flag.structure,
            "metric": get_metric_name(flag.level.metric),
            "unit": get_unit(flag.level.metric),
            "planned": flag.planned,
            "value": flag.values[-1] if flag.values else None,
            "threshold": flag.threshold,
            "action_level": flag.level.describe_rule(),
            "flagged": flag.is_raised,
            "crossed_at_fraction": flag.crossing_number,
            "source": flag.level.source,
        }
        for flag in flags
    ]


def _list_shown_flags(course: Course) -> list[Flag]:
    return [flag for flag in course.flags if course.dose or not isinstance(flag.level.metric, Metric)]


def _format_value(flag: Flag, value: float | None) -> str:
    return "" if value is None else f"{value:.1f} {get_unit(flag.level.metric)}".replace("cc", "cm³")


def _describe_status(flag: Flag, last_number: int) -> str:
    if not flag.values:
        return "not measured"
    status = "within the level"
    if flag.is_raised:
        status = f"crossed at fraction {flag.crossing_number}"
    elif flag.is_beyond_in_plan:
        status = "beyond the level in the plan too"
    elif flag.crossing_number is not None:
        status = f"within the level now; crossed at fraction {flag.crossing_number}"
    return status + (
        f"; last measured at fraction {flag.fraction_numbers[-1]}" if flag.fraction_numbers[-1] < last_number else ""
    )
