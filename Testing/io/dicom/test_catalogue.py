import shutil

import pydicom
import pytest
from pydicom.fileset import FileSet
from pydicom.uid import CTImageStorage, RTDoseStorage, SecondaryCaptureImageStorage, generate_uid

from igrt.core.header import KVP, PATIENT, get_header
from igrt.errors import AmbiguousInputError, IgrtError
from igrt.io.contour_files import find_contours, read_contours
from igrt.io.dicom.patient import find_patient
from igrt.io.volumes import open_scan, open_scan_pair, read_volume
from support.dicom import NAME, PATIENT_ID, TOMO, edit_dataset, save_object, write_ct, write_rtstruct
from support.shapes import assert_same_image, create_small_ct

SQUARE = {"Box": [[(0, 0, 0), (6, 0, 0), (6, 6, 0), (0, 6, 0)]]}


@pytest.fixture
def slice_paths(tmp_path):
    return write_ct(create_small_ct(), tmp_path)


def truncate_file(path, byte_count):
    path.write_bytes(path.read_bytes()[:byte_count])


def test_find_patient_selects_matching_objects(patient):
    files = find_patient(patient)
    assert (files.mvct.date, files.contours.path.name, files.registration) == ("2026-01-12 10:15", "RS.dcm", None)


def test_open_scan_pair_selects_series_by_role(patient, day):
    mvct, planning = open_scan_pair(patient, patient)
    assert_same_image(mvct.image, day.mvct)
    assert_same_image(planning.image, day.planning)


def test_find_patient_offers_choice_of_mvcts(tmp_path):
    for date in ("20260113", "20260112"):
        write_ct(create_small_ct(), tmp_path, name=date + "_{}", AcquisitionDate=date, **TOMO)
    with pytest.raises(AmbiguousInputError) as error:
        find_patient(tmp_path)
    (first, _), (second, path) = error.value.choices
    assert "2026-01-12" in first and "2026-01-13" in second
    assert find_patient(tmp_path, [path]).mvct.date == open_scan(path).series.date == "2026-01-13"


def test_mvct_selection_ignores_manufacturer(tmp_path):
    write_ct(create_small_ct(), tmp_path / "a", **TOMO | {"KVP": "", "SeriesDescription": "kVCT Image Set"})
    write_ct(create_small_ct(), tmp_path / "b", **TOMO)
    assert get_header(read_volume(tmp_path, "MVCT"))[KVP] == "6000"
    assert KVP not in get_header(read_volume(tmp_path, "planning CT"))


@pytest.fixture
def two_patients_error(tmp_path):
    """The error for a directory with one patient's MVCT and another patient's planning CT."""
    write_ct(create_small_ct(), tmp_path / "a", **TOMO)
    write_ct(create_small_ct(), tmp_path / "b", PatientID="other")
    with pytest.raises(AmbiguousInputError, match="2 different patients") as error:
        find_patient(tmp_path)
    return error.value


def test_ambiguity_error_does_not_identify_patient(two_patients_error):
    assert NAME[:4] not in str(two_patients_error)
    assert PATIENT_ID not in str(two_patients_error)


def test_find_patient_does_not_mix_patients(two_patients_error, tmp_path):
    assert find_patient(tmp_path, [two_patients_error.choices[0][1]]).planning is None


def test_catalogue_ignores_duplicate_slices(tmp_path):
    write_ct(create_small_ct(), tmp_path / "ct")
    shutil.copytree(tmp_path / "ct", tmp_path / "copy")
    assert_same_image(read_volume(tmp_path), create_small_ct())


def test_catalogue_ignores_localizer(tmp_path):
    write_ct(create_small_ct(), tmp_path / "ct")
    write_ct(create_small_ct((9, 9, 1)), tmp_path / "scout", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    assert_same_image(read_volume(tmp_path), create_small_ct())


def test_catalogue_ignores_duplicate_slice_with_new_uid(slice_paths, tmp_path):
    edit_dataset(slice_paths[2], tmp_path / "copy.dcm", SOPInstanceUID=generate_uid())
    assert_same_image(read_volume(tmp_path), create_small_ct())


@pytest.mark.parametrize("byte_count", [500, -100])
def test_catalogue_ignores_truncated_copy_of_slice(slice_paths, tmp_path, byte_count):
    (tmp_path / "00.dcm").write_bytes(slice_paths[2].read_bytes()[:byte_count])
    assert_same_image(read_volume(tmp_path), create_small_ct())


@pytest.mark.parametrize(
    "attributes",
    [
        {"ImageOrientationPatient": [1, 0, 0, 0, 0, -1]},
        {"ImageType": ["DERIVED", "SECONDARY"], "PixelSpacing": [1, 1]},
        {"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"], "ImagePositionPatient": None},
        {"SeriesInstanceUID": "1.2.3", "KVP": ""},
    ],
)
def test_catalogue_ignores_reference_image(slice_paths, tmp_path, attributes):
    edit_dataset(slice_paths[2], tmp_path / "00.dcm", SOPInstanceUID=generate_uid(), **attributes)
    assert_same_image(read_volume(tmp_path, "MVCT"), create_small_ct())


@pytest.mark.parametrize("sop_class", [SecondaryCaptureImageStorage, CTImageStorage])
def test_catalogue_ignores_dose_report(slice_paths, tmp_path, sop_class):
    save_object(tmp_path / "1.dcm", sop_class, Modality="CT", ImageType=["DERIVED", "SECONDARY"])
    assert_same_image(read_volume(tmp_path, "MVCT"), create_small_ct())


@pytest.mark.parametrize("byte_count", [0, 140, 180, 300, 480, -5])
def test_catalogue_ignores_truncated_stray_files(slice_paths, tmp_path, byte_count):
    truncate_file(save_object(tmp_path / "RD.dcm", RTDoseStorage, Modality="RTDOSE"), byte_count)
    truncate_file(write_rtstruct(tmp_path / "RS.dcm", SQUARE), byte_count)
    truncate_file(write_ct(create_small_ct((4, 4, 1)), tmp_path, name="other{}.dcm")[0], byte_count)
    assert_same_image(read_volume(tmp_path), create_small_ct())


def test_damaged_series_does_not_stop_another(slice_paths, tmp_path):
    truncate_file(write_ct(create_small_ct(), tmp_path / "mvct", **TOMO)[0], 200)
    assert_same_image(read_volume(tmp_path, "planning CT"), create_small_ct())


def test_end_slice_truncated_in_its_series_uid_is_rejected(slice_paths, tmp_path):
    series_uid = pydicom.dcmread(slice_paths[-1]).SeriesInstanceUID.encode()
    truncate_file(slice_paths[-1], slice_paths[-1].read_bytes().index(series_uid) + 30)
    with pytest.raises(IgrtError, match=f"{slice_paths[-1].name} is damaged"):
        read_volume(tmp_path)


def test_end_slice_without_position_is_rejected(slice_paths, tmp_path):
    edit_dataset(slice_paths[0], ImagePositionPatient=None)
    with pytest.raises(IgrtError, match=f"{slice_paths[0].name} is damaged"):
        read_volume(tmp_path)


def test_dicomdir_selects_its_directory(tmp_path):
    file_set = FileSet()
    for path in write_ct(
        create_small_ct((4, 4, 2)), tmp_path / "ct", SeriesNumber=1, SpecificCharacterSet="ISO_IR 100"
    ):
        file_set.add(path)
    file_set.write(tmp_path / "disc")
    assert_same_image(read_volume(tmp_path / "disc/DICOMDIR"), create_small_ct((4, 4, 2)))


def test_daily_kvct_is_not_offered_as_planning_ct(slice_paths, tmp_path):
    write_ct(create_small_ct(), tmp_path / "daily", SeriesDescription="ClearRT Image Set")
    assert open_scan(tmp_path, "planning CT").series.path.parent == tmp_path


def test_contours_select_series_by_frame_of_reference(slice_paths, tmp_path):
    write_ct(create_small_ct(), tmp_path / "mvct", **TOMO)
    assert open_scan(tmp_path, contours=write_rtstruct(tmp_path / "RS.dcm", SQUARE)).series.path.parent == tmp_path


def test_find_contours_ignores_duplicate_structure_sets(tmp_path):
    path = write_rtstruct(tmp_path / "RS.dcm", SQUARE)
    shutil.copy(path, tmp_path / "copy.dcm")
    edit_dataset(path, tmp_path / "new_uid.dcm", SOPInstanceUID=generate_uid())
    truncate_file(shutil.copy(path, tmp_path / "a_truncated.dcm"), -20)
    assert find_contours(tmp_path).name != "a_truncated.dcm"


def test_find_contours_offers_different_structure_sets_with_one_uid(tmp_path):
    write_rtstruct(tmp_path / "a.dcm", SQUARE, SOPInstanceUID="1.2.3")
    write_rtstruct(tmp_path / "b.dcm", {"Box": [SQUARE["Box"][0][:3]]}, SOPInstanceUID="1.2.3")
    with pytest.raises(AmbiguousInputError):
        find_contours(tmp_path)


@pytest.mark.parametrize(("patient_id", "is_same_patient"), [("ID4711", True), ("ID-4712", False)])
def test_contours_patient_id_may_differ_in_punctuation(slice_paths, tmp_path, patient_id, is_same_patient):
    scan = open_scan(tmp_path)
    write_rtstruct(tmp_path / "RS.dcm", SQUARE, series=scan.series.uid, PatientID=patient_id)
    assert (read_contours(tmp_path, scan).header[PATIENT] == scan.series.header[PATIENT]) is is_same_patient


def test_read_volume_rejects_empty_directory(tmp_path):
    with pytest.raises(IgrtError, match="holds no DICOM MVCT"):
        read_volume(tmp_path, "MVCT")


def test_aria_series_selects_its_structure_set(data):
    directory = data / "dicom/aria_registration"
    with pytest.raises(AmbiguousInputError) as error:
        open_scan(directory)
    scans = sorted((open_scan(path) for _, path in error.value.choices), key=lambda scan: scan.image.GetDepth())
    shapes, water = (
        {structure.name: structure.volume_cc for structure in read_contours(directory, scan).structures}
        for scan in scans
    )
    assert list(water) == ["Water"]
    assert shapes["10mm_sphere"] == pytest.approx(0.524, rel=0.1)


def test_aria_structure_set_selects_its_series(data):
    directory = data / "dicom/aria_registration"
    assert {open_scan(directory, contours=path).image.GetDepth() for path in directory.glob("RS*")} == {11, 101}
