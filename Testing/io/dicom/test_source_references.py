"""Objects derived from a resampled or multi-frame series refer to the right source slices."""

import numpy as np
import pydicom
import pytest

from igrt.io.contour_files import read_contours, write_contours
from igrt.io.volumes import open_scan, write_volume
from support.dicom import list_conformance_errors, merge_into_multi_frame, write_ct_at
from support.shapes import create_block, create_structure_set

Z_MM = (0, 3, 6, 12, 15, 18)


@pytest.fixture(scope="module", params=["missing slice", "tilted", "multi-frame"])
def source(request, tmp_path_factory):
    """The scan, and the z of each source slice by its instance UID and frame number."""
    paths = write_ct_at(tmp_path_factory.mktemp("ct"), Z_MM, shear=0.3 if request.param == "tilted" else 0)
    if request.param == "multi-frame":
        uid = pydicom.dcmread(merge_into_multi_frame(paths[::-1])).SOPInstanceUID
        keys = [(uid, number) for number in range(len(Z_MM), 0, -1)]
    else:
        keys = [(pydicom.dcmread(path).SOPInstanceUID, None) for path in paths]
    return open_scan(paths[-1]), dict(zip(keys, Z_MM, strict=True))


@pytest.fixture(scope="module")
def contours(source):
    image = source[0].image
    return create_structure_set(image, create_block("Parotid_L", image, *np.s_[1:5, 4:8, 3:9]))


@pytest.fixture(scope="module")
def output_directory(source, contours, tmp_path_factory):
    directory = tmp_path_factory.mktemp("output")
    write_volume(source[0].image, directory / "ct", source=source[0].series)
    for name in ("rs.dcm", "a.seg.dcm"):
        write_contours(contours, directory / name, scan=source[0])
    return directory


def list_referenced_z(references, source):
    return [source[1][item.ReferencedSOPInstanceUID, item.get("ReferencedFrameNumber")] for item in references]


def test_rtstruct_lies_on_referenced_source_planes(output_directory, source):
    items = pydicom.dcmread(output_directory / "rs.dcm").ROIContourSequence[0].ContourSequence
    assert [list_referenced_z(item.ContourImageSequence, source) for item in items] == [[3], [6], [12]]
    assert [set(map(float, item.ContourData[2::3])) for item in items] == [{3}, {6}, {12}]


def test_seg_frames_refer_to_interpolated_slices(output_directory, source):
    actual = {
        float(frame.PlanePositionSequence[0].ImagePositionPatient[2]): list_referenced_z(
            frame.DerivationImageSequence[0].SourceImageSequence, source
        )
        for frame in pydicom.dcmread(output_directory / "a.seg.dcm").PerFrameFunctionalGroupsSequence
    }
    assert actual == {3: [3], 6: [6], 9: [6, 12], 12: [12]}


def test_derived_slices_refer_to_interpolated_slices(output_directory, source):
    datasets = map(pydicom.dcmread, sorted((output_directory / "ct").iterdir()))
    actual = [list_referenced_z(dataset.SourceImageSequence, source) for dataset in datasets]
    assert actual == [[0], [3], [6], [6, 12], [12], [15], [18]]


@pytest.mark.parametrize("name", ["rs.dcm", "a.seg.dcm"])
def test_contours_round_trip(output_directory, source, contours, name):
    scan = source[0]
    actual = read_contours(output_directory / name, scan).structures[0].create_mask(scan.image)
    np.testing.assert_array_equal(actual, contours.structures[0].create_mask(scan.image))


@pytest.mark.parametrize("name", ["rs.dcm", "a.seg.dcm", "ct/igrt_0004.dcm"])
def test_derived_object_conforms(output_directory, name):
    assert list_conformance_errors(output_directory / name) == []


def test_structure_between_source_planes_is_reported(source, tmp_path):
    image = source[0].image
    contours = create_structure_set(image, create_block("Marker", image, 3, 5, 5))
    assert "between the source slices" in write_contours(contours, tmp_path / "rs.dcm", scan=source[0])[0]
