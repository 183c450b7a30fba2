"""A digest that identifies a scan by its voxels. Scans of two days can have one geometry and frame of reference."""

import hashlib

import numpy as np
import SimpleITK as sitk

from igrt.core.geometry import get_index_to_physical, transform_points
from igrt.core.header import MODEL, SCAN, Header, get_header
from igrt.core.orientation import Orientation

_ROUNDING_OFFSET_MM = 0.3719  # formats round differently, so keep round coordinates away from floor()'s steps


def identify_scan(image: sitk.Image) -> Header:
    """Return the header of ``image``, with the ``SCAN`` digest if it can be computed."""
    return add_scan_digest(get_header(image), sitk.GetArrayViewFromImage(image), get_index_to_physical(image))


def add_scan_digest(header: Header, voxels: np.ndarray, matrix: np.ndarray) -> Header:
    """Return ``header`` with a digest of the image centre and the histogram of the middle slices.

    The digest does not depend on the file format or the axis order.
    """
    if SCAN in header or MODEL in header or voxels.ndim != 3 or voxels.dtype == np.uint8:  # uint8: a grid or a mask
        return header
    slices = np.moveaxis(voxels, Orientation.from_matrix(matrix).axes[0], 0)
    middle = np.nan_to_num(slices[(len(slices) - 1) // 2 : len(slices) // 2 + 1].astype(np.float32))
    histogram = np.bincount((middle.clip(-900, 3000).round() + 900).astype(int).ravel())  # readers clip padding
    centre_mm = np.floor(transform_points(matrix, (np.array(voxels.shape[::-1]) - 1) / 2) + _ROUNDING_OFFSET_MM)
    return header | {SCAN: hashlib.sha256(np.r_[histogram, centre_mm].astype("<i8").tobytes()).hexdigest()[:12]}
