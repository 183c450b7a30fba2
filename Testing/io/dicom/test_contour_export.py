"""DICOM contours of a scan that was read from a volume file."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from igrt.core.geometry import get_grid
from igrt.core.header import PATIENT, get_header
from igrt.errors import IgrtError, OutputExistsError
from igrt.io.contour_files import read_contours, write_contours
from igrt.io.volumes import Scan, open_scan, read_volume
from igrt.pipelines.export import export_contours
from igrt.pipelines.loading import LoadedScan
from support.dicom import list_conformance_errors, run_tool
from support.shapes import assert_same_image, create_block, create_small_ct, create_structure_set, get_array

IMAGE = create_small_ct(centre=(12, -7, 40))
CONTOURS = create_structure_set(IMAGE, create_block("Parotid_L", IMAGE, *np.s_[1:4, 2:8, 14:20]))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("export")
    for name in ("a.dcm", "a.seg.dcm"):
        export_contours(CONTOURS, LoadedScan(sitk.DICOMOrient(IMAGE, "RIA")), directory / name)
    return directory


@pytest.mark.parametrize(("name", "scan_name"), [("a.dcm", "a_ct"), ("a.seg.dcm", "a_seg_ct")])
def test_contours_refer_to_exported_scan(directory, name, scan_name):
    scan = open_scan(directory, contours=directory / name)
    assert scan.series.path.parent.name == scan_name
    assert_same_image(scan.image, IMAGE)
    actual = read_contours(directory / name, scan).structures[0].create_mask(IMAGE)
    np.testing.assert_array_equal(actual, CONTOURS.structures[0].create_mask(IMAGE))


def test_exported_scan_has_placeholder_patient(directory):
    dataset = pydicom.dcmread(directory / "a_ct/igrt_0001.dcm")
    assert dataset.PatientName and dataset.PatientID and dataset.StudyDate and dataset.ContentDate
    assert (dataset.PatientPosition, dataset.ImageOrientationPatient) == ("HFS", [1, 0, 0, 0, 1, 0])


def test_placeholder_patient_id_is_not_compared(directory):
    assert PATIENT not in get_header(read_volume(directory / "a_ct"))


@pytest.mark.parametrize("name", ["a.dcm", "a.seg.dcm", "a_ct/igrt_0001.dcm"])
def test_export_conforms(directory, name):
    assert list_conformance_errors(directory / name) == []


def test_export_is_readable_by_plastimatch(directory, tmp_path):
    arguments = ("--input", directory / "a.dcm", "--referenced-ct", directory / "a_ct", "--output-prefix", tmp_path)
    run_tool("plastimatch", "convert", *arguments)
    actual = sitk.ReadImage(tmp_path / "Parotid_L.mha")
    np.testing.assert_array_equal(get_array(actual) > 0, CONTOURS.structures[0].create_mask(IMAGE))


def test_existing_scan_directory_is_kept(tmp_path):
    write_contours(CONTOURS, tmp_path / "a.dcm", scan=Scan(IMAGE))
    (tmp_path / "a.dcm").unlink()
    with pytest.raises(OutputExistsError):
        write_contours(CONTOURS, tmp_path / "a.dcm", scan=Scan(IMAGE))
    assert not (tmp_path / "a.dcm").exists()


def test_grid_without_voxels_is_rejected(tmp_path):
    with pytest.raises(IgrtError, match="must refer to a DICOM series"):
        export_contours(CONTOURS, LoadedScan(get_grid(IMAGE)), tmp_path / "a.dcm")


def test_export_keeps_scan_of_earlier_export(tmp_path):
    export_contours(CONTOURS, LoadedScan(IMAGE), tmp_path / "a.dcm")
    (tmp_path / "a.dcm").unlink()
    with pytest.raises(IgrtError, match="a_ct"):
        export_contours(CONTOURS, LoadedScan(IMAGE), tmp_path / "a.dcm")
