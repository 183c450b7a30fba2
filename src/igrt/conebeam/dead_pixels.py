"""Finding and replacing the detector pixels that do not respond to radiation."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from igrt.core.projections import Projections

_SAMPLE_COUNT = 9
_MIN_DEVIATION = 0.15  # in line integrals; a metal marker deviates too, but at other pixels in each projection


def replace_dead_pixels(stack: Projections) -> Projections:
    """Return ``stack`` with each dead pixel replaced by the mean of the nearest live ones."""
    samples = np.array([stack.view(index) for index in stack.get_sample_indices(_SAMPLE_COUNT)])
    mean = samples.mean(0)
    is_outlier = np.abs(mean - ndimage.median_filter(mean, 5, mode="mirror")) > _MIN_DEVIATION
    # A wire on the axis of rotation is an outlier too, but has noise.
    is_dead = is_outlier & (np.ptp(samples, axis=0) == 0)
    if len(samples) < _SAMPLE_COUNT or not is_dead.any() or (np.ptp(samples, axis=0) == 0).mean() > 0.2:
        return stack
    dead = np.argwhere(is_dead)
    nearest_live = ndimage.distance_transform_edt(is_dead, return_distances=False, return_indices=True)
    neighbours = (dead[:, None] + [(-1, 0), (1, 0), (0, -1), (0, 1)]).clip(0, np.subtract(mean.shape, 1))
    sources = tuple(nearest_live[:, neighbours[..., 0], neighbours[..., 1]])

    def read_view(index: int) -> np.ndarray:
        view = stack.view(index).copy()
        view[is_dead] = view[sources].mean(1)
        return view

    return replace(stack, view=read_view)
