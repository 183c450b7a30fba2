import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings

from igrt.core.geometry import create_image_like, get_index_to_physical, is_same_grid
from igrt.core.origin import Origin
from igrt.core.structures import Structure
from igrt.errors import IgrtError
from igrt.io.contour_files import read_contours, write_contours
from support.shapes import ORIENTATIONS, SEEDS, create_block, create_small_ct, create_structure_set


def write_bare_label_map(path, *labels):
    """Write a label map without names, with one slice for each label."""
    voxels = np.zeros((8, 20, 24), np.uint8)
    for slice_index, label in enumerate(labels, start=1):
        voxels[slice_index] = label
    sitk.WriteImage(create_image_like(voxels, create_small_ct()), path)
    return path


@settings(max_examples=25)
@given(ORIENTATIONS, SEEDS)
def test_overlapping_segments_round_trip(tmp_path_factory, orientation, seed):
    path = tmp_path_factory.mktemp("output") / "a.seg.nrrd"
    grid = sitk.DICOMOrient(create_small_ct(), orientation)
    masks = np.random.default_rng(seed).random((3, *grid.GetSize()[::-1])) < 0.3
    names = ["Ohrspeicheldrüse", "a:=b|c", "Parotid_L"]
    structures = [
        Structure.from_mask(name, mask, get_index_to_physical(grid), Origin.PROPAGATED)
        for name, mask in zip(names, masks, strict=True)
    ]
    write_contours(create_structure_set(grid, *structures), path)
    actual = read_contours(path)
    assert [structure.name for structure in actual.structures] == names
    assert {structure.origin for structure in actual.structures} == {Origin.PROPAGATED}
    np.testing.assert_array_equal([structure.create_mask(grid) for structure in actual.structures], masks)
    assert is_same_grid(actual.grid, grid)


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha"])
def test_label_map_with_empty_structure_round_trips(tmp_path, name):
    grid = create_small_ct()
    contours = create_structure_set(grid, create_block("Parotid_R", grid, 1), create_block("Parotid_L", grid, slice(0)))
    write_contours(contours, tmp_path / name)
    actual = [(structure.name, structure.voxels.sum()) for structure in read_contours(tmp_path / name).structures]
    assert actual == [("Parotid_R", 480), ("Parotid_L", 0)]


@pytest.mark.parametrize(("name", "second_slice", "message"), [("a.nrrd", 1, "overlaps"), ("a.nii.gz", 2, "names")])
def test_write_contours_rejects_lossy_format(tmp_path, name, second_slice, message):
    grid = create_small_ct()
    contours = create_structure_set(grid, create_block("a", grid, 1), create_block("b", grid, second_slice))
    with pytest.raises(IgrtError, match=message):
        write_contours(contours, tmp_path / name)
    assert list(tmp_path.iterdir()) == []


def test_read_contours_names_single_label_after_file(tmp_path):
    contours = read_contours(write_bare_label_map(tmp_path / "Parotid-Lt.nii.gz", 255))
    assert [structure.name for structure in contours.structures] == ["Parotid-Lt"]


def test_read_contours_applies_names_argument(tmp_path):
    contours = read_contours(write_bare_label_map(tmp_path / "a.nrrd", 255, 2), names={2: "Cord"})
    assert [structure.name for structure in contours.structures] == ["Cord", "Label_255"]


def test_read_contours_rejects_ct(tmp_path):
    sitk.WriteImage(create_small_ct(), tmp_path / "ct.nrrd")
    with pytest.raises(IgrtError, match="an image, not a label map"):
        read_contours(tmp_path / "ct.nrrd")


def write_float_label_map(path, *values, background=0.0):
    voxels = np.full((8, 20, 24), background, np.float32)
    voxels[1 : len(values) + 1] = np.reshape(values, (-1, 1, 1))
    sitk.WriteImage(create_image_like(voxels, create_small_ct()), path)
    return path


@pytest.mark.parametrize("background", [0, -1e-6])
def test_read_contours_rounds_float_labels(tmp_path, background):
    path = write_float_label_map(tmp_path / "a.nii", 0.99999, 1.00001, 2.004, background=background)
    actual = [(structure.name, structure.voxels.sum()) for structure in read_contours(path).structures]
    assert actual == [("Label_1", 960), ("Label_2", 480)]


@pytest.mark.parametrize("values", [(0.6, 1), (0.001, 0.002), (-1, 1)])
def test_read_contours_rejects_values_that_are_not_labels(tmp_path, values):
    with pytest.raises(IgrtError, match="an image, not a label map"):
        read_contours(write_float_label_map(tmp_path / "a.nii", *values))


def test_read_contours_names_label_after_file_with_dots(tmp_path):
    contours = read_contours(write_bare_label_map(tmp_path / "Gl. parotis li.nii.gz", 1))
    assert [structure.name for structure in contours.structures] == ["Gl. parotis li"]
