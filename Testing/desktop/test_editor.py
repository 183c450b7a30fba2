import pytest

from igrt.io.volumes import write_volume
from igrt.scene.case import CONTOURS, MVCT
from igrt.scene.segmentations import pull_structures
from support.observers import create_small_patient, create_test_study
from support.shapes import create_ball


def get_volumes_cc(node):
    return [structure.volume_cc for structure in pull_structures(node).structures]


@pytest.fixture
def editor(desktop, day, tmp_path):
    write_volume(day.mvct[:, :, :2], tmp_path / "mvct.nrrd")
    desktop.click("Load.openMvctButton", tmp_path / "mvct.nrrd")
    desktop.select_item("Contour.imageBox", "Raw MVCT")
    return desktop.get_enabled_widget("Contour.editor")


def test_editor_uses_selected_image(desktop, editor):
    assert editor.segmentationNode() is desktop.workflow.case.get_node(CONTOURS)
    assert editor.sourceVolumeNode() is desktop.workflow.case.get_node(MVCT)


def test_editor_does_not_overwrite_other_segments(editor):
    assert editor.editor_node.GetOverwriteMode() == editor.editor_node.OverwriteNone


def test_exit_uninstalls_keyboard_shortcuts(desktop, editor):
    assert editor.has_shortcuts
    desktop.widget.exit()
    assert not editor.has_shortcuts


def test_undo_after_propagate_restores_previous_contours(desktop, patient, day):
    desktop.click("Load.patientButton", patient)
    desktop.click("Register.registerButton")
    desktop.click("Contour.drawButton")
    editor = desktop.get_enabled_widget("Contour.editor")
    node = desktop.workflow.case.get_node(CONTOURS)
    editor.paint(create_ball("", day.mvct, (0, 0, 0), 8).create_mask(day.mvct))
    drawn_cc = get_volumes_cc(node)
    desktop.click("Contour.propagateButton")
    desktop.click("Status.answerButton")
    propagated_cc = get_volumes_cc(node)
    assert 0 < drawn_cc[0] < min(propagated_cc)

    editor.undo()
    assert get_volumes_cc(node) == drawn_cc
    editor.redo()
    assert get_volumes_cc(node) == propagated_cc


def test_first_stroke_of_second_reading_is_painted(desktop, tmp_path):
    image, glands = create_small_patient()
    study = create_test_study(tmp_path / "study", {"A": image}, ["MVCT", "Planning CT"], ["Ann"])
    desktop.click("Study.openButton", study.directory)
    desktop.click("Study.beginButton")
    desktop.click("Session.submitButton")
    desktop.click("Status.answerButton")
    assert "2 of 2" in desktop.find_widget("Session.captionLabel").text()
    editor = desktop.get_enabled_widget("Session.editor")
    editor.paint(glands[0].create_mask(image))
    assert get_volumes_cc(editor.segmentationNode()) == pytest.approx([glands[0].volume_cc, 0])
