"""Writing a volume as a derived DICOM CT series."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset
from pydicom.uid import CTImageStorage

from igrt.core.geometry import get_index_to_physical, transform_points
from igrt.core.header import (
    DESCRIPTION,
    FRAME,
    KVP,
    MODEL,
    MODEL_WARNINGS,
    POSITION,
    Header,
    format_comments,
    format_conversion_note,
    get_header,
    has_unknown_position,
    set_header,
)
from igrt.errors import IgrtError
from igrt.io.dicom import SLICE_FILES
from igrt.io.dicom.entries import Series
from igrt.io.dicom.series_geometry import SeriesGeometry, compute_geometry
from igrt.io.dicom.writing import (
    create_object,
    create_source_reference,
    create_uid,
    format_decimals,
    read_source_dataset,
    save_dataset,
    set_attributes,
    set_plane_attributes,
    truncate_text,
)
from igrt.io.files import stage_directory


def write_series(
    image: sitk.Image,
    directory: Path,
    overwrite: bool,
    source: Series | None,
    attributes: Mapping[str, str] | None = None,
    acquisition_date: str | None = None,
) -> None:
    """Write ``image`` into the study of ``source``. The frame of reference is kept only if both headers have it.

    ``attributes`` replace values of every slice, by DICOM keyword. By default, the date is that of ``source``.
    """
    header = get_header(image)
    is_same_frame = source is not None and FRAME in header and header[FRAME] == source.header.get(FRAME)
    if source is None:  # the axes of a volume file need not match the assumed head-first supine position
        image = set_header(sitk.DICOMOrient(image, "LPS"), header)
    if acquisition_date is None:
        acquisition_date = source.date if source is not None and (is_same_frame or MODEL in header) else ""
    dataset = _create_series_dataset(image, read_source_dataset(source), is_same_frame, acquisition_date)
    set_attributes(dataset, **attributes or {})
    geometry = compute_geometry(source) if source is not None and is_same_frame else None
    voxels = sitk.GetArrayViewFromImage(image)
    matrix = get_index_to_physical(image)
    with stage_directory(directory, overwrite, SLICE_FILES) as staging_directory:
        for index, plane in enumerate(voxels):
            position = transform_points(matrix, np.array([0, 0, index]))
            dataset.SOPInstanceUID = create_uid()
            dataset.InstanceNumber = index + 1
            dataset.ImagePositionPatient = format_decimals(position)
            dataset.PixelData = _encode_pixels(plane, directory)
            if geometry is not None:
                centre = transform_points(matrix, np.r_[np.subtract(plane.shape[::-1], 1) / 2, index])
                dataset.SourceImageSequence = _create_source_references(geometry, centre)
            save_dataset(dataset, staging_directory / SLICE_FILES.replace("*", f"{index + 1:04}"))


def _create_series_dataset(image: sitk.Image, source: Dataset, is_same_frame: bool, acquisition_date: str) -> Dataset:
    """Return a dataset with the attributes that all slices have in common."""
    header = get_header(image)
    description = _describe_series(header, acquisition_date)
    dataset = create_object(source, CTImageStorage, "CT", description)
    if not is_same_frame:
        dataset.FrameOfReferenceUID = create_uid()
    if MODEL in header:
        dataset.DerivationDescription = truncate_text(format_conversion_note(header), 1024)
        dataset.ImageComments = f"{description}. Research use only. {format_comments(header)}".strip()
    _set_dates(dataset, acquisition_date)
    set_plane_attributes(dataset, image)
    set_attributes(
        dataset,
        ImageType=["DERIVED", "SECONDARY", "AXIAL"],
        PatientPosition="" if has_unknown_position(header) else header.get(POSITION, source.get("PatientPosition", "")),
        Laterality="",
        KVP=header.get(KVP),
        AcquisitionNumber=None,
        BitsAllocated=16,
        BitsStored=16,
        HighBit=15,
        PixelRepresentation=1,
        RescaleSlope="1",
        RescaleIntercept="0",
        RescaleType="HU",
        WindowCenter="0",
        WindowWidth="600",
    )
    return dataset


def _describe_series(header: Header, acquisition_date: str) -> str:
    """Return a description of at most 64 characters."""
    if MODEL not in header:
        return truncate_text(header.get(DESCRIPTION, "Derived CT"))
    if warning := next((prefix for prefix in MODEL_WARNINGS if header[MODEL].startswith(prefix)), None):
        return f"SYNTHETIC {acquisition_date[:10] or '-'} UNSAFE MODEL: {warning} - NOT a real CT"
    return f"SYNTHETIC {acquisition_date[:10] or 'from MVCT'} - NOT a real CT - not validated for dose"


def _set_dates(dataset: Dataset, acquisition_date: str) -> None:
    """Planning systems list a series by its series, content or acquisition date, so all show the scan's date."""
    if acquisition_date:
        date, _, time = acquisition_date.replace("-", "").replace(":", "").partition(" ")
        time = time and f"{time}00"
        set_attributes(dataset, AcquisitionDate=date, AcquisitionTime=time)
    else:
        date, time = dataset.InstanceCreationDate, dataset.InstanceCreationTime
    set_attributes(dataset, SeriesDate=date, SeriesTime=time, ContentDate=date, ContentTime=time)


def _encode_pixels(plane: np.ndarray, directory: Path) -> bytes:
    if plane.dtype != np.int16:
        if not (plane.min() >= -32768 and plane.max() <= 32767):
            raise IgrtError(f"Cannot write {directory}: the values do not fit a 16-bit CT. Write a .nrrd file.")
        plane = plane.round()
    return plane.astype("<i2").tobytes()


def _create_source_references(geometry: SeriesGeometry, point: np.ndarray) -> list[Dataset]:
    """Return references to the slice that contains ``point``, or to the two slices on either side of it."""
    coordinate = transform_points(np.linalg.inv(geometry.matrix), point)[2]
    return [create_source_reference(dicom_slice) for dicom_slice in geometry.list_source_slices(coordinate)]
