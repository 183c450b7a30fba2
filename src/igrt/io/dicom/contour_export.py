"""Writing contours as DICOM, together with their scan if it has no DICOM series to refer to."""

from pathlib import Path

import SimpleITK as sitk

from igrt.core.geometry import create_grid
from igrt.core.header import MODALITY, get_header
from igrt.core.structures import StructureSet
from igrt.io.dicom import SLICE_FILES
from igrt.io.dicom.catalogue import read_catalogue
from igrt.io.dicom.ct_writer import write_series
from igrt.io.dicom.entries import Series
from igrt.io.dicom.rtstruct_writer import write_rtstruct
from igrt.io.dicom.series_geometry import compute_geometry
from igrt.io.dicom.writing import require_series
from igrt.io.files import stage_directory


def write_dicom_contours(
    contours: StructureSet, path: Path, overwrite: bool, image: sitk.Image | None, series: Series | None
) -> list[str]:
    """Write a SEG or an RTSTRUCT, and return notes. ``image`` is the scan, and ``series`` is its source."""
    if series is not None or image is None or not _is_ct(image):
        return _write_object(contours, path, overwrite, require_series(series, "DICOM contours", "their scan"))
    directory = path.with_name(path.stem.replace(".seg", "_seg") + "_ct")
    with stage_directory(directory, overwrite, SLICE_FILES) as staging_directory:
        write_series(image, staging_directory, False, None)
        (series,) = read_catalogue(staging_directory).series
        geometry = compute_geometry(series)
        reoriented = contours.resample_to_grid(create_grid(geometry.size, geometry.matrix))
        notes = _write_object(reoriented, path, overwrite, series)
    return [
        *notes,
        f"The scan was not read from DICOM, so it was written to {directory.name}, beside {path.name}, with a "
        "placeholder patient in the head-first supine position. Import both.",
    ]


def _is_ct(image: sitk.Image) -> bool:
    """An image of type uint8 is an empty grid or a mask."""
    return image.GetPixelID() != sitk.sitkUInt8 and get_header(image).get(MODALITY, "CT").upper() == "CT"


def _write_object(contours: StructureSet, path: Path, overwrite: bool, series: Series) -> list[str]:
    if not path.name.endswith(".seg.dcm"):
        return write_rtstruct(contours, path, overwrite, series)
    from igrt.io.dicom.seg_writer import write_seg  # highdicom is slow to import

    write_seg(contours, path, overwrite, series)
    return []
