import subprocess
import time

from support.application import get_dice, get_gland_centre
from support.waiting import wait_until


def list_descendants(application):
    """Return the IDs of the processes that inherited this Slicer's environment."""
    command = f"grep -lsF {application.socket_path} /proc/[0-9]*/environ"
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout.split()


def test_work_continues_in_reopened_scene(contoured, day, tmp_path):
    saved_dice, path = get_dice(contoured), tmp_path / "work.mrb"
    assert contoured.evaluate(f"slicer.util.saveScene({str(path)!r})")
    assert contoured.quit() == 0

    contoured.start("Data")
    contoured.evaluate(f"slicer.util.loadScene({str(path)!r})")
    assert contoured.evaluate("slicer.app.layoutManager().sliceWidget('Green').visible")
    contoured.select_module("MVCTEnhance")
    assert get_dice(contoured) == saved_dice
    contoured.click("Contour.editor.Erase")
    contoured.draw_stroke(get_gland_centre(day.true_contours.structures[0]))
    assert get_dice(contoured)[0] < saved_dice[0]
    contoured.expand_panel("Export")
    contoured.click("Export.contoursButton", tmp_path / "rs.dcm")
    assert (tmp_path / "rs.dcm").is_file()


def test_closing_scene_cancels_job(contoured, patient):
    contoured.select_item("Convert.methodBox", "histogram matching")
    contoured.click("Convert.convertButton", wait=False)
    contoured.wait_for("get_workflow().jobs.status.fraction")
    contoured.send_input("key", "ctrl+w")
    contoured.click_dialog_button("discard")
    contoured.wait_until_idle()
    time.sleep(1)
    assert contoured.evaluate("slicer.mrmlScene.GetNumberOfNodesByClass('vtkMRMLVolumeNode')") == 0
    assert not contoured.evaluate("find_widget('Status.resultLabel').visible")
    contoured.click("Load.patientButton", patient)
    contoured.click("Convert.convertButton")
    assert "Converted by" in contoured.evaluate("find_widget('Convert.resultLabel').text")


def test_editing_continues_after_reload(contoured, day):
    left, _ = get_dice(contoured)
    contoured.evaluate("slicer.util.getModuleWidget('MVCTEnhance').onReload()")
    contoured.click("Contour.editor.Erase")
    contoured.draw_stroke(get_gland_centre(day.true_contours.structures[0]))
    assert get_dice(contoured)[0] < left
    contoured.send_input("key", "ctrl+z")
    assert get_dice(contoured)[0] == left


def test_quitting_during_job_leaves_no_process(loaded):
    loaded.click("Load.demoButton", wait=False)
    loaded.wait_for("get_workflow().jobs.status.fraction")
    assert len(list_descendants(loaded)) >= 3
    assert loaded.quit() == 0
    wait_until(lambda: not list_descendants(loaded), lambda: time.sleep(0.2), timeout_s=10)
