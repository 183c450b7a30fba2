import numpy as np
import pytest

from igrt.contours.consensus import compute_majority_vote, compute_staple
from igrt.core.geometry import get_index_to_physical
from igrt.core.structures import Structure
from igrt.study.folder import PLANNING
from igrt.study.scoring import score_study
from support.observers import (
    create_simulated_observer,
    create_small_patient,
    create_test_study,
    submit_simulated_readings,
)
from support.shapes import compute_dice

IMAGE, GLANDS = create_small_patient()


def test_majority_vote_counts_tie_as_inside():
    masks = ([1, 1, 0], [0, 1, 0], [0, 0, 0], [1, 1, 1])
    structures = [Structure.from_mask("a", np.array([[mask]], bool), np.eye(4)) for mask in masks]
    assert compute_majority_vote(structures, np.eye(4)).voxels.ravel().tolist() == [True, True]


def test_staple_is_robust_to_inaccurate_observer():
    rng = np.random.default_rng(0)
    draw_contour = create_simulated_observer(GLANDS[0], IMAGE)
    contours = [*(draw_contour(rng, 0.7) for _ in range(3)), draw_contour(rng, 6, 3)]
    consensus = compute_staple(contours, get_index_to_physical(IMAGE))
    assert compute_dice(consensus.create_mask(IMAGE), GLANDS[0].create_mask(IMAGE)) > 0.97


@pytest.fixture(scope="module")
def planning_dice(tmp_path_factory):
    """The mean Dice of the planning CT readings, for each kind of reference."""
    study = create_test_study(tmp_path_factory.mktemp("study"), {"A": IMAGE}, [PLANNING], ["Ann", "Bo", "Cy"])
    submit_simulated_readings(study, GLANDS, {PLANNING: 1})
    return {
        reference: np.mean([reading.score.dice for reading in score_study(study, reference).scored])
        for reference in ("mean", "staple", "leave-one-out")
    }


def test_leave_one_out_reference_lowers_planning_dice(planning_dice):
    assert planning_dice["leave-one-out"] < planning_dice["mean"]


def test_staple_reference_agrees_with_majority_vote(planning_dice):
    assert planning_dice["mean"] == pytest.approx(planning_dice["staple"], abs=0.02)
