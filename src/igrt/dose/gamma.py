"""The gamma index (Low et al. 1998), by a branch-and-bound search in steps of 1/13 of the distance criterion."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from igrt.core.dose import Dose
from igrt.core.geometry import create_image_like, get_index_to_physical, transform_points
from igrt.core.header import FRAME, has_conflict
from igrt.core.limits import check_ranges
from igrt.errors import IgrtError, SafetyCheckError

MAX_GAMMA = 2
_STEPS_PER_DISTANCE = 13  # the most that three levels of cubes cover
_BATCH_SIZE = 2000


@dataclass(frozen=True)
class GammaCriteria:
    """The criteria of ``compute_gamma``. Percentages are of the maximum reference dose.

    Attributes:
        dose_percent: The dose tolerance.
        distance_mm: The distance tolerance.
        cutoff_percent: Reference points with a lower dose are not evaluated.
        local: The dose tolerance is a percentage of the reference dose at each point.
    """

    dose_percent: float = 3
    distance_mm: float = 2
    cutoff_percent: float = 10
    local: bool = False

    def __post_init__(self) -> None:
        limits = {"dose_percent": (0.01, 100), "distance_mm": (0.01, 20), "cutoff_percent": (0, 100)}
        check_ranges(vars(self), limits, "The gamma test")


@dataclass(frozen=True, eq=False)
class GammaResult:
    pass_rate_percent: float
    point_count: int
    notes: Sequence[str]
    gamma_map: sitk.Image | None = None
    """On the reference grid, up to ``MAX_GAMMA``. It is -1 at the points that were not evaluated."""


def compute_gamma(
    reference: Dose, evaluated: Dose, criteria: GammaCriteria | None = None, with_map: bool = False, force: bool = False
) -> GammaResult:
    """Compare two doses. The search is in 2D if ``evaluated`` is planar, and otherwise in 3D.

    Args:
        reference: Each of its voxels above the cut-off is one point.
        evaluated: The dose that is searched, with trilinear interpolation.
        criteria: By default, 3% of the maximum dose and 2 mm, above 10%.
        with_map: Also compute each point's gamma, which is slower than only passing or failing it.
        force: Accept doses in different frames of reference.

    Returns:
        ``pass_rate_percent``, ``point_count``, ``notes`` and, on request, ``gamma_map``.

    Raises:
        SafetyCheckError: The doses are in different frames of reference.
        IgrtError: The doses do not overlap.
    """
    criteria = criteria or GammaCriteria()
    if not force and has_conflict(reference.header, evaluated.header, FRAME):
        raise SafetyCheckError("The two doses are in different frames of reference, so their positions may not match.")
    max_gy = float(reference.values.max())
    is_point = (reference.values >= max_gy * criteria.cutoff_percent / 100) & (reference.values > 0)
    to_evaluated = np.linalg.inv(get_index_to_physical(evaluated.image)) @ get_index_to_physical(reference.image)
    indices = transform_points(to_evaluated, np.argwhere(is_point)[:, ::-1])[:, ::-1]
    shape, spacing = np.array(evaluated.values.shape), np.array(evaluated.image.GetSpacing()[::-1])
    notes = [*reference.notes, *evaluated.notes]
    is_inside = (np.abs(indices - (shape - 1) / 2) <= shape / 2 + 1e-3).all(1)
    if not is_inside.any():
        raise IgrtError("No reference point above the cut-off lies in the evaluated dose. Check their positions.")
    if not is_inside.all():
        notes.append(
            f"{100 * (~is_inside).mean():.3g}% of the reference points are outside the evaluated dose, and are omitted."
        )
    is_point[is_point.copy()] = is_inside

    is_searched = shape > 1
    search = _Search(evaluated.values.reshape(shape[is_searched]), spacing[is_searched], criteria.distance_mm, with_map)
    indices, doses = indices[is_inside][:, is_searched], reference.values[is_point]
    tolerances = (doses if criteria.local else np.full_like(doses, max_gy)) * criteria.dose_percent / 100
    batches = [slice(start, start + _BATCH_SIZE) for start in range(0, len(doses), _BATCH_SIZE)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        squares = pool.map(lambda batch: search.minimise(indices[batch], doses[batch], tolerances[batch]), batches)
        gammas = np.sqrt(np.concatenate(list(squares)))
    gamma_map = None
    if with_map:
        values = np.full(is_point.shape, -1, np.float32)
        values[is_point] = gammas.clip(max=MAX_GAMMA)
        gamma_map = create_image_like(values, reference.image)
    return GammaResult(100 * float((gammas <= 1 + 1e-6).mean()), len(gammas), notes, gamma_map)


class _Search:
    """Searches cubes of offsets, each a third as wide as the last, and drops those that cannot lower the gamma."""

    def __init__(self, values: np.ndarray, spacing: np.ndarray, distance_mm: float, is_exact: bool) -> None:
        self._values, self._is_exact = values, is_exact
        self._step = distance_mm / _STEPS_PER_DISTANCE / spacing
        self._max_gamma = MAX_GAMMA if is_exact else 1
        # The largest change of dose in one step along each axis, within the search radius of each voxel.
        window = 2 * np.ceil(self._max_gamma * distance_mm / spacing + 0.5).astype(int) + 1
        self._slopes = [
            ndimage.maximum_filter(np.abs(np.diff(values, axis=axis, append=values.take([-1], axis))), window) * step
            for axis, step in enumerate(self._step)
        ]
        self._children = np.array(list(product((-1, 0, 1), repeat=values.ndim)), np.float32)

    def minimise(self, indices: np.ndarray, doses: np.ndarray, tolerances: np.ndarray) -> np.ndarray:
        """Return the squared gamma of each point. Unless the search is exact, only its side of 1 is meaningful."""
        upper_bounds = np.subtract(self._values.shape, 1)
        nearest = tuple(indices.round().astype(int).clip(0, upper_bounds).T)
        slopes = np.stack([each[nearest] for each in self._slopes], 1) / tolerances[:, None]
        best = np.full(len(doses), np.inf)
        points = np.arange(len(doses))
        offsets: np.ndarray = np.zeros(indices.shape, np.float32)
        for half_width in (40, 13, 4, 1, 0)[not self._is_exact :]:
            positions = (indices[points] + offsets * self._step).T
            samples = ndimage.map_coordinates(self._values, positions, order=1, mode="nearest")
            differences = np.abs(samples - doses[points]) / tolerances[points]
            np.minimum.at(best, points, differences**2 + np.square(offsets / _STEPS_PER_DISTANCE).sum(1))
            if half_width == 0:
                break
            distances = np.square((np.abs(offsets) - half_width).clip(0) / _STEPS_PER_DISTANCE).sum(1)
            bounds = distances + (differences - half_width * slopes[points].sum(1)).clip(0) ** 2
            limits = best.clip(max=MAX_GAMMA**2) if self._is_exact else np.where(best > 1, 1 + 1e-6, 0)
            is_open = bounds < limits[points]
            stride = (2 * half_width + 1) // 3
            offsets = (offsets[is_open, None] + stride * self._children).reshape(-1, indices.shape[1])
            points = points[is_open].repeat(len(self._children))
            distances = np.square((np.abs(offsets) - stride // 2).clip(0) / _STEPS_PER_DISTANCE).sum(1)
            is_near = distances < limits[points]
            points, offsets = points[is_near], offsets[is_near]
        return best
