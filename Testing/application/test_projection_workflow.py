import pytest

from support.commands import run_command

PHASE = "find_widget('Reconstruct.phaseSlider').value"
DISPLAYED_SUM = "int(slicer.util.arrayFromVolume(slicer.util.getNode('4D-CBCT')).sum())"


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scan")
    run_command(f"simulate cbct {directory} --views 330 --size 96 72")
    return directory


@pytest.fixture
def loaded(application, scan):
    application.select_module("ProjectionInterp")
    application.click("Load.fileButton", scan / "cbct_projections.mha")
    application.click("Load.geometryButton", scan / "cbct_geometry.xml")
    return application


def test_caption_marks_interpolated_projections(loaded):
    loaded.click("Interpolate.interpolateButton")
    assert "2 of 660" in loaded.evaluate("find_widget('View.captionLabel').text")
    assert "INTERPOLATED" in loaded.evaluate("find_widget('View.captionLabel').text")
    loaded.click_at(loaded.evaluate("locate_ras_point([0, 1, 0])"))
    loaded.send_input("key", "Right")
    loaded.wait_for("find_widget('View.captionLabel').text.endswith('measured.')", 10)


def test_ten_phases_play(loaded):
    loaded.enter_text("Reconstruct.voxelSpin", "6")
    loaded.click("Reconstruct.reconstructButton")
    inhale_sum = loaded.evaluate(DISPLAYED_SUM)
    loaded.click("Reconstruct.playBox", wait=False)
    loaded.wait_for(f"{PHASE} == 5", 20)
    assert loaded.evaluate(DISPLAYED_SUM) != inhale_sum
    loaded.wait_for(f"{PHASE} == 9", 20)
