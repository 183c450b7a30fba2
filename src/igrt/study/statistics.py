"""The statistical analysis of a table of paired scores. See docs/methods.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from igrt.errors import IgrtError
from igrt.study import rank_tests

ALPHA = 0.05


@dataclass(frozen=True, eq=False)
class ScoreTable:
    conditions: list[str]
    scores: np.ndarray
    """``[block, condition]``; NaN is missing."""
    blocks: list[str]
    patients: list[str] | None = None
    """The patient of each block. If None, the blocks are treated as independent."""


def analyse(table: ScoreTable, control: str, falling: bool = False) -> dict[str, Any]:
    """Test every condition against the control.

    Args:
        table: The scores, from ``read_scores``. The paired tests exclude each block that has a missing score.
        control: One of ``table.conditions``.
        falling: The trend tests of Shirley and House expect the other conditions to decrease from ``control``, in the
            order of the table. By default, they expect an increase.

    Returns:
        A dictionary that can be written as JSON. ``effects`` has, for each condition, the paired t-test of the
        patients' mean differences, with Holm's correction. ``friedman``, ``nemenyi``, ``shirley`` and ``house`` have
        the rank tests. ``control``, ``blocks``, ``patients`` and ``missing`` describe the data that were used.

    Raises:
        IgrtError: ``control`` is not in the table, or there are fewer than two conditions or complete blocks.
    """
    if control not in table.conditions or len(table.conditions) < 2:
        raise IgrtError(f"control must be one of at least two conditions, got {control!r} and {table.conditions}.")
    others = [name for name in table.conditions if name != control]
    scores = table.scores[:, [table.conditions.index(name) for name in (control, *others)]]
    is_present = ~np.isnan(scores)
    is_complete = is_present.all(1)
    if is_complete.sum() < 2:
        raise IgrtError(
            f"The tests need at least 2 blocks with every condition, got {is_complete.sum()} of {len(is_complete)}."
        )
    paired = scores[is_complete]
    sign = -1 if falling else 1
    patients = None if table.patients is None else np.array(table.patients)[is_complete]
    statistic, p = rank_tests.run_friedman_test(paired)

    effects = [compute_effect(column - paired[:, 0], patients) for column in paired.T[1:]]

    def summarise_trend(statistics: Sequence[float]) -> dict[str, Any]:
        return {
            name: {"statistic": value, "critical": critical, "significant": significant}
            for name, value, (critical, significant) in zip(
                others, statistics, rank_tests.apply_step_down(statistics), strict=True
            )
        }

    return {
        "control": control,
        "blocks": int(is_complete.sum()),
        "patients": None if patients is None else len(set(patients)),
        "missing": [
            {"block": table.blocks[row], "condition": (control, *others)[column]}
            for row, column in np.argwhere(~is_present).tolist()
        ],
        "friedman": {"statistic": statistic, "p": p},
        "nemenyi": {
            name: {"z": z, "p": pair_p, "significant": max(p, pair_p) < ALPHA}
            for name, (z, pair_p) in zip(others, rank_tests.run_nemenyi_test(paired), strict=True)
        },
        "shirley": summarise_trend(
            rank_tests.run_shirley_test([sign * column[~np.isnan(column)] for column in scores.T])
        ),
        "house": summarise_trend(rank_tests.run_house_test(sign * paired)),
        "effects": dict(zip(others, _apply_holm_correction(effects), strict=True)),
    }


def compute_effect(differences: np.ndarray, patients: np.ndarray | None) -> dict[str, Any]:
    """Return the paired t-test and 95% interval of the patients' mean differences, or of the blocks' if None."""
    groups = np.arange(len(differences)) if patients is None else np.unique(patients, return_inverse=True)[1]
    means = np.sort((np.bincount(groups, differences) / np.bincount(groups)).round(12))  # independent of row order
    mean = float(means.mean())
    group_count = len(means)
    effect = {"mean_difference": mean, "median_difference": float(np.median(differences))}
    if group_count < 2:
        return effect | {"low": None, "high": None, "p": None}
    if np.ptp(means) == 0:  # t is undefined, so use the sign test
        return effect | {"low": None, "high": None, "p": 2.0 ** (1 - group_count) if mean else 1.0}
    result = stats.ttest_1samp(means, 0)
    low, high = result.confidence_interval(1 - ALPHA)
    return effect | {"low": float(low), "high": float(high), "p": float(result.pvalue)}


def _apply_holm_correction(effects: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Add ``p_holm`` and ``significant``, with Holm's correction for the number of conditions."""
    if effects[0]["p"] is None:
        return [effect | {"p_holm": None, "significant": False} for effect in effects]
    p = np.array([effect["p"] for effect in effects])
    order = np.argsort(p)
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return [
        effect | {"p_holm": value, "significant": value < ALPHA}
        for effect, value in zip(effects, adjusted.tolist(), strict=True)
    ]
