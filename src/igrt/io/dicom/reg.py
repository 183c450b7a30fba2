"""DICOM Spatial Registration. The matrix of each item maps its frame of reference to that of the object."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.uid import SpatialRegistrationStorage

from igrt.core.header import FRAME, Header
from igrt.errors import IgrtError
from igrt.io.dicom.catalogue import read_catalogue
from igrt.io.dicom.entries import Series
from igrt.io.dicom.reading import open_dataset
from igrt.io.dicom.writing import (
    create_code,
    create_instance_references,
    create_item,
    create_object,
    format_decimals,
    read_source_dataset,
    save_dataset,
    set_attributes,
)
from igrt.io.files import stage_file
from igrt.io.source_series import find_source_series, list_source_series

METHOD_CODES = {"automatic": ("125024", "Image Content-based Alignment"), "visual": ("125025", "Visual Alignment")}


@dataclass(frozen=True, eq=False)
class _Item:
    frame: str | None
    image_uids: set[str]
    matrix: np.ndarray


def read_reg(path: Path, fixed: Header, moving: Header) -> np.ndarray:
    """Return the matrix from fixed to moving points, for an object written in either direction."""
    with open_dataset(path) as dataset:
        if dataset.get("SOPClassUID") != SpatialRegistrationStorage:
            raise IgrtError(f"{path} is not a rigid DICOM registration. Give a Spatial Registration object or a .tfm.")
        items = [_parse_item(item, path) for item in dataset.RegistrationSequence]
        if dataset.FrameOfReferenceUID not in {item.frame for item in items}:
            items.append(_Item(dataset.FrameOfReferenceUID, set(), np.eye(4)))
        fixed_item, moving_item = _match_items(items, (fixed, moving), path)
        return np.linalg.inv(moving_item.matrix) @ fixed_item.matrix


def _parse_item(item: Dataset, path: Path) -> _Item:
    matrix = np.eye(4)
    for matrix_item in item.MatrixRegistrationSequence[0].MatrixSequence:
        matrix = np.array(matrix_item.FrameOfReferenceTransformationMatrix, float).reshape(4, 4) @ matrix
    image_uids = {image.ReferencedSOPInstanceUID for image in item.get("ReferencedImageSequence") or ()}
    return _Item(item.get("FrameOfReferenceUID") or _find_frame(image_uids, path.parent), image_uids, matrix)


def _find_frame(image_uids: set[str], directory: Path) -> str | None:
    """Return the frame of reference of the images, if they have been read or are in ``directory``."""
    matches = [series for series in list_source_series() if series.instance_uids & image_uids]
    if not matches:
        with suppress(IgrtError):  # too many files
            matches = [series for series in read_catalogue(directory).series if series.instance_uids & image_uids]
    return matches[0].header.get(FRAME) if matches else None


def _match_items(items: list[_Item], headers: tuple[Header, Header], path: Path) -> list[_Item]:
    """Return the item of each scan. Images take precedence, because several scans can share a frame of reference."""
    sources = [find_source_series(header) for header in headers]
    matches = [[item for item in items if series and series.instance_uids & item.image_uids] for series in sources]
    frames = [header.get(FRAME) for header in headers]
    remaining = [item for item in items if item not in matches[0] + matches[1]]
    for index, frame in enumerate(frames):
        matches[index] = matches[index] or [item for item in remaining if frame and item.frame == frame]
    for index, frame in enumerate(frames):
        if frame is None and not matches[index]:
            if not matches[1 - index] or len(items) != 2:
                raise IgrtError(f"{path} links frames of reference, but the scans have none. Give the scans as DICOM.")
            matches[index] = [item for item in items if item not in matches[1 - index]]
    if not all(matches) or matches[0] == matches[1]:
        raise IgrtError(
            f"{path} does not link the frames of reference or the images of these two scans. "
            "Give a matching registration, and the DICOM series that it refers to."
        )
    if not all(np.allclose(item.matrix, match[0].matrix, atol=1e-4) for match in matches for item in match):
        raise IgrtError(
            f"{path} has several matrices for one frame of reference. Give the DICOM series that it refers to."
        )
    return [match[0] for match in matches]


def write_reg(matrix: np.ndarray, path: Path, overwrite: bool, fixed: Series, moving: Series, method: str) -> None:
    """Write ``matrix`` in the frame of the planning CT (``moving``), as planning systems expect."""
    if fixed.header.get(FRAME) == moving.header.get(FRAME):
        raise IgrtError(f"Cannot write {path}: the two scans have the same frame of reference. Write a .tfm file.")
    dataset = create_registration_object(moving, fixed, SpatialRegistrationStorage, "Rigid: MVCT to planning CT")
    dataset.RegistrationSequence = [
        _create_registration_item(moving, np.eye(4), ("125021", "Frame of Reference Identity")),
        _create_registration_item(fixed, matrix, METHOD_CODES.get(method)),
    ]
    with stage_file(path, overwrite) as staging_path:
        save_dataset(dataset, staging_path)


def create_registration_object(registered: Series, source: Series, sop_class: str, description: str) -> Dataset:
    """Return a registration in the study and frame of reference of ``registered``, which refers to both series."""
    dataset = create_object(read_source_dataset(registered), sop_class, "REG", description)
    set_attributes(
        dataset,
        ContentDate=dataset.InstanceCreationDate,
        ContentTime=dataset.InstanceCreationTime,
        ContentLabel=description.partition(":")[0].upper(),
        ContentDescription=description,
        ContentCreatorName="",
        Laterality="",
        ReferencedSeriesSequence=[_create_series_reference(registered)],
    )
    source_study = read_source_dataset(source).StudyInstanceUID
    if source_study == dataset.StudyInstanceUID:
        dataset.ReferencedSeriesSequence.append(_create_series_reference(source))
    else:
        other_study = create_item(
            StudyInstanceUID=source_study, ReferencedSeriesSequence=[_create_series_reference(source)]
        )
        dataset.StudiesContainingOtherReferencedInstancesSequence = [other_study]
    return dataset


def _create_registration_item(series: Series, matrix: np.ndarray, method_code: tuple[str, str] | None) -> Dataset:
    matrix_item = create_item(
        FrameOfReferenceTransformationMatrixType="RIGID",
        FrameOfReferenceTransformationMatrix=format_decimals(matrix.ravel()),
    )
    return create_item(
        FrameOfReferenceUID=series.header.get(FRAME),
        ReferencedImageSequence=create_instance_references(series.slices),
        MatrixRegistrationSequence=[
            create_item(
                MatrixSequence=[matrix_item],
                RegistrationTypeCodeSequence=[create_code(*method_code)] if method_code else [],
            )
        ],
    )


def _create_series_reference(series: Series) -> Dataset:
    return create_item(
        SeriesInstanceUID=series.uid,
        ReferencedInstanceSequence=create_instance_references(series.slices),
    )
