"""Writing a DICOM Deformable Spatial Registration.

Its grid is in the object's own frame of reference, which is the MVCT's. A vector leads to the planning CT.
"""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom.uid import DeformableSpatialRegistrationStorage

from igrt.core.deformation import Deformation
from igrt.core.header import FRAME
from igrt.io.dicom.entries import Series
from igrt.io.dicom.reg import METHOD_CODES, create_registration_object
from igrt.io.dicom.writing import create_code, create_instance_references, create_item, format_decimals, save_dataset
from igrt.io.files import stage_file


def write_deformable_reg(deformation: Deformation, path: Path, overwrite: bool, fixed: Series, moving: Series) -> None:
    # The vectors include the rigid transform, because readers disagree about the order of a separate matrix.
    field = deformation.to_vector_field()
    grid = create_item(
        ImagePositionPatient=format_decimals(field.GetOrigin()),
        ImageOrientationPatient=format_decimals(np.reshape(field.GetDirection(), (3, 3)).T[:2].ravel()),
        GridDimensions=list(field.GetSize()),
        GridResolution=list(field.GetSpacing()),
        VectorGridData=sitk.GetArrayViewFromImage(field).astype("<f4").tobytes(),
    )
    description = "Deformable: MVCT to planning CT"
    dataset = create_registration_object(fixed, moving, DeformableSpatialRegistrationStorage, description)
    dataset.DeviceSerialNumber = "1"
    dataset.DeformableRegistrationSequence = [
        create_item(
            SourceFrameOfReferenceUID=moving.header.get(FRAME),
            ReferencedImageSequence=create_instance_references(moving.slices),
            RegistrationTypeCodeSequence=[create_code(*METHOD_CODES["automatic"])],
            DeformableRegistrationGridSequence=[grid],
        )
    ]
    with stage_file(path, overwrite) as staging_path:
        save_dataset(dataset, staging_path)
