import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from igrt.core.header import FRAME, get_header
from igrt.core.transforms import get_transform_matrix
from igrt.errors import IgrtError
from igrt.io.dicom.catalogue import read_catalogue
from igrt.io.transforms import read_transform, write_transform
from support.dicom import MVCT_FRAME, PLAN_FRAME, TOMO, create_dicom_scan, list_conformance_errors

TRANSFORM = sitk.Euler3DTransform((5, 6, 7), 0.03, -0.02, 0.05, (120, -8, 433))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("patient")


@pytest.fixture(scope="module")
def mvct(directory):
    """An MVCT in another study than the planning CT."""
    return create_dicom_scan(directory / "mvct", **TOMO, StudyInstanceUID="1.2.9")


@pytest.fixture(scope="module")
def planning(directory):
    return create_dicom_scan(directory / "plan")


@pytest.fixture(scope="module")
def reg_path(directory, mvct, planning):
    write_transform(TRANSFORM, directory / "reg.dcm", scans=(mvct, planning))
    return directory / "reg.dcm"


def read_matrix(path, fixed, moving):
    return get_transform_matrix(read_transform(path, get_header(fixed.image), get_header(moving.image)))


def test_reg_maps_mvct_into_planning_frame(reg_path):
    dataset = pydicom.dcmread(reg_path)
    (item,) = (item for item in dataset.RegistrationSequence if item.FrameOfReferenceUID == MVCT_FRAME)
    stored = item.MatrixRegistrationSequence[0].MatrixSequence[0].FrameOfReferenceTransformationMatrix
    assert dataset.FrameOfReferenceUID == PLAN_FRAME
    assert (np.reshape(stored, (4, 4)) @ (1, 2, 3, 1))[:3] == pytest.approx(TRANSFORM.TransformPoint((1, 2, 3)))


def test_read_transform_finds_reg_in_directory(reg_path, mvct, planning):
    np.testing.assert_allclose(read_matrix(reg_path.parent, mvct, planning), get_transform_matrix(TRANSFORM), atol=1e-5)


def test_read_transform_inverts_reg_for_swapped_scans(reg_path, mvct, planning):
    expected = get_transform_matrix(TRANSFORM.GetInverse())
    np.testing.assert_allclose(read_matrix(reg_path, planning, mvct), expected, atol=1e-5)


def test_read_transform_rejects_unrelated_frame(reg_path, mvct, tmp_path):
    unrelated = create_dicom_scan(tmp_path, FrameOfReferenceUID="1.2.8")
    with pytest.raises(IgrtError, match="does not link"):
        read_matrix(reg_path, mvct, unrelated)


def edit_items(reg_path, output_path, frame):
    """Set the frame of reference of every item, or delete it if ``frame`` is None."""
    dataset = pydicom.dcmread(reg_path)
    for item in dataset.RegistrationSequence:
        del item.FrameOfReferenceUID
        item.update({"FrameOfReferenceUID": frame} if frame else {})
    dataset.save_as(output_path)
    return output_path


@pytest.mark.parametrize("frame", [None, PLAN_FRAME])
def test_reg_is_matched_by_referenced_images(reg_path, mvct, planning, frame, tmp_path):
    edit_items(reg_path, tmp_path / "reg.dcm", frame)
    np.testing.assert_allclose(read_matrix(tmp_path, mvct, planning), get_transform_matrix(TRANSFORM), atol=1e-5)


def test_reg_finds_frame_from_images_in_its_directory(reg_path, tmp_path, monkeypatch):
    monkeypatch.setattr("igrt.io.source_series._series_by_identity", {})
    shutil.copytree(reg_path.parent, tmp_path, dirs_exist_ok=True)
    edit_items(reg_path, tmp_path / "reg.dcm", None)
    transform = read_transform(tmp_path, {FRAME: MVCT_FRAME}, {FRAME: PLAN_FRAME})
    np.testing.assert_allclose(get_transform_matrix(transform), get_transform_matrix(TRANSFORM), atol=1e-5)


def test_reg_of_other_images_is_rejected(reg_path, planning, tmp_path):
    other_day = create_dicom_scan(tmp_path / "ct", FrameOfReferenceUID="1.2.7")
    with pytest.raises(IgrtError, match="does not link"):
        read_matrix(edit_items(reg_path, tmp_path / "reg.dcm", None), other_day, planning)


def test_reg_conforms(reg_path):
    assert list_conformance_errors(reg_path) == []


@pytest.mark.parametrize(("method", "codes"), [("automatic", ["125024"]), ("visual", ["125025"]), ("", [])])
def test_reg_records_method(planning, method, codes, tmp_path):
    same_study_mvct = create_dicom_scan(tmp_path / "mvct", **TOMO, PatientID="other")
    write_transform(sitk.Euler3DTransform(), tmp_path / "reg.dcm", scans=(same_study_mvct, planning), method=method)
    item = pydicom.dcmread(tmp_path / "reg.dcm").RegistrationSequence[1].MatrixRegistrationSequence[0]
    assert [code.CodeValue for code in item.RegistrationTypeCodeSequence] == codes
    assert list_conformance_errors(tmp_path / "reg.dcm") == []


def test_aria_registration_is_identity(data):
    directory = data / "dicom/aria_registration"
    first, second = read_catalogue(directory).series
    actual = get_transform_matrix(read_transform(directory, first.header, second.header))
    np.testing.assert_allclose(actual, np.eye(4), atol=1e-6)
