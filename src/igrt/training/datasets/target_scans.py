"""Real kVCT scans, denoised for use as targets. A network trained on noisy targets would hallucinate texture."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from skimage.restoration import denoise_nl_means

from igrt.core.hounsfield import AIR_HU
from igrt.errors import IgrtError
from igrt.io.volumes import read_volume

_UNENHANCED_LIMIT_HU = 75


@dataclass(frozen=True)
class TargetScan:
    name: str
    hu: np.ndarray
    spacing: tuple[float, ...]
    """Along the array's axes: slice, y, x."""


def list_scans(directory: Path) -> list[Path]:
    paths = sorted(directory.glob("[!.]*")) if directory.is_dir() else []
    if not paths:
        raise IgrtError(f"{directory} contains no scans. Specify a directory of kVCT volume files or DICOM series.")
    return paths


def load_targets(directory: Path) -> list[TargetScan]:
    scans = []
    for path in list_scans(directory):
        image = sitk.DICOMOrient(read_volume(path), "LPS")
        scans.append(TargetScan(path.name, clean_target(sitk.GetArrayFromImage(image)), image.GetSpacing()[::-1]))
    return scans


def clean_target(raw: np.ndarray) -> np.ndarray:
    """Remove noise, the haze in air and contrast agent."""
    hu = raw.astype(np.float32).clip(AIR_HU, 3071)
    smooth = ndimage.gaussian_filter(hu, (0, 1.5, 1.5))
    soft_tissue = ndimage.minimum_filter((smooth > 0) & (smooth < 150), (1, 5, 5))
    if soft_tissue.any():
        noise_sd = max(1.7 * float(np.median(np.abs(hu - smooth)[soft_tissue])), 1.0)
        with ThreadPoolExecutor() as pool:
            hu = np.stack(list(pool.map(lambda plane: denoise_nl_means(plane, 5, 5, h=noise_sd, sigma=noise_sd), hu)))
        if np.median(hu[soft_tissue]) > _UNENHANCED_LIMIT_HU:
            hu = _remove_contrast_agent(hu)
    hu[(smooth < -920) & (hu < -880)] = AIR_HU
    return hu


def _remove_contrast_agent(hu: np.ndarray) -> np.ndarray:
    """Suppress iodine enhancement. MVCT does not show it, so the network must not learn to add it."""
    # Marrow has the HU of an enhanced vessel, so it is kept only inside cortex or the spine (the largest component).
    components, _ = ndimage.label(hu > 200, np.ones((3, 3, 3)))
    spine = components == np.bincount(components[hu > 500], minlength=2)[1:].argmax() + 1
    outlines = ndimage.maximum_filter(spine, (1, 9, 9)) | ndimage.maximum_filter(hu > 380, (1, 5, 5))
    bone = np.stack([ndimage.binary_fill_holes(plane) for plane in outlines])
    return np.where(bone | (hu < 40), hu, 40 + 35 * np.tanh((hu - 40) / 120)).astype(np.float32)
