"""The record of what conversion corrected in a scan before denoising it."""

import re
from dataclasses import dataclass
from enum import StrEnum


class CalibrationSource(StrEnum):
    PLANNING_CT = "planning CT"
    TISSUE = "fat and muscle"
    NONE = "none"


@dataclass(frozen=True)
class Correction:
    """Each value is the scanner's error, which was removed. See docs/methods.md."""

    source: str = CalibrationSource.NONE
    offset_hu: float = 0
    gain_percent: float = 0
    cupping_hu: float = 0
    axis_artefact_hu: float = 0

    def format_text(self) -> str:
        """Return the header field, which ``parse_text`` reads."""
        return (
            f"reference {self.source}; offset {self.offset_hu:+.0f} HU; gain {self.gain_percent + 0:+.1f}%; "
            f"cupping {self.cupping_hu:+.0f} HU; axis artefact {self.axis_artefact_hu:.0f} HU"
        )

    def describe(self) -> str:
        """Return a sentence or two for users."""
        amounts = {
            f"offset {self.offset_hu:+.0f} HU": self.offset_hu,
            f"gain {self.gain_percent:+.1f}%": self.gain_percent,
            f"cupping {self.cupping_hu:+.0f} HU": self.cupping_hu,
        }
        errors = ", ".join(text for text, amount in amounts.items() if amount)
        text = "This scan gave no reference for calibration."
        if self.source != CalibrationSource.NONE:
            text = f"Calibrated against {self.source}: {f'removed {errors}' if errors else 'no correction needed'}."
        return text + (f" Removed an axis artefact of {self.axis_artefact_hu:.0f} HU." if self.axis_artefact_hu else "")

    @classmethod
    def parse_text(cls, text: str) -> "Correction | None":
        number = r"([-+]?\d+(?:\.\d+)?)"
        pattern = (
            f"reference ([\\w ]+); offset {number} HU; gain {number}%; cupping {number} HU; axis artefact {number} HU"
        )
        match = re.fullmatch(pattern, text)
        return cls(match[1], *map(float, match.groups()[1:])) if match else None
