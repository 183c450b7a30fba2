import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given, settings, strategies
from pydicom.uid import EnhancedCTImageStorage, JPEGLSLossless, LegacyConvertedEnhancedCTImageStorage, RLELossless

from igrt.core.geometry import create_image_like
from igrt.core.header import KVP, get_header
from igrt.core.hounsfield import MIN_HU
from igrt.errors import IgrtError
from igrt.io.volumes import read_volume
from support.dicom import edit_dataset, format_decimals, merge_into_multi_frame, write_ct
from support.shapes import ORIENTATIONS, assert_same_image, create_small_ct, get_array


def test_geometry_depends_only_on_slice_positions(tmp_path):
    image = create_small_ct()
    misleading = {"SpacingBetweenSlices": -3, "SliceThickness": 5}
    write_ct(image, tmp_path, lambda index: {"InstanceNumber": index * 5 % 8, "SliceLocation": -index}, **misleading)
    assert_same_image(read_volume(tmp_path), image)


@settings(max_examples=25)
@given(ORIENTATIONS)
def test_read_series_supports_any_orientation(tmp_path_factory, orientation):
    directory = tmp_path_factory.mktemp("series")
    image = create_small_ct()
    write_ct(sitk.DICOMOrient(image, orientation), directory, PatientPosition="")
    assert_same_image(read_volume(directory), image)


@pytest.mark.parametrize(("position", "orientation"), [("HFP", "RAS"), ("FFS", "RPI"), ("FFP", "LAI")])
def test_read_series_preserves_laterality(tmp_path, position, orientation):
    write_ct(sitk.DICOMOrient(create_small_ct(), orientation), tmp_path, PatientPosition=position)
    assert_same_image(read_volume(tmp_path), create_small_ct())


def test_read_series_preserves_oblique_geometry(tmp_path):
    image = create_small_ct()
    image.SetDirection(sitk.Euler3DTransform((0, 0, 0), 0.3, 0.1, -0.2).GetMatrix())
    write_ct(image, tmp_path)
    assert_same_image(read_volume(tmp_path), image)


def test_read_series_tolerates_position_jitter(tmp_path):
    write_ct(
        create_small_ct(),
        tmp_path,
        lambda index: {"ImagePositionPatient": format_decimals([0, 0, 3 * index + index % 2 * 6e-5])},
    )
    assert read_volume(tmp_path).GetSpacing()[2] == pytest.approx(3, abs=1e-4)


def test_read_series_rescales_each_slice(tmp_path):
    write_ct(
        create_small_ct(),
        tmp_path,
        lambda index: {"RescaleSlope": 0.5 ** (index % 3), "RescaleIntercept": -1024 - index},
    )
    assert_same_image(read_volume(tmp_path), create_small_ct())


@pytest.mark.parametrize("padding", [-2048, -3024])
def test_read_series_maps_padding_to_air(tmp_path, padding):
    voxels = get_array(create_small_ct())
    voxels[:, 0] = padding
    write_ct(create_image_like(voxels, create_small_ct()), tmp_path, PixelRepresentation=1)
    np.testing.assert_array_equal(get_array(read_volume(tmp_path)), voxels.clip(MIN_HU))


@pytest.mark.parametrize(
    ("stored", "representation", "attributes"),
    [
        (4095, 0, {"PixelPaddingValue": ("US", 4095)}),
        (4001, 0, {"PixelPaddingValue": ("US", 4095), "PixelPaddingRangeLimit": ("US", 4000)}),
        (63536, 0, {"PixelPaddingValue": ("SS", -2000)}),
        (32767, 1, {"PixelPaddingValue": ("SS", 32767)}),
    ],
)
def test_read_series_maps_declared_padding_to_air(tmp_path, stored, representation, attributes):
    voxels = get_array(create_small_ct()).astype(np.int32)
    voxels[:, -3:] = stored - 1024
    for path in write_ct(create_image_like(voxels, create_small_ct()), tmp_path, PixelRepresentation=representation):
        dataset = pydicom.dcmread(path)
        for keyword, (vr, value) in attributes.items():
            dataset.add_new(keyword, vr, value)
        dataset.save_as(path)
    voxels[:, -3:] = MIN_HU
    np.testing.assert_array_equal(get_array(read_volume(tmp_path)), voxels)


def test_read_series_preserves_metal_that_equals_padding_value(tmp_path):
    image = create_small_ct()
    image[10, 10, 4] = 3071
    write_ct(image, tmp_path, PixelPaddingValue=4095)
    assert_same_image(read_volume(tmp_path), image)


@pytest.fixture
def shuffled_paths(tmp_path):
    paths = write_ct(create_small_ct(), tmp_path, lambda index: {"RescaleIntercept": -1024 - index})
    return [paths[index * 3 % 8] for index in range(8)]


@pytest.mark.parametrize("sop_class", [EnhancedCTImageStorage, LegacyConvertedEnhancedCTImageStorage])
def test_multi_frame_image_is_read_by_functional_groups(shuffled_paths, sop_class):
    image = read_volume(merge_into_multi_frame(shuffled_paths, sop_class))
    assert_same_image(image, create_small_ct())
    assert get_header(image)[KVP] == "120"


@pytest.mark.parametrize("has_pydicom_decoder", [True, False])
def test_compressed_multi_frame_image_is_decoded(shuffled_paths, has_pydicom_decoder, monkeypatch):
    dataset = pydicom.dcmread(path := merge_into_multi_frame(shuffled_paths))
    dataset.compress(RLELossless)
    dataset.save_as(path)
    monkeypatch.setattr("pydicom.pixels.decoders.base.Decoder.is_available", has_pydicom_decoder)
    assert_same_image(read_volume(path), create_small_ct())


def test_multi_frame_image_with_wrong_frame_count_is_rejected(shuffled_paths):
    with pytest.raises(IgrtError, match="damaged"):
        read_volume(edit_dataset(merge_into_multi_frame(shuffled_paths), NumberOfFrames=9))


@pytest.mark.parametrize("syntax", [RLELossless, JPEGLSLossless])
def test_read_series_decodes_compressed_pixels(tmp_path, syntax):
    if syntax == JPEGLSLossless:
        pytest.importorskip("jpeg_ls", reason="pyjpegls encodes the input, and has no wheel past Python 3.13")
    for path in write_ct(create_small_ct(), tmp_path):
        dataset = pydicom.dcmread(path)
        dataset.compress(syntax)
        dataset.save_as(path)
    assert_same_image(read_volume(tmp_path), create_small_ct())


def test_read_series_accepts_missing_preamble(tmp_path):
    for path in write_ct(create_small_ct(), tmp_path):
        dataset = pydicom.dcmread(path)
        del dataset.file_meta
        dataset.preamble = None
        dataset.save_as(path, implicit_vr=True)
    assert_same_image(read_volume(tmp_path), create_small_ct())


@pytest.fixture(scope="module")
def slice_paths(tmp_path_factory):
    return write_ct(create_small_ct(), tmp_path_factory.mktemp("series"))


@given(strategies.integers(0, 7), strategies.floats(0, 0.999))
def test_read_series_rejects_truncated_slice(slice_paths, index, length_ratio):
    path = slice_paths[index]
    content = path.read_bytes()
    path.write_bytes(content[: int(length_ratio * len(content))])
    try:
        with pytest.raises(IgrtError):
            read_volume(path.parent)
    finally:
        path.write_bytes(content)


def test_read_series_rejects_oversized_header(tmp_path):
    write_ct(create_small_ct(), tmp_path, Rows=60000, Columns=60000)
    with pytest.raises(IgrtError, match="past the limit"):
        read_volume(tmp_path)


@pytest.mark.parametrize("name", ["ibsi_sts_002/image", "varian_cbct_and_planning_ct/cbct", "dcmqi_seg/ct-3slice"])
def test_real_series_matches_itk(data, name):
    directory = data / "dicom" / name
    expected = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(directory)))
    assert_same_image(read_volume(directory), sitk.Maximum(expected, MIN_HU))


def test_pinnacle_series_with_gaps_is_rejected(data):
    with pytest.raises(IgrtError, match="gap of"):
        read_volume(data / "dicom/pinnacle_head_gaps")
