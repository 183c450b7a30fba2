"""The planes of each ROI, and ROIs that cannot be used."""

import numpy as np
import pydicom
import pytest
from scipy.spatial.transform import Rotation

from igrt.core import limits
from igrt.core.geometry import create_grid
from igrt.core.header import FRAME, set_header
from igrt.errors import IgrtError, ScanRequiredError
from igrt.io.contour_files import read_contours, write_contours
from igrt.io.volumes import open_scan
from support.dicom import PLAN_FRAME, create_dicom_scan, format_decimals, write_ct, write_rtstruct
from support.shapes import create_block, create_structure_set

GRID = set_header(create_grid((30, 30, 16), np.diag([1.0, 1, 3, 1])), {FRAME: PLAN_FRAME})
with_and_without_scan = pytest.mark.parametrize("scan", [GRID, None], ids=["scan", "no_scan"])


def create_prism(positions_mm, width_mm=10):
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * width_mm + 4.5
    return [np.c_[corners, np.full(4, z)] for z in positions_mm]


GLAND = create_prism(range(12, 24, 3))
"""1.2 cc, centred on z = 16.5 mm."""


def read_rois(tmp_path, rois, scan=None, edit=None):
    path = write_rtstruct(tmp_path / "rs.dcm", rois)
    if edit:
        dataset = pydicom.dcmread(path)
        edit(dataset)
        dataset.save_as(path)
    return read_contours(path, scan)


def measure_length_mm(contours):
    """Return the total thickness of the first structure, whose cross-section is 100 square millimetres."""
    return pytest.approx(contours.structures[0].volume_cc * 10, abs=0.11)


@with_and_without_scan
@pytest.mark.parametrize(
    "other_positions_mm",
    [np.arange(0, 30, 1.5), range(30), range(-10, 40, 5), range(0, 30, 6), (*range(0, 27, 3), 27, 28, 29), (16.1,)],
)
def test_other_roi_does_not_change_structure(tmp_path, scan, other_positions_mm):
    gland = read_rois(tmp_path, {"a": GLAND, "b": create_prism(other_positions_mm, 20)}, scan).structures[0]
    assert (gland.volume_cc, gland.centroid[2]) == pytest.approx((1.2, 16.5))


@with_and_without_scan
@pytest.mark.parametrize(
    ("positions_mm", "expected_mm"),
    [
        ((12, 15, 18, 21, 27, 33), 25.5),
        ((0, 5, 10, 12, 14, 16, 21), 26),
        ((0, 1.3, 3.2, 4.1), 5.2),
        ((0, 1.2, 2.5, 3.7, 5), 6.25),
        ((3, 9, 15, 21), 24),
        ((0, 2, 4, 34, 36), 10),
    ],
)
def test_uneven_planes_keep_volume(tmp_path, scan, positions_mm, expected_mm):
    assert measure_length_mm(read_rois(tmp_path, {"a": create_prism(positions_mm)}, scan)) == expected_mm


@with_and_without_scan
def test_slice_without_contour_stays_empty(tmp_path, scan):
    rois = {"a": create_prism((3, 6, 12, 15)), "Body": create_prism(range(0, 21, 3), 20)}
    assert measure_length_mm(read_rois(tmp_path, rois, scan)) == 12


@with_and_without_scan
def test_slice_that_no_roi_has_is_filled(tmp_path, scan):
    rois = {"a": create_prism((3, 6, 12, 15)), "Body": create_prism((0, 3, 6, 12, 15, 18), 20)}
    assert measure_length_mm(read_rois(tmp_path, rois, scan)) == 15


def test_slice_missing_from_series_is_filled(tmp_path):
    write_ct(GRID, tmp_path / "ct")[5].unlink()
    contours = read_rois(tmp_path, {"a": create_prism((9, 12, 18, 21))}, open_scan(tmp_path / "ct"))
    assert measure_length_mm(contours) == 15


@pytest.mark.parametrize("is_one_roi", [False, True])
def test_markers_are_one_slice_thick(tmp_path, is_one_roi):
    markers = create_prism((6, 15, 24, 33), 4)
    rois = {"a": markers} if is_one_roi else {str(index): [marker] for index, marker in enumerate(markers)}
    assert sum(each.volume_cc for each in read_rois(tmp_path, rois, GRID).structures) == pytest.approx(4 * 0.048)


def test_single_plane_takes_thickness_of_other_roi(tmp_path):
    assert measure_length_mm(read_rois(tmp_path, {"a": create_prism([15]), "b": GLAND})) == 3


def test_single_plane_takes_declared_thickness(tmp_path):
    def declare_thickness(dataset):
        dataset.ROIContourSequence[0].ContourSequence[0].ContourSlabThickness = 2

    assert measure_length_mm(read_rois(tmp_path, {"a": create_prism([15])}, edit=declare_thickness)) == 2


def test_single_plane_of_unknown_thickness_requires_scan(tmp_path):
    with pytest.raises(ScanRequiredError, match="a has no known slice thickness"):
        read_rois(tmp_path, {"a": create_prism([15])})


def test_written_structure_on_alternate_slices_round_trips(tmp_path):
    scan = create_dicom_scan(tmp_path / "ct")
    expected = create_block("a", scan.image, *np.s_[::2, 2:12, 2:12])
    write_contours(create_structure_set(scan.image, expected), tmp_path / "rs.dcm", scan=scan)
    np.testing.assert_array_equal(read_contours(tmp_path / "rs.dcm", scan).structures[0].voxels, expected.voxels)


@with_and_without_scan
@pytest.mark.parametrize(
    "angles", [(3, 0, 0), (90, 0, 0), (0, 90, 0), *np.random.default_rng(0).uniform(0, 360, (3, 3))]
)
def test_rotated_roi_keeps_volume_and_position(tmp_path, scan, angles):
    rotation = Rotation.from_euler("xyz", angles, degrees=True)
    rois = {"a": [rotation.apply(outline).round(2) for outline in GLAND], "b": GLAND}
    rotated = read_rois(tmp_path, rois, scan).structures[0]
    assert rotated.volume_cc == pytest.approx(1.2, rel=0.03)
    assert rotated.centroid == pytest.approx(rotation.apply((9.5, 9.5, 16.5)), abs=0.4)


def test_xor_contours_exclude_their_overlap(tmp_path):
    def set_xor(dataset):
        for contour in dataset.ROIContourSequence[0].ContourSequence:
            contour.ContourGeometricType = "CLOSEDPLANAR_XOR"

    rois = {"a": [*GLAND, *(outline + np.array([5, 0, 0]) for outline in GLAND)]}
    assert measure_length_mm(read_rois(tmp_path, rois, GRID, set_xor)) == 12


def set_other_frame(dataset):
    dataset.StructureSetROISequence[0].ReferencedFrameOfReferenceUID = "1.2.3"


def set_first_contour(points):
    return lambda dataset: setattr(
        dataset.ROIContourSequence[-1].ContourSequence[0], "ContourData", format_decimals(points)
    )


@with_and_without_scan
@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (set_other_frame, "another frame of reference"),
        (set_first_contour(np.zeros(11)), "damaged"),
        (lambda dataset: delattr(dataset.ROIContourSequence[-1].ContourSequence[0], "ContourData"), "damaged"),
        (set_first_contour(GLAND[0] * (5000, 5000, 1)), "past the limit"),
        (set_first_contour(GLAND[0][:, ::-1]), "parallel planes"),
    ],
)
def test_unusable_roi_is_skipped_and_named(tmp_path, scan, edit, cause):
    contours = read_rois(tmp_path, {"Unusable": GLAND, "Gland": GLAND}, scan, edit)
    assert [(each.name, each.volume_cc) for each in contours.structures] == [("Gland", pytest.approx(1.2))]
    assert [note for note in contours.notes if note.startswith("Unusable") and cause in note]


def test_scan_selects_frame_of_reference(tmp_path):
    scan = set_header(create_grid((30, 30, 16), np.diag([1.0, 1, 3, 1])), {FRAME: "1.2.3"})
    contours = read_rois(tmp_path, {"MR": GLAND, "CT": GLAND}, scan, set_other_frame)
    assert [structure.name for structure in contours.structures] == ["MR"]


def test_file_without_usable_roi_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_VOXELS", 100)
    with pytest.raises(IgrtError, match="a is past the limit of 100 voxels"):
        read_rois(tmp_path, {"a": GLAND})
