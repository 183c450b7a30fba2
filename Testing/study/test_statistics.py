import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from igrt.study.rank_tests import apply_step_down, run_friedman_test, run_nemenyi_test
from igrt.study.statistics import ScoreTable, analyse, compute_effect

SACHS = np.transpose([
    [3.88, 5.64, 5.76, 4.25, 5.91, 4.33], [30.58, 30.14, 16.92, 23.19, 26.74, 10.91],
    [25.24, 33.52, 25.45, 18.85, 20.45, 26.67], [4.44, 7.94, 4.04, 4.40, 4.23, 4.36],
    [29.41, 30.72, 32.92, 28.23, 23.35, 12.00], [38.87, 33.12, 39.15, 28.06, 38.23, 26.65],
])  # fmt: skip
SHIRLEY = np.array([
    [2.4, 3, 3, 2.2, 2.2, 2.2, 2.2, 2.8, 2, 3], [2.8, 2.2, 3.8, 9.4, 8.4, 3, 3.2, 4.4, 3.2, 7.4],
    [9.8, 3.2, 5.8, 7.8, 2.6, 2.2, 6.2, 9.4, 7.8, 3.4], [7, 9.8, 9.4, 8.8, 8.8, 3.4, 9, 8.4, 2.4, 7.8],
])  # fmt: skip
FOUR_PATIENTS = np.repeat(range(4), 14)


def analyse_scores(scores, patients=None, **options):
    return analyse(ScoreTable(list("ABCDEF")[: scores.shape[1]], scores, ["b"] * len(scores), patients), "A", **options)


def get_values(result, test_name, key):
    return [comparison[key] for comparison in result[test_name].values()]


def test_friedman_test_matches_published_values():
    assert analyse_scores(SACHS)["friedman"] == pytest.approx({"statistic": 23.3333, "p": 2.9146e-4}, rel=1e-4)


def test_nemenyi_test_matches_published_values():
    result = analyse_scores(SACHS)
    expected_p = [0.082433, 0.036974, 0.998165, 0.014999, 0.000553]
    assert get_values(result, "nemenyi", "z") == pytest.approx([2.31455, 2.62316, 0.30861, 2.93176, 3.85758], abs=1e-5)
    assert get_values(result, "nemenyi", "p") == pytest.approx(expected_p, abs=1e-6)


def test_house_test_matches_published_values():
    expected = [4.62681, 3.27165, 2.53421, 3.46891, 3.85758]
    assert get_values(analyse_scores(SACHS), "house", "statistic") == pytest.approx(expected, abs=1e-5)


def test_shirley_test_matches_published_values():
    expected = [2.907723, 3.219077, 4.057432]
    assert get_values(analyse_scores(SHIRLEY.T), "shirley", "statistic") == pytest.approx(expected, abs=1e-6)


@settings(max_examples=5)
@given(st.permutations(range(6)))
def test_analyse_is_independent_of_row_order(order):
    patients = np.array(list("xxyyzz"))
    assert analyse_scores(SACHS[order], patients[order].tolist()) == analyse_scores(SACHS, patients.tolist())


def test_falling_trend_equals_rising_trend_of_negated_scores():
    assert analyse_scores(-SHIRLEY.T, falling=True)["shirley"] == analyse_scores(SHIRLEY.T)["shirley"]


def test_step_down_stops_at_first_nonsignificant_level():
    assert [is_significant for _, is_significant in apply_step_down([3, 1.7, 3])] == [False, False, True]


def test_friedman_test_corrects_for_ties():
    scores = np.random.default_rng(0).integers(3, size=(12, 4)) * 1.0
    assert run_friedman_test(scores) == pytest.approx(tuple(stats.friedmanchisquare(*scores.T)))


def test_identical_scores_have_p_value_of_one():
    result = analyse_scores(np.ones((5, 2)))
    assert result["friedman"]["p"] == 1
    assert result["nemenyi"]["B"]["p"] == pytest.approx(1)


def test_identical_scores_produce_no_nan():
    assert json.dumps(analyse_scores(np.ones((5, 2))), allow_nan=False)


def test_nemenyi_test_has_nominal_false_positive_rate():
    rng = np.random.default_rng(0)
    is_positive = [min(p for _, p in run_nemenyi_test(rng.normal(size=(56, 4)))) < 0.05 for _ in range(600)]
    assert np.mean(is_positive) == pytest.approx(0.05, abs=0.02)


def test_patient_test_matches_scipy_with_holm_correction():
    result = analyse_scores(SACHS[:, :3], list("xxyyzz"))
    means = SACHS.reshape(3, 2, -1).mean(1)
    p = [stats.ttest_rel(means[:, index], means[:, 0]).pvalue for index in (1, 2)]
    assert get_values(result, "effects", "p") == pytest.approx(p)
    assert sorted(get_values(result, "effects", "p_holm")) == pytest.approx([2 * min(p), max(2 * min(p), max(p))])


def test_patient_test_controls_false_positives_under_clustering():
    rng = np.random.default_rng(0)
    tables = (rng.normal(size=(4, 3))[FOUR_PATIENTS] + rng.normal(size=(56, 3)) for _ in range(300))
    results = [analyse_scores(scores, FOUR_PATIENTS.tolist()) for scores in tables]
    assert np.mean([any(get_values(result, "effects", "significant")) for result in results]) < 0.08
    assert np.mean([any(get_values(result, "nemenyi", "significant")) for result in results]) > 0.4


def test_patient_interval_has_nominal_coverage_under_clustering():
    rng = np.random.default_rng(0)
    samples = [rng.normal(size=4)[FOUR_PATIENTS] + rng.normal(size=56) for _ in range(300)]

    def compute_coverage(patients):
        effects = [compute_effect(differences, patients) for differences in samples]
        return np.mean([effect["low"] < 0 < effect["high"] for effect in effects])

    assert compute_coverage(FOUR_PATIENTS) > 0.92
    assert compute_coverage(None) < 0.7
