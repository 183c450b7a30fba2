import numpy as np
import pytest
import SimpleITK as sitk
import slicer
import vtk

from igrt.contours.registration.parameters import RigidParameters
from igrt.io.contour_files import read_contours
from igrt.scene.case import CONTOURS, MVCT, PLANNING, PLANNING_CONTOURS, TRANSFORM

TRUE_SHIFT_MM = (4, -3, 6)


def get_parotid_centres_ras(node):
    """Return the world centres of the left and right parotids, as Slicer computes them."""
    segment_ids = map(node.GetSegmentation().GetSegmentIdBySegmentName, ("Parotid_L", "Parotid_R"))
    return np.array([np.array(node.GetSegmentCenterRAS(segment_id)) for segment_id in segment_ids])


class TestMvctOrientation:
    @pytest.fixture(scope="class", params=["LPS", "RAS", "RPI", "SLA"])
    @staticmethod
    def contoured(request, create_driver, day):
        driver = create_driver()
        driver.load_inputs(day, sitk.DICOMOrient(day.mvct, request.param))
        driver.initial_centres_ras = get_parotid_centres_ras(driver.get_node(PLANNING_CONTOURS))
        driver.create_daily_contours()
        return driver

    def test_registration_moves_planning_contours_in_ras(self, contoured):
        shifts_mm = get_parotid_centres_ras(contoured.get_node(PLANNING_CONTOURS)) - contoured.initial_centres_ras
        assert shifts_mm.mean(axis=0) == pytest.approx([-4, 3, 6], abs=0.5)

    def test_registration_reports_shift_in_lps(self, contoured):
        assert contoured.workflow.registering.get_parameters().shift_mm == pytest.approx(TRUE_SHIFT_MM, abs=0.3)

    def test_propagation_keeps_laterality(self, contoured):
        left, right = get_parotid_centres_ras(contoured.get_node(CONTOURS))
        assert left[0] < -40
        assert right[0] > 40

    def test_table_reports_medial_shift(self, contoured):
        assert contoured.get_medial_shifts_mm() == pytest.approx([3, 3], abs=0.6)

    def test_exported_contours_keep_position(self, contoured, day, tmp_path):
        contoured.run_action(contoured.workflow.exporting.export_contours, tmp_path / "a.seg.nrrd")
        exported = read_contours(tmp_path / "a.seg.nrrd").structures[0]
        assert exported.centroid == pytest.approx(day.true_contours.structures[0].centroid, abs=0.6)

    def test_transform_saved_by_slicer_keeps_shift(self, contoured, tmp_path):
        storage = slicer.vtkMRMLTransformStorageNode()
        storage.SetFileName(str(tmp_path / "slicer.tfm"))
        storage.WriteData(contoured.get_node(TRANSFORM))
        centre = np.array(contoured.workflow.registering.get_parameters().centre)
        saved = RigidParameters.from_transform(sitk.ReadTransform(str(tmp_path / "slicer.tfm")), centre)
        assert saved.shift_mm == pytest.approx(TRUE_SHIFT_MM, abs=0.3)


def test_scores_include_parent_transform_of_contours(contoured):
    left_mm, right_mm = contoured.get_medial_shifts_mm()
    shift_mm = 7 * contoured.get_node(MVCT).GetSpacing()[0]  # whole voxels, so that resampling adds no error
    contoured.add_parent_translation((shift_mm, 0, 0), CONTOURS)
    assert contoured.get_medial_shifts_mm() == pytest.approx([left_mm + shift_mm, right_mm - shift_mm], abs=0.11)


def test_dice_is_independent_of_input_transforms(contoured, create_driver, day):
    expected = contoured.get_dice()
    transformed = create_driver()
    transformed.load_inputs(day)
    transformed.add_parent_translation((50, -20, 100), MVCT)
    transformed.add_parent_translation((-7, 8, 9), PLANNING, PLANNING_CONTOURS)
    transformed.create_daily_contours()
    assert transformed.get_dice() == pytest.approx(expected, abs=0.01)


def test_non_linear_transform_empties_dice_table(contoured):
    warp = contoured.scene.AddNewNodeByClass("vtkMRMLTransformNode")
    warp.SetAndObserveTransformToParent(vtk.vtkThinPlateSplineTransform())
    contoured.get_node(CONTOURS).SetAndObserveTransformNodeID(warp.GetID())
    assert contoured.get_dice() == []
    assert "non-linear" in contoured.workflow.evaluating.note
