"""Exporting the results of an interactive session. The front end has already confirmed any overwrite."""

from pathlib import Path

import SimpleITK as sitk

from igrt.contours.completion import complete_ct
from igrt.core.geometry import create_grid, is_same_grid
from igrt.core.header import set_header
from igrt.core.structures import StructureSet
from igrt.errors import IgrtError
from igrt.io.contour_files import write_contours
from igrt.io.transforms import write_transform
from igrt.io.volumes import Scan, write_volume
from igrt.pipelines.completion import write_completed_ct
from igrt.pipelines.loading import LoadedScan


def export_image(scan: LoadedScan, path: Path) -> None:
    write_volume(scan.image, path, overwrite=True, source=None if path.suffix else _find_source(scan).series)


def export_completed_ct(converted: LoadedScan, planning: LoadedScan, transform: sitk.Transform, path: Path) -> None:
    series = _find_source(converted).series
    image = complete_ct(converted.image, planning.image, transform)
    write_completed_ct(image, _find_source(planning), series.date if series else "", path, overwrite=True)


def export_contours(contours: StructureSet, scan: LoadedScan, path: Path) -> list[str]:
    """For DICOM contours of a scan without ``dicom_file``, ``scan`` must have its voxels, which are written too."""
    # The confirmation covers a scan beside an existing file, but not one that an earlier export left behind.
    return write_contours(contours, path, overwrite=path.exists(), scan=_get_scan_for(path, scan))


def export_registration(
    transform: sitk.Transform, fixed: LoadedScan, moving: LoadedScan, method: str, path: Path
) -> None:
    scans = (_get_scan_for(path, fixed), _get_scan_for(path, moving))
    write_transform(transform, path, overwrite=True, scans=scans, method=method)


def _get_scan_for(path: Path, scan: LoadedScan) -> Scan:
    return _find_source(scan) if path.suffix == ".dcm" else Scan(scan.image)


def _find_source(scan: LoadedScan) -> Scan:
    """Return the grid and the series that ``scan`` was read from, if its geometry has not changed since."""
    from igrt.io.dicom.catalogue import find_series  # pydicom is slow to import
    from igrt.io.dicom.series_geometry import compute_geometry

    if scan.dicom_file is None:
        return Scan(scan.image)
    if not scan.dicom_file.is_file():
        raise IgrtError("The DICOM files that this scan came from are no longer there. Open the scan again.")
    series = find_series(scan.dicom_file, "scan")
    geometry = compute_geometry(series)
    source_grid = create_grid(geometry.size, geometry.matrix)
    if not is_same_grid(sitk.DICOMOrient(source_grid, "LPS"), sitk.DICOMOrient(scan.image, "LPS")):
        raise IgrtError("The scan has been moved or resampled since it was read from DICOM. Open it again.")
    return Scan(set_header(source_grid, series.header), series)
