"""Converting contours from one file format to another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from igrt.contours.pairing import select_structures
from igrt.io.contour_files import check_contours_output, find_contours, read_contours, write_contours
from igrt.io.files import check_inputs_preserved
from igrt.io.volumes import open_scan


@dataclass(frozen=True, kw_only=True)
class ContourConversionOptions:
    input_path: Path
    output_path: Path
    image_path: Path | None = None
    structures: Sequence[str] = ()
    label_names: Mapping[int, str] | None = None
    overwrite: bool = False


def convert_contour_file(options: ContourConversionOptions) -> list[str]:
    """Return notes on what was skipped or cut."""
    check_inputs_preserved(options.output_path, options.input_path, options.image_path)
    check_contours_output(options.output_path, options.overwrite)
    scan = open_scan(options.image_path, contours=options.input_path) if options.image_path else None
    input_path = find_contours(options.input_path, scan)
    check_inputs_preserved(options.output_path, input_path, *(scan.dicom_files if scan else ()))
    contours = read_contours(input_path, scan, options.label_names)
    if options.structures:
        contours = select_structures(contours, options.structures)
    return write_contours(contours, options.output_path, options.overwrite, scan)
