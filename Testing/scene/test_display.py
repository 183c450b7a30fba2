from igrt.scene.case import CONTOURS, MVCT, PLANNING, PLANNING_CONTOURS
from support.waiting import wait_until


def list_visible(driver):
    driver.wait_until_idle()
    return [role for role in (CONTOURS, PLANNING_CONTOURS) if driver.get_node(role).GetDisplayVisibility()]


def test_reference_is_hidden_while_drawing(contoured):
    assert list_visible(contoured) == [CONTOURS]
    contoured.workflow.registering.show_fusion()
    assert list_visible(contoured) == [CONTOURS, PLANNING_CONTOURS]


def test_reference_editing_needs_confirmation(contoured):
    contoured.workflow.contouring.toggle_reference_editing()
    assert not contoured.workflow.contouring.is_editing_reference
    contoured.workflow.jobs.answer_question(0)
    assert list_visible(contoured) == [PLANNING_CONTOURS]


def test_earlier_mvct_returns_with_its_plan(contoured, day):
    mvct, dice = contoured.get_node(MVCT), contoured.get_dice()
    contoured.load_mvct(day.kv_truth)
    contoured.workflow.loading.select_input(PLANNING, None)
    contoured.workflow.loading.select_input(MVCT, mvct)
    assert contoured.get_dice() == dice
    assert list_visible(contoured) == [CONTOURS]


def test_error_of_other_action_does_not_cancel_job(contoured):
    workflow = contoured.workflow
    workflow.registering.register()
    with workflow.jobs.report_errors():
        workflow.editing.fill_slices("missing")
    assert workflow.jobs.is_busy
    wait_until(lambda: not workflow.is_active, workflow.poll)
    assert contoured.status.text == "Select a structure first."
