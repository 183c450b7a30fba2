"""A lazy stack of projections. Each is read or computed on request, so memory use does not depend on their count."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from igrt.errors import IgrtError

PIXEL_RANGE_MM = (0.001, 50)


class PixelSizeRequiredError(IgrtError):
    """The projections do not state their pixel size, so it must be given."""


class AirIntensityRequiredError(IgrtError):
    """The projections are intensities, so the unattenuated intensity must be given."""


@dataclass(frozen=True)
class Detector:
    """Pairs are ``(u, v)``: across the patient, and along the axis of rotation."""

    size: tuple[int, ...]
    pixel_mm: tuple[float, ...]
    origin_mm: tuple[float, ...]
    """The centre of the first pixel."""
    has_pixel_size: bool = True
    """If False, the pixel size is unknown, and ``pixel_mm`` and ``origin_mm`` are in pixels."""

    @classmethod
    def create_centred(cls, size: tuple[int, ...], pixel_mm: tuple[float, ...]) -> "Detector":
        return cls(size, pixel_mm, tuple((1 - count) / 2 * mm for count, mm in zip(size, pixel_mm, strict=True)))

    @classmethod
    def create_without_pixel_size(cls, size: tuple[int, ...]) -> "Detector":
        return replace(cls.create_centred(size, (1.0, 1.0)), has_pixel_size=False)

    def check_pixel_size(self) -> None:
        if not self.has_pixel_size:
            raise PixelSizeRequiredError(
                "The projections state no pixel size, or only a software default such as 72 dpi. "
                "Open them with the pixel size at the detector, in mm."
            )

    def replace_pixel_size(self, pixel_mm: float) -> "Detector":
        """Return the detector with square pixels of ``pixel_mm``. The position (0, 0) stays in the same pixel."""
        low, high = PIXEL_RANGE_MM
        if not low <= pixel_mm <= high:
            raise IgrtError(f"The pixel size must be between {low} and {high} mm, got {pixel_mm}.")
        origin_mm = tuple(origin / mm * pixel_mm for origin, mm in zip(self.origin_mm, self.pixel_mm, strict=True))
        return Detector(self.size, (pixel_mm, pixel_mm), origin_mm)

    def get_pixel_positions(self, axis: int) -> np.ndarray:
        return self.origin_mm[axis] + np.arange(self.size[axis]) * self.pixel_mm[axis]


@dataclass(frozen=True)
class Projections:
    count: int
    detector: Detector
    view: Callable[[int], np.ndarray]
    """Returns the projection at an index, as float32 ``[v, u]``."""
    is_raw: bool = False
    """True for line integrals of detector readings, which still have scatter, beam hardening and dead pixels."""
    bow_tie: Sequence[float] = ()
    """The line integral of the bow-tie filter in each column, if an air scan has removed it."""

    @classmethod
    def from_array(cls, pixels: np.ndarray, detector: Detector) -> "Projections":
        return cls(len(pixels), detector, lambda index: np.array(pixels[index], np.float32))

    def get_sample_indices(self, max_count: int) -> list[int]:
        """Return up to ``max_count`` indices, evenly spread. The first projection may precede the beam."""
        return np.unique((np.arange(max_count) + 0.5) * self.count // max_count).astype(int).tolist()


def check_air_intensity(air: float) -> None:
    if not 0 < air < np.inf:
        raise IgrtError(f"The intensity in air must be positive and finite, got {air}. Give the unattenuated I0.")


def subtract_air_scan(stack: Projections, air_view: np.ndarray) -> Projections:
    """``air_view`` is the line integrals of a scan of air, with the same I0 as ``stack``."""
    columns = np.median(air_view, 0)
    neighbours = np.lib.stride_tricks.sliding_window_view(np.pad(columns, 2, "reflect"), 5)
    profile = np.median(neighbours, 1)  # without dead columns
    bow_tie = (profile - profile.min()).tolist()
    return replace(stack, view=lambda index: stack.view(index) - air_view, is_raw=True, bow_tie=bow_tie)


def compute_line_integrals(raw: Projections, air: float) -> Projections:
    """Convert raw intensities to line integrals. ``air`` is the unattenuated intensity I0."""
    check_air_intensity(air)
    min_intensity = np.float32(air / 2**16)  # keeps dead pixels finite
    return replace(raw, view=lambda index: np.log(np.float32(air) / np.maximum(raw.view(index), min_intensity)))
