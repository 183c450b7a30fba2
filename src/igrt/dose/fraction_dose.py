"""The dose of one fraction, mapped onto the planning CT."""

from dataclasses import dataclass

import numpy as np

from igrt.contours.registration.fields import invert_at_points
from igrt.core.deformation import Deformation
from igrt.core.dose import Dose
from igrt.core.geometry import get_corners, get_index_to_physical, transform_points
from igrt.core.scanned_field import ScannedField
from igrt.errors import IgrtError

_MAX_SCALE_ERROR = 1.25


@dataclass(frozen=True, eq=False)
class TreatedAnatomy:
    deformation: Deformation
    field: ScannedField
    treated_matrix: np.ndarray
    """From points of the daily scan to the points of the planned dose that they were treated at."""


@dataclass(frozen=True, eq=False)
class RecomputedDose:
    dose: Dose
    matrix: np.ndarray
    """From points of the daily scan to points of ``dose``."""


def map_fraction_dose(
    planned: Dose, anatomy: TreatedAnatomy, fraction_count: int, recomputed: RecomputedDose | None = None
) -> Dose:
    """Return, on the planned grid, the total dose that each tissue would get if every fraction were like this one.

    Tissue outside the scanned field gets its planned dose. Raise ``IgrtError`` if ``recomputed`` is implausible.
    """
    deformation, lattice = anatomy.deformation, get_index_to_physical(planned.image)
    to_daily = np.linalg.inv(deformation.rigid_matrix) @ lattice
    corners = transform_points(np.linalg.inv(to_daily), get_corners(deformation.displacement))
    low, high = (
        np.ceil(bound).astype(int).clip(0, planned.image.GetSize()) for bound in (corners.min(0), corners.max(0))
    )
    box = tuple(map(slice, low[::-1], high[::-1]))
    indices = np.argwhere(planned.values[box] > 0) + low[::-1]
    matrix = get_index_to_physical(deformation.displacement)
    points = invert_at_points(deformation.field, matrix, transform_points(to_daily, indices[:, ::-1]))
    is_scanned = anatomy.field.compute_depths(points) > 0
    indices, points = indices[is_scanned], points[is_scanned]
    doses = planned.sample_points(transform_points(anatomy.treated_matrix, points).T, extends_edges=True)
    if recomputed is not None:
        recomputed_doses = recomputed.dose.sample_points(transform_points(recomputed.matrix, points).T)
        scale = _find_scale(recomputed_doses, doses, fraction_count, recomputed.dose.fraction_count)
        doses = np.where(np.isnan(recomputed_doses), doses, scale * recomputed_doses)
    values = planned.values.copy()
    values[tuple(indices.T)] = doses
    return planned.replace_values(values)


def _find_scale(recomputed: np.ndarray, expected: np.ndarray, fraction_count: int, own_count: int | None) -> float:
    """Return the factor to a whole course. Without its plan, a dose may be that of one fraction or of all."""
    is_compared = (expected > 0.5 * expected.max(initial=0)) & np.isfinite(recomputed)
    ratio = float(np.median(recomputed[is_compared] / expected[is_compared])) if is_compared.any() else 0
    scales = [fraction_count / own_count] if own_count else [1, fraction_count]
    matches = [scale for scale in scales if 1 / _MAX_SCALE_ERROR < scale * ratio < _MAX_SCALE_ERROR]
    if not matches:
        raise IgrtError(
            f"The recomputed dose is {ratio:.3g} times the planned one, which is not a fraction or a course."
        )
    return matches[0]
