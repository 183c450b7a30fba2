"""``import igrt``."""

import inspect
import subprocess
import sys

import pydicom
import pytest
import SimpleITK as sitk

import igrt
from igrt.core.geometry import get_grid, get_index_to_physical
from igrt.core.header import get_header
from igrt.core.hounsfield import BODY_THRESHOLD_HU
from igrt.core.structures import Structure, StructureSet
from support.dicom import TOMO, write_ct
from support.shapes import create_small_ct


@pytest.fixture
def source_slice(tmp_path):
    """The first slice of an MVCT series in ``tmp_path / "mvct"``."""
    return pydicom.dcmread(write_ct(create_small_ct(), tmp_path / "mvct", **TOMO)[0])


def assert_same_patient_and_frame(path, source_slice):
    written = pydicom.dcmread(path)
    assert (written.PatientID, written.FrameOfReferenceUID) == (
        source_slice.PatientID,
        source_slice.FrameOfReferenceUID,
    )


def test_import_loads_no_numerical_library():
    code = "import sys, igrt; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "SimpleITK", "torch"} & set(imported)


@pytest.mark.parametrize("name", [name for name in igrt.__all__ if name.islower()])
def test_public_function_documents_arguments(name):
    function = getattr(igrt, name)
    assert all(f"{parameter}:" in function.__doc__ for parameter in inspect.signature(function).parameters)
    assert "Raises:" in function.__doc__


def test_missing_file_given_as_text_raises_igrt_error():
    with pytest.raises(igrt.IgrtError, match="does not exist"):
        igrt.read_volume("x")


def test_write_volume_keeps_patient_by_default(source_slice, tmp_path):
    igrt.write_volume(igrt.convert(igrt.read_volume(f"{tmp_path}/mvct")), f"{tmp_path}/converted")
    assert_same_patient_and_frame(next((tmp_path / "converted").iterdir()), source_slice)


def test_write_volume_ignores_other_patient_with_same_voxels(source_slice, tmp_path):
    image = igrt.read_volume(tmp_path / "mvct")
    write_ct(create_small_ct(), tmp_path / "other", **TOMO | {"PatientID": "other"})
    igrt.read_volume(tmp_path / "other")  # the same voxels
    igrt.write_volume(image, tmp_path / "copy")
    assert_same_patient_and_frame(next((tmp_path / "copy").iterdir()), source_slice)


def test_write_contours_refers_to_source_series_by_default(source_slice, tmp_path):
    mvct = igrt.read_volume(tmp_path / "mvct")
    body = Structure.from_mask("Body", sitk.GetArrayFromImage(mvct) > BODY_THRESHOLD_HU, get_index_to_physical(mvct))
    igrt.write_contours(StructureSet([body], get_grid(mvct), get_header(mvct)), f"{tmp_path}/rs.dcm")
    assert_same_patient_and_frame(tmp_path / "rs.dcm", source_slice)
