import pydicom
import pytest

from igrt.errors import IgrtError, SafetyCheckError
from igrt.io.volumes import read_volume
from igrt.study.exchange import export_readings, import_structure_sets
from igrt.study.folder import PLANNING
from igrt.study.readings import Readings
from support.commands import run_command
from support.dicom import get_outlines, list_conformance_errors, write_rtstruct
from support.observers import create_small_patient, create_test_study
from support.shapes import assert_same_image

IMAGE, GLANDS = create_small_patient()


@pytest.fixture
def study(tmp_path):
    study = create_test_study(tmp_path / "study", {"Smith": IMAGE}, ["MVCT", PLANNING], ["Ann", "Bo"])
    study.locate_key().unlink()  # observers have no key
    return study


@pytest.fixture
def exported(study, tmp_path):
    run_command(f"study export '{study.directory}' '{tmp_path}/export' --observer bo")
    return sorted((tmp_path / "export").iterdir())


def draw_structure_set(series_directory, path, glands=GLANDS):
    ct = pydicom.dcmread(next(series_directory.iterdir()))
    rois = dict(zip(("Lt Parotid", "Rt Parotid"), map(get_outlines, glands), strict=True))
    write_rtstruct(path, rois, ct.FrameOfReferenceUID, ct.SeriesInstanceUID, PatientID=ct.PatientID)


def test_export_keeps_image(exported):
    assert [path.name for path in exported] == ["reading_001", "reading_002"]
    assert_same_image(read_volume(exported[0]), IMAGE)
    assert list_conformance_errors(next(exported[0].iterdir())) == []


def test_export_is_blinded(exported):
    paths = [next(directory.iterdir()) for directory in exported]
    assert not any(word in path.read_bytes() for path in paths for word in (b"MVCT", b"Planning", b"Smith"))
    assert len({pydicom.dcmread(path).PatientID for path in paths}) == 2


def test_structure_set_returns_to_its_reading(study, exported, tmp_path):
    draw_structure_set(exported[1], tmp_path / "returned/any name.dcm")
    run_command(f"study import '{study.directory}' '{tmp_path}/returned'")
    readings = Readings(study, "Bo")
    assert (readings.get_submitted_codes(), Readings(study, "Ann").get_submitted_codes()) == (readings.order[1:], [])
    left, _ = readings.read_contours(readings.order[1]).structures
    assert left.name == "Parotid_L" and (left.create_mask(IMAGE) == GLANDS[0].create_mask(IMAGE)).all()
    assert "Skipped 1" in " ".join(import_structure_sets(study, tmp_path / "returned"))


def test_swapped_structure_set_imports_nothing(study, exported, tmp_path):
    draw_structure_set(exported[0], tmp_path / "returned/1.dcm")
    draw_structure_set(exported[1], tmp_path / "returned/2.dcm", GLANDS[::-1])
    with pytest.raises(SafetyCheckError, match="Bo, reading 2: Parotid_L is drawn on the patient's right"):
        import_structure_sets(study, tmp_path / "returned")
    assert Readings(study, "Bo").get_submitted_codes() == []


def test_two_structure_sets_for_one_reading_are_rejected(study, exported, tmp_path):
    for name in ("draft", "final"):
        draw_structure_set(exported[0], tmp_path / f"returned/{name}.dcm")
    with pytest.raises(IgrtError, match="several structure sets"):
        import_structure_sets(study, tmp_path / "returned")


def test_export_does_not_replace_directory(study, exported):
    with pytest.raises(IgrtError):
        export_readings(study, "Ann", exported[0].parent)
