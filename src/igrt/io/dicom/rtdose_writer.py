"""Writing an RT Dose."""

from pathlib import Path

import numpy as np
from pydicom.tag import Tag
from pydicom.uid import RTDoseStorage, RTPlanStorage

from igrt.core.dose import Dose
from igrt.core.header import DESCRIPTION, FRAME
from igrt.io.dicom.entries import Entry
from igrt.io.dicom.writing import (
    create_item,
    create_object,
    create_uid,
    format_decimals,
    read_source_dataset,
    save_dataset,
    set_attributes,
    set_plane_attributes,
    truncate_text,
)
from igrt.io.files import stage_file

_MAX_STORED_VALUE = 2**31 - 2**20  # some readers treat 32-bit pixels as signed


def write_rtdose(dose: Dose, path: Path, overwrite: bool, source: Entry | None) -> None:
    """Write ``dose`` into the patient and study of ``source``, or of a placeholder patient."""
    description = truncate_text(dose.header.get(DESCRIPTION, "Dose"))
    dataset = create_object(read_source_dataset(source), RTDoseStorage, "RTDOSE", description)
    image, values = dose.image, dose.values
    axes = np.reshape(image.GetDirection(), (3, 3)).T
    spacing = image.GetSpacing()
    scaling = f"{max(float(values.max()), 1) / _MAX_STORED_VALUE:.8e}"
    # The standard requires a plan. A derived dose gets a new UID, so that no system files it under the clinic's plan.
    plan = create_item(ReferencedSOPClassUID=RTPlanStorage, ReferencedSOPInstanceUID=dose.plan_uid or create_uid())
    set_plane_attributes(dataset, image)
    set_attributes(
        dataset,
        FrameOfReferenceUID=dose.header.get(FRAME, dataset.FrameOfReferenceUID),
        OperatorsName="",
        ImagePositionPatient=format_decimals(image.GetOrigin()),
        BitsAllocated=32,
        BitsStored=32,
        HighBit=31,
        PixelRepresentation=0,
        DoseUnits="GY",
        DoseType="PHYSICAL",
        DoseComment=description,
        DoseSummationType="PLAN",
        ReferencedRTPlanSequence=[plan],
        DoseGridScaling=scaling,
        PixelData=(values.clip(0).astype(float) / float(scaling)).round().astype("<u4").tobytes(),
    )
    if len(values) > 1:
        offsets = np.arange(len(values)) * spacing[2] * (np.cross(*axes[:2]) @ axes[2])
        dataset.NumberOfFrames, dataset.FrameIncrementPointer = len(values), Tag("GridFrameOffsetVector")
        dataset.GridFrameOffsetVector = format_decimals(offsets)
    with stage_file(path, overwrite) as staging_path:
        save_dataset(dataset, staging_path)
