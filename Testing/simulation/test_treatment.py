import pytest


def test_demo_glands_are_named_parotids(day):
    for contours in (day.planning_contours, day.true_contours):
        assert [gland.name for gland in contours.structures] == ["Parotid_L", "Parotid_R"]


def test_demo_glands_have_correct_laterality(day):
    left, right = day.planning_contours.structures
    assert 40 < left.centroid[0] < 65
    assert -65 < right.centroid[0] < -40


def test_demo_glands_shrink_by_one_fifth(day):
    for planned, treated in zip(day.planning_contours.structures, day.true_contours.structures, strict=True):
        assert treated.volume_cc / planned.volume_cc == pytest.approx(0.8, abs=0.02)
