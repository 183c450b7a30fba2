from dataclasses import asdict, replace

from igrt.models.file import read_model
from igrt.models.hallucination_checks import CheckResult, get_safety_warning
from igrt.report.generator import write_card


def create_checked_model(check):
    return replace(read_model(), training={"recipe": "adapt", "checks": [asdict(check)]})


def test_bundled_generator_has_no_warning():
    assert get_safety_warning(read_model()) == ""


def test_missed_limit_is_never_printed_as_passed(tmp_path):
    model = create_checked_model(CheckResult("Contrast", 0.61, 0.7, is_least=True, baseline=0.6))
    write_card(model, tmp_path / "card.md")
    assert "| Contrast | 0.61 | at least 0.7 | MISSED" in (tmp_path / "card.md").read_text()


def test_model_as_good_as_baseline_has_no_warning():
    model = create_checked_model(CheckResult("Contrast", 0.61, 0.7, is_least=True, baseline=0.6))
    assert get_safety_warning(model) == ""


def test_model_worse_than_baseline_fails():
    model = create_checked_model(CheckResult("Contrast", 0.5, 0.7, is_least=True, baseline=0.6))
    assert get_safety_warning(model) == "FAILED CHECKS"
