"""The calibration from one site's MVCT values to those that the generator expects."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional as F

from igrt.core.hounsfield import AIR_HU, MIN_HU
from igrt.errors import IgrtError
from igrt.models.file import CALIBRATION_SETTING, Model

type CalibrationCurve = Sequence[Sequence[float]]
IDENTITY_CURVE: CalibrationCurve = ((AIR_HU, AIR_HU), (0, 0))

_CELL_MM = 6


@dataclass(frozen=True)
class Calibration:
    curve: CalibrationCurve = IDENTITY_CURVE
    """Pairs of the site's HU and the expected HU."""
    shading: float = 0
    """The relative increase of the site's density values per 100 mm of relative depth."""
    field: Sequence[float] = ()
    """The coefficients of the other ``compute_shading_terms``. Only the calibration of a single scan has them."""
    field_limits: Sequence[float] = (-0.3, 0.3)
    """The range of the relative shading, which prevents extrapolation beyond the fitted tissue."""

    @classmethod
    def from_model(cls, model: Model) -> "Calibration | None":
        if CALIBRATION_SETTING not in model.settings:
            return None
        try:
            calibration = cls(**model.settings[CALIBRATION_SETTING])
            if len(calibration.curve) < 2 or not abs(calibration.shading) < 1:
                raise ValueError
            if not all(0.1 < slope < 10 for slope in _compute_slopes(calibration.curve)):
                raise ValueError
        except (TypeError, ValueError, ZeroDivisionError) as error:
            raise IgrtError(f"The calibration of model {model.name!r} is damaged. Choose another model.") from error
        return calibration

    def __call__(self, slices: Tensor, pixel_mm: Sequence[float]) -> Tensor:
        hu = interpolate_piecewise_linear(slices.float().clamp(min=MIN_HU), self.curve)
        if self.shading or any(self.field):
            terms = compute_shading_terms(hu, pixel_mm)
            shading = sum(term * weight for term, weight in zip(terms, (self.shading, *self.field), strict=False))
            gain = 1 / (1 + torch.clamp(torch.as_tensor(shading), *self.field_limits))
            hu.sub_(AIR_HU).mul_(F.interpolate(gain[None], hu.shape[1:], mode="bilinear")[0]).add_(AIR_HU)
        return hu.clamp_(min=MIN_HU)

    def to_settings(self) -> dict[str, object]:
        """Return the settings that store a site's calibration in a model."""
        return {} if self == Calibration() else {CALIBRATION_SETTING: {"curve": self.curve, "shading": self.shading}}


def interpolate_piecewise_linear(values: Tensor, curve: CalibrationCurve) -> Tensor:
    """Return ``curve`` at ``values``, extrapolated linearly beyond both ends."""
    slopes = _compute_slopes(curve)
    result = (values - curve[0][0]).mul_(slopes[0]).add_(curve[0][1])
    for (knot, _), (previous_slope, next_slope) in zip(curve[1:], pairwise(slopes), strict=False):
        result.add_((values - knot).relu_(), alpha=next_slope - previous_slope)
    return result


def _compute_slopes(curve: CalibrationCurve) -> list[float]:
    return [(y1 - y0) / (x1 - x0) for (x0, y0), (x1, y1) in pairwise(curve)]


def compute_shading_terms(slices: Tensor, pixel_mm: Sequence[float]) -> Tensor:
    """Return the smooth basis of the shading as ``(term, slice, y, x)`` on a coarse grid, in units of 100 mm.

    The terms are the depth minus the slice's mean depth, 1, that mean depth, x, y, and the squared radius. Depth is the
    mean water-equivalent length of the rays through a point.
    """
    cell_shape = [max(round(length * mm / _CELL_MM), 1) for length, mm in zip(slices.shape[1:], pixel_mm, strict=True)]
    cell_mm = [
        length * mm / cell_count for length, mm, cell_count in zip(slices.shape[1:], pixel_mm, cell_shape, strict=True)
    ]
    density = (F.adaptive_avg_pool2d(slices, (cell_shape[0], cell_shape[1])) / 1000 + 1).clamp(0, 3)
    padded_shape = [2 * length for length in cell_shape]
    y, x = (
        torch.fft.fftfreq(length, 1 / length, device=slices.device) * mm
        for length, mm in zip(padded_shape, cell_mm, strict=True)
    )
    kernel = math.prod(cell_mm) / math.pi / torch.hypot(y[:, None], x).clamp(min=0.28 * _CELL_MM)
    depth = torch.fft.irfft2(torch.fft.rfft2(density, padded_shape) * torch.fft.rfft2(kernel), padded_shape)
    depth = depth[:, : cell_shape[0], : cell_shape[1]] / 100
    mean_depth = (depth * density).sum((1, 2), keepdim=True) / density.sum((1, 2), keepdim=True).clamp(min=1e-3)
    y, x = (
        (torch.arange(count, device=slices.device) - (count - 1) / 2) * mm / 100
        for count, mm in zip(cell_shape, cell_mm, strict=True)
    )
    terms = (depth - mean_depth, torch.ones_like(x), mean_depth, x, y[:, None], x**2 + y[:, None] ** 2)
    return torch.stack([term.expand_as(depth) for term in terms])
