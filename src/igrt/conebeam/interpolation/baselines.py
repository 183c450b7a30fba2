"""The conventional projection interpolators that Dweek et al. use as baselines."""

from collections.abc import Callable, Sequence

import numpy as np

from igrt.core.options import InterpolationMethod

type Interpolator = Callable[[Sequence[np.ndarray], np.ndarray, float], np.ndarray]
"""``(views, positions, ratio)``: given four consecutive projections and their angular positions, return the projection
between the second (``ratio`` 0) and the third (``ratio`` 1).

At an end of the scan, the missing outer projection repeats its neighbour, including the position.
"""


def interpolate_linear(views: Sequence[np.ndarray], positions: np.ndarray, ratio: float) -> np.ndarray:
    return views[1] + np.float32(ratio) * (views[2] - views[1])


def interpolate_spline(views: Sequence[np.ndarray], positions: np.ndarray, ratio: float) -> np.ndarray:
    """Interpolate with a Catmull-Rom spline. ``positions`` may be unevenly spaced."""
    gap = positions[2] - positions[1]
    chord = views[2] - views[1]
    # The tangents at both ends of the gap, relative to the chord.
    start_tangent, end_tangent = (
        (views[index] - views[index - 2]) * np.float32(gap / (positions[index] - positions[index - 2])) - chord
        for index in (2, 3)
    )
    blended_tangent = np.float32(1 - ratio) * start_tangent - np.float32(ratio) * end_tangent
    return interpolate_linear(views, positions, ratio) + np.float32(ratio * (1 - ratio)) * blended_tangent


def interpolate_by_registration(views: Sequence[np.ndarray], positions: np.ndarray, ratio: float) -> np.ndarray:
    """Warp both inner projections to ``ratio`` along their optical flow, and blend them."""
    from scipy import ndimage
    from skimage.registration import optical_flow_ilk

    first, second = views[1:3]
    low, span = first.min(), np.ptp(first)
    if span == 0 or min(first.shape) < 2:
        return interpolate_linear(views, positions, ratio)
    flow = optical_flow_ilk((first - low) / span, (second - low) / span, radius=max(7, len(first) // 24), num_warp=3)
    pixels = np.indices(first.shape, np.float32)
    warped = [
        ndimage.map_coordinates(view, pixels + flow_scale * flow, order=1, mode="nearest")
        for view, flow_scale in ((first, -ratio), (second, 1 - ratio))
    ]
    return interpolate_linear([first, *warped], positions, ratio)


BASELINES: dict[str, Interpolator] = {
    InterpolationMethod.LINEAR: interpolate_linear,
    InterpolationMethod.SPLINE: interpolate_spline,
    InterpolationMethod.REGISTRATION: interpolate_by_registration,
}
