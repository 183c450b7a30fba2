"""The scanner's calibration over a course."""

from collections.abc import Sequence

from igrt.core.correction import CalibrationSource, Correction
from igrt.pipelines.course.fraction import Fraction
from igrt.report.course_figures import create_time_figure
from igrt.report.page import Section
from igrt.report.slice_figures import encode_png

_MAX_DRIFT_HU = 30  # the tolerance for water in AAPM TG-148
_PLOTS = {  # the title, and the smallest range of the y axis on each side of 0
    "offset_hu": ("Offset, HU", 35),
    "gain_percent": ("Gain, %", 4),
    "cupping_hu": ("Cupping, HU", 20),
}


def list_drift_notes(fractions: Sequence[Fraction]) -> list[str]:
    """Return a note for the first fraction whose offset differs from the first one's by more than the tolerance."""
    offsets = {number: correction.offset_hu for number, correction in _get_calibrations(fractions).items()}
    for number, offset_hu in offsets.items():
        if abs(drift_hu := offset_hu - offsets[min(offsets)]) > _MAX_DRIFT_HU:
            return [
                f"{fractions[number - 1].label}: the scanner's HU have drifted by {drift_hu:+.0f} since the first "
                f"scan, more than the {_MAX_DRIFT_HU} HU that AAPM TG-148 allows. The converted images are corrected. "
                "Check the scanner's calibration."
            ]
    return []


def create_calibration_sections(fractions: Sequence[Fraction]) -> list[Section]:
    calibrations = _get_calibrations(fractions)
    if not calibrations:
        return []
    plotted = {number: fractions[number - 1] for number in calibrations}
    figure, x_values = create_time_figure(plotted, [title for title, _ in _PLOTS.values()])
    for axes, (key, (_, min_range)) in zip(figure.axes, _PLOTS.items(), strict=True):
        values = [getattr(correction, key) for correction in calibrations.values()]
        axes.plot(x_values, values, "o-", ms=4)
        axes.axhline(0, color="grey", linestyle=":")
        axes.set_ylim(min(1.1 * min(values), -min_range), max(1.1 * max(values), min_range))
    sources = " and ".join(dict.fromkeys(correction.source for correction in calibrations.values()))
    text = f"The errors that were removed from each MVCT, against {sources}. An insignificant error is shown as 0."
    return [Section("Scanner calibration", text, encode_png(figure))]


def _get_calibrations(fractions: Sequence[Fraction]) -> dict[int, Correction]:
    """Return the corrections of the calibrated fractions, by scan number."""
    return {
        number: fraction.correction
        for number, fraction in enumerate(fractions, start=1)
        if fraction.correction and fraction.correction.source != CalibrationSource.NONE
    }
