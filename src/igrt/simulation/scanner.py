"""The parameters of an MVCT scanner. The defaults were measured on TomoTherapy."""

from dataclasses import dataclass, replace

from igrt.core.hounsfield import PATIENT_RESPONSE, Response
from igrt.core.limits import check_ranges

_LIMITS = {
    "pixel_mm": (0.2, 5),
    "matrix": (32, 1024),
    "slice_mm": (0.5, 10),
    "noise_hu": (0, 500),
    "noise_peak": (0.02, 0.5),
    "slice_correlation": (0, 0.9),
    "offset_hu": (-200, 200),
    "cupping_hu": (-100, 100),
}


@dataclass(frozen=True)
class AxisArtefact:
    """The artefact that errors in the central detector channels cause on the rotation axis."""

    core_hu: float = -150.0
    """A point of about one pixel, equal in every slice."""
    spot_hu: float = 40.0
    """A round spot, equal in every slice."""
    dipole_hu: float = 80.0
    """A bright and a dark lobe. Each slice is reconstructed from half a rotation, so the lobes follow the gantry."""
    width_mm: float = 2.5
    """The SD of the spot, and the distance of each lobe from the axis."""
    start_degrees: float = 0.0
    degrees_per_slice: float = 180.0
    position_mm: tuple[float, float] = (0.0, 0.0)
    """The (x, y) offset from the centre of the image."""

    def scale(self, strength: float) -> "AxisArtefact":
        amplitudes = (self.core_hu * strength, self.spot_hu * strength, self.dipole_hu * strength)
        return replace(self, core_hu=amplitudes[0], spot_hu=amplitudes[1], dipole_hu=amplitudes[2])


@dataclass(frozen=True)
class Scanner:
    pixel_mm: float = 0.7646526
    matrix: int = 512
    field_radius_mm: float = 196.0
    slice_mm: float = 3.0
    slice_profile_mm: float = 4.1
    """Full width at half maximum. If ``slice_mm`` is larger, it is used instead."""
    blur_mm: float = 0.6
    """In-plane Gaussian SD, in addition to the blur of the kVCT."""
    response: Response = PATIENT_RESPONSE
    offset_hu: float = 0.0
    """Calibration drift at the density of water."""
    cupping_hu: float = 0.0
    """Calibration drift: the drop from rim to centre in 30 cm of water, in addition to ``shading``."""
    shading: float = 0.02
    """Relative drop from rim to centre in 30 cm of Teflon; less in smaller objects."""
    truncation: float = 0.04
    """Relative brightening of tissue at the edge of the field."""
    rings_hu: float = 3.0
    axis_artefact: AxisArtefact | None = None
    noise_hu: float = 36.0
    """SD at the centre of a 30 cm water cylinder."""
    noise_peak: float = 0.2
    """The peak frequency of the noise power spectrum, in cycles/mm. It is lower with iterative reconstruction."""
    noise_floor: float = 0.25
    """The offset of the ramp filter, relative to ``noise_peak``. It adds noise power at zero frequency."""
    slice_correlation: float = 0.25
    views: int = 400

    def __post_init__(self) -> None:
        check_ranges(vars(self), _LIMITS, "The scanner")
