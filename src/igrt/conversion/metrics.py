"""Image metrics on arrays of axial slices in HU, as docs/methods.md defines them."""

import math

import numpy as np
from scipy import ndimage

from igrt.core.hounsfield import BODY_THRESHOLD_HU, PAPER_WINDOW_HU, SOFT_TISSUE_HU

_SELF_SSIM_NOISE_HU = 20


def compute_body_mask(slices: np.ndarray) -> np.ndarray:
    """Return the mask of everything inside the skin, including air cavities."""
    return np.stack([ndimage.binary_fill_holes(plane) for plane in slices > BODY_THRESHOLD_HU])


def compute_soft_tissue_mask(kv: np.ndarray) -> np.ndarray:
    """Return the soft-tissue mask, eroded by two pixels in the plane to exclude the edges of bone and air."""
    return ndimage.minimum_filter((kv >= SOFT_TISSUE_HU[0]) & (kv <= SOFT_TISSUE_HU[1]), (1, 5, 5))


def estimate_noise_sd(slices: np.ndarray, pixel_mm: tuple[float, ...]) -> float:
    """Return the noise SD from differences of soft-tissue pixels 2 mm apart, where MVCT noise is uncorrelated."""
    lag = math.ceil(2 / pixel_mm[1])
    hu = slices.astype(np.float32)
    soft_tissue = compute_soft_tissue_mask(ndimage.uniform_filter(hu, (1, 5, 5)))
    differences = (hu[..., lag:] - hu[..., :-lag])[soft_tissue[..., lag:] & soft_tissue[..., :-lag]]
    return float(1.4826 * np.median(np.abs(differences)) / math.sqrt(2)) if differences.size else 0.0


def compute_ssim_map(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the SSIM at each pixel of one slice, within the paper's window."""
    from skimage.metrics import structural_similarity

    low, high = PAPER_WINDOW_HU
    windowed = (plane.astype(np.float32).clip(low, high) - low for plane in (first, second))
    return structural_similarity(*windowed, data_range=high - low, full=True)[1]


def compute_nselfssim_map(plane: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the SSIM between a slice and a noisy copy. It is low where the slice is smooth."""
    windowed = plane.clip(*PAPER_WINDOW_HU)
    return compute_ssim_map(windowed, windowed + rng.normal(0, _SELF_SSIM_NOISE_HU, plane.shape))


def compute_dig_map(mvct: np.ndarray, converted: np.ndarray) -> np.ndarray:
    """Return the squared gradient of the change to one slice, in HU² per pixel², within the paper's window."""
    change = mvct.astype(np.float32).clip(*PAPER_WINDOW_HU) - converted.clip(*PAPER_WINDOW_HU)
    return np.diff(change, axis=0, append=change[-1:]) ** 2 + np.diff(change, axis=1, append=change[:, -1:]) ** 2
