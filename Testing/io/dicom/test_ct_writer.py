import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given, settings

from igrt.conversion.streaming import convert
from igrt.errors import IgrtError, SafetyCheckError
from igrt.io.volumes import read_volume, write_volume
from support.dicom import MVCT_FRAME, NAME, STUDY, TOMO, create_dicom_scan, list_conformance_errors
from support.shapes import ORIENTATIONS, assert_same_image, create_small_ct


@pytest.fixture(scope="module")
def mvct(tmp_path_factory):
    return create_dicom_scan(
        tmp_path_factory.mktemp("mvct"), **TOMO, AcquisitionDate="20260112", AcquisitionTime="101500"
    )


@pytest.fixture(scope="module")
def converted_image(mvct, generator):
    return convert(mvct.image, generator)


@pytest.fixture(scope="module")
def output_directory(mvct, converted_image, tmp_path_factory):
    directory = tmp_path_factory.mktemp("output")
    write_volume(converted_image, directory, source=mvct.series)
    return directory


@pytest.fixture(scope="module")
def datasets(output_directory):
    return [pydicom.dcmread(path) for path in sorted(output_directory.iterdir())]


@pytest.fixture(scope="module")
def source_positions(mvct):
    return {dicom_slice.sop_instance: dicom_slice.position for dicom_slice in mvct.series.slices}


def test_converted_series_joins_source_study(datasets):
    for dataset in datasets:
        assert (dataset.PatientName, dataset.StudyInstanceUID, dataset.FrameOfReferenceUID) == (NAME, STUDY, MVCT_FRAME)


def test_converted_series_has_new_uids(datasets, mvct, source_positions):
    instance_uids = {dataset.SOPInstanceUID for dataset in datasets}
    assert len(instance_uids) == len(source_positions)
    assert instance_uids.isdisjoint(source_positions)
    assert mvct.series.uid not in {dataset.SeriesInstanceUID for dataset in datasets}


def test_converted_slice_refers_to_source_slice(datasets, source_positions):
    for dataset in datasets:
        source_uid = dataset.SourceImageSequence[0].ReferencedSOPInstanceUID
        assert source_positions[source_uid] == pytest.approx(list(dataset.ImagePositionPatient))


def test_converted_series_is_marked_synthetic(datasets):
    for dataset in datasets:
        assert list(dataset.ImageType[:2]) == ["DERIVED", "SECONDARY"]
        assert "NOT a real CT" in dataset.SeriesDescription
        assert "not validated for dose" in dataset.SeriesDescription


def test_converted_series_shows_treatment_date(datasets):
    for dataset in datasets:
        assert dataset.SeriesDescription.startswith("SYNTHETIC 2026-01-12")
        assert {dataset.SeriesDate, dataset.ContentDate, dataset.AcquisitionDate} == {"20260112"}
        assert {dataset.SeriesTime, dataset.ContentTime, dataset.AcquisitionTime} == {"101500"}


def test_converted_series_records_model_hash(datasets, generator):
    assert all(generator.sha256 in dataset.DerivationDescription for dataset in datasets)


def test_converted_series_omits_scanner_attributes(datasets):
    for dataset in datasets:
        assert dataset.KVP is None
        assert not any(word in str(dataset) for word in ("TomoTherapy", "Hi-Art", "TOMO1"))


def test_converted_series_is_readable_by_itk(output_directory, converted_image):
    file_names = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(output_directory))
    assert_same_image(sitk.ReadImage(file_names), converted_image)


def test_converted_series_cannot_be_converted_again(output_directory, generator):
    with pytest.raises(SafetyCheckError, match="already converted"):
        convert(read_volume(output_directory), generator)


def test_converted_series_conforms(datasets):
    assert list_conformance_errors(datasets[0].filename) == []


@settings(max_examples=15)
@given(ORIENTATIONS)
def test_series_round_trips_in_any_orientation(tmp_path_factory, orientation):
    directory = tmp_path_factory.mktemp("output")
    write_volume(sitk.DICOMOrient(create_small_ct(), orientation), directory)
    assert_same_image(read_volume(directory), create_small_ct())


def test_write_volume_does_not_replace_other_files(tmp_path):
    scan = create_dicom_scan(tmp_path)
    with pytest.raises(IgrtError, match="holds other files"):
        write_volume(scan.image, tmp_path, overwrite=True)
    assert_same_image(read_volume(tmp_path), scan.image)
