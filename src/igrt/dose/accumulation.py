"""The dose of a course in the structures of the planning CT, fraction by fraction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from igrt.core.contour_stack import Shape
from igrt.core.dose import Dose
from igrt.dose.columns import Columns, iterate_columns
from igrt.dose.dvh import Dvh, create_dvh, get_max_step_mm
from igrt.dose.metrics import Metric
from igrt.dose.schedule import compute_weights

_SAMPLE_COUNT = 15_000


@dataclass(frozen=True)
class DosePoint:
    """One metric of one structure after one fraction. None means undefined."""

    structure: str
    metric: Metric
    fraction_number: int
    planned: float | None
    today: float | None
    """If the whole course were like this fraction."""
    accumulated: float | None
    """Of the fractions so far."""
    projected: float | None
    """At the end of the course."""


class DoseAccumulator:
    def __init__(self, planned: Dose, shapes: Sequence[Shape], numbers: Sequence[int], fraction_count: int) -> None:
        """``numbers`` are the ascending fraction numbers of the scans that will be added."""
        self._planned, self._numbers, self._fraction_count = planned, numbers, fraction_count
        self._max_gy = 1.5 * float(planned.values.max())
        step_mm = max(get_max_step_mm(planned), 2)
        parts = {shape.name: list(iterate_columns(shape, step_mm, _SAMPLE_COUNT)) for shape in shapes}
        self._columns = {name: Columns.concatenate(columns) for name, columns in parts.items() if columns}
        self._samples: dict[str, list[np.ndarray]] = {name: [] for name in self._columns}
        self._weights = compute_weights(numbers, fraction_count)
        self._totals = np.zeros((2, *planned.values.shape), np.float32)
        self._scan_count = 0
        self.planned_histograms = {
            name: self._create_dvh(name, self._sample_dose(planned, name)) for name in self._columns
        }
        self.histograms: dict[str, tuple[Dvh, Dvh]] = {}
        """The accumulated and the projected histogram after the last scan."""

    def add_fraction(self, dose: Dose, metrics: Mapping[str, Sequence[Metric]]) -> list[DosePoint]:
        """Add the result of ``map_fraction_dose`` for the next scan, and return ``metrics``, which are by structure."""
        for total, weights in zip(self._totals, self._weights, strict=True):
            total += np.float32(weights[self._scan_count]) * dose.values
        self._scan_count += 1
        numbers = self._numbers[: self._scan_count]
        weights = np.array(compute_weights(numbers, self._fraction_count), np.float32)
        points = []
        for name, samples in self._samples.items():
            samples.append(self._sample_dose(dose, name))
            accumulated, projected = (self._create_dvh(name, each) for each in np.tensordot(weights, samples, 1))
            self.histograms[name] = accumulated, projected
            histograms = (self.planned_histograms[name], self._create_dvh(name, samples[-1]), accumulated, projected)
            points += [
                DosePoint(name, metric, numbers[-1], *(dvh.compute_metric(metric) for dvh in histograms))
                for metric in metrics[name]
            ]
        return points

    def get_doses(self) -> tuple[Dose, Dose]:
        """Return the accumulated and the projected dose, after every scan has been added."""
        return self._planned.replace_values(self._totals[0]), self._planned.replace_values(self._totals[1])

    def _sample_dose(self, dose: Dose, name: str) -> np.ndarray:
        return np.stack([dose.sample_points(self._columns[name].starts), dose.sample_points(self._columns[name].ends)])

    def _create_dvh(self, name: str, samples: np.ndarray) -> Dvh:
        return create_dvh(name, [(samples[0], samples[1], self._columns[name].volumes_cc)], self._max_gy)
