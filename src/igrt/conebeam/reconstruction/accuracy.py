"""The error of a reconstruction against its ground truth."""

import numpy as np
from scipy import ndimage

from igrt.core.hounsfield import BODY_THRESHOLD_HU

_MOTION_THRESHOLD_HU = 100


def find_scored_regions(inhale: np.ndarray, exhale: np.ndarray, field_mask: np.ndarray) -> dict[str, np.ndarray]:
    """Return masks of the body, including the lungs, and of the part that breathing changes, within ``field_mask``."""
    tissue = (exhale > BODY_THRESHOLD_HU) & field_mask
    filled = np.stack([ndimage.binary_fill_holes(ndimage.binary_closing(plane, iterations=2)) for plane in tissue])
    body = field_mask & filled
    difference = ndimage.gaussian_filter(np.abs(inhale - exhale.astype(np.float32)), 1)
    return {"Body": body, "Moving region": body & ndimage.binary_dilation(difference > _MOTION_THRESHOLD_HU)}


def compute_rmse(volume: np.ndarray, truth: np.ndarray, region: np.ndarray) -> float:
    return float(np.sqrt(np.mean((volume[region].astype(float) - truth[region]) ** 2)))
