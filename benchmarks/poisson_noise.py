"""MVCT noise from a method that is independent of the training simulator.

Photon counts are sampled from a full-resolution Radon transform and reconstructed by scikit-image with a Hamming
filter. Training uses Gaussian rays, coarse path lengths, a Gaussian filter and its own back-projector.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from skimage.transform import iradon, radon

from igrt.core.geometry import create_image_like
from igrt.core.hounsfield import BODY_THRESHOLD_HU, MIN_HU
from igrt.simulation.mvct import SimulatedScan, simulate_mvct
from igrt.simulation.scanner import Scanner

ANGLES_DEGREES = np.linspace(0, 180, 360, endpoint=False)
MV_WATER_PER_MM = 0.007
PHOTON_COUNT = 20_000


def simulate_poisson_scan(
    kvct: sitk.Image, sd_hu: float, scanner: Scanner, seed: int = 0, slices: int | None = None
) -> SimulatedScan:
    """Return a scan whose noise has SD ``sd`` over the body and correlation 0.25 between slices."""
    noiseless_scan = simulate_mvct(kvct, replace(scanner, noise_hu=0, rings_hu=0), slices=slices)
    noiseless = sitk.GetArrayFromImage(noiseless_scan.mvct).astype(np.float32)
    offsets = np.arange(scanner.matrix) - (scanner.matrix - 1) / 2
    field_mask = np.hypot(offsets[:, None], offsets) * scanner.pixel_mm <= scanner.field_radius_mm
    # scikit-image projects only the inscribed circle.
    circle = np.hypot(offsets[:, None] - 0.5, offsets - 0.5) < scanner.matrix // 2

    def simulate_slice_noise(index: int) -> np.ndarray:
        attenuation = (noiseless[index] / 1000 + 1).clip(0) * MV_WATER_PER_MM * scanner.pixel_mm * circle
        line_integrals = radon(attenuation, ANGLES_DEGREES)
        counts = np.random.default_rng([seed, index]).poisson(PHOTON_COUNT * np.exp(-line_integrals))
        return iradon(np.log(PHOTON_COUNT / counts.clip(1)) - line_integrals, ANGLES_DEGREES, filter_name="hamming")

    with ThreadPoolExecutor(2) as pool:
        noise = np.stack(list(pool.map(simulate_slice_noise, range(len(noiseless)))))
    noise = noise + 0.268 * np.roll(noise, 1, axis=0)
    noise *= sd_hu / noise[noiseless > BODY_THRESHOLD_HU].std()
    noisy = np.where(field_mask, noiseless + noise, MIN_HU).clip(MIN_HU).round().astype(np.int16)
    return SimulatedScan(create_image_like(noisy, noiseless_scan.mvct), noiseless_scan.truth)
