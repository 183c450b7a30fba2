import time

import pytest
import slicer

from igrt.scene.segmentations import pull_structures
from igrt.scene.volumes import push_image
from igrt.study.folder import PLANNING
from igrt.study.readings import Readings
from support.mrml import paint_segment
from support.observers import create_small_patient, create_test_study

IMAGE, GLANDS = create_small_patient()
LEFT_GLAND, RIGHT_GLAND = GLANDS


@pytest.fixture
def study(tmp_path):
    images = {"Smith": IMAGE, "Jonés": IMAGE}
    return create_test_study(tmp_path / "study", images, ["MVCT", "Converted", PLANNING], ["Ann", "Bo", "Cy"])


@pytest.fixture
def readings(study):
    return Readings(study, "Bo")


@pytest.fixture
def session(desktop, study):
    begin_session(desktop, study)
    return desktop


@pytest.fixture
def advance_clock(monkeypatch):
    """Return a function that adds seconds to ``time.monotonic``."""
    get_real_time = time.monotonic
    offsets_s = []
    monkeypatch.setattr(time, "monotonic", lambda: get_real_time() + sum(offsets_s))
    return offsets_s.append


def begin_session(desktop, study):
    desktop.click("Study.openButton", study.directory)
    desktop.select_item("Study.observerBox", "Bo")
    desktop.click("Study.beginButton")


def draw_gland(desktop, name, gland):
    editor = desktop.get_enabled_widget("Session.editor")
    paint_segment(editor.segmentationNode(), name, gland.create_mask(IMAGE), editor.sourceVolumeNode())


def submit_both_glands(desktop):
    for gland in GLANDS:
        draw_gland(desktop, gland.name, gland)
    desktop.click("Session.submitButton")


def get_volumes_cc(structures):
    return [structure.volume_cc for structure in structures]


def test_session_requires_empty_scene(desktop, study):
    volume = push_image(desktop.scene, "Smith", IMAGE)
    begin_session(desktop, study)
    assert "unblind" in desktop.status
    desktop.scene.RemoveNode(volume)
    desktop.click("Study.beginButton")
    assert desktop.get_enabled_widget("Session.editor")


def test_session_hides_other_panels(session):
    assert [name for name, panel in session.widget.view.panels.items() if panel.widget.visible] == ["Session"]


def test_node_names_are_blinded(session, study):
    names = " ".join(node.GetName() or "" for node in session.scene.GetNodes())
    assert not any(word in names for word in ("Smith", "Jonés", "Converted", "Planning", *study.design.patients))


def test_display_window_is_locked(session):
    display = session.get_displayed_volumes("Red")[0].GetDisplayNode()
    display.SetWindowLevel(50, 10)
    assert (display.GetWindow(), display.GetLevel()) == (600, 0)


def test_draft_is_saved_after_pause(session, readings, advance_clock):
    draw_gland(session, "Parotid_L", LEFT_GLAND)
    advance_clock(2)
    session.workflow.poll()
    structures, _ = readings.load_draft(readings.order[0])
    assert get_volumes_cc(structures) == [LEFT_GLAND.volume_cc, 0]


def test_draft_is_saved_during_continuous_drawing(session, readings, advance_clock):
    deadline = time.monotonic() + 10
    while not readings.has_draft(readings.order[0]):
        assert time.monotonic() < deadline
        draw_gland(session, "Parotid_L", LEFT_GLAND)
        session.workflow.poll()
        advance_clock(0.3)


def test_closing_scene_saves_pending_edits(session, study):
    draw_gland(session, "Parotid_L", LEFT_GLAND)
    draw_gland(session, "Parotid_R", RIGHT_GLAND)
    session.wait_until_idle()
    segmentation = session.get_enabled_widget("Session.editor").segmentationNode().GetSegmentation()
    segmentation.RemoveSegment(segmentation.GetSegmentIdBySegmentName("Parotid_L"))
    session.scene.Clear(False)
    session.wait_until_idle()
    begin_session(session, study)
    resumed = pull_structures(session.get_enabled_widget("Session.editor").segmentationNode())
    assert get_volumes_cc(resumed.structures) == pytest.approx([0, RIGHT_GLAND.volume_cc])


def test_submit_asks_about_validation_warnings(session, tmp_path):
    draw_gland(session, "Parotid_L", RIGHT_GLAND)
    session.click("Session.submitButton")
    assert "Parotid_L is drawn on the patient's right" in session.status
    assert "Parotid_R is empty" in session.status
    assert session.module_widget.grab().save(str(tmp_path / "session.png"))  # for inspection, with --basetemp


def test_submit_opens_next_reading(session):
    submit_both_glands(session)
    assert "2 of 6" in session.find_widget("Session.captionLabel").text()


def test_submit_stores_contours(session, readings):
    submit_both_glands(session)
    assert get_volumes_cc(readings.read_contours(readings.order[0]).structures) == get_volumes_cc(GLANDS)


def test_reading_time_includes_previous_session(session, study, readings, advance_clock):
    advance_clock(100)
    draw_gland(session, "Parotid_L", LEFT_GLAND)
    session.click("Session.endButton")
    begin_session(session, study)
    submit_both_glands(session)
    assert 100 <= readings.read_submission(readings.order[0]).seconds < 160


def test_ending_session_restores_panels(session):
    session.click("Session.endButton")
    assert session.get_enabled_widget("Load.demoButton")


def test_ending_session_removes_image(session):
    session.click("Session.endButton")
    assert not slicer.util.getNodesByClass("vtkMRMLVolumeNode", session.scene)


def test_unlocked_window_is_reset_for_each_reading(desktop, tmp_path):
    study = create_test_study(tmp_path / "study", {"A": IMAGE}, ["MVCT", PLANNING], ["Bo"], lock_window=False)
    begin_session(desktop, study)
    desktop.select_item("SessionTools.windowBox", "Bone")
    assert desktop.find_widget("SessionTools.windowLabel").text() == "W 1800 L 500"
    submit_both_glands(desktop)
    assert desktop.find_widget("SessionTools.windowLabel").text() == "W 600 L 0"


def test_swap_can_be_undone(session):
    draw_gland(session, "Parotid_L", RIGHT_GLAND)
    editor = session.find_widget("Session.editor")
    session.click("SessionTools.swapButton")
    assert get_volumes_cc(pull_structures(editor.segmentationNode()).structures) == [0, RIGHT_GLAND.volume_cc]
    editor.undo()
    assert get_volumes_cc(pull_structures(editor.segmentationNode()).structures) == [RIGHT_GLAND.volume_cc, 0]


def test_held_key_hides_contours(session):
    node = session.find_widget("Session.editor").segmentationNode()
    session.interactor.SetKeySym("h")
    session.interactor.InvokeEvent("KeyPressEvent")
    assert not node.GetDisplayVisibility()
    session.interactor.InvokeEvent("KeyReleaseEvent")
    assert node.GetDisplayVisibility()


def test_reading_time_excludes_absence(session, readings, advance_clock):
    session.workflow.session.set_attended(False)
    advance_clock(100)
    session.workflow.session.set_attended(True)
    submit_both_glands(session)
    assert readings.read_submission(readings.order[0]).seconds < 50
