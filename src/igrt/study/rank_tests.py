"""Rank tests of several conditions against a control. Arrays are ``[block, condition]``, with the control first."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize, special, stats

# Williams' one-sided 5% points for the first, second ... level, and a bound for all later ones.
_CRITICAL_VALUES = (1.645, 1.716, 1.739, 1.750, 1.756, 1.760, 1.7625, 1.765, 1.78)


def run_friedman_test(scores: np.ndarray) -> tuple[float, float]:
    """Return the tie-corrected statistic and the p-value. Unlike SciPy's test, it accepts two conditions."""
    centred = stats.rankdata(scores, axis=1) - (scores.shape[1] + 1) / 2
    statistic = (scores.shape[1] - 1) * np.square(centred.sum(0)).sum() / (np.square(centred).sum() or 1)
    return float(statistic), float(stats.chi2.sf(statistic, scores.shape[1] - 1))


def run_nemenyi_test(scores: np.ndarray) -> list[tuple[float, float]]:
    """Return z and the two-sided family-wise p-value of each condition against the control.

    The comparisons have the control in common, so their correlation is 0.5.
    """
    block_count, condition_count = scores.shape
    rank_sums = stats.rankdata(scores, axis=1).sum(0)
    z = (rank_sums[1:] - rank_sums[0]) / np.sqrt(block_count * condition_count * (condition_count + 1) / 6)
    nodes, weights = special.roots_hermitenorm(200)
    bounds = np.abs(z)[:, None] * np.sqrt(2)
    tail_probability = np.minimum(special.ndtr(nodes - bounds) + special.ndtr(-nodes - bounds), 1 - 1e-16)
    p = -np.expm1((condition_count - 1) * np.log1p(-tail_probability)) @ weights / weights.sum()
    return list(zip(z.tolist(), p.clip(0, 1).tolist(), strict=True))


def run_shirley_test(groups: Sequence[np.ndarray]) -> list[float]:
    """Return Shirley's statistic for each level. The groups are independent, and expected to increase in order."""
    statistics = []
    for level in range(1, len(groups)):
        sizes = np.array([len(group) for group in groups[: level + 1]])
        ranks = stats.rankdata(np.concatenate(groups[: level + 1]))
        rank_sums = np.add.reduceat(ranks, sizes.cumsum() - sizes)
        pooled = (rank_sums[:0:-1].cumsum() / sizes[:0:-1].cumsum()).max()
        standard_error = np.sqrt(
            ranks.var(ddof=1) * (1 / sizes[-1] + 1 / sizes[0])
        )  # the sample variance accounts for ties
        statistics.append(float((pooled - rank_sums[0] / sizes[0]) / (standard_error or 1)))
    return statistics


def run_house_test(scores: np.ndarray) -> list[float]:
    """Return House's statistics, the paired form of Shirley's. As in PMCMRplus, the scores are ranked only once.

    Each level uses the variance for its number of conditions.
    """
    means = stats.rankdata(scores, axis=1).mean(0)
    counts = np.arange(2, len(means) + 1)
    isotonic_means = optimize.isotonic_regression(means[1:]).x
    return ((isotonic_means - means[0]) / np.sqrt(counts * (counts + 1) / 6 / len(scores))).tolist()


def apply_step_down(statistics: Sequence[float]) -> list[tuple[float, bool]]:
    """Return each level's critical value and significance. A level is significant only if all higher levels are."""
    critical = [_CRITICAL_VALUES[min(level, len(_CRITICAL_VALUES) - 1)] for level in range(len(statistics))]
    is_significant = np.logical_and.accumulate(np.greater(statistics, critical)[::-1])[::-1]
    return list(zip(critical, is_significant.tolist(), strict=True))
