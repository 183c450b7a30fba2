"""The result of one fraction of a course."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from igrt.contours.registration.verification import DeformationQuality
from igrt.core.correction import Correction
from igrt.dose.accumulation import DosePoint
from igrt.io.dicom.entries import Series
from igrt.pipelines.course.trends import TrendPoint


@dataclass(frozen=True)
class Fraction:
    date: str
    directory: Path
    points: Sequence[TrendPoint] = ()
    """One for each structure."""
    failure_reason: str = ""
    correction: Correction | None = None
    number: int = 0
    """Within the treatment. A repeated scan has the number of the scan before it."""
    quality: DeformationQuality | None = None
    dose_points: Sequence[DosePoint] = ()
    dose_source: str = ""
    """Where this fraction's dose and treated position came from."""
    series: Series | None = None
    """None if the scan is no longer in the export."""

    @property
    def label(self) -> str:
        return self.date or f"Undated fraction {self.directory.name}"
