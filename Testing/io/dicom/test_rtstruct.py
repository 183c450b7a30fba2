import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given, settings, strategies

from igrt.core.geometry import create_centred_grid, create_image_like
from igrt.errors import IgrtError
from igrt.io.contour_files import read_contours, resample_to_scan, write_contours
from igrt.io.volumes import open_scan
from support.dicom import write_ct, write_rtstruct
from support.shapes import compute_dice, get_array


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    """Voxel (i, j, k) lies at (i, j, 3k) mm."""
    directory = tmp_path_factory.mktemp("ct")
    write_ct(
        create_image_like(
            np.zeros((10, 30, 30), np.int16), create_centred_grid((30, 30, 10), (1, 1, 3), (14.5, 14.5, 13.5))
        ),
        directory,
    )
    return open_scan(directory)


def create_square(low, high, z=3):
    return [(low, low, z), (high, low, z), (high, high, z), (low, high, z)]


def read_rois(tmp_path, scan, rois, **values):
    return resample_to_scan(read_contours(write_rtstruct(tmp_path / "rs.dcm", rois, **values), scan), scan)


OUTER = create_square(1.5, 21.5)
HOLE = create_square(6.5, 16.5)


def read_mask(tmp_path, scan, outlines):
    return read_rois(tmp_path, scan, {"a": outlines}).structures[0].create_mask(scan.image)


def test_inner_outline_is_hole(tmp_path, scan):
    mask = read_mask(tmp_path, scan, [OUTER, HOLE])
    assert mask.sum() == 300
    assert mask[1, 2, 2]
    assert not mask[1, 10, 10]


def test_outline_inside_hole_is_island(tmp_path, scan):
    mask = read_mask(tmp_path, scan, [create_square(9.5, 11.5), OUTER, HOLE])
    assert mask.sum() == 304
    assert mask[1, 10, 10]


def test_keyhole_outline_equals_ring(tmp_path, scan):
    keyhole = [*OUTER, OUTER[0], HOLE[0], *HOLE[::-1]]
    np.testing.assert_array_equal(read_mask(tmp_path, scan, [keyhole]), read_mask(tmp_path, scan, [OUTER, HOLE]))


def test_outline_through_voxel_centres_preserves_area(tmp_path, scan):
    assert read_rois(tmp_path, scan, {"a": [create_square(5, 15)]}).structures[0].voxels.sum() == 100


@pytest.fixture
def irregular_contours(tmp_path, scan):
    """A point ROI, an empty ROI and an ROI that extends beyond the scan."""
    cord = [create_square(1.5, 4.5, z) for z in range(21, 40, 3)]
    return read_rois(tmp_path, scan, {"Iso": [[(1, 1, 1.7)]], "Unused": [], "Cord": cord})


def test_irregular_rois_do_not_prevent_loading(irregular_contours):
    actual = [(structure.name, structure.voxels.sum(), structure.cut) for structure in irregular_contours.structures]
    assert actual == [("Unused", 0, False), ("Cord", 27, True)]


def test_irregular_rois_are_reported(irregular_contours):
    assert [note.split()[0] for note in irregular_contours.notes] == ["Iso", "Unused", "Cord"]


def test_resample_to_scan_rejects_other_frame(tmp_path, scan):
    with pytest.raises(IgrtError, match=r"another frame of reference.*need a transform"):
        read_rois(tmp_path, scan, {"a": [create_square(5, 15, z) for z in (0, 3)]}, frame="1.2.3")


def test_contours_of_coarser_scan_have_no_empty_slices(tmp_path, scan):
    structure = read_rois(tmp_path, scan, {"a": [create_square(4.5, 14.5, z) for z in (3, 9, 15, 21)]}).structures[0]
    assert structure.voxels.any((1, 2)).all()
    assert structure.volume_cc == pytest.approx(2.4, rel=0.13)


@pytest.fixture(scope="module")
def valid_rtstruct(tmp_path_factory):
    rois = {name: [create_square(5, 15, z) for z in (0, 3, 6)] for name in "ab"}
    return write_rtstruct(tmp_path_factory.mktemp("rs") / "rs.dcm", rois)


@settings(max_examples=120)
@given(strategies.floats(0, 0.999))
def test_read_contours_rejects_truncated_file(valid_rtstruct, scan, length_ratio):
    content = valid_rtstruct.read_bytes()
    path = valid_rtstruct.with_name("truncated.dcm")
    path.write_bytes(content[: int(length_ratio * (len(content) - 12))])
    with pytest.raises(IgrtError):
        read_contours(path, scan)


def test_ibsi_mask_matches_published_mask(data):
    directory = data / "dicom/ibsi_sts_002"
    scan = open_scan(directory)
    expected = sitk.Resample(
        sitk.ReadImage(directory / "expected_mask.nii.gz"), scan.image, interpolator=sitk.sitkNearestNeighbor
    )
    (gtv,) = read_contours(directory, scan).structures
    assert compute_dice(gtv.create_mask(scan.image), get_array(expected) > 0) >= 0.99


@pytest.mark.parametrize(("images", "name"), [("cbct", "cbct"), ("planning_ct", "planning")])
def test_varian_structures_are_clipped_to_scan(data, tmp_path, images, name):
    directory = data / "dicom/varian_cbct_and_planning_ct"
    scan = open_scan(directory / images)
    contours = read_contours(directory / f"rtstruct_{name}.dcm", scan)
    assert any("was cut" in note for note in write_contours(contours, tmp_path / "a.seg.nrrd", scan=scan))
    lung = next(
        structure
        for structure in contours.structures
        if "LUNG" in structure.name.upper() and structure.create_mask(scan.image).sum() > 1000
    )
    assert np.median(get_array(scan.image)[lung.create_mask(scan.image)]) < -400


@pytest.fixture(scope="module")
def mim_scan(data):
    return open_scan(data / "dicom/mim_phantom")


@pytest.mark.parametrize("name", ["invalid_reference_rt", "non_existent_reference_rt"])
def test_mim_contours_with_invalid_references_are_read_by_position(data, mim_scan, name):
    contours = resample_to_scan(read_contours(data / f"dicom/mim_phantom/{name}.dcm", mim_scan), mim_scan)
    assert [(len(structure.voxels), structure.cut) for structure in contours.structures] == [(2, True)] * 4


def test_mim_contours_in_other_frame_are_rejected(data, mim_scan):
    with pytest.raises(IgrtError, match="another frame of reference"):
        read_contours(data / "dicom/mim_phantom/rt.dcm", mim_scan)


@pytest.fixture(scope="module")
def pinnacle_path(data):
    return next((data / "dicom/pinnacle_head_gaps").glob("*RTSTRUCT*"))


@pytest.fixture(scope="module")
def pinnacle_contours(pinnacle_path):
    return read_contours(pinnacle_path)


def test_pinnacle_point_rois_are_reported(pinnacle_contours):
    assert any("point" in note for note in pinnacle_contours.notes)


def test_pinnacle_contours_preserve_slice_positions(pinnacle_path, pinnacle_contours):
    dataset = pydicom.dcmread(pinnacle_path)
    names = {roi.ROINumber: roi.ROIName for roi in dataset.StructureSetROISequence}
    stored = {names[roi.ReferencedROINumber]: roi.get("ContourSequence", []) for roi in dataset.ROIContourSequence}
    for structure in pinnacle_contours.structures:
        z_mm = structure.matrix[2, 3] + structure.matrix[2, 2] * np.flatnonzero(structure.voxels.any((1, 2)))
        expected = sorted({float(contour.ContourData[2]) for contour in stored[structure.name]})
        assert z_mm == pytest.approx(expected, abs=0.1)
