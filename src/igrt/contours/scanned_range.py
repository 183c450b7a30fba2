"""The range in which contours are valid. The grid of a label map may be a whole scan or only a crop."""

import numpy as np
import SimpleITK as sitk

from igrt.core.geometry import create_grid, get_index_to_physical, shift_origin, transform_points
from igrt.core.orientation import Orientation
from igrt.core.structures import StructureSet

_MIN_FIELD_OF_VIEW_MM = 180


def get_scanned_grid(contours: StructureSet) -> sitk.Image | None:
    """Return the grid of the scan of ``contours``, or None if it is unknown.

    Treating a crop as the scan would exclude the other contour's excess from the Dice coefficient.
    """
    if (grid := contours.grid) is None or not contours.grid_is_scan:
        return None
    size = np.array(grid.GetSize())
    spacing = np.array(grid.GetSpacing())
    matrix = get_index_to_physical(grid)
    in_plane = np.arange(3) != 2 - Orientation.from_image(grid).axes[0]
    if (size * spacing)[in_plane].min() >= _MIN_FIELD_OF_VIEW_MM:
        return grid
    if boxes := [structure.corners for structure in contours.structures if structure.voxels.size]:
        structure_extent = np.ptp(transform_points(np.linalg.inv(matrix), np.concatenate(boxes)), axis=0)
        if (structure_extent > size - 2.5).all():  # cropped to the structures, so the slice range is unknown too
            return None
    margin = np.ceil(_MIN_FIELD_OF_VIEW_MM / 2 / spacing).astype(int) * in_plane
    return create_grid(size + 2 * margin, shift_origin(matrix, -margin))
