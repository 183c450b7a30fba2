import pytest

from igrt.scene.case import CONVERTED
from igrt.scene.volumes import pull_image
from support.shapes import assert_same_image


class TestReopenedScene:
    @pytest.fixture(scope="class")
    @staticmethod
    def original(create_driver, day):
        driver = create_driver()
        driver.load_inputs(day)
        driver.create_daily_contours()
        driver.run_action(driver.workflow.converting.convert)
        return driver

    @pytest.fixture(scope="class")
    @staticmethod
    def reopened(original, create_driver, tmp_path_factory):
        path = str(tmp_path_factory.mktemp("scene") / "case.mrb")
        assert original.scene.WriteToMRB(path)
        driver = create_driver()
        driver.run_action(driver.scene.ReadFromMRB, path, True)
        return driver

    def test_dice_is_restored(self, original, reopened):
        assert reopened.get_dice() == original.get_dice()

    def test_contour_origins_are_restored(self, reopened):
        assert reopened.get_column("Contour") == ["propagated", "propagated"]

    def test_converted_image_is_restored(self, original, reopened):
        assert_same_image(pull_image(reopened.get_node(CONVERTED)), pull_image(original.get_node(CONVERTED)))

    def test_conversion_description_is_restored(self, original, reopened):
        assert reopened.workflow.converting.describe_result() == original.workflow.converting.describe_result() != ""

    def test_registration_description_is_restored(self, original, reopened):
        assert reopened.workflow.registering.describe_result() == original.workflow.registering.describe_result() != ""
