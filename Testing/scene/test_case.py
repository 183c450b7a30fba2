from igrt.scene.case import CONTOURS, MVCT, PLANNING, PLANNING_CONTOURS, TRANSFORM


def test_planning_contours_are_hidden_until_registration(driver, day):
    driver.load_inputs(day)
    assert not driver.get_node(PLANNING_CONTOURS).GetDisplayVisibility()
    driver.run_action(driver.workflow.registering.register)
    assert driver.get_node(PLANNING_CONTOURS).GetDisplayVisibility()


def test_selecting_another_mvct_detaches_results(contoured, day):
    contours = contoured.get_node(CONTOURS)
    contoured.load_mvct(day.mvct)
    assert contoured.get_dice() == []
    assert contoured.get_node(CONTOURS) is None
    assert contoured.get_node(TRANSFORM) is None
    assert contoured.get_node(PLANNING).GetParentTransformNode() is None
    assert not contours.GetDisplayVisibility()


def test_selecting_previous_mvct_restores_results(contoured, day):
    first_mvct = contoured.get_node(MVCT)
    expected = contoured.get_dice()
    contoured.load_mvct(day.mvct)
    contoured.wait_until_idle()
    contoured.workflow.loading.select_input(MVCT, first_mvct)
    assert contoured.get_dice() == expected
    assert contoured.get_node(CONTOURS).GetDisplayVisibility()
