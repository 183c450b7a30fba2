"""The RTSTRUCT and SEG writers, and the conformance of objects derived from real series."""

from dataclasses import replace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given, settings, strategies

from igrt.conversion.streaming import convert
from igrt.core.geometry import get_index_to_physical
from igrt.core.structures import Structure
from igrt.io.contour_files import read_contours, write_contours
from igrt.io.volumes import open_scan, write_volume
from support.dicom import NAME, create_dicom_scan, list_conformance_errors, run_tool, write_ct
from support.shapes import (
    ORIENTATIONS,
    SEEDS,
    create_edge_case_structures,
    create_small_ct,
    create_structure_set,
    get_array,
)

CONTOUR_FILE_NAMES = ["rs.dcm", "a.seg.dcm"]


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    return create_dicom_scan(tmp_path_factory.mktemp("ct"))


@pytest.fixture(scope="module", params=CONTOUR_FILE_NAMES)
def contours_path(scan, tmp_path_factory, request):
    path = tmp_path_factory.mktemp("output") / request.param
    write_contours(create_edge_case_structures(scan.image), path, scan=scan)
    return path


def test_contours_round_trip(scan, contours_path):
    originals = create_edge_case_structures(scan.image).structures
    for expected, actual in zip(originals, read_contours(contours_path, scan).structures, strict=True):
        assert (actual.name, actual.origin) == (expected.name, expected.origin)
        assert actual.volume_cc == pytest.approx(expected.volume_cc)
        np.testing.assert_array_equal(actual.create_mask(scan.image), expected.create_mask(scan.image))


def test_contours_preserve_patient_name(contours_path):
    assert pydicom.dcmread(contours_path).PatientName == NAME


def test_contours_conform(contours_path):
    assert list_conformance_errors(contours_path) == []


@settings(max_examples=30)
@given(ORIENTATIONS, SEEDS, strategies.sampled_from(CONTOUR_FILE_NAMES))
def test_random_mask_round_trips_in_any_orientation(tmp_path_factory, orientation, seed, name):
    directory = tmp_path_factory.mktemp("output")
    scan = create_dicom_scan(directory / "ct", orientation)
    grid = create_small_ct()
    rng = np.random.default_rng(seed)
    mask = rng.random(grid.GetSize()[::-1]) < rng.uniform(0.01, 0.9)
    contours = create_structure_set(grid, Structure.from_mask("a", mask, get_index_to_physical(grid)))
    write_contours(contours, directory / name, scan=scan)
    np.testing.assert_array_equal(read_contours(directory / name, scan).structures[0].create_mask(grid), mask)


def test_decimal_strings_fit_16_characters(tmp_path):
    image = create_small_ct(spacing=(0.7646526, 0.7646526, 3), centre=(-1234.567891, 1e-7, -999.99999))
    write_ct(image, tmp_path / "ct")
    scan = open_scan(tmp_path / "ct")
    write_contours(create_edge_case_structures(scan.image), tmp_path / "rs.dcm", scan=scan)
    elements = pydicom.dcmread(tmp_path / "rs.dcm").iterall()
    numbers = [number for element in elements if element.VR == "DS" for number in element.value]
    assert len(numbers) > 100
    assert max(len(number.original_string) for number in numbers) <= 16


def test_rtstruct_is_readable_by_plastimatch(tmp_path):
    scan = create_dicom_scan(tmp_path / "ct")
    non_empty = create_edge_case_structures(scan.image).structures[:3]
    structures = [replace(structure, name=f"s{index}") for index, structure in enumerate(non_empty)]
    write_contours(create_structure_set(scan.image, *structures), tmp_path / "ct/rs.dcm", scan=scan)
    run_tool("plastimatch", "convert", "--input", tmp_path / "ct", "--output-prefix", tmp_path / "masks")
    for structure in structures:
        actual = sitk.ReadImage(tmp_path / "masks" / f"{structure.name}.mha")
        np.testing.assert_array_equal(get_array(actual) > 0, structure.create_mask(actual))


@pytest.mark.parametrize("series_name", ["ibsi_sts_002", "varian_cbct_and_planning_ct/cbct"])
def test_output_from_real_series_adds_no_conformance_error(data, tmp_path, generator, series_name):
    scan = open_scan(data / "dicom" / series_name)
    write_volume(convert(scan.image, generator, force=True), tmp_path / "ct", source=scan.series)
    for name in CONTOUR_FILE_NAMES:
        write_contours(create_edge_case_structures(scan.image), tmp_path / name, scan=scan)
    inherited = list_conformance_errors(scan.series.path)
    for name in (*CONTOUR_FILE_NAMES, "ct/igrt_0001.dcm"):
        assert [error for error in list_conformance_errors(tmp_path / name) if error not in inherited] == []
