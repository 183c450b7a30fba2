from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings

from igrt.contours.comparison import compare
from igrt.contours.pairing import select_structures
from igrt.core.geometry import create_centred_grid
from igrt.core.header import FRAME, PATIENT
from igrt.core.structures import StructureSet
from igrt.core.transforms import get_transform_matrix
from igrt.errors import IgrtError, SafetyCheckError, ScanRequiredError
from igrt.io.contour_files import read_contours
from support.commands import read_csv
from support.shapes import ORIENTATIONS, SEEDS, create_ball, create_block, create_structure_set

GRID = create_centred_grid((120, 60, 30), (1, 1, 2), (0, 0, 0))
BALL = create_ball("a", GRID, (0, 0, 0), 9)
EMPTY = create_block("a", GRID, slice(0))


def score_pair(reference, test, grid=GRID, **options):
    (score,) = compare(create_structure_set(GRID, reference), create_structure_set(grid, test), **options).scores
    return score


def test_shifted_block_has_analytic_scores():
    planned = create_block("Left Parotid", GRID, *np.s_[5:10, 10:30, 90:110])
    result = score_pair(planned, create_block("Parotid-Lt", GRID, *np.s_[5:10, 10:30, 86:106]))
    assert (result.structure, result.dice, result.hausdorff_mm, result.hd95_mm) == ("Parotid_L", 0.8, 4, 4)
    assert (result.reference_cc, result.test_cc, result.volume_change_percent) == pytest.approx((4, 4, 0))
    assert (result.centroid_shift_mm, result.medial_shift_mm) == pytest.approx((4, 4))
    assert result.added_path_length_mm == 5 * (20 + 20 + 4 + 4)
    assert not result.cut and not result.note


def test_medial_shift_of_right_gland_is_positive_towards_midline():
    shifted = score_pair(create_ball("Parotid_R", GRID, (-40, 0, 0), 9), create_ball("Parotid_R", GRID, (-37, 0, 0), 9))
    assert shifted.medial_shift_mm == pytest.approx(3)


def test_two_empty_masks_have_no_dice():
    score = score_pair(EMPTY, EMPTY)
    assert (score.dice, score.note) == (None, "both are empty")


@pytest.mark.parametrize(("reference", "test"), [(BALL, EMPTY), (EMPTY, BALL)])
def test_one_empty_mask_has_zero_dice(reference, test):
    score = score_pair(reference, test)
    assert (score.dice, score.hausdorff_mm, score.mean_surface_mm) == (0, None, None)


def test_reference_is_clipped_to_scanned_range():
    short_grid = create_centred_grid((120, 60, 6), (1, 1, 2), (0, 0, 0))
    planned = create_ball("a", GRID, (0, 0, 4), 20)
    result = score_pair(planned, create_ball("a", short_grid, (0, 0, 4), 20), short_grid)
    assert (result.dice, result.hausdorff_mm, result.volume_change_percent, result.cut) == (1, 0, 0, True)
    assert "cut" in result.note


def test_structure_outside_scanned_range_has_no_dice():
    short_grid = create_centred_grid((120, 60, 4), (1, 1, 2), (0, 0, -20))
    result = score_pair(create_ball("a", GRID, (0, 0, 15), 9), create_block("a", short_grid, slice(0)), short_grid)
    assert result.dice is None and "outside the scanned range" in result.note


def test_shorter_test_contour_requires_scan():
    with pytest.raises(ScanRequiredError, match="longer than the test contour"):
        score_pair(
            create_ball("a", GRID, (0, 0, 0), 20), create_block("a", GRID, *np.s_[12:18, 20:40, 50:70]), grid=None
        )


@pytest.mark.parametrize("margin", [0, 1, 3])
def test_cropped_label_map_does_not_clip_other_contour(margin):
    wide = create_block("a", GRID, *np.s_[5:10, 10:30, 40:80])
    narrow = create_block("a", GRID, *np.s_[5:10, 10:30, 50:70])
    crop = GRID[50 - margin : 70 + margin, 10 - margin : 30 + margin, 5 - margin : 10 + margin]
    for sides in (
        (create_structure_set(GRID, wide), create_structure_set(crop, narrow)),
        (create_structure_set(crop, narrow), create_structure_set(GRID, wide)),
    ):
        (result,) = compare(*sides).scores
        assert (result.dice, result.cut) == (pytest.approx(2 / 3), False)


@settings(max_examples=25)
@given(ORIENTATIONS)
def test_scores_do_not_depend_on_storage_order(orientation):
    planned, daily = create_ball("Parotid_L", GRID, (30, 2, 20), 14), create_ball("Parotid_L", GRID, (27, 0, 21), 12)
    reoriented_grid = sitk.DICOMOrient(GRID, orientation)
    assert vars(score_pair(planned, daily.resample_to_grid(reoriented_grid), reoriented_grid)) == pytest.approx(
        vars(score_pair(planned, daily))
    )


@settings(max_examples=25)
@given(SEEDS)
def test_compare_applies_transform_between_grids(seed):
    rng = np.random.default_rng(seed)
    transform = sitk.Euler3DTransform((0, 0, 0), *rng.uniform(-0.1, 0.1, 3), rng.uniform(-400, 400, 3))
    inverse = np.linalg.inv(get_transform_matrix(transform))
    grid = create_centred_grid((160, 90, 24), (0.76, 0.76, 3), inverse[:3, 3])
    daily = create_ball("a", grid, (inverse @ (30, 0, 0, 1))[:3], 15)
    result = score_pair(create_ball("a", GRID, (30, 0, 0), 15), daily, grid, transform=transform)
    assert result.dice > 0.95 and result.centroid_shift_mm < 0.5


def test_compare_rejects_different_frames_of_reference():
    with pytest.raises(IgrtError, match="frames of reference"):
        compare(*(create_structure_set(GRID, BALL, header={FRAME: frame}) for frame in ("1", "2")))


def test_compare_rejects_different_patients():
    with pytest.raises(SafetyCheckError, match="patient"):
        compare(*(create_structure_set(GRID, BALL, header={PATIENT: patient}) for patient in ("1", "2")))


def test_compare_rejects_distant_contours_without_transform():
    distant_grid = create_centred_grid((40, 40, 20), (1, 1, 2), (0, 0, 400))
    with pytest.raises(IgrtError, match="Give a transform"):
        score_pair(BALL, create_ball("a", distant_grid, (0, 0, 400), 9), distant_grid)


def test_mirrored_glands_are_reported_as_swapped():
    left, right = create_ball("Parotid_L", GRID, (40, 0, 0), 9), create_ball("Parotid_R", GRID, (-40, 0, 0), 9)
    mirrored = create_structure_set(GRID, replace(left, name=right.name), replace(right, name=left.name))
    scores = compare(create_structure_set(GRID, left, right), mirrored).scores
    assert [(score.dice, "swapped" in score.note) for score in scores] == [(0, True)] * 2


def test_derived_structure_is_not_paired():
    gland = create_ball("Parotid_L", GRID, (40, 0, 0), 9)
    result = compare(
        create_structure_set(GRID, create_ball("Parotid_L_PRV", GRID, (40, 0, 0), 12), gland),
        create_structure_set(GRID, gland),
    )
    assert [score.dice for score in result.scores] == [1] and "Parotid_L_PRV" in result.notes[0]


def test_compare_rejects_two_aliases_of_one_structure():
    gland = create_ball("Parotid_L", GRID, (40, 0, 0), 9)
    with pytest.raises(IgrtError, match="name the same structure"):
        compare(
            create_structure_set(GRID, replace(gland, name="L parotid"), replace(gland, name="Parotid-Lt")),
            create_structure_set(GRID, gland),
        )


def test_scores_match_surface_distance_package(data):
    directory = data / "parotid/two_observers"
    rows = read_csv(directory / "expected.csv")
    assert len(rows) == 24
    for row in rows:
        case, structure, *expected = row.values()
        masks = (
            read_contours(directory / observer / case / f"{structure}.nrrd")
            for observer in ("oncologist", "radiographer")
        )
        (score,) = compare(*masks).scores
        actual = [
            score.dice,
            score.hausdorff_mm,
            score.hd95_mm,
            score.reference_to_test_mm,
            score.test_to_reference_mm,
            score.surface_dice,
        ]
        assert actual == pytest.approx(list(map(float, expected)), abs=1e-5), row


def test_missing_structure_error_says_why_it_was_skipped():
    contours = StructureSet([], None, {}, ["Parotid_L is in another frame of reference, and was skipped."])
    with pytest.raises(IgrtError, match="another frame"):
        select_structures(contours, ["Parotid_L"])
