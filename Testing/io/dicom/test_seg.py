from importlib.util import find_spec

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom.uid import JPEGLSLossless, RLELossless

from igrt.errors import IgrtError
from igrt.io.contour_files import read_contours, write_contours
from support.shapes import assert_same_image, get_array


@pytest.mark.parametrize(
    ("name", "label_map_names"),
    [
        ("liver", ["liver_seg"]),
        ("partial_overlaps", ["partial_overlaps-1", "partial_overlaps-2", "partial_overlaps-3"]),
        ("sparse-labelmap-noppv", ["sparse_labelmap_noppv_seg"]),
        ("sparse-labelmap-ppv5", ["sparse_labelmap_ppv5_seg"]),
    ],
)
def test_dcmqi_segments_match_label_maps(data, name, label_map_names):
    directory = data / "dicom/dcmqi_seg"
    label_maps = [sitk.ReadImage(directory / f"{label_map_name}.nrrd") for label_map_name in label_map_names]
    backgrounds = (0, 5) if "ppv5" in name else (0,)
    expected = [
        np.flatnonzero(get_array(image) == label).tolist()
        for image in label_maps
        for label in np.unique(get_array(image))
        if label not in backgrounds
    ]
    structures = read_contours(directory / f"{name}.dcm").structures
    assert sorted(np.flatnonzero(structure.create_mask(label_maps[0])).tolist() for structure in structures) == sorted(
        expected
    )


@pytest.fixture(scope="module", params=["a.nrrd", "a.seg.nrrd"])
def converted_seg_path(data, tmp_path_factory, request):
    path = tmp_path_factory.mktemp("converted") / request.param
    write_contours(read_contours(data / "dicom/dcmqi_seg/liver.dcm"), path)
    return path


def test_seg_converts_without_scan(data, converted_seg_path):
    assert_same_image(sitk.ReadImage(converted_seg_path), sitk.ReadImage(data / "dicom/dcmqi_seg/liver_seg.nrrd"))


def test_converted_seg_grid_is_not_scan_extent(converted_seg_path):
    assert not read_contours(converted_seg_path).grid_is_scan


@pytest.mark.skipif(bool(find_spec("jpeg_ls")), reason="pyjpegls is installed")
def test_jpeg_ls_seg_without_decoder_names_missing_package(data, tmp_path):
    dataset = pydicom.dcmread(data / "dicom/dcmqi_seg/sparse-labelmap-noppv.dcm")
    dataset.compress(RLELossless)
    dataset.file_meta.TransferSyntaxUID = JPEGLSLossless
    dataset.save_as(tmp_path / "seg.dcm")
    with pytest.raises(IgrtError, match="Install pyjpegls"):
        read_contours(tmp_path / "seg.dcm")
