"""A CT for dose recalculation, from files."""

from dataclasses import dataclass
from pathlib import Path

import SimpleITK as sitk

from igrt.contours.completion import complete_ct
from igrt.conversion.methods import choose_method
from igrt.core.header import MODEL, get_header
from igrt.io.files import check_inputs_preserved
from igrt.io.volumes import Scan, check_volume_output, is_directory_output, open_scan_pair, write_volume
from igrt.pipelines.fraction import FractionOptions, process_fraction
from igrt.progress import Progress, ignore_progress


@dataclass(frozen=True, kw_only=True)
class CompletionOptions:
    mvct_path: Path
    """Raw, or already converted."""
    planning_path: Path
    output_path: Path
    transform_path: Path | None = None
    model_path: Path | None = None
    device: str | None = None
    force: bool = False
    overwrite: bool = False


def complete_files(options: CompletionOptions, progress: Progress = ignore_progress) -> list[str]:
    """Write the completed CT, and return notes for the user."""
    check_inputs_preserved(options.output_path, options.mvct_path, options.planning_path, options.transform_path)
    check_volume_output(options.output_path, options.overwrite)
    daily, planning = open_scan_pair(options.mvct_path, options.planning_path)
    check_inputs_preserved(options.output_path, *daily.dicom_files, *planning.dicom_files)
    is_converted = MODEL in get_header(daily.image)
    converter = None if is_converted else choose_method(model=options.model_path, device=options.device)
    fraction_options = FractionOptions(converter=converter, transform=options.transform_path, force=options.force)
    result = process_fraction(daily.image, planning.image, None, fraction_options, progress)
    date = daily.series.date if daily.series else ""
    write_completed_ct(
        complete_ct(result.image, planning.image, result.transform),
        planning,
        date,
        options.output_path,
        options.overwrite,
    )
    return [f"The anatomy is at {'the given position' if options.transform_path else 'the automatic rigid match'}."]


def write_completed_ct(image: sitk.Image, planning: Scan, date: str, path: Path, overwrite: bool) -> None:
    """As DICOM, the CT joins the planning CT's study, with the ``date`` of the daily scan."""
    if not is_directory_output(path):
        write_volume(image, path, overwrite)
    else:
        from igrt.io.dicom.ct_writer import write_series

        write_series(image, path, overwrite, planning.series, acquisition_date=date)
