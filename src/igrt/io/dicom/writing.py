"""Attributes common to all written DICOM objects: the source's patient and study, and this software's identity."""

import copy
import secrets
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset
from pydicom.dataelem import DataElement
from pydicom.dataset import FileMetaDataset
from pydicom.uid import ImplicitVRLittleEndian, generate_uid
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR

from igrt import __version__
from igrt.core.header import PLACEHOLDER_ID_PREFIX
from igrt.errors import IgrtError
from igrt.io.dicom.entries import Entry, Series, Slice
from igrt.io.dicom.reading import open_dataset

MANUFACTURER = "IGRTEnhance"

# Only these attributes are copied, so that the scanner's identity and calibration cannot reach a planning system.
_REQUIRED_KEYWORDS = (
    "PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyInstanceUID", "StudyDate", "StudyTime",
    "StudyID", "AccessionNumber", "ReferringPhysicianName", "FrameOfReferenceUID", "PositionReferenceIndicator",
)  # fmt: skip
_OPTIONAL_KEYWORDS = (
    "IssuerOfPatientID", "StudyDescription", "PatientIdentityRemoved", "DeidentificationMethod",
    "DeidentificationMethodCodeSequence", "LongitudinalTemporalInformationModified",
)  # fmt: skip


def require_series(series: Series | None, output_name: str, image_name: str) -> Series:
    if series is None:
        raise IgrtError(
            f"{output_name} must refer to a DICOM series. Give {image_name} as DICOM, or choose another format."
        )
    return series


def read_source_dataset(series: Entry | None) -> Dataset:
    """Return the header of one slice of ``series``. For None, return a new study of a placeholder patient."""
    if series is None:
        now = datetime.now()
        return create_item(  # planning systems fail on empty values of these attributes
            PatientName="Anonymous^IGRTEnhance",
            PatientID=PLACEHOLDER_ID_PREFIX + secrets.token_hex(3),
            PatientPosition="HFS",
            StudyInstanceUID=create_uid(),
            StudyID="1",
            StudyDate=f"{now:%Y%m%d}",
            StudyTime=f"{now:%H%M%S}",
            FrameOfReferenceUID=create_uid(),
        )
    with open_dataset(series.path, stop_before_pixels=True) as dataset:
        dataset.decode()
        return dataset


def create_object(source: Dataset, sop_class: str, modality: str, description: str) -> Dataset:
    """Return the first instance of a new series, in the patient and study of ``source``."""
    now = datetime.now()
    dataset = create_item(
        SOPClassUID=sop_class,
        SOPInstanceUID=create_uid(),
        Modality=modality,
        SeriesInstanceUID=create_uid(),
        SeriesNumber=900,
        InstanceNumber=1,
        SeriesDescription=description,
        InstanceCreationDate=f"{now:%Y%m%d}",
        InstanceCreationTime=f"{now:%H%M%S}",
        Manufacturer=MANUFACTURER,
        ManufacturerModelName="igrt",
        SoftwareVersions=__version__,
    )
    for keyword in (*_REQUIRED_KEYWORDS, *_OPTIONAL_KEYWORDS):
        if keyword in source:
            dataset[keyword] = copy.deepcopy(source[keyword])
        elif keyword in _REQUIRED_KEYWORDS:
            setattr(dataset, keyword, "")
    return dataset


def save_dataset(dataset: Dataset, path: Path) -> None:
    """Save with implicit VR, which every system reads. Explicit VR cannot store a long contour."""
    set_character_set(dataset)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    dataset.save_as(path, enforce_file_format=True)


def set_character_set(dataset: Dataset) -> None:
    """Declare Latin-1, which IHE-RO requires, or UTF-8 if the text has other characters."""
    is_latin_1 = max("".join(_iterate_text(dataset)), default="") <= "\xff"
    dataset.SpecificCharacterSet = "ISO_IR 100" if is_latin_1 else "ISO_IR 192"


def _iterate_text(dataset: Dataset) -> Iterator[str]:
    for element in dataset.values():  # unlike iterall(), it does not parse raw contour data
        if isinstance(element, DataElement) and element.VR == "SQ":
            for item in element.value:
                yield from _iterate_text(item)
        elif element.VR in CUSTOMIZABLE_CHARSET_VR:
            yield str(element.value)


def set_attributes(dataset: Dataset, **values: Any) -> Dataset:
    for keyword, value in values.items():
        setattr(dataset, keyword, value)
    return dataset


def create_item(**values: Any) -> Dataset:
    return set_attributes(Dataset(), **values)


def create_image_reference(dicom_slice: Slice) -> Dataset:
    """Return a reference to the image of ``dicom_slice`` and, in a multi-frame image, to its frame."""
    reference = _create_instance_reference(dicom_slice)
    if dicom_slice.frame_number is not None:
        reference.ReferencedFrameNumber = dicom_slice.frame_number
    return reference


def create_instance_references(slices: Iterable[Slice]) -> list[Dataset]:
    """Return one reference to each whole image that contains one of ``slices``."""
    return [_create_instance_reference(each) for each in {each.sop_instance: each for each in slices}.values()]


def _create_instance_reference(dicom_slice: Slice) -> Dataset:
    return create_item(ReferencedSOPClassUID=dicom_slice.sop_class, ReferencedSOPInstanceUID=dicom_slice.sop_instance)


def create_source_reference(dicom_slice: Slice) -> Dataset:
    """Return an item of a Source Image Sequence."""
    purpose = create_code("121322", "Source image for image processing operation")
    return set_attributes(create_image_reference(dicom_slice), PurposeOfReferenceCodeSequence=[purpose])


def create_code(value: str, meaning: str) -> Dataset:
    return create_item(CodeValue=value, CodingSchemeDesignator="DCM", CodeMeaning=meaning)


def create_uid() -> str:
    return generate_uid(prefix=None)


def format_decimals(values: Iterable[float] | np.ndarray) -> list[str]:
    """Return decimal strings within DICOM's limit of 16 characters. Planning systems reject longer ones."""
    return [f"{round(float(value), 9) + 0.0:.9g}" for value in values]


def truncate_text(text: str, max_bytes: int = 64) -> str:
    """Return ``text`` as one DICOM value: backslashes separate values, and some readers limit the length in bytes."""
    return " ".join(text.replace("\\", "/").split()).encode()[:max_bytes].decode(errors="ignore")


def set_plane_attributes(dataset: Dataset, image: sitk.Image) -> None:
    """Set the orientation, spacing and size that every greyscale slice of ``image`` has."""
    spacing = image.GetSpacing()
    set_attributes(
        dataset,
        ImageOrientationPatient=format_decimals(np.reshape(image.GetDirection(), (3, 3)).T[:2].ravel()),
        PixelSpacing=format_decimals([spacing[1], spacing[0]]),
        SliceThickness=format_decimals([spacing[2]])[0],
        Rows=image.GetHeight(),
        Columns=image.GetWidth(),
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
    )
