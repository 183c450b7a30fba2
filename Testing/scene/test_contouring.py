import pytest

from igrt.scene.case import CONTOURS, MVCT, PLANNING, PLANNING_CONTOURS
from igrt.scene.segmentations import get_segment_names, pull_structures
from igrt.scene.volumes import push_image
from support.mrml import paint_segment
from support.shapes import create_ball


def paint_left_parotid(driver, day):
    mask = create_ball("", day.mvct, (0, 0, 0), 12).create_mask(day.mvct)
    paint_segment(driver.get_node(CONTOURS), "Parotid_L", mask, driver.get_node(MVCT))


def test_edit_updates_dice_of_edited_structure(contoured, day):
    left_before, right_before = contoured.get_dice()
    paint_left_parotid(contoured, day)
    left_after, right_after = contoured.get_dice()
    assert left_after < left_before - 0.05
    assert right_after == right_before


def test_edit_updates_contour_origin(contoured, day):
    assert contoured.get_column("Contour") == ["propagated", "propagated"]
    paint_left_parotid(contoured, day)
    assert contoured.get_column("Contour") == ["propagated, edited", "propagated"]


def test_propagate_replaces_edits_only_after_confirmation(contoured, day):
    propagated_dice = contoured.get_dice()
    paint_left_parotid(contoured, day)
    edited_dice = contoured.get_dice()
    contoured.run_action(contoured.workflow.contouring.propagate)
    assert contoured.status.options
    assert "Parotid_L" in contoured.status.text
    assert contoured.get_dice() == edited_dice
    contoured.run_action(contoured.workflow.jobs.answer_question, 0)
    assert contoured.get_dice() == propagated_dice


def test_reference_can_be_drawn_on_registered_planning_ct(driver, day):
    driver.load_inputs(day)
    driver.workflow.loading.select_input(PLANNING_CONTOURS, None)
    driver.run_action(driver.workflow.registering.register)
    for role, contours, grid in ((PLANNING, day.planning_contours, day.planning), (MVCT, day.true_contours, day.mvct)):
        driver.run_action(driver.workflow.contouring.select_image, role)
        segmentation, image = driver.workflow.contouring.get_edited_nodes()
        for gland in contours.structures:
            paint_segment(segmentation, gland.name, gland.create_mask(grid), image)
    assert driver.get_dice() == pytest.approx([0.81, 0.81], abs=0.03)


def test_auto_contour_needs_no_plan(driver, day):
    driver.load_mvct(day.mvct[96:416, 96:416, :])
    driver.run_action(driver.workflow.contouring.segment_daily_image)
    left, right, *_ = pull_structures(driver.get_node(CONTOURS)).structures
    assert left.centroid[0] > right.centroid[0] + 80
    assert left.origin.startswith("segmented by organ-segmenter")


def test_auto_contour_of_plan_keeps_clinic_contours(contoured):
    dice = contoured.get_dice()
    contoured.run_action(contoured.workflow.contouring.segment_plan)
    assert "SpinalCord" in get_segment_names(contoured.get_node(PLANNING_CONTOURS)).values()
    assert contoured.get_dice() == dice


def test_auto_contoured_plan_is_marked_in_table(contoured):
    contoured.workflow.loading.select_input(PLANNING_CONTOURS, None)
    contoured.run_action(contoured.workflow.contouring.segment_plan)
    assert min(contoured.get_dice()) > 0.65
    assert all("the reference is segmented by" in note for note in contoured.get_column("Note"))


def test_reference_is_not_edited_while_mvct_is_shown(contoured):
    contouring = contoured.workflow.contouring
    contoured.run_action(contouring.select_image, PLANNING)
    assert contouring.get_edited_nodes()[0] is contoured.get_node(PLANNING_CONTOURS)
    contoured.workflow.views.show_side_by_side(contoured.get_node(MVCT), None)
    assert contouring.get_edited_nodes()[0] is contoured.get_node(CONTOURS)


def test_replaced_planning_ct_leaves_the_views(contoured, day):
    contoured.workflow.registering.show_fusion()
    contoured.workflow.loading.select_input(PLANNING, push_image(contoured.scene, "New plan", day.planning[:, :, :2]))
    assert contoured.scene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode").GetForegroundVolumeID() is None
