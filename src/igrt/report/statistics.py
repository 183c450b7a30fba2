"""The results of ``analyse``, formatted as text and table rows."""

from collections.abc import Mapping
from typing import Any

from igrt.report.tables import Row


def describe_patient_test(result: Mapping[str, Any]) -> str:
    if result["patients"] == 1:
        return "All scores are from one patient. Testing a difference requires at least two patients."
    units = (
        f"the mean differences of {result['patients']} patients"
        if result["patients"]
        else (f"{result['blocks']} blocks, each treated as a different patient")
    )
    return f"Paired t-test on {units}. * marks p < 0.05 after Holm's correction."


def describe_rank_tests(result: Mapping[str, Any]) -> str:
    friedman = result["friedman"]
    patient_count, block_count = result["patients"], result["blocks"]
    text = f"The paper's tests treat all {block_count} blocks as independent"
    if patient_count and patient_count < block_count:
        text += ". Blocks of one patient are correlated, so these tests overstate the evidence"
    return f"{text}. Friedman's test: Q = {friedman['statistic']:.2f}, p {_format_p_value(friedman['p'])}."


def describe_missing_scores(result: Mapping[str, Any]) -> list[str]:
    if not result["missing"]:
        return []
    names = "; ".join(f"{entry['condition']} of {entry['block']}" for entry in result["missing"])
    return [f"Missing scores: {len(result['missing'])}. The paired tests exclude their blocks: {names}."]


def format_patient_rows(result: Mapping[str, Any]) -> list[Row]:
    rows = []
    for name, effect in result["effects"].items():
        low, high, p = effect["low"], effect["high"], effect["p_holm"]
        mark = " *" if effect["significant"] else ""
        rows.append(
            {
                f"Against {result['control']}": name,
                "Mean difference": _format_signed(effect["mean_difference"]),
                "95% interval": "undefined" if low is None else f"{_format_signed(low)} to {_format_signed(high)}",
                "p": "undefined" if p is None else _format_p_value(p).removeprefix("= ") + mark,
            }
        )
    return rows


def format_rank_rows(result: Mapping[str, Any], include_trends: bool = True) -> list[Row]:
    """Return the rank tests as rows. They have no significance marks, which are reserved for the test by patient."""
    rows = []
    for name, pair in result["nemenyi"].items():
        row = {
            f"Against {result['control']}": name,
            "Nemenyi z": f"{pair['z']:.2f}",
            "Nemenyi p": _format_p_value(pair["p"]).removeprefix("= "),
        }
        if include_trends:
            for test in ("shirley", "house"):
                level = result[test][name]
                outcome = "trend" if level["significant"] else "no trend"
                row[test.capitalize()] = f"{level['statistic']:.2f} ({outcome})"
        rows.append(row)
    return rows


def _format_signed(value: float) -> str:
    return format(value, "+.0f" if abs(value) >= 100 else "+.3g")


def _format_p_value(value: float) -> str:
    return "< 0.0001" if value < 1e-4 else f"= {value:.2g}"
