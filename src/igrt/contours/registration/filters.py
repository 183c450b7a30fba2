"""Separable filters as matrix products. Importing scipy.ndimage would take as long as a whole registration."""

from collections.abc import Sequence

import numpy as np


def correlate_axis(values: np.ndarray, axis: int, taps: Sequence[float] | np.ndarray) -> np.ndarray:
    """Correlate one axis of ``[slice, y, x]`` with an odd number of taps, repeating the edges."""
    if len(taps) == 1:
        return values
    length = values.shape[axis]
    rows = np.arange(length)[:, None]
    matrix = np.zeros((length, length), np.float32)
    np.add.at(matrix, (rows, np.clip(rows + np.arange(len(taps)) - len(taps) // 2, 0, length - 1)), taps)
    if axis == 0:
        return (matrix @ values.reshape(length, -1)).reshape(values.shape)
    return matrix @ values if axis == 1 else (values.reshape(-1, length) @ matrix.T).reshape(values.shape)


def apply_gaussian_filter(values: np.ndarray, sds: np.ndarray) -> np.ndarray:
    for axis, sd in enumerate(sds):
        if radius := round(2.5 * sd):
            taps = np.exp(-(np.arange(-radius, radius + 1) ** 2) / (2 * sd**2))
            values = correlate_axis(values, axis, taps / taps.sum())
    return values


def apply_mean_filter(values: np.ndarray, window: Sequence[int]) -> np.ndarray:
    for axis, width in enumerate(window):
        values = correlate_axis(values, axis, np.full(width, 1 / width))
    return values


def dilate_mask(mask: np.ndarray, window: Sequence[int]) -> np.ndarray:
    return apply_mean_filter(mask.astype(np.float32), window) > 0
