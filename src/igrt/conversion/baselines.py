"""The conventional methods that Ozaki et al. compare with: non-local means, and histogram matching after it."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import SimpleITK as sitk
from skimage.restoration import denoise_nl_means

from igrt.conversion.metrics import estimate_noise_sd
from igrt.conversion.streaming import RegisteredPlan, SliceStack
from igrt.core.hounsfield import AIR_HU, BODY_THRESHOLD_HU, MIN_HU
from igrt.core.options import ConversionMethod
from igrt.errors import IgrtError

_SAMPLE_SLICE_COUNT = 8
_QUANTILES = np.linspace(0.001, 0.999, 999)


class NonLocalMeans:
    """5 x 5 patches in a 13 x 13 search area, as in the paper. The strength is set from the scan's noise."""

    sha256 = ""
    device = "CPU"
    batch = 2
    calibrates = False

    def __init__(self, match: sitk.Image | None = None) -> None:
        """If the kVCT ``match`` is given, the histogram of the denoised body is matched to that of its body."""
        self.name = str(ConversionMethod.NLM if match is None else ConversionMethod.NLM_HM)
        self._target_quantiles = None if match is None else _compute_body_quantiles(sitk.GetArrayViewFromImage(match))
        self._stack: SliceStack | None = None

    def prepare_stack(self, mvct: sitk.Image, plan: RegisteredPlan | None = None) -> SliceStack:
        return SliceStack.from_image(mvct)

    def convert(self, stack: SliceStack, start: int, stop: int) -> np.ndarray:
        if stack is not self._stack:
            self._estimate_statistics(stack)
        hu = self._denoise_slices(stack.voxels[start:stop])
        if self._target_quantiles is not None:
            # The offset decreases to zero at air and is constant above bone, so that no value is clipped.
            hu += np.interp(
                hu, [AIR_HU, *self._source_quantiles], [0, *(self._target_quantiles - self._source_quantiles)]
            )
        return hu.round().clip(MIN_HU, np.iinfo(np.int16).max).astype(np.int16)

    def _estimate_statistics(self, stack: SliceStack) -> None:
        slice_count = len(stack.voxels)
        sample = stack.voxels[((np.arange(_SAMPLE_SLICE_COUNT) + 0.5) * slice_count / _SAMPLE_SLICE_COUNT).astype(int)]
        self._noise_sd = max(estimate_noise_sd(sample, stack.pixel_mm), 1.0)
        if self._target_quantiles is not None:
            self._source_quantiles = _compute_body_quantiles(self._denoise_slices(sample))
        self._stack = stack

    def _denoise_slices(self, slices: np.ndarray) -> np.ndarray:
        def denoise_plane(plane: np.ndarray) -> np.ndarray:
            return denoise_nl_means(plane, patch_size=5, patch_distance=6, h=0.8 * self._noise_sd, sigma=self._noise_sd)

        with ThreadPoolExecutor() as pool:
            return np.stack(list(pool.map(denoise_plane, slices.astype(np.float32).clip(min=MIN_HU))))


def _compute_body_quantiles(voxels: np.ndarray) -> np.ndarray:
    body = voxels[voxels > BODY_THRESHOLD_HU]
    if body.size == 0:
        raise IgrtError(
            "Histogram matching needs a body in both images, but one contains only air. Choose another image."
        )
    return np.quantile(body, _QUANTILES)
