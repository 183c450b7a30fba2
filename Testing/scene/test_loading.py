import numpy as np
import pytest

from igrt.io.contour_files import read_contours
from igrt.io.transforms import write_transform
from igrt.io.volumes import open_scan, open_scan_pair
from igrt.scene.case import MVCT, PLANNING, PLANNING_CONTOURS
from igrt.scene.segmentations import pull_structures
from igrt.scene.steps.registration import LOADED
from support.dicom import export_patient, write_rtstruct
from support.waiting import wait_until


class TestVarianExport:
    @pytest.fixture(scope="class")
    @staticmethod
    def directory(data):
        return data / "dicom/varian_cbct_and_planning_ct"

    @pytest.fixture(scope="class")
    @staticmethod
    def loaded(create_driver, directory):
        """Return the driver, and its status before and after the choice of the daily scan."""
        driver = create_driver()
        driver.run_action(driver.workflow.loading.open_patient, directory)
        question = driver.status
        option_index = question.options.index(open_scan(directory / "cbct").series.label)
        driver.run_action(driver.workflow.jobs.answer_question, option_index)
        return driver, question, driver.status

    def test_open_patient_offers_both_series(self, loaded):
        _, question, _ = loaded
        assert len(question.options) == 2

    def test_open_patient_reports_cropped_structure(self, loaded):
        _, _, status = loaded
        assert "was cut" in status.text

    def test_open_patient_keeps_overlapping_structures(self, loaded, directory):
        driver, _, _ = loaded
        plan = open_scan(directory / "planning_ct")
        expected = read_contours(directory, plan).resample_to_grid(plan.image).structures
        actual = pull_structures(driver.get_node(PLANNING_CONTOURS)).structures
        assert [structure.name for structure in actual] == [structure.name for structure in expected]
        for structure, reference in zip(actual, expected, strict=True):
            np.testing.assert_array_equal(structure.create_mask(plan.image), reference.create_mask(plan.image))

    def test_loaded_scans_register(self, loaded):
        driver, _, _ = loaded
        registering = driver.workflow.registering
        driver.run_action(registering.register)
        assert registering.get_parameters().shift_mm[2] == pytest.approx(15, abs=2)
        assert not registering.get_failure_reason()


class TestExportWithContoursOutsideScan:
    @pytest.fixture(scope="class")
    @staticmethod
    def loaded(create_driver, day, tmp_path_factory):
        directory = export_patient(day, tmp_path_factory.mktemp("patient"))
        write_transform(day.transform, directory / "reg.dcm", scans=open_scan_pair(directory, directory))
        write_rtstruct(directory / "RS.dcm", {"a": [[(0, 0, z), (9, 0, z), (9, 9, z)] for z in (901, 903, 905)]})
        driver = create_driver()
        driver.run_action(driver.workflow.loading.open_patient, directory)
        return driver

    def test_open_patient_loads_scans(self, loaded):
        assert loaded.get_node(MVCT) is not None
        assert loaded.get_node(PLANNING) is not None

    def test_open_patient_skips_contours_with_note(self, loaded):
        assert loaded.get_node(PLANNING_CONTOURS) is None
        assert "outside" in loaded.status.text

    def test_open_patient_loads_registration(self, loaded):
        description = loaded.workflow.registering.describe_result()
        assert description.startswith(LOADED)
        assert "4.0 mm left" in description


def test_open_patient_adds_each_input_in_separate_poll(driver, patient):
    input_counts = set()

    def poll_workflow():
        driver.workflow.poll()
        input_counts.add(sum(driver.get_node(role) is not None for role in (MVCT, PLANNING, PLANNING_CONTOURS)))

    driver.workflow.loading.open_patient(patient)
    wait_until(lambda: not driver.workflow.is_active, poll_workflow)
    assert input_counts == {0, 1, 2, 3}


@pytest.mark.parametrize("last_added_class", ["vtkMRMLVolumeNode", "vtkMRMLSegmentationNode"])
def test_closing_scene_between_polls_cancels_loading(driver, patient, last_added_class):
    driver.workflow.loading.open_patient(patient)
    wait_until(lambda: driver.list_node_names(last_added_class), driver.workflow.poll)
    assert driver.workflow.jobs.is_busy
    driver.run_action(driver.scene.Clear, False)
    assert driver.list_node_names("vtkMRMLVolumeNode") == []
    assert driver.list_node_names("vtkMRMLSegmentationNode") == []
