import numpy as np
import pytest

import igrt
from igrt.core.header import get_header
from support.application import get_dice, get_gland_centre
from support.commands import read_csv
from support.shapes import get_array

CONVERTED_SLICE_COUNT = """
nodes = slicer.util.getNodes("Converted MVCT*", useLists=True).values()
sum(int((slicer.util.arrayFromVolume(node).max((1, 2)) > -1000).sum()) for each in nodes for node in each)
"""


def test_both_modules_open(application):
    application.select_module("ProjectionInterp")
    assert application.evaluate("find_widget('Load.simulateButton').visible")
    assert not application.evaluate("import sys\n'torch' in sys.modules")


def test_loaded_mvct_fits_the_views(loaded):
    for name in ("Red", "Yellow"):
        node = f"slicer.util.getNode('vtkMRMLSliceNode{name}')"
        width_mm = loaded.evaluate(f"{node}.GetDimensions()[0] * {node}.GetXYToRAS().GetElement(0, 0)")
        assert abs(width_mm) == pytest.approx(260)


def test_slices_arrive_during_conversion(loaded, day):
    loaded.click("Convert.convertButton", wait=False)
    loaded.wait_for(CONVERTED_SLICE_COUNT)
    assert loaded.evaluate(CONVERTED_SLICE_COUNT) < day.mvct.GetDepth()
    loaded.wait_until_idle()
    assert loaded.evaluate(CONVERTED_SLICE_COUNT) == day.mvct.GetDepth()


def test_conversion_restarts_after_cancel(loaded, day):
    loaded.select_item("Convert.methodBox", "histogram matching")  # slow enough to be cancelled midway
    loaded.click("Convert.convertButton", wait=False)
    loaded.wait_for(CONVERTED_SLICE_COUNT)
    loaded.click("Status.cancelButton")
    assert (loaded.status, loaded.evaluate(CONVERTED_SLICE_COUNT)) == ("Cancelled.", 0)
    loaded.select_item("Convert.methodBox", "Bundled")
    loaded.click("Convert.convertButton")
    assert loaded.evaluate(CONVERTED_SLICE_COUNT) == day.mvct.GetDepth()


def test_manual_correction_changes_dice(contoured):
    automatic_dice = get_dice(contoured)
    assert automatic_dice == pytest.approx([0.81, 0.81], abs=0.03)
    contoured.expand_panel("Register.correctionsGroup")
    contoured.enter_text("Register.headSpin", "16")
    assert max(get_dice(contoured)) < 0.75
    contoured.click("Register.refineButton")
    assert get_dice(contoured) == pytest.approx(automatic_dice, abs=0.01)


def test_dice_follows_editing(contoured, day):
    left, right = get_dice(contoured)
    centre = get_gland_centre(day.true_contours.structures[0])
    contoured.click("Contour.editor.Erase")
    contoured.draw_stroke(centre)
    erased, unchanged = get_dice(contoured)
    assert erased < left and unchanged == right
    contoured.click("Contour.editor.Paint")
    contoured.draw_stroke(centre)
    assert get_dice(contoured)[0] > erased
    for expected in (erased, left):
        contoured.send_input("key", "ctrl+z")
        assert get_dice(contoured) == [expected, right]


def test_auto_contour_can_be_undone(contoured):
    propagated_dice = get_dice(contoured)
    contoured.click("Contour.segmentButton")
    assert min(get_dice(contoured)) > 0.65 and get_dice(contoured) != propagated_dice
    contoured.send_input("key", "ctrl+z")
    assert get_dice(contoured) == propagated_dice


def test_question_is_on_screen(contoured, day):
    contoured.click("Contour.editor.Erase")
    contoured.draw_stroke(get_gland_centre(day.true_contours.structures[0]))
    contoured.click("Contour.propagateButton")
    assert "would replace" in contoured.status
    assert not contoured.evaluate("find_widget('Status.answerButton').visibleRegion().isEmpty()")


def test_every_export_format_reads_back(contoured, patient, tmp_path):
    contoured.expand_panel("Export")
    for control, formats in {
        "image": {"DICOM": "converted", "NRRD": "converted.nrrd"},
        "contours": {"RTSTRUCT": "rs.dcm", "DICOM SEG": "a.seg.dcm", "Segmentation": "a.seg.nrrd"},
        "registration": {"REG": "reg.dcm", "ITK": "a.tfm"},
    }.items():
        for label, name in formats.items():
            contoured.select_item(f"Export.{control}Box", label)
            contoured.click(f"Export.{control}Button", tmp_path / name)
    contoured.click("Evaluate.csvButton", tmp_path / "dice.csv")
    contoured.expand_panel("Quality")
    contoured.click("Quality.reportButton", tmp_path / "quality.html")

    converted = igrt.read_volume(tmp_path / "converted")
    np.testing.assert_array_equal(get_array(converted), get_array(igrt.read_volume(tmp_path / "converted.nrrd")))
    planning = igrt.read_volume(patient, "planning CT")
    planned = igrt.read_contours(patient / "RS.dcm", planning)
    for contours_name, transform_name in (("rs.dcm", "reg.dcm"), ("a.seg.dcm", "a.tfm"), ("a.seg.nrrd", "a.tfm")):
        transform = igrt.read_transform(tmp_path / transform_name, get_header(converted), get_header(planning))
        daily = igrt.read_contours(tmp_path / contours_name, converted).resample_to_grid(converted)
        scores = igrt.compare(planned, daily, transform).scores
        assert [score.dice for score in scores] == pytest.approx(get_dice(contoured), abs=0.003)
    assert [float(row["dice"]) for row in read_csv(tmp_path / "dice.csv")] == pytest.approx(
        get_dice(contoured), abs=1e-3
    )
    assert "NSelfSSIM" in (tmp_path / "quality.html").read_text()
