"""Extrapolating projections beyond the measured pixels, which avoids a bright rim in a wide patient."""

from torch import Tensor

EXTRAPOLATION_MM = 110  # on the detector
_WATER_CYLINDER_RADIUS_MM = 90  # the curvature of a patient's side


def extrapolate_water_cylinder(edges: Tensor, distance_mm: Tensor, max_mm: float, water_per_mm: float) -> Tensor:
    """Return the line integrals ``distance_mm`` beyond ``edges``, at the isocentre. They reach 0 within ``max_mm``."""
    edges = edges.clamp(min=0)
    half_chord_mm = (edges / water_per_mm / 2).clamp(max=_WATER_CYLINDER_RADIUS_MM)
    sagitta_mm = _WATER_CYLINDER_RADIUS_MM - (_WATER_CYLINDER_RADIUS_MM**2 - half_chord_mm**2).sqrt()
    return (1 - distance_mm / sagitta_mm.clamp(1e-6, max_mm)).relu_().sqrt_().mul_(edges)
