import pytest
import SimpleITK as sitk

from igrt.core.header import set_header
from igrt.io.volumes import write_volume
from igrt.scene.volumes import get_node_header, pull_image
from support.dicom import TOMO, write_ct
from support.shapes import assert_same_image, create_small_ct


@pytest.fixture(params=["nrrd", "dicom"])
def node_loaded_by_slicer(request, driver, tmp_path):
    if request.param == "dicom":
        path = write_ct(sitk.DICOMOrient(create_small_ct(), "RAS"), tmp_path, **TOMO)[0]
    else:
        path = tmp_path / "ct.nrrd"
        write_volume(set_header(create_small_ct(), {"igrt_kvp": TOMO["KVP"]}), path)
    return driver.modules["Volumes"].AddArchetypeVolume(str(path), "loaded", 0)


def test_pull_image_matches_file(node_loaded_by_slicer):
    assert_same_image(pull_image(node_loaded_by_slicer), create_small_ct())


def test_get_node_header_reads_source_file(node_loaded_by_slicer):
    assert get_node_header(node_loaded_by_slicer)["igrt_kvp"] == TOMO["KVP"]
