import pytest

from igrt.core.geometry import create_centred_grid
from igrt.core.organs import DEFAULT_STRUCTURES
from igrt.segmentation.plausibility import list_warnings, remove_implausible
from support.shapes import create_ball

GRID = create_centred_grid((100, 40, 40), (2, 2, 2), (0, 0, 0))
BRAINSTEM = create_ball("Brainstem", GRID, (0, 20, 20), 17)


def create_glands(left_mm=55, left_radius_mm=18):
    return [
        create_ball("Parotid_L", GRID, (left_mm, 0, 0), left_radius_mm),
        create_ball("Parotid_R", GRID, (-55, 0, 0), 18),
    ]


def get_warnings(glands, confidence=1):
    return " ".join(
        list_warnings([*glands, BRAINSTEM], dict.fromkeys(DEFAULT_STRUCTURES, confidence), DEFAULT_STRUCTURES)
    )


def test_usual_glands_have_no_warning():
    assert get_warnings(create_glands()) == ""


@pytest.mark.parametrize(
    ("glands", "expected"),
    [
        (create_glands(left_radius_mm=10), "Check Parotid_L: 4 cm³"),
        (create_glands(left_radius_mm=14), "volumes differ"),
        (create_glands(left_mm=20), "20 mm from the midline"),
        (create_glands()[1:], "Parotid_L was not found"),
    ],
)
def test_unusual_gland_is_flagged(glands, expected):
    assert expected in get_warnings(glands)


def test_uncertain_gland_is_flagged():
    assert "uncertain" in get_warnings(create_glands(), confidence=0.5)


def test_gland_on_wrong_side_is_removed():
    kept = remove_implausible([*create_glands(left_mm=-30), BRAINSTEM])
    assert [each.name for each in kept] == ["Parotid_R", "Brainstem"]


def test_glands_without_midline_organ_are_removed():
    assert remove_implausible(create_glands()) == []
