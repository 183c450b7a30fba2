"""Measuring the image quality of a conversion, from files."""

from dataclasses import dataclass
from pathlib import Path

from igrt.conversion.quality import Quality, measure_quality
from igrt.core.header import get_header
from igrt.errors import IgrtError
from igrt.io.transforms import read_transform
from igrt.io.volumes import read_volume
from igrt.progress import Progress, ignore_progress


@dataclass(frozen=True, kw_only=True)
class QualityOptions:
    mvct_path: Path
    converted_path: Path
    reference_path: Path | None = None
    transform_path: Path | None = None
    force: bool = False

    @property
    def input_paths(self) -> tuple[Path | None, ...]:
        return self.mvct_path, self.converted_path, self.reference_path, self.transform_path


def measure_file_quality(options: QualityOptions, progress: Progress = ignore_progress) -> Quality:
    if options.transform_path and not options.reference_path:
        raise IgrtError("A transform registers the reference kVCT. Give the reference too.")
    mvct, converted = read_volume(options.mvct_path, "MVCT"), read_volume(options.converted_path)
    reference = read_volume(options.reference_path, "planning CT") if options.reference_path else None
    transform = None
    if options.transform_path:
        transform = read_transform(options.transform_path, get_header(mvct), get_header(reference), options.force)
    return measure_quality(mvct, converted, reference, transform, options.force, progress)
