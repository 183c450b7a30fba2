import numpy as np
import pytest

from igrt.core.options import ConversionMethod
from igrt.scene.case import CONVERTED, MVCT
from igrt.scene.steps.conversion import METHOD
from igrt.scene.volumes import pull_image
from support.shapes import get_array
from support.waiting import wait_until

DISPLAYED_SLICE_INDEX = 25


class TestConversion:
    @pytest.fixture(scope="class")
    @staticmethod
    def messages():
        return []

    @pytest.fixture(scope="class")
    @staticmethod
    def driver(create_driver, day, messages):
        driver = create_driver()
        driver.load_mvct(day.mvct)
        driver.views["Red"].SetSliceOffset(day.mvct.TransformIndexToPhysicalPoint((0, 0, DISPLAYED_SLICE_INDEX))[2])
        worker = driver.workflow.jobs.worker
        poll_worker = worker.poll

        def record_messages(timeout_s):
            received = poll_worker(timeout_s)
            messages.extend(received)
            return received

        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.setattr(worker, "poll", record_messages)
            driver.run_action(driver.workflow.converting.convert)
        return driver

    def test_displayed_slice_arrives_first(self, driver, day, messages):
        first_part = next(message["part"] for message in messages if "part" in message)
        assert DISPLAYED_SLICE_INDEX in range(day.mvct.GetDepth())[first_part.index[0]]

    def test_result_is_shown_beside_mvct(self, driver):
        assert driver.get_displayed_volumes("Red")[0] is driver.get_node(MVCT)
        assert driver.get_displayed_volumes("Yellow")[0] is driver.get_node(CONVERTED)

    def test_views_show_same_slice(self, driver):
        assert driver.views["Yellow"].GetSliceOffset() == pytest.approx(driver.views["Red"].GetSliceOffset())

    def test_result_has_soft_tissue_window(self, driver):
        display = driver.get_node(CONVERTED).GetDisplayNode()
        assert (display.GetWindowLevelMin(), display.GetWindowLevelMax()) == (-300, 300)

    def test_result_matches_engine(self, driver, converted):
        assert np.abs(get_array(pull_image(driver.get_node(CONVERTED))) - get_array(converted)).mean() < 1


def test_second_conversion_keeps_node_name(driver, day):
    driver.load_mvct(day.mvct[:, :, 10:12])
    for _ in range(2):
        driver.run_action(driver.workflow.converting.convert)
    assert driver.list_node_names("vtkMRMLVolumeNode") == ["MVCT", "Converted MVCT"]


def test_partial_conversion_is_not_saved(driver, create_driver, day, tmp_path):
    driver.load_mvct(day.mvct)
    driver.workflow.case.set_setting(METHOD, ConversionMethod.NLM)
    driver.workflow.converting.convert()
    wait_until(lambda: driver.get_displayed_volumes("Yellow")[0], driver.workflow.poll)
    assert driver.scene.WriteToMRB(str(tmp_path / "case.mrb"))
    driver.workflow.jobs.cancel()
    reopened = create_driver()
    reopened.run_action(reopened.scene.ReadFromMRB, str(tmp_path / "case.mrb"), True)
    assert reopened.list_node_names("vtkMRMLVolumeNode") == ["MVCT"]
