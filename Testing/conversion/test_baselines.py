import pytest

from igrt.conversion.methods import choose_method
from igrt.conversion.quality import measure_quality
from igrt.conversion.streaming import convert

CROP = (slice(128, 384), slice(96, 384), slice(10, 13))


def measure_method(day, method):
    return measure_quality(day.mvct[CROP], convert(day.mvct[CROP], method), day.kv_truth[CROP]).figures


@pytest.fixture(scope="module")
def nlm_metrics(day):
    return measure_method(day, choose_method("nlm"))


def test_non_local_means_reduces_noise(nlm_metrics):
    assert nlm_metrics["converted"]["muscle_sd_hu"] < 0.7 * nlm_metrics["mvct"]["muscle_sd_hu"]


def test_histogram_matching_restores_hu(day, nlm_metrics):
    matched_metrics = measure_method(day, choose_method("nlm-hm", match=day.kv_truth[CROP]))
    assert matched_metrics["converted"]["mae_hu"] < 0.6 * nlm_metrics["converted"]["mae_hu"]
