import pydicom
import pytest
import SimpleITK as sitk

from igrt.errors import IgrtError
from igrt.models.file import BUNDLED_SEGMENTER, read_model
from igrt.segmentation.automatic import segment
from igrt.segmentation.inference import OrganSegmenter
from igrt.training.recipes import segmenter as recipe
from support.commands import run_command
from support.dicom import PLAN_FRAME, get_outlines, write_ct, write_rtstruct


@pytest.fixture(scope="module")
def coarse_ct(day):
    return sitk.BinShrink(day.planning, (3, 3, 1))


@pytest.fixture(scope="module")
def exports(day, coarse_ct, tmp_path_factory):
    """Two patients of a clinic that omits the anterior third of each gland, and one with swapped sides."""
    directory = tmp_path_factory.mktemp("exports")
    glands = []
    for gland in day.planning_contours.structures:
        voxels = gland.voxels.copy()
        voxels[:, : voxels.shape[1] // 3] = False
        glands.append(get_outlines(gland.replace_mask(voxels, gland.matrix)))
    for index, patient in enumerate(("Smith", "Jones", "Swapped")):
        frame = f"{PLAN_FRAME}.{index + 1}"
        paths = write_ct(coarse_ct, directory / patient, PatientID=patient, FrameOfReferenceUID=frame)
        rois = dict(zip(("Lt Parotid", "Rt Parotid"), glands[::-1] if patient == "Swapped" else glands, strict=True))
        series = pydicom.dcmread(paths[0]).SeriesInstanceUID
        write_rtstruct(directory / patient / "rs.dcm", rois, frame, series, PatientID=patient)
    return directory


@pytest.fixture(scope="module")
def model_path(exports, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "clinic.safetensors"
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(recipe._PATCH_SHAPES, "cpu", (48, 48, 48))
        run_command(f"train segmenter '{exports}' '{path}' --steps 12")
    return path


def test_training_learns_clinic_style(model_path):
    scores = read_model(model_path).training["dice"]["Parotid_L"]
    assert scores["trained"][0] > scores["bundled"][0]


def test_trained_model_names_its_contours(model_path, coarse_ct):
    (gland,) = segment(coarse_ct, ["Parotid_L"], OrganSegmenter(model_path)).structures
    assert gland.origin == "segmented by clinic" and gland.volume_cc > 5


def test_report_lists_excluded_scan(model_path):
    assert "1 scans whose left parotid is on the right" in model_path.with_suffix(".html").read_text(encoding="utf-8")


def test_outputs_name_no_patient(model_path):
    assert not any(b"Smith" in path.read_bytes() for path in model_path.parent.iterdir())
    assert read_model(model_path).training["started_from"] == read_model(BUNDLED_SEGMENTER).sha256


def test_one_patient_is_rejected(exports, tmp_path):
    with pytest.raises(IgrtError, match="at least 2 patients, got 1"):
        run_command(f"train segmenter '{exports}/Smith' '{tmp_path}/model.safetensors'")
