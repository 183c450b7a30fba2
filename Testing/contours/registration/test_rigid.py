import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings

from igrt.contours.registration import register
from igrt.contours.registration.parameters import RigidParameters
from igrt.core.geometry import create_image_like, get_centre, transform_points
from igrt.core.header import PATIENT, set_header
from igrt.core.transforms import get_transform_matrix
from igrt.errors import IgrtError, SafetyCheckError
from igrt.io.volumes import read_volume
from igrt.simulation.mvct import simulate_mvct
from igrt.simulation.phantoms import create_cylinder_phantom
from igrt.simulation.scanner import Scanner
from support.shapes import ORIENTATIONS, SEEDS, get_array

TARGETS = np.array([[55, 5, 0], [-55, 5, 0], [0, -60, 10], [0, 40, -10]])


def measure_target_error_mm(result, true_transform, centre):
    points = TARGETS + centre
    actual = transform_points(get_transform_matrix(result.trusted()), points)
    expected = transform_points(get_transform_matrix(true_transform), points)
    return np.linalg.norm(actual - expected, axis=1).mean()


@settings(max_examples=8)
@given(SEEDS, ORIENTATIONS)
def test_register_finds_short_noisy_scan_in_another_frame(day, seed, orientation):
    rng = np.random.default_rng(seed)
    centre = rng.uniform(-500, 500, 3)
    shift = rng.uniform(-20, 20, 3) - centre
    true_transform = sitk.Euler3DTransform(centre.tolist(), *np.radians(rng.uniform(-5, 5, 3)), shift.tolist())
    mvct = simulate_mvct(day.planning, Scanner(matrix=320, noise_hu=50), seed, centre.tolist(), 12, true_transform).mvct
    assert (
        measure_target_error_mm(register(sitk.DICOMOrient(mvct, orientation), day.planning), true_transform, centre)
        < 0.3
    )


def test_register_refines_initial_transform_in_region(day):
    voxels = get_array(day.mvct)
    voxels[:, :235] = np.roll(voxels[:, :235], 8, axis=2)  # the face alone moves 6.1 mm to the left
    moved = create_image_like(voxels, day.mvct)
    centre = get_centre(day.mvct)
    shifts = [
        RigidParameters.from_transform(
            register(moved, day.planning, (-200, 200, *span, -200, 200), day.transform).trusted(), centre
        ).shift_mm
        for span in ((-200, centre[1] - 25), (centre[1], 200))
    ]
    assert [shift[0] for shift in shifts] == pytest.approx([10.1, 4], abs=0.6)


@pytest.fixture(scope="module")
def cylinder():
    return create_cylinder_phantom(150, 40, length_mm=120)


@pytest.fixture(scope="module")
def cylinder_mvct(cylinder):
    return simulate_mvct(cylinder, Scanner(matrix=256), slices=12).mvct


def test_registration_of_featureless_scan_fails(cylinder_mvct, cylinder):
    with pytest.raises(IgrtError, match="registration is poor"):
        register(cylinder_mvct, cylinder).trusted()


def test_registration_of_unrelated_scan_fails(cylinder_mvct, day):
    with pytest.raises(IgrtError, match="registration is poor"):
        register(cylinder_mvct, day.planning).trusted()


def test_registration_of_upside_down_scan_fails(day):
    upside_down = create_image_like(get_array(day.mvct)[::-1, ::-1].copy(), day.mvct)
    with pytest.raises(IgrtError, match="registration is poor"):
        register(upside_down, day.planning).trusted()


def test_register_rejects_different_patients(day):
    mvct = set_header(sitk.Image(day.mvct), {PATIENT: "1"})
    planning = set_header(sitk.Image(day.planning), {PATIENT: "2"})
    with pytest.raises(SafetyCheckError, match="different patient"):
        register(mvct, planning)


def test_register_aligns_real_cbct_from_any_offset(data):
    directory = data / "dicom/varian_cbct_and_planning_ct"
    cbct, planning = read_volume(directory / "cbct"), read_volume(directory / "planning_ct")
    origin = np.array(cbct.GetOrigin())
    spine = np.array([10, 125, 314])
    mapped_points = []
    for offset in ((0, 0, 0), (13, -7, 31), (-400, 250, -333)):
        cbct.SetOrigin((origin + offset).tolist())
        mapped_points.append(register(cbct, planning).trusted().TransformPoint((spine + offset).tolist()))
    assert mapped_points[0][2] - spine[2] == pytest.approx(-15, abs=2)
    assert np.ptp(mapped_points, axis=0).max() < 2


@pytest.mark.parametrize("patient_id", [11, 25])
def test_register_detects_mirrored_scan_of_real_patient(data, patient_id):
    planning = read_volume(data / f"parotid/openkbp/pt_{patient_id}_ct.nrrd")
    mvct = simulate_mvct(planning, Scanner(matrix=256, pixel_mm=1.2, views=200), slices=20).mvct
    assert register(mvct, planning).failure_reason == ""
    assert "mirrored" in register(create_image_like(get_array(mvct)[..., ::-1].copy(), mvct), planning).failure_reason
