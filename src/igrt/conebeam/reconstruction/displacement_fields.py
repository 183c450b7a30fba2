"""Regularised estimation of displacement fields from image gradients, as in Horn-Schunck optical flow."""

import torch
from torch import Tensor

from igrt.core.hounsfield import WATER_PER_MM

_AXIS_SMOOTHNESS = (0.18, 0.012, 0.012)  # along z, y and x
_SLIDING_GRADIENT = 0.15  # a field gradient above this is treated as sliding
# [depth or flow, x or y or z]. Breathing moves tissue mostly along z, and mostly in proportion to depth.
_COMPONENT_SMOOTHNESS = ((4, 4, 1), (6, 6, 3))
# The penalty on the accumulated field, relative to that on a step. At 1, small structures' motion is underestimated.
_ACCUMULATED_PENALTY_WEIGHT = 0.3
_ANCHOR_WEIGHT = 0.02
_ANCHOR_HEIGHTS_MM = (80, 80, 15)  # above the couch, for x, y and z
_MAX_ITERATIONS = 40
_UPPER_TRIANGLE_INDICES = ((0, 1, 2), (1, 3, 4), (2, 4, 5))  # of each entry of a symmetric 3 x 3 matrix


def compute_anchors(attenuation: Tensor, cell_mm: float) -> Tensor:
    """Return the weights ``[x or y or z, slice, y, x]`` that pull the displacements to zero.

    A thin, flat structure is seen edge-on in only one breathing state, so the projections cannot tell whether it moves.
    The couch does not, and the side of the patient that rests on it moves only along the body.
    """
    occupancy = (attenuation > WATER_PER_MM / 2).float().mean((0, 2))
    lowest_row = torch.where(occupancy >= occupancy.max() / 2)[0].max()
    heights_mm = (lowest_row - torch.arange(len(occupancy), device=attenuation.device)) * cell_mm
    weights = [_ANCHOR_WEIGHT * (1 - heights_mm / mm).clamp(0, 1) ** 2 + 1e-6 for mm in _ANCHOR_HEIGHTS_MM]
    return torch.stack(weights)[:, None, :, None]


def update_displacement_fields(
    fields: Tensor, forces: Tensor, structure_tensor: Tensor, anchors: Tensor, cell_mm: float
) -> Tensor:
    """Return ``fields`` after one Gauss-Newton step.

    All tensors are ``[depth or flow, component, slice, y, x]``. ``forces`` is the data term's right-hand side. The six
    components of ``structure_tensor`` are the upper triangle of the data term's matrix.
    """
    component_weights = fields.new_tensor(_COMPONENT_SMOOTHNESS)[..., None, None, None]
    # Smoothing is weaker where the fields already have a steep gradient, because the lungs slide along the ribs.
    edge_weights = []
    for axis in (-3, -2, -1):
        diffusivity = (1 + (fields[0].diff(dim=axis) / cell_mm / _SLIDING_GRADIENT).square().sum(0)).rsqrt()
        edge_weights.append(_AXIS_SMOOTHNESS[axis] / cell_mm**2 * diffusivity)

    def apply_regulariser(values: Tensor) -> Tensor:
        total = values * anchors
        for axis, weights in enumerate(edge_weights, start=-3):
            flux = values.diff(dim=axis).mul_(weights)
            total.narrow(axis, 0, weights.shape[axis]).sub_(flux)
            total.narrow(axis, 1, weights.shape[axis]).add_(flux)
        return total.mul_(component_weights)

    def apply_hessian(values: Tensor) -> Tensor:
        total = apply_regulariser(values)
        for row, entries in enumerate(_UPPER_TRIANGLE_INDICES):
            for column, entry in enumerate(entries):
                total[:, row].addcmul_(structure_tensor[:, entry], values[:, column])
        return total

    # Conjugate gradients with a Jacobi preconditioner.
    diagonal = structure_tensor[:, [0, 3, 5]] + component_weights * (2 * sum(_AXIS_SMOOTHNESS) / cell_mm**2 + anchors)
    residual = forces - _ACCUMULATED_PENALTY_WEIGHT * apply_regulariser(fields)
    step = torch.zeros_like(fields)
    direction = torch.zeros_like(fields)
    previous_squared_norm = 1.0
    for _ in range(_MAX_ITERATIONS):
        preconditioned = residual / diagonal
        squared_norm = float(residual.flatten() @ preconditioned.flatten())
        if squared_norm <= 0:
            break
        direction = preconditioned.add_(direction, alpha=squared_norm / previous_squared_norm)
        hessian_product = apply_hessian(direction)
        step_length = squared_norm / float(direction.flatten() @ hessian_product.flatten())
        step.add_(direction, alpha=step_length)
        residual.sub_(hessian_product, alpha=step_length)
        previous_squared_norm = squared_norm
    return fields + step
