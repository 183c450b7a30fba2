"""The acquisition parameters of a simulated cone-beam scan."""

from dataclasses import dataclass

from igrt.core.limits import MAX_VIEWS, check_ranges, check_size
from igrt.core.options import ProtocolName

_LIMITS = {
    "views": (2, MAX_VIEWS),
    "pixel_mm": (0.1, 20),
    "motion_mm": (0, 40),
    "period_s": (1, 20),
    "irregularity": (0, 0.5),
    "photons": (0, 1e9),
    "phases": (1, 30),
}


@dataclass(frozen=True)
class ScanProtocol:
    """The defaults describe a clinical one-minute scan."""

    views: int = 660
    size: tuple[int, int] = (512, 384)
    pixel_mm: float = 0.776
    offset_mm: float = 0.0
    """The lateral detector offset. 40% of the detector's width gives a half fan."""
    seconds: float = 60.0
    motion_mm: float = 20.0
    period_s: float = 4.0
    irregularity: float = 0.12
    photons: float = 100_000
    """The unattenuated count per pixel, or 0 for no noise."""
    phases: int = 10
    phases_in_turn: bool = False
    """Advance by one phase at each projection, regardless of time."""
    lagging: bool = False
    """Add hysteresis and non-uniform motion. See ``BreathingChest``."""
    physics: bool = False
    """Add a bow-tie filter, beam hardening, scatter, detector lag and dead pixels."""

    def __post_init__(self) -> None:
        check_ranges(vars(self) | {"size": min(self.size)}, _LIMITS | {"size": (2, 4096)}, "The scan")
        check_size((*self.size, self.views), "The scan")


PROTOCOLS: dict[str, ScanProtocol] = {
    ProtocolName.CLINIC: ScanProtocol(),
    ProtocolName.PAPER: ScanProtocol(
        views=360, size=(512, 512), pixel_mm=1.2, photons=0, phases=6, phases_in_turn=True
    ),
    ProtocolName.SPARSE: ScanProtocol(views=60, size=(256, 192), pixel_mm=1.552, motion_mm=0, phases=1),
}
