"""Dose-volume histograms. The dose varies linearly along each column of a structure."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk

from igrt.core.contour_stack import Shape
from igrt.core.dose import Dose, check_volume_dose
from igrt.core.geometry import get_index_to_physical, transform_points
from igrt.core.transforms import get_transform_matrix
from igrt.dose.columns import SAMPLE_COUNT, Columns, iterate_columns
from igrt.dose.metrics import Metric

_BIN_COUNT = 16_384
_BATCH_SIZE = 50_000
_MAX_STEP_MM = 3
_PEAK_CANDIDATE_COUNT = 64
_MIN_REPORTED_OUTSIDE_PERCENT = 0.05


@dataclass(frozen=True, eq=False)
class Dvh:
    """The histogram of the part of a structure that is inside the dose grid."""

    structure: str
    volume_cc: float
    """Of the whole structure."""
    doses_gy: np.ndarray
    volumes_cc: np.ndarray
    """The volume that receives at least each of ``doses_gy``."""
    min_gy: float
    max_gy: float
    mean_gy: float

    @property
    def outside_percent(self) -> float:
        return max(round(100 * (1 - float(self.volumes_cc[0]) / self.volume_cc), 4), 0) if self.volume_cc else 0

    @property
    def note(self) -> str:
        if self.outside_percent < _MIN_REPORTED_OUTSIDE_PERCENT:
            return ""
        return f"{self.outside_percent:.3g}% of {self.structure} is outside the dose grid, and is left out."

    def sample_curve(self, point_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return evenly spaced doses in Gy, and the percentage of the volume that receives at least each."""
        doses_gy = np.linspace(0, self.doses_gy[-1], point_count)
        return doses_gy, 100 * np.interp(doses_gy, self.doses_gy, self.volumes_cc) / (self.volumes_cc[0] or np.nan)

    def compute_metric(self, metric: Metric | str) -> float | None:
        """Return a metric such as ``"D95"`` in its unit, or None if the structure is too small or outside the grid."""
        metric = Metric.parse_name(metric) if isinstance(metric, str) else metric
        if not (inside_cc := float(self.volumes_cc[0])):
            return None
        if metric.kind.startswith("dose_at"):
            volume_cc = metric.value * (1 if metric.kind == "dose_at_cc" else inside_cc / 100)
            if volume_cc > inside_cc * (1 + 1e-9):
                return None
            dose_gy = np.interp(volume_cc, self.volumes_cc[::-1], self.doses_gy[::-1])
            return self.min_gy if volume_cc >= inside_cc * (1 - 1e-9) else float(dose_gy.clip(self.min_gy, self.max_gy))
        if metric.kind.endswith("at_dose"):
            is_covered = metric.value <= self.min_gy + 1e-4
            volume_cc = inside_cc if is_covered else float(np.interp(metric.value, self.doses_gy, self.volumes_cc))
            return volume_cc * (1 if metric.kind == "cc_at_dose" else 100 / inside_cc)
        return {"mean": self.mean_gy, "min": self.min_gy, "max": self.max_gy}[metric.kind]


def compute_dvh(
    dose: Dose, structure: Shape, transform: sitk.Transform | None = None, sample_count: int = SAMPLE_COUNT
) -> Dvh:
    """Compute the dose-volume histogram of one structure, with sub-voxel accuracy.

    Args:
        dose: From ``read_dose``.
        structure: One of the structures from ``read_contours``.
        transform: Maps points of the structure to points of the dose, in LPS millimetres. By default, the identity.
        sample_count: The approximate number of samples in a small structure.

    Returns:
        The histogram. ``compute_metric("D95")`` gives a metric, and ``note`` says what is outside the dose grid.

    Raises:
        IgrtError: ``dose`` is planar.
    """
    matrix = None if transform is None else get_transform_matrix(transform)
    batches = _batch_columns(iterate_columns(structure, get_max_step_mm(dose), sample_count))
    batches = (columns if matrix is None else columns.apply_matrix(matrix) for columns in batches)
    peaks_gy = [-np.inf]

    def sample_columns(columns: Columns) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        start_doses = dose.sample_points(columns.starts)
        peaks_gy.append(_find_peak_dose(dose, columns, start_doses))
        return start_doses, dose.sample_points(columns.ends), columns.volumes_cc

    dvh = create_dvh(structure.name, map(sample_columns, batches), float(dose.values.max()))
    return replace(dvh, max_gy=max(dvh.max_gy, *peaks_gy))


def _find_peak_dose(dose: Dose, columns: Columns, start_doses: np.ndarray) -> float:
    """Return the highest local maximum of the dose grid inside the hottest columns. Wide columns would miss it."""
    hottest = np.argpartition(-start_doses, min(_PEAK_CANDIDATE_COUNT, len(start_doses) - 1))[:_PEAK_CANDIDATE_COUNT]
    starts, ends = columns.starts[:, hottest].T, columns.ends[:, hottest].T
    widths_mm = np.sqrt(1000 * columns.volumes_cc[hottest] / np.linalg.norm(ends - starts, axis=1).clip(0.1))
    matrix, limits = get_index_to_physical(dose.image), np.array(dose.image.GetSize()) - 1
    nodes = transform_points(np.linalg.inv(matrix), starts).round().astype(int).clip(0, limits)
    nodes = nodes[np.linalg.norm(transform_points(matrix, nodes) - starts, axis=1) <= 0.9 * widths_mm]
    neighbours = (nodes[:, None] + np.argwhere(np.ones((3, 3, 3))) - 1).clip(0, limits)
    node_doses, neighbour_doses = (dose.values[tuple(each.T[::-1])] for each in (nodes, neighbours))
    return float(node_doses[(node_doses >= neighbour_doses).all(0)].max(initial=-np.inf))


def get_max_step_mm(dose: Dose) -> float:
    check_volume_dose(dose)
    return min(max(min(dose.image.GetSpacing()), 1), _MAX_STEP_MM)


def create_dvh(name: str, samples: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]], max_gy: float) -> Dvh:
    """Return the histogram of batches of columns: the dose at both ends, NaN outside the grid, and the volume."""
    bin_gy = max(max_gy, 1e-6) / (_BIN_COUNT - 1)
    slopes = np.zeros(_BIN_COUNT + 1)
    total_cc = integral = 0.0
    lowest_gy, highest_gy = np.inf, -np.inf
    for starts, ends, volumes_cc in samples:
        total_cc += volumes_cc.sum()
        # A column that crosses the edge of the grid counts as half inside.
        weights = volumes_cc * (np.isfinite(starts) / 2 + np.isfinite(ends) / 2)
        is_inside = weights > 0
        low, high, weights = np.fmin(starts, ends)[is_inside], np.fmax(starts, ends)[is_inside], weights[is_inside]
        integral += (weights * (low + high)).sum() / 2
        lowest_gy, highest_gy = low.min(initial=lowest_gy), high.max(initial=highest_gy)
        first, last = ((doses / bin_gy).clip(0, _BIN_COUNT - 1).astype(int) for doses in (low, high))
        densities = weights / (last - first + 1)
        slopes += np.bincount(first, densities, len(slopes)) - np.bincount(last + 1, densities, len(slopes))
    cumulative_cc = slopes.cumsum().clip(0)[::-1].cumsum()[::-1]
    mean_gy = integral / cumulative_cc[0] if cumulative_cc[0] else 0
    doses_gy = np.arange(len(slopes)) * bin_gy
    return Dvh(name, float(total_cc), doses_gy, cumulative_cc, float(lowest_gy), float(highest_gy), float(mean_gy))


def _batch_columns(slabs: Iterable[Columns]) -> Iterator[Columns]:
    batch, count = [], 0
    for columns in slabs:
        batch.append(columns)
        if (count := count + len(columns.volumes_cc)) >= _BATCH_SIZE:
            yield Columns.concatenate(batch)
            batch, count = [], 0
    if batch:
        yield Columns.concatenate(batch)
