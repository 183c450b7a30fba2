"""A checkerboard for slice views, which have no such mode: a copy of a volume with transparent squares.

The copy follows a transform at once, whereas a composite of two volumes would have to be resampled.
"""

import numpy as np
import slicer

from igrt.core.hounsfield import MIN_HU
from igrt.scene.coordinates import Node
from igrt.scene.volumes import add_volume, get_volume_matrix, set_saved_with_scene

_SQUARE_MM = 30
_INT16 = np.iinfo(np.int16)


def add_perforated_copy(scene: slicer.vtkMRMLScene, volume: Node) -> Node:
    voxels = slicer.util.arrayFromVolume(volume).clip(MIN_HU).astype(np.int16, copy=False)
    k, j, i = (
        np.arange(count) * mm // _SQUARE_MM % 2 == 1
        for count, mm in zip(voxels.shape, volume.GetSpacing()[::-1], strict=True)
    )
    np.copyto(voxels, _INT16.min, where=k[:, None, None] ^ j[:, None] ^ i)
    node = add_volume(scene, f"{volume.GetName()} in squares", voxels, get_volume_matrix(volume))
    set_saved_with_scene(node, False)
    display = node.GetDisplayNode()
    display.SetInterpolate(False)  # interpolation would draw black lines between the squares
    display.SetThreshold(MIN_HU - 1, _INT16.max)
    display.SetApplyThreshold(True)
    return node
