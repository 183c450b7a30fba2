"""Comparing two contour files."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import SimpleITK as sitk

from igrt.contours.comparison import Comparison, compare
from igrt.core.header import FRAME, get_header
from igrt.core.options import DEFAULT_SURFACE_TOLERANCE_MM
from igrt.core.structures import StructureSet
from igrt.errors import IgrtError
from igrt.io.contour_files import read_contours, resample_to_scan
from igrt.io.dicom import is_dicom
from igrt.io.files import check_inputs_preserved
from igrt.io.tables import write_csv
from igrt.io.transforms import read_transform
from igrt.io.volumes import Scan, open_scan


@dataclass(frozen=True, kw_only=True)
class ComparisonOptions:
    reference_path: Path
    test_path: Path
    image_path: Path | None = None
    """The scan of the test contours. Without a transform, it is the reference's scan too."""
    transform_path: Path | None = None
    tolerance_mm: float = DEFAULT_SURFACE_TOLERANCE_MM
    label_names: Mapping[int, str] | None = None
    csv_path: Path | None = None
    force: bool = False
    overwrite: bool = False

    @property
    def input_paths(self) -> tuple[Path | None, ...]:
        return self.reference_path, self.test_path, self.image_path, self.transform_path


@dataclass(frozen=True, eq=False)
class ComparedContours:
    comparison: Comparison
    reference: StructureSet
    test: StructureSet
    transform: sitk.Transform | None
    image: sitk.Image | None
    is_reference_image: bool
    """Whether ``image`` is in the coordinates of the reference, and not of the test contours."""


def compare_files(options: ComparisonOptions) -> ComparedContours:
    csv_path = options.csv_path
    check_inputs_preserved(csv_path, *options.input_paths)
    if csv_path and is_dicom(csv_path):
        raise IgrtError(f"{csv_path} is a DICOM file, which the table will not replace. Choose another name.")
    scan = open_scan(options.image_path, "MVCT", options.test_path) if options.image_path else None
    reference, test, is_reference_image = _read_both_contours(options, scan)
    transform = None
    if options.transform_path:
        transform = read_transform(options.transform_path, test.header, reference.header, options.force)
    result = compare(reference, test, transform, options.tolerance_mm, options.force)
    if csv_path:
        write_csv([asdict(score) for score in result.scores], csv_path, options.overwrite)
    return ComparedContours(result, reference, test, transform, scan.image if scan else None, is_reference_image)


def _read_both_contours(options: ComparisonOptions, scan: Scan | None) -> tuple[StructureSet, StructureSet, bool]:
    """Return the reference and test contours, and whether ``scan`` belongs only to the reference."""
    test = read_contours(options.test_path, scan, options.label_names)
    test_grid = Scan(test.grid) if test.grid is not None else None
    reference_scan = None if options.transform_path else scan or test_grid
    reference = read_contours(options.reference_path, reference_scan, options.label_names)
    if scan is None:
        return reference, test, False
    frame = get_header(scan.image).get(FRAME)
    is_reference_frame = frame and frame == reference.header.get(FRAME) != test.header.get(FRAME)
    if options.transform_path and test_grid and is_reference_frame:
        # The test contours record their own grid, and the scan belongs to the reference.
        reference = read_contours(options.reference_path, scan, options.label_names)
        return resample_to_scan(reference, scan, "the image", options.force), test, True
    return reference, resample_to_scan(test, scan, "the image", options.force), False
