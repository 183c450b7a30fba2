import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given, settings

from igrt.contours.comparison import compare
from igrt.core.geometry import create_centred_grid, create_image_like, get_centre
from igrt.core.organs import DEFAULT_STRUCTURES, SEGMENTED_STRUCTURES
from igrt.errors import IgrtError
from igrt.io.contour_files import read_contours, write_contours
from igrt.io.volumes import open_scan, read_volume, write_volume
from igrt.models.file import BUNDLED_GENERATOR, BUNDLED_SEGMENTER
from igrt.segmentation.automatic import segment
from igrt.segmentation.inference import OrganSegmenter
from igrt.simulation.phantoms import Sphere, create_cylinder_phantom
from support.commands import run_command
from support.dicom import list_conformance_errors, write_ct
from support.shapes import ORIENTATIONS, compute_dice, get_array


@pytest.fixture(scope="module")
def coarse_ct(day):
    return sitk.BinShrink(day.planning, (3, 3, 1))


def get_dice(reference, test):
    return [score.dice for score in compare(reference, test, sitk.Transform()).scores]


def test_raw_and_converted_mvct_give_parotids(day, converted, segmenter):
    for image in (day.mvct, converted):
        assert min(get_dice(day.true_contours, segment(image, DEFAULT_STRUCTURES, segmenter))) > 0.8


def test_unseen_patients_reach_expected_dice(data, segmenter):
    dice = []
    for path in sorted((data / "organs/test").glob("*_ct.nrrd"), key=lambda path: path.stat().st_size)[:4]:
        image, labels = read_volume(path), get_array(read_volume(str(path).replace("_ct.", "_labels.")))
        glands = segment(image, DEFAULT_STRUCTURES, segmenter).structures
        dice += [
            compute_dice(gland.create_mask(image), labels == label)
            for label, gland in enumerate(glands, 1)
            if (labels == label).any()
        ]
    assert np.mean(dice) > 0.72


def test_parotids_contain_no_bone_or_air(day, planned):
    for gland in planned.structures[:2]:
        hu = get_array(day.planning)[gland.create_mask(day.planning)]
        assert hu.min() > -400 and hu.max() < 300


@settings(max_examples=6)
@given(ORIENTATIONS)
def test_contours_do_not_depend_on_storage_order(coarse_ct, segmenter, orientation):
    stored = sitk.DICOMOrient(coarse_ct, orientation)
    left, right = segment(stored, DEFAULT_STRUCTURES, segmenter).structures
    assert left.centroid[0] > 45 and right.centroid[0] < -45
    assert left.centroid[1:] == pytest.approx((6, -2), abs=4)


def test_oblique_grid_gives_same_glands(day, planned, segmenter):
    grid = create_centred_grid((130, 140, 70), (1.8, 1.8, 2.5), (0, 0, 0))
    grid.SetDirection(sitk.Euler3DTransform((0, 0, 0), 0.2, 0, 0.3).GetMatrix())
    grid.SetOrigin((grid.GetOrigin() - get_centre(grid)).tolist())
    oblique = segment(sitk.Resample(day.planning, grid, defaultPixelValue=-1000), DEFAULT_STRUCTURES, segmenter)
    assert min(get_dice(planned, oblique)) > 0.85


def test_short_scan_marks_glands_as_cut(day, segmenter):
    contours = segment(day.mvct[:, :, 10:22], DEFAULT_STRUCTURES, segmenter)
    assert all(gland.cut and gland.volume_cc > 5 for gland in contours.structures)
    assert "Parotid_L is cut by the edge" in " ".join(contours.notes)


def test_long_scan_gives_same_glands(coarse_ct, segmenter):
    padded = sitk.ConstantPad(coarse_ct, (0, 0, 90), (0, 0, 60), -1000)
    short, long = (segment(image, DEFAULT_STRUCTURES, segmenter) for image in (coarse_ct, padded))
    assert min(get_dice(short, long)) > 0.9


@pytest.mark.parametrize(
    "image",
    [
        create_cylinder_phantom(150, 20, 60, [Sphere((x, 0, 0), 30, -20) for x in (-55, 55)])[::3, ::3, ::3],
        create_image_like(np.full((3, 9, 9), -1000, np.int16), create_centred_grid((9, 9, 3), (1, 1, 1), (0, 0, 0))),
    ],
    ids=["phantom", "air"],
)
def test_scan_without_head_has_no_organs(image, segmenter):
    contours = segment(image, segmenter=segmenter)
    assert [(each.name, each.volume_cc) for each in contours.structures] == [(name, 0) for name in SEGMENTED_STRUCTURES]
    assert "Parotid_R was not found" in " ".join(contours.notes)


def test_pelvis_has_no_parotid(data, segmenter):
    contours = segment(read_volume(data / "kvct/test/pelvis_flt_001.nrrd"), DEFAULT_STRUCTURES, segmenter)
    assert [each.volume_cc for each in contours.structures] == [0, 0]


def test_unknown_structure_is_rejected(day):
    with pytest.raises(IgrtError, match="cannot contour 'Heart'"):
        segment(day.planning, ["Heart"])


def test_generator_is_rejected_as_segmenter():
    with pytest.raises(IgrtError, match="not an organ segmenter"):
        OrganSegmenter(BUNDLED_GENERATOR)


def test_bundled_model_is_under_10_mb():
    assert BUNDLED_SEGMENTER.stat().st_size < 10_000_000


class TestOutputFormats:
    @pytest.fixture(scope="class")
    @staticmethod
    def scan(coarse_ct, tmp_path_factory):
        return open_scan(write_ct(coarse_ct, tmp_path_factory.mktemp("ct"))[0])

    @pytest.fixture(scope="class")
    @staticmethod
    def contours(scan, segmenter):
        return segment(scan.image, ["Parotid_L"], segmenter)

    @pytest.mark.parametrize("name", ["a.dcm", "a.seg.dcm", "a.seg.nrrd", "a.nrrd"])
    def test_file_names_model(self, scan, contours, segmenter, tmp_path, name):
        write_contours(contours, tmp_path / name, scan=scan)
        assert read_contours(tmp_path / name, scan).structures[0].origin == f"segmented by {segmenter.name}"

    def test_dicom_is_marked_automatic(self, scan, contours, tmp_path):
        for name in ("a.dcm", "a.seg.dcm"):
            write_contours(contours, tmp_path / name, scan=scan)
        assert pydicom.dcmread(tmp_path / "a.dcm").StructureSetROISequence[0].ROIGenerationAlgorithm == "AUTOMATIC"
        assert pydicom.dcmread(tmp_path / "a.seg.dcm").SegmentSequence[0].SegmentAlgorithmType == "AUTOMATIC"
        assert list_conformance_errors(tmp_path / "a.dcm") + list_conformance_errors(tmp_path / "a.seg.dcm") == []

    def test_score_names_model_of_both_sides(self, contours, segmenter):
        (score,) = compare(contours, contours).scores
        assert segmenter.name in score.origin and segmenter.name in score.note


def test_command_accepts_structure_alias(coarse_ct, tmp_path):
    write_volume(coarse_ct, tmp_path / "ct.nrrd")
    run_command(f"segment '{tmp_path}/ct.nrrd' '{tmp_path}/out.seg.nrrd' --structure 'Rt parotid'")
    (gland,) = read_contours(tmp_path / "out.seg.nrrd").structures
    assert gland.name == "Parotid_R" and gland.centroid[0] < 0
