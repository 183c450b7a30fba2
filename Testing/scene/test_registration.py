import numpy as np
import pytest

from igrt.core.geometry import create_image_like
from igrt.errors import IgrtError
from igrt.scene.case import MVCT, REGION
from support.shapes import get_array


@pytest.fixture
def misregistered(driver, day):
    flipped_voxels = get_array(day.mvct)[::-1, ::-1].copy()
    driver.load_inputs(day, create_image_like(flipped_voxels, day.mvct))
    driver.run_action(driver.workflow.registering.register)
    driver.run_action(driver.workflow.contouring.select_image, MVCT)
    return driver


def test_poor_registration_blocks_later_steps(misregistered):
    workflow = misregistered.workflow
    failure_reason = workflow.registering.get_failure_reason()
    assert failure_reason
    assert failure_reason in workflow.registering.describe_result()
    assert failure_reason in workflow.evaluating.note
    for action in (workflow.contouring.propagate, workflow.evaluating.compute_scores):
        with pytest.raises(IgrtError) as error:
            action()
        assert failure_reason in str(error.value)


def test_accepting_corrected_registration_enables_dice(misregistered):
    misregistered.workflow.registering.set_parameters((4, -3, 6), (0, 0, 0))
    misregistered.workflow.registering.accept_registration()
    assert misregistered.get_dice() == [0, 0]


def test_region_restricts_registration(driver, day):
    voxels = get_array(day.mvct)
    voxels[:, :235] = np.roll(voxels[:, :235], 8, axis=2)  # only the face moves, 6.1 mm to the left
    driver.load_inputs(day, create_image_like(voxels, day.mvct))
    registering = driver.workflow.registering
    driver.run_action(registering.register)
    registering.create_region()
    driver.get_node(REGION).SetCenter(0, 70, 0)
    driver.run_action(registering.register, True)
    assert registering.get_parameters().shift_mm[0] == pytest.approx(10.1, abs=0.7)
