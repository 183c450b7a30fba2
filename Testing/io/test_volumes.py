import pytest
import SimpleITK as sitk

from igrt.core.header import MODEL, MODEL_SHA256, get_header, set_header
from igrt.errors import IgrtError
from igrt.io.volumes import read_volume, write_volume
from support.dicom import PATIENT_ID, create_dicom_scan
from support.shapes import assert_same_image, create_small_ct


@pytest.fixture(scope="module")
def image():
    return set_header(sitk.DICOMOrient(create_small_ct(), "RAI"), {MODEL: "model 1", MODEL_SHA256: "ab" * 32})


@pytest.fixture(scope="module", params=["a.nrrd", "a.mha", "a.nii", "ü.nii.gz", "dicom"])
def volume_path(image, tmp_path_factory, request):
    path = tmp_path_factory.mktemp("volume") / request.param
    write_volume(image, path)
    return path


def test_volume_round_trips(image, volume_path):
    assert_same_image(read_volume(volume_path), image)


def test_write_volume_preserves_conversion_metadata(volume_path):
    header = get_header(read_volume(volume_path))
    assert header[MODEL] == "model 1"
    assert header[MODEL_SHA256].startswith("ab" * 8)


def test_write_volume_leaves_no_temporary_files(volume_path):
    assert list(volume_path.parent.iterdir()) == [volume_path]


def test_write_volume_rejects_existing_output(image, volume_path):
    with pytest.raises(IgrtError, match="already exists"):
        write_volume(image, volume_path)


def test_volume_file_does_not_identify_patient(tmp_path):
    write_volume(create_dicom_scan(tmp_path / "ct").image, tmp_path / "a.nrrd")
    header = (tmp_path / "a.nrrd").read_bytes().split(b"\n\n")[0]
    assert b"igrt_patient" in header
    assert PATIENT_ID.encode() not in header
    assert b"ller" not in header  # "Müller" in any encoding


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha", "a.nii", "a.nii.gz"])
def test_read_volume_rejects_truncated_file(tmp_path, name):
    write_volume(create_small_ct(), tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-900])
    with pytest.raises(IgrtError, match="is truncated"):
        read_volume(tmp_path / name)


def test_read_volume_rejects_oversized_header(tmp_path):
    (tmp_path / "a.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 9000 9000 9000\nendian: little\nencoding: raw\n\n"
    )
    with pytest.raises(IgrtError, match="past the limit"):
        read_volume(tmp_path / "a.nrrd")
