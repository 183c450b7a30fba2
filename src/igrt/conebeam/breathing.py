"""The breathing signal of a scan, from its projections or from a recorded trace, and respiratory binning."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, signal, stats

from igrt.core.options import Binning
from igrt.errors import IgrtError

_MIN_BREATHS_PER_ROTATION = 7  # slower changes cannot be separated from the gantry rotation
_MIN_BREATH_COUNT = 3
_MIN_MOTION_MM = 0.15
_MIN_TRACE_CORRELATION = 0.5
_MIN_VIEWS_PER_BIN = 4


@dataclass(frozen=True, eq=False)
class BreathingSignal:
    """The breathing state at each projection of a scan."""

    depth: np.ndarray
    """Larger towards end-inhale, with a mean of 0 and an SD of 1."""
    phase: np.ndarray
    """From 0 at one end-inhale to 1 at the next."""
    period: float
    """The median length of a breath, in projections."""

    @classmethod
    def from_depth(cls, depth: np.ndarray) -> "BreathingSignal":
        """Return the signal whose phase is linear between the peaks of ``depth``."""
        initial_period = _estimate_period(depth)
        smoothed = ndimage.gaussian_filter1d(depth, initial_period / 16, mode="nearest")
        peaks, _ = signal.find_peaks(smoothed, distance=max(initial_period / 2.5, 1), prominence=0.5 * smoothed.std())
        if len(peaks) < _MIN_BREATH_COUNT:
            raise IgrtError(
                f"The breathing signal must contain at least {_MIN_BREATH_COUNT} breaths, got {len(peaks)}. "
                "Reconstruct without phases."
            )
        # Parabolic interpolation locates each peak between projections.
        before, top, after = (smoothed[peaks + step] for step in (-1, 0, 1))
        times = peaks + (before - after) / (2 * np.minimum(before - 2 * top + after, -1e-12))
        period = float(np.median(np.diff(times)))
        times = np.r_[min(times[0] - period, -1), times, max(times[-1] + period, len(depth))]
        phase = np.interp(np.arange(len(depth)), times, np.arange(len(times))) % 1
        return cls(stats.zscore(depth), phase, period)

    def bins(self, count: int, by: str = Binning.PHASE) -> list[np.ndarray]:
        """Sort the projections into respiratory bins.

        Args:
            count: The number of bins, at least 1.
            by: ``"phase"`` gives bins of equal duration within each breath. ``"amplitude"`` gives bins with about
                equal numbers of projections, ordered by depth through exhalation and then inhalation.

        Returns:
            For each bin, the ascending indices of its projections. Bin 0 is centred on end-inhale. Every projection
            is in exactly one bin.

        Raises:
            IgrtError: ``count`` is below 1, ``by`` is unknown, or a bin would have fewer than 4 projections.
        """
        if count < 1:
            raise IgrtError(f"count, the number of respiratory bins, must be at least 1, got {count}.")
        cycle_position = self.phase
        if Binning.parse_value(by, "binning") == Binning.AMPLITUDE:
            exhale_position = (1 - (stats.rankdata(self.depth, "ordinal") - 0.5) / len(self.depth)) / 2
            cycle_position = np.where(self.compute_flow() < 0, exhale_position, 1 - exhale_position)
        labels = np.round(cycle_position * count).astype(int) % count
        min_bin_size = np.bincount(labels, minlength=count).min()
        if min_bin_size < _MIN_VIEWS_PER_BIN:
            raise IgrtError(
                f"Each phase needs at least {_MIN_VIEWS_PER_BIN} projections, but one of the {count} phases has "
                f"{min_bin_size}. The scan has {self.period:.0f} projections per breath. Use fewer phases."
            )
        return [np.flatnonzero(labels == index) for index in range(count)]

    def to_columns(self, bins: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """Return the ``depth``, ``phase`` and ``bin`` of each projection."""
        labels = np.zeros(len(self.depth), int)
        for bin_index, view_indices in enumerate(bins):
            labels[view_indices] = bin_index
        return {"depth": self.depth, "phase": self.phase, "bin": labels}

    def compute_flow(self) -> np.ndarray:
        """Return the smoothed derivative of ``depth``, which is positive during inhalation."""
        return ndimage.gaussian_filter1d(self.depth, max(self.period / 16, 0.5), order=1, mode="nearest")


def estimate_breathing(profiles: np.ndarray, row_mm: float, arc_degrees: float) -> BreathingSignal | None:
    """Return the first principal component of the high-pass-filtered row profiles, or None if nothing moves.

    ``profiles`` ``[projection, v]`` holds the mean of each detector row. Rows are ``row_mm`` apart at the isocentre.
    Gantry rotation hardly changes the total attenuation in a slice, whereas breathing does.
    """
    gradients = ndimage.gaussian_filter1d(profiles.astype(float), 4 / row_mm, 1, order=1, mode="nearest")
    max_period = len(profiles) * 360 / arc_degrees / _MIN_BREATHS_PER_ROTATION
    detrended = gradients - _compute_trend(gradients, max_period)
    period = _estimate_period(_compute_principal_component(detrended))
    detrended = gradients - _compute_trend(gradients, min(2 * period, max_period))
    depth = stats.zscore(_compute_principal_component(detrended)) if detrended.any() else np.zeros(len(detrended))
    # Fitting the component's loadings with a shift towards the feet gives the sign and amplitude of the motion.
    loadings = depth @ detrended / len(depth)
    curvature = np.gradient(gradients.mean(0), row_mm)
    # Rows get similar weights, so that one sharp, static edge cannot dominate the diaphragm.
    weights = curvature / (curvature**2 + np.percentile(curvature**2, 75) + 1e-30)
    shift_mm = loadings @ weights / max(curvature @ weights, 1e-30)
    return BreathingSignal.from_depth(depth * np.sign(shift_mm)) if abs(shift_mm) > _MIN_MOTION_MM else None


def align_recorded_trace(trace: np.ndarray, estimated: BreathingSignal | None) -> BreathingSignal:
    """Return the signal of ``trace``, with the polarity of the signal ``estimated`` from the projections.

    A trace may be inverted or out of synchronisation with the scan, so the two signals must be correlated.
    """
    if np.ptp(trace) == 0:
        raise IgrtError(
            f"The breathing trace is flat: every value is {trace[0]:g}. "
            "Give another trace, or omit the trace to estimate breathing from the projections."
        )
    if _is_phase_trace(trace):
        trace = np.cos(2 * np.pi * trace / _infer_phase_range(trace))
    if estimated is None:
        return BreathingSignal.from_depth(trace)
    correlation = np.corrcoef(trace - _compute_trend(trace, 2 * estimated.period), estimated.depth)[0, 1]
    if abs(correlation) < _MIN_TRACE_CORRELATION:
        raise IgrtError(
            "The breathing trace does not follow the breathing in the projections: the absolute correlation must be "
            f"at least {_MIN_TRACE_CORRELATION}, got {abs(correlation):.2f}. Give this scan's trace, or omit the trace."
        )
    return BreathingSignal.from_depth(trace * np.sign(correlation))


def _is_phase_trace(trace: np.ndarray) -> bool:
    """Return whether ``trace`` is a sawtooth, which records phase instead of amplitude."""
    steps = np.diff(trace)
    return bool(
        trace.min() >= 0 and np.mean(steps > 0) > 0.75 and steps[steps < 0].max(initial=-np.inf) < -0.6 * trace.max()
    )


def _infer_phase_range(trace: np.ndarray) -> float:
    """Return the length of one breath in the unit of ``trace``: percent, radians or cycles."""
    if trace.max() > 7:
        return 100
    return 2 * np.pi if trace.max() > 1 else 1


def _compute_trend(values: np.ndarray, period: float) -> np.ndarray:
    """Return ``values`` low-pass filtered along axis 0, with the cut-off at ``period`` samples."""
    low_pass = signal.butter(3, min(2 / period, 0.5), output="sos")
    return signal.sosfiltfilt(low_pass, values, axis=0, padtype="even", padlen=min(round(2 * period), len(values) - 1))


def _compute_principal_component(samples: np.ndarray) -> np.ndarray:
    return samples @ np.linalg.eigh(samples.T @ samples)[1][:, -1]


def _estimate_period(values: np.ndarray) -> float:
    """Return the period, in samples, at the peak of the smoothed periodogram."""
    frequencies, power = signal.periodogram(values, nfft=8 * len(values), detrend="linear")
    power[frequencies < 2.5 / len(values)] = 0
    return float(1 / max(frequencies[ndimage.gaussian_filter1d(power, 8).argmax()], 1 / len(values)))
