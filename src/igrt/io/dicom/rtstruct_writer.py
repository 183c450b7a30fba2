"""Writing DICOM RT Structure Sets."""

from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag
from pydicom.uid import RTStructureSetStorage

from igrt.core.geometry import transform_points
from igrt.core.polygons import trace_outlines
from igrt.core.structures import Structure, StructureSet
from igrt.io.dicom.entries import Series, Slice
from igrt.io.dicom.series_geometry import SeriesGeometry, compute_geometry
from igrt.io.dicom.structure_codes import get_algorithm_type, get_interpreted_type
from igrt.io.dicom.writing import (
    create_image_reference,
    create_item,
    create_object,
    read_source_dataset,
    save_dataset,
    set_attributes,
    truncate_text,
)
from igrt.io.files import stage_file

_STUDY_SOP_CLASS = "1.2.840.10008.3.1.2.3.1"


def write_rtstruct(contours: StructureSet, path: Path, overwrite: bool, series: Series) -> list[str]:
    """Write an RTSTRUCT on the source slices, and return notes. ``contours`` must be on the grid of ``series``."""
    geometry = compute_geometry(series)
    names = _create_unique_names([structure.name for structure in contours.structures])
    dataset = create_object(read_source_dataset(series), RTStructureSetStorage, "RTSTRUCT", "IGRTEnhance contours")
    series_reference = create_item(
        SeriesInstanceUID=series.uid,
        ContourImageSequence=[create_image_reference(dicom_slice) for dicom_slice in geometry.slices],
    )
    study_reference = create_item(
        ReferencedSOPClassUID=_STUDY_SOP_CLASS,
        ReferencedSOPInstanceUID=dataset.StudyInstanceUID,
        RTReferencedSeriesSequence=[series_reference],
    )
    frame = dataset.FrameOfReferenceUID
    numbered_structures = list(enumerate(contours.structures, start=1))
    set_attributes(
        dataset,
        OperatorsName="",
        StructureSetLabel="IGRTEnhance",
        StructureSetDate=dataset.InstanceCreationDate,
        StructureSetTime=dataset.InstanceCreationTime,
        ApprovalStatus="UNAPPROVED",
        ReferencedFrameOfReferenceSequence=[
            create_item(FrameOfReferenceUID=frame, RTReferencedStudySequence=[study_reference])
        ],
        StructureSetROISequence=[
            create_item(
                ROINumber=number,
                ReferencedFrameOfReferenceUID=frame,
                ROIName=names[number - 1],
                ROIGenerationAlgorithm=get_algorithm_type(structure),
                ROIGenerationDescription=structure.origin,
            )
            for number, structure in numbered_structures
        ],
        ROIContourSequence=[
            _create_roi_contour(number, structure, geometry) for number, structure in numbered_structures
        ],
        RTROIObservationsSequence=[
            create_item(
                ObservationNumber=number,
                ReferencedROINumber=number,
                RTROIInterpretedType=get_interpreted_type(structure),
                ROIInterpreter="",
            )
            for number, structure in numbered_structures
        ],
    )
    with stage_file(path, overwrite) as staging_path:
        save_dataset(dataset, staging_path)
    notes = []
    for structure, name, roi in zip(contours.structures, names, dataset.ROIContourSequence, strict=True):
        if name != truncate_text(structure.name):
            notes.append(f"{structure.name} was written as {name}, because ROI names must be unique.")
        if structure.voxels.size and "ContourSequence" not in roi:
            notes.append(f"{structure.name} lies between the source slices, so its ROI is empty.")
    return notes


def _create_unique_names(names: Sequence[str]) -> list[str]:
    """Return ``names`` truncated, with a numeric suffix on each repeated name."""
    unique: dict[str, str] = {}
    for name in names:
        candidates = chain([truncate_text(name)], (f"{truncate_text(name, 56)} ({number})" for number in count(2)))
        unique_name = next(candidate for candidate in candidates if candidate.casefold() not in unique)
        unique[unique_name.casefold()] = unique_name
    return list(unique.values())


def _create_roi_contour(number: int, structure: Structure, geometry: SeriesGeometry) -> Dataset:
    colour = structure.get_colour(number - 1)
    roi = create_item(ReferencedROINumber=number, ROIDisplayColor=[round(255 * component) for component in colour])
    coordinates = geometry.slice_coordinates - structure.get_start_index(geometry.matrix)[2]
    contours = [
        _create_contour(
            transform_points(structure.matrix, np.c_[outline, np.full(len(outline), coordinate)]), dicom_slice
        )
        for dicom_slice, coordinate in zip(geometry.slices, coordinates.tolist(), strict=True)
        if 0 <= round(coordinate) < len(structure.voxels)
        for outline in trace_outlines(structure.voxels[round(coordinate)])
    ]
    if contours:
        roi.ContourSequence = contours
    return roi


def _create_contour(points: np.ndarray, dicom_slice: Slice) -> Dataset:
    contour = create_item(
        ContourImageSequence=[create_image_reference(dicom_slice)],
        ContourGeometricType="CLOSED_PLANAR",
        NumberOfContourPoints=len(points),
    )
    # pydicom writes raw bytes in the file's encoding unchanged, which avoids creating an object per number.
    text = "\\".join(map("{:.4f}".format, points.ravel().tolist())).encode()
    text += b" " * (len(text) % 2)
    contour["ContourData"] = RawDataElement(Tag("ContourData"), None, len(text), text, 0, True, True)
    contour.set_original_encoding(True, True, "iso8859")
    return contour
