import numpy as np
import pytest

from igrt.dose.dvh import compute_dvh
from igrt.io.doses import write_dose
from igrt.scene.case import CONTOURS, DOSE, PLANNING
from igrt.scene.segmentations import get_segment_names
from igrt.simulation.head_plan import create_head_plan


@pytest.fixture(scope="module")
def dose(day):
    return create_head_plan(day.planning, day.planning_contours)[1]


@pytest.fixture
def dosed(contoured, dose, tmp_path):
    write_dose(dose, tmp_path / "dose.nrrd")
    contoured.run_action(contoured.workflow.loading.open_dose, tmp_path / "dose.nrrd")
    return contoured


def get_left_doses(driver):
    driver.wait_until_idle()
    return [float(driver.workflow.dose.rows[0][heading]) for heading in ("Plan Gy", "Today Gy")]


def test_doses_match_true_contours(dosed, day, dose):
    planned = compute_dvh(dose, day.planning_contours.structures[0])
    today = compute_dvh(dose, day.true_contours.structures[0], day.transform)
    assert get_left_doses(dosed) == pytest.approx([planned.mean_gy, today.mean_gy], abs=0.5)


def test_dose_follows_edit(dosed):
    planned_gy, before_gy = get_left_doses(dosed)
    segment_id = next(iter(get_segment_names(dosed.get_node(CONTOURS))))
    dosed.workflow.editing.paint_stroke(segment_id, "Red", np.array([[16.0, -19, 0]]), 35, erase=False)
    assert get_left_doses(dosed)[0] == planned_gy
    assert get_left_doses(dosed)[1] > before_gy + 3


def test_other_plan_removes_dose(dosed):
    dosed.run_action(dosed.workflow.display.request_isodoses, True)
    models = [node for node in dosed.scene.GetNodesByClass("vtkMRMLModelNode") if "Isodose" in node.GetName()]
    assert {model.GetTransformNodeID() for model in models} == {dosed.get_node(PLANNING).GetTransformNodeID()}
    dosed.run_action(dosed.workflow.loading.select_input, PLANNING, None)
    assert (dosed.get_node(DOSE), dosed.workflow.dose.rows) == (None, [])
    assert not any(model.GetScene() for model in models)
