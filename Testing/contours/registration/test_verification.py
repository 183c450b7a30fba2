import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from igrt.contours.propagation import warp_contours
from igrt.contours.registration.deformable import estimate_deformation
from igrt.contours.registration.verification import verify_deformation
from igrt.core.deformation import Deformation
from igrt.core.geometry import create_image_like
from support.shapes import compute_dice


@pytest.fixture(scope="module")
def planning(day):
    return sitk.BinShrink(day.planning, (2, 2, 1))


@pytest.fixture(scope="module")
def identity(planning):
    return estimate_deformation(planning[:, :, 30:55], planning, np.eye(4))


def test_skin_loss_is_thickness_of_lost_layer(planning, identity):
    hu = sitk.GetArrayFromImage(planning)
    hu[ndimage.distance_transform_edt(ndimage.binary_fill_holes(hu > -500, axes=(1, 2)), 2) <= 6] = -1000
    thinner = create_image_like(hu, planning)[:, :, 30:55]
    assert verify_deformation(identity, thinner, planning).skin_loss_mm == pytest.approx(6, abs=1)


def test_wrong_deformation_is_inconsistent(planning, identity):
    vectors = sitk.GetArrayFromImage(identity.displacement) + np.array([4, 0, 0])
    wrong = Deformation(np.eye(4), create_image_like(vectors, identity.displacement))
    right, wrong = (verify_deformation(each, planning[:, :, 30:55], planning) for each in (identity, wrong))
    assert (right.mean_inconsistency_mm, wrong.mean_inconsistency_mm) == pytest.approx((0, 4), abs=0.7)
    assert (right.min_jacobian, right.max_jacobian, right.skin_loss_mm) == pytest.approx((1, 1, 0), abs=0.3)


def test_corrected_contour_steers_deformation(day, planning):
    daily, planned = planning[:, :, 25:60], day.planning_contours.structures[0]
    corrected = planned.apply_matrix(np.array([[0.9, 0, 0, 2], [0, 1, 0, 3], [0, 0, 1, 0], [0, 0, 0, 1]]))
    deformation = estimate_deformation(daily, planning, np.eye(4), contour_pairs=[(planned, corrected)])
    warped = warp_contours(day.planning_contours, daily, np.eye(4), deformation).structures[0]
    before, after = (compute_dice(each.create_mask(daily), corrected.create_mask(daily)) for each in (planned, warped))
    assert before < 0.8 < 0.9 < after
