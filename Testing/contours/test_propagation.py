from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

from igrt.contours.comparison import compare
from igrt.contours.propagation import propagate
from igrt.contours.registration import register
from igrt.contours.registration.deformable import estimate_deformation
from igrt.core.geometry import get_index_to_physical, set_geometry
from igrt.core.origin import Origin
from igrt.core.structures import StructureSet
from igrt.core.transforms import get_transform_matrix
from igrt.errors import IgrtError
from igrt.io.contour_files import read_contours
from igrt.io.deformations import read_deformation, write_deformation
from igrt.io.volumes import read_volume
from igrt.simulation.treatment import simulate_treatment_day


def assert_propagation_matches_truth(day, image):
    transform = register(image, day.planning).trusted()
    rigid, deformed = (
        compare(day.true_contours, propagate(image, day.planning, day.planning_contours, transform, rigid)).scores
        for rigid in (True, False)
    )
    for rigid_score, deformed_score in zip(rigid, deformed, strict=True):
        assert deformed_score.dice >= 0.88 and 1 - deformed_score.dice <= (1 - rigid_score.dice) / 2
        assert deformed_score.origin == Origin.PROPAGATED


def test_propagate_follows_shrinkage_on_raw_mvct(day):
    assert_propagation_matches_truth(day, day.mvct)


@pytest.mark.parametrize("storage_order", ["LPS", "RAS"])
def test_propagate_follows_shrinkage_on_conversion_in_any_storage_order(day, converted, storage_order):
    assert_propagation_matches_truth(day, sitk.DICOMOrient(converted, storage_order))


def test_propagate_follows_shrinkage_on_prone_anatomy(day):
    """The anatomy of both scans is rotated 180 degrees about the S axis, and stored in LPS order."""
    rotation = np.diag([-1.0, -1, 1, 1])

    def rotate_image(image):
        return sitk.DICOMOrient(set_geometry(sitk.Image(image), rotation @ get_index_to_physical(image)), "LPS")

    def rotate_contours(contours):
        return StructureSet([each.apply_matrix(rotation) for each in contours.structures], rotate_image(contours.grid))

    prone = replace(
        day,
        planning=rotate_image(day.planning),
        planning_contours=rotate_contours(day.planning_contours),
        true_contours=rotate_contours(day.true_contours),
    )
    assert_propagation_matches_truth(prone, rotate_image(day.mvct))


def test_propagate_follows_shrinkage_on_real_patient(data):
    directory = data / "parotid/openkbp"
    labels = read_contours(directory / "pt_11_labels.nrrd", names={1: "Parotid_L", 2: "Parotid_R"})
    day = simulate_treatment_day(
        read_volume(directory / "pt_11_ct.nrrd"), replace(labels, structures=labels.structures[:2]), 0.2, 4
    )
    assert_propagation_matches_truth(day, day.mvct)


def test_unchanged_anatomy_is_not_deformed(day):
    unchanged = simulate_treatment_day(day.planning, day.planning_contours, shrink=0, medial_mm=0, slices=24)
    contours = propagate(unchanged.mvct, day.planning, day.planning_contours, unchanged.transform)
    for score in compare(day.planning_contours, contours, unchanged.transform).scores:
        assert score.dice > 0.96 and abs(score.volume_change_percent) < 3


def test_propagate_rejects_contours_outside_scan(day):
    with pytest.raises(IgrtError, match="overlaps the MVCT"):
        propagate(day.mvct, day.planning, day.planning_contours, sitk.TranslationTransform(3, (0, 0, 300)))


def test_contour_does_not_depend_on_other_structures(day):
    left = replace(day.planning_contours, structures=day.planning_contours.structures[:1])
    alone, together = (
        propagate(day.mvct, day.planning, contours, day.transform).structures[0].create_mask(day.mvct)
        for contours in (left, day.planning_contours)
    )
    assert (alone == together).all()


@pytest.fixture(scope="module")
def deformation(day):
    return estimate_deformation(day.mvct, day.planning, get_transform_matrix(day.transform))


def test_deformation_maps_gland_centroid_to_plan(day, deformation):
    mapped = deformation.to_transform().TransformPoint(day.true_contours.structures[0].centroid.tolist())
    assert mapped == pytest.approx(day.planning_contours.structures[0].centroid, abs=1.2)


def test_stored_deformation_maps_points_identically(day, deformation, tmp_path):
    write_deformation(deformation, tmp_path / "a.h5")
    point = day.true_contours.structures[0].centroid.tolist()
    mapped = read_deformation(tmp_path / "a.h5").to_transform().TransformPoint(point)
    assert mapped == pytest.approx(deformation.to_transform().TransformPoint(point))


def test_deformation_is_fitted_only_in_region(day):
    left_side = (10, 200, -200, 200, -200, 200)
    deformation = estimate_deformation(day.mvct, day.planning, get_transform_matrix(day.transform), left_side)
    left, right = (structure.centroid.tolist() for structure in day.true_contours.structures)
    displacement = deformation.to_displacement_transform()
    assert displacement.TransformPoint(left)[0] - left[0] > 2
    assert displacement.TransformPoint(right) == pytest.approx(right)
