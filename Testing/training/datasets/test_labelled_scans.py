import numpy as np
import pytest
import SimpleITK as sitk

from igrt.segmentation.network import STRUCTURES
from igrt.training.datasets.labelled_scans import read_label_maps


@pytest.mark.parametrize(("cord_width", "is_known"), [(2, True), (20, False)])
def test_oversized_cord_label_is_ignored(tmp_path, cord_width, is_known):
    cord_channel = STRUCTURES.index("SpinalCord")
    labels = np.zeros((20, 24, 24), np.uint8)
    labels[:, :cord_width, :cord_width] = cord_channel + 1
    labels[:, -2:, -2:] = 1
    for suffix, voxels in (("ct", np.zeros(labels.shape, np.int16)), ("labels", labels)):
        image = sitk.GetImageFromArray(voxels)
        image.SetSpacing((4, 4, 4))
        sitk.WriteImage(image, tmp_path / f"patient_{suffix}.nrrd")
    (scan,), _ = read_label_maps(tmp_path)
    assert scan.is_known[cord_channel] == is_known
    assert scan.is_known[0]
