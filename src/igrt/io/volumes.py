"""Reading and writing volumes as DICOM directories or files. pydicom is slow to import, so it is imported lazily."""

import logging
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import SimpleITK as sitk

from igrt.core.header import get_header, set_header
from igrt.core.scan_digest import identify_scan
from igrt.errors import IgrtError
from igrt.io.dicom import SLICE_FILES, is_dicom
from igrt.io.files import check_inputs_preserved, check_output, check_output_directory, stage_directory, stage_file
from igrt.io.image_files import IMAGE_SUFFIXES, read_image_file, write_image_file
from igrt.io.source_series import find_source_series

if TYPE_CHECKING:
    from igrt.io.dicom.entries import Series

type Role = Literal["MVCT", "planning CT", "scan"]

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scan:
    image: sitk.Image
    series: "Series | None" = None
    """The source series, if the image was read from DICOM. DICOM output refers to it."""

    @classmethod
    def from_image(cls, image: "sitk.Image | Scan") -> "Scan":
        return image if isinstance(image, Scan) else cls(image, find_source_series(get_header(image)))

    @property
    def dicom_files(self) -> list[Path]:
        return list(dict.fromkeys(dicom_slice.path for dicom_slice in self.series.slices)) if self.series else []

    def describe_resampling(self, role: Role) -> list[str]:
        """Return notes on what was resampled or skipped when the series was read."""
        if self.series is None:
            return []
        from igrt.io.dicom.series import describe_resampling

        return describe_resampling(self.series, role)


def open_scan(path: Path, role: Role = "scan", contours: Path | None = None, log_notes: bool = True) -> Scan:
    """Read a scan. A DICOM file selects its series. In a directory, ``contours`` or ``role`` selects the series.

    Resampling is logged as a warning, which goes to standard error by default. A caller that reports
    ``Scan.describe_resampling`` itself sets ``log_notes`` to False.
    """
    if path.is_dir() or is_dicom(path):
        from igrt.io.dicom.catalogue import find_series
        from igrt.io.dicom.series import read_series

        series = find_series(path, role, contours)
        scan = Scan(read_series(series), series)
        for note in scan.describe_resampling(role) if log_notes else ():
            _logger.warning(note)
        return scan
    image = read_image_file(path, is_volume=True)
    if image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
        raise IgrtError(f"{path} is not a 3D image with one value per voxel. Give a CT volume.")
    return Scan(set_header(image, identify_scan(image)))


def read_volume(path: str | Path, role: Role = "scan") -> sitk.Image:
    """Read a 3D image.

    Args:
        path: A DICOM directory or DICOMDIR, one file of a DICOM series, or any volume file that SimpleITK reads.
        role: ``"MVCT"`` or ``"planning CT"`` selects a series in a directory that has several.

    Returns:
        The image in HU, with its geometry in LPS millimetres. As a NumPy array, its axes are ``[k, j, i]``. An
        uneven or tilted series is resampled to a regular grid, with a warning on the ``igrt`` logger.

    Raises:
        AmbiguousInputError: Several series match ``role``.
        IgrtError: The file is missing, damaged or too large.
    """
    return open_scan(Path(path), role).image


def open_scan_pair(mvct: Path, planning: Path, log_notes: bool = True) -> tuple[Scan, Scan]:
    """Return the MVCT and the planning CT. Both paths can be the same patient directory."""
    fixed = open_scan(mvct, "MVCT", log_notes=log_notes)
    moving = open_scan(planning, "planning CT", log_notes=log_notes)
    if fixed.series and moving.series and fixed.series.uid == moving.series.uid:
        raise IgrtError(f"{mvct} and {planning} select the same series. Give the MVCT and the planning CT.")
    return fixed, moving


def check_volume_output(path: Path, overwrite: bool) -> None:
    if is_directory_output(path):
        check_output_directory(path, overwrite, SLICE_FILES)
    elif path.name.endswith(IMAGE_SUFFIXES):
        check_output(path, overwrite)
    else:
        suffixes = ", ".join(IMAGE_SUFFIXES)
        raise IgrtError(
            f"Cannot write a volume as {path}. "
            f"The extension must be one of {suffixes}, or absent for a DICOM directory."
        )


def stage_volume(path: Path, overwrite: bool) -> AbstractContextManager[Path]:
    """Return a context that yields a staging path, and renames it to ``path`` if the block succeeds."""
    return stage_directory(path, overwrite, SLICE_FILES) if is_directory_output(path) else stage_file(path, overwrite)


def is_directory_output(path: Path) -> bool:
    return not path.suffix or path.is_dir()


def write_volume(
    image: sitk.Image, path: str | Path, overwrite: bool = False, source: "Series | str | Path | None" = None
) -> None:
    """Write a 3D image.

    Args:
        image: The image in HU.
        path: A ``.nrrd``, ``.mha``, ``.nii`` or ``.nii.gz`` file. A path without an extension is a DICOM directory.
        overwrite: Replace an existing output. An input is never replaced.
        source: The DICOM series whose patient, study and frame of reference a DICOM output keeps. By default, the
            series that ``read_volume`` read ``image`` or its MVCT from. Without one, the patient is a placeholder.

    Raises:
        OutputExistsError: ``path`` exists.
        IgrtError: ``path`` has another extension, or cannot be written.
    """
    path = Path(path)
    if isinstance(source, str | Path):
        from igrt.io.dicom.catalogue import find_series

        source = find_series(Path(source), "MVCT")
    source = source or find_source_series(get_header(image))
    check_volume_output(path, overwrite)
    check_inputs_preserved(path, *Scan(image, source).dicom_files)
    if is_directory_output(path):
        from igrt.io.dicom.ct_writer import write_series

        write_series(image, path, overwrite, source)
    else:
        write_image_file(image, path, overwrite)
