import numpy as np
import pytest
import SimpleITK as sitk

from igrt.io.contour_files import read_contours, write_contours
from igrt.scene.segmentations import pull_structures
from support.shapes import create_block, create_small_ct, create_structure_set

GRID = sitk.DICOMOrient(create_small_ct(), "LAI")
STRUCTURES = [create_block("a", GRID, *np.s_[2:5, 3:9, 4:12]), create_block("b", GRID, *np.s_[3:6, 5:12, 8:15])]


@pytest.fixture
def node_loaded_by_slicer(driver, tmp_path):
    write_contours(create_structure_set(GRID, *STRUCTURES), tmp_path / "igrt.seg.nrrd")
    return driver.modules["Segmentations"].LoadSegmentationFromFile(str(tmp_path / "igrt.seg.nrrd"))


def create_masks(structures):
    return [structure.create_mask(GRID) for structure in structures]


def test_slicer_reads_written_seg_nrrd(node_loaded_by_slicer):
    structures = pull_structures(node_loaded_by_slicer).structures
    np.testing.assert_array_equal(create_masks(structures), create_masks(STRUCTURES))


def test_read_contours_reads_cropped_seg_nrrd_from_slicer(node_loaded_by_slicer, tmp_path):
    storage = node_loaded_by_slicer.GetStorageNode()
    storage.SetFileName(str(tmp_path / "slicer.seg.nrrd"))
    storage.SetCropToMinimumExtent(True)
    assert storage.WriteData(node_loaded_by_slicer)
    contours = read_contours(tmp_path / "slicer.seg.nrrd")
    assert contours.grid.GetSize() == GRID.GetSize()
    np.testing.assert_array_equal(create_masks(contours.structures), create_masks(STRUCTURES))
