"""Series that are not a regular grid. Their HU are linear in the position, so every voxel has a known value."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies

from igrt.core.geometry import get_index_to_physical, transform_points
from igrt.core.hounsfield import MIN_HU
from igrt.errors import IgrtError
from igrt.io.volumes import read_volume
from igrt.pipelines.loading import load_patient, load_scan
from support.dicom import TOMO, compute_ramp, edit_dataset, write_ct, write_ct_at
from support.shapes import create_small_ct, get_array


def get_points(image):
    indices = np.moveaxis(np.indices(image.GetSize()[::-1])[::-1], 0, -1)
    return transform_points(get_index_to_physical(image), indices)


@settings(max_examples=12)
@given(strategies.lists(strategies.sampled_from([0.5, 1.25, 2.5, 3, 5]), min_size=2, max_size=6))
def test_uneven_series_has_true_values(tmp_path_factory, gaps_mm):
    z_mm = np.cumsum([-7, *gaps_mm])
    write_ct_at(directory := tmp_path_factory.mktemp("ct"), z_mm)
    image = read_volume(directory)
    points = get_points(image)
    assert points[[0, -1], 0, 0, 2] == pytest.approx(z_mm[[0, -1]], abs=image.GetSpacing()[2] / 2 + 1e-6)
    points[..., 2] = points[..., 2].clip(z_mm[0], z_mm[-1])
    np.testing.assert_allclose(get_array(image), compute_ramp(points), atol=2)


@pytest.mark.parametrize(
    ("z_mm", "expected_mm"),
    [
        ((0, 3, 6, 12, 15), np.arange(0, 16, 3)),
        ((0, 5, 10, 15, 17.5, 20), np.arange(0, 21, 2.5)),
        ((0, 3, 6, 9, 9.5, 12.5, 15.5), np.arange(0, 16, 3)),
        ((0, 1.2, 2.5, 3.8, 6.2, 7.5), np.arange(0, 8, 1.25)),
        ((0, 10, 20, 40), np.arange(0, 41, 10)),
    ],
)
def test_grid_has_finest_repeated_spacing(tmp_path, z_mm, expected_mm):
    write_ct_at(tmp_path, z_mm)
    assert get_points(read_volume(tmp_path))[:, 0, 0, 2] == pytest.approx(expected_mm)


def test_missing_slice_leaves_other_slices_unchanged(tmp_path):
    write_ct(create_small_ct(), tmp_path)[3].unlink()
    actual, expected = (np.delete(get_array(image), 3, 0) for image in (read_volume(tmp_path), create_small_ct()))
    np.testing.assert_array_equal(actual, expected)


def test_wide_gap_is_rejected_with_its_position(tmp_path):
    write_ct_at(tmp_path, (0, 3, 6, 18, 21))
    with pytest.raises(IgrtError, match=r"gap of 12\.0 mm between the slices at 6\.0 and 18\.0 mm"):
        read_volume(tmp_path)


@pytest.mark.parametrize("shear", [-0.45, 0.2])
@pytest.mark.parametrize("z_mm", [(0, 3, 6, 9, 12), (0, 3, 6, 12)])
def test_tilted_series_has_true_values(tmp_path, z_mm, shear):
    write_ct_at(tmp_path, z_mm, shear)
    image = read_volume(tmp_path)
    points = get_points(image)
    is_interior = np.abs(points[..., 1] - shear * points[..., 2]) <= 7.5
    np.testing.assert_allclose(get_array(image)[is_interior], compute_ramp(points)[is_interior], atol=1)
    assert (get_array(image)[[0, -1]] > MIN_HU).sum() == 2 * 120  # no pixel is cropped


def test_slice_with_other_pixel_size_has_true_values(tmp_path):
    path = write_ct_at(tmp_path, (0, 3, 6, 9))[0]
    points = (-15, -12, 0) + np.stack([*np.indices((10, 12))[::-1], np.zeros((10, 12))], axis=-1) * 3
    pixels = (compute_ramp(points) + 1024).astype("<u2").tobytes()
    edit_dataset(path, PixelSpacing=[3, 3], ImagePositionPatient=[-15, -12, 0], PixelData=pixels)
    image = read_volume(tmp_path)
    is_interior = (np.abs(get_points(image)[..., :2]) <= (11, 9)).all(-1)
    np.testing.assert_allclose(get_array(image)[is_interior], compute_ramp(get_points(image))[is_interior], atol=1)


def test_different_slices_at_one_position_are_rejected(tmp_path):
    edit_dataset(write_ct_at(tmp_path, (0, 3, 6, 9))[3], ImagePositionPatient=[-11, -9, 6])
    with pytest.raises(IgrtError, match=r"same position, 6\.0 mm"):
        read_volume(tmp_path)


def test_slices_at_two_gantry_angles_are_rejected(tmp_path):
    edit_dataset(write_ct_at(tmp_path, (0, 3, 6, 9))[3], ImageOrientationPatient=[1, 0, 0, 0, 0.96, 0.28])
    with pytest.raises(IgrtError, match="differ in orientation"):
        read_volume(tmp_path)


def test_read_volume_logs_resampling(tmp_path, caplog):
    write_ct_at(tmp_path, (0, 3, 6), np.tan(np.radians(10)))
    read_volume(tmp_path, "MVCT")
    assert caplog.messages[0].startswith("The MVCT has a gantry tilt of 10.0 degrees")


def test_regular_series_has_no_notes(tmp_path):
    write_ct(create_small_ct(), tmp_path)
    assert not load_scan(tmp_path, "planning CT").notes


def test_loaded_patient_has_notes_of_both_scans(tmp_path):
    write_ct(create_small_ct(), tmp_path / "mvct", **TOMO)[2].unlink()
    write_ct(create_small_ct(), tmp_path / "plan")[3].unlink()
    patient = load_patient(tmp_path)
    assert patient.notes[:2] == [*patient.mvct.notes, *patient.planning.notes]
    assert patient.notes[1].startswith("The planning CT has missing") and "7 slices" in patient.notes[1]
