"""DICOM as scanners and planning systems write it, created with pydicom and without the product's writers."""

import shutil
import subprocess
from itertools import chain

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.uid import (
    CTImageStorage,
    EnhancedCTImageStorage,
    ImplicitVRLittleEndian,
    RTStructureSetStorage,
    generate_uid,
)
from skimage.measure import find_contours

from igrt.core.geometry import create_image_like
from igrt.io.volumes import open_scan
from support.shapes import create_small_ct

PLAN_FRAME = "1.2.826.0.1.3680043.8.498.1"
MVCT_FRAME = "1.2.826.0.1.3680043.8.498.2"
STUDY = "1.2.826.0.1.3680043.8.498.3"
NAME = "Müller^José"
PATIENT_ID = "ID-4711"
TOMO = {
    "KVP": "6000",
    "Manufacturer": "TomoTherapy Incorporated",
    "ManufacturerModelName": "Hi-Art",
    "StationName": "TOMO1",
    "DeviceSerialNumber": "0123",
    "SeriesDescription": "TomoImage Set",
    "FrameOfReferenceUID": MVCT_FRAME,
}


def create_dataset(**values):
    dataset = Dataset()
    dataset.update(values)
    return dataset


def save_object(path, sop_class, **values):
    common = {
        "SpecificCharacterSet": "ISO_IR 100",
        "SOPClassUID": sop_class,
        "SOPInstanceUID": generate_uid(),
        "SeriesInstanceUID": generate_uid(),
        "StudyInstanceUID": STUDY,
        "StudyID": "1",
        "StudyDate": "20260105",
        "StudyTime": "090000",
        "PatientName": NAME,
        "PatientID": PATIENT_ID,
    }
    dataset = create_dataset(**common | values)
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def format_decimals(values):
    return [f"{value:.6f}" for value in np.ravel(values)]


def write_ct(image, directory, get_slice_attributes=lambda index: {}, name="{}.dcm", **values):
    """Write a CT series, and return its paths. Instance numbers decrease with z, as on TomoTherapy.

    ``get_slice_attributes(index)`` returns attributes that apply to one slice only.
    """
    voxels = sitk.GetArrayFromImage(image).astype(int)
    uid = generate_uid()
    paths = []
    for index, plane in enumerate(voxels):
        overrides = {"RescaleSlope": 1, "RescaleIntercept": -1024, "PixelRepresentation": 0}
        overrides |= values | get_slice_attributes(index)
        stored = np.round((plane - overrides["RescaleIntercept"]) / overrides["RescaleSlope"])
        attributes = {
            "Modality": "CT",
            "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
            "KVP": "120",
            "SeriesInstanceUID": uid,
            "FrameOfReferenceUID": PLAN_FRAME,
            "PatientPosition": "HFS",
            "InstanceNumber": len(voxels) - index,
            "ImagePositionPatient": format_decimals(image.TransformIndexToPhysicalPoint((0, 0, index))),
            "ImageOrientationPatient": format_decimals(np.reshape(image.GetDirection(), (3, 3)).T[:2]),
            "PixelSpacing": format_decimals(image.GetSpacing()[1::-1]),
            "SliceThickness": image.GetSpacing()[2],
            "Rows": plane.shape[0],
            "Columns": plane.shape[1],
            "SamplesPerPixel": 1,
            "PhotometricInterpretation": "MONOCHROME2",
            "BitsAllocated": 16,
            "BitsStored": 16,
            "HighBit": 15,
            "PixelData": stored.astype("<i2" if overrides["PixelRepresentation"] else "<u2").tobytes(),
        }
        paths.append(save_object(directory / name.format(index * 7 % 1009), CTImageStorage, **attributes | overrides))
    return paths


def write_ct_at(directory, z_mm, shear=0.0, **values):
    """Write a ramp CT with slices at ``z_mm``. ``shear`` is the shift along y for each mm along z."""
    grid = create_small_ct((12, 10, len(z_mm)), (2, 2, 3))
    positions = np.array([(-11, -9 + shear * z, z) for z in z_mm])
    offsets = 2 * np.stack([*np.indices((10, 12))[::-1], np.zeros((10, 12))], axis=-1)
    image = create_image_like(compute_ramp(positions[:, None, None] + offsets).round(), grid)
    return write_ct(
        image, directory, lambda index: {"ImagePositionPatient": format_decimals(positions[index])}, **values
    )


def compute_ramp(points):
    """Return HU that are linear in the LPS ``points``, so that linear interpolation reproduces them."""
    return points @ (3, 7, 11) + 100


def merge_into_multi_frame(paths, sop_class=EnhancedCTImageStorage):
    """Replace the slices ``paths`` by one multi-frame image, whose frames are in that order. Return its path."""
    slices = [pydicom.dcmread(path) for path in paths]
    dataset = pydicom.dcmread(paths[0])
    shared = {
        "PixelMeasuresSequence": ("PixelSpacing", "SliceThickness"),
        "PlaneOrientationSequence": ("ImageOrientationPatient",),
        "CTXRayDetailsSequence"
        if sop_class == EnhancedCTImageStorage
        else "UnassignedSharedConvertedAttributesSequence": ("KVP",),
    }
    per_frame = {
        "PlanePositionSequence": ("ImagePositionPatient",),
        "PixelValueTransformationSequence": ("RescaleSlope", "RescaleIntercept"),
    }

    def create_group(source, macros):
        items = {name: [create_dataset(**{key: source[key].value for key in keys})] for name, keys in macros.items()}
        return create_dataset(**items)

    dataset.SharedFunctionalGroupsSequence = [create_group(dataset, shared)]
    dataset.PerFrameFunctionalGroupsSequence = [create_group(source, per_frame) for source in slices]
    for keyword in chain(*shared.values(), *per_frame.values()):
        del dataset[keyword]
    dataset.SOPClassUID, dataset.NumberOfFrames = sop_class, len(slices)
    dataset.PixelData = b"".join(source.PixelData for source in slices)
    for path in paths:
        path.unlink()
    dataset.save_as(paths[0], enforce_file_format=True)
    return paths[0]


def edit_dataset(path, output_path=None, **values):
    """Set attributes of the file ``path``, and delete those whose value is None."""
    dataset = pydicom.dcmread(path)
    for keyword, value in values.items():
        if value is None:
            del dataset[keyword]
        else:
            setattr(dataset, keyword, value)
    dataset.save_as(output_path or path, enforce_file_format=True)
    return output_path or path


def create_dicom_scan(directory, orientation="LPS", **values):
    """Write a small CT series to ``directory``, and return it as a ``Scan``."""
    write_ct(sitk.DICOMOrient(create_small_ct(), orientation), directory, **values)
    return open_scan(directory)


def write_rtstruct(path, rois, frame=PLAN_FRAME, series="", **values):
    """``rois`` maps names to lists of LPS outlines; an outline of one point is a point ROI."""

    def create_contour(points):
        geometric_type = "POINT" if len(points) == 1 else "CLOSED_PLANAR"
        return create_dataset(
            ContourGeometricType=geometric_type, NumberOfContourPoints=len(points), ContourData=format_decimals(points)
        )

    study = create_dataset(RTReferencedSeriesSequence=[create_dataset(SeriesInstanceUID=series)])
    attributes = {
        "Modality": "RTSTRUCT",
        "StructureSetLabel": "Plan",
        "ReferencedFrameOfReferenceSequence": [
            create_dataset(FrameOfReferenceUID=frame, RTReferencedStudySequence=[study])
        ],
        "StructureSetROISequence": [
            create_dataset(
                ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame, ROIGenerationAlgorithm="MANUAL"
            )
            for number, name in enumerate(rois, start=1)
        ],
        "ROIContourSequence": [
            create_dataset(ReferencedROINumber=number, ContourSequence=[create_contour(points) for points in outlines])
            for number, outlines in enumerate(rois.values(), start=1)
        ][::-1],
    }
    return save_object(path, RTStructureSetStorage, **attributes | values)


def get_outlines(structure):
    return [
        np.c_[line[:, ::-1] - 1, np.full(len(line), index), np.ones(len(line))] @ structure.matrix[:3].T
        for index, plane in enumerate(structure.voxels)
        for line in find_contours(np.pad(plane, 1) * 1.0, 0.5)
    ]


def export_plan(day, directory):
    series = pydicom.dcmread(write_ct(day.planning, directory / "plan")[0]).SeriesInstanceUID
    left, right = map(get_outlines, day.planning_contours.structures)
    write_rtstruct(directory / "RS.dcm", {"Iso": [[(0, 0, 0)]], "LT_PAROTID": left, "Parotid-Rt": right}, series=series)


def export_patient(day, directory):
    export_plan(day, directory)
    write_ct(day.mvct, directory / "tomo", name="CT{}", AcquisitionDate="20260112", AcquisitionTime="101500", **TOMO)
    (directory / "notes.txt").write_text("Not DICOM")
    return directory


def run_tool(*command):
    if shutil.which(command[0]) is None:
        pytest.skip(f"{command[0]} is not installed")
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
    return process.stdout + process.stderr


def list_conformance_errors(path):
    return [line for line in run_tool("dciodvfy", path).splitlines() if line.startswith("Error")]


def write_rtdose(path, doses_gy, position=(0, 0, 0), offsets=None, plan="1.2.9", beam=None, **values):
    """``doses_gy`` is ``[frame, row, column]``, with rows 3 mm and columns 2 mm apart."""
    reference = create_dataset(ReferencedSOPInstanceUID=plan)
    if beam:
        group = create_dataset(ReferencedBeamSequence=[create_dataset(ReferencedBeamNumber=beam)])
        reference.ReferencedFractionGroupSequence = [group]
    frame_count, row_count, column_count = np.shape(doses_gy)
    attributes = {
        "Modality": "RTDOSE",
        "FrameOfReferenceUID": PLAN_FRAME,
        "DoseUnits": "GY",
        "DoseSummationType": "BEAM" if beam else "PLAN",
        "ReferencedRTPlanSequence": [reference],
        "ImagePositionPatient": format_decimals(position),
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": [3, 2],
        "GridFrameOffsetVector": format_decimals(4 * np.arange(frame_count) if offsets is None else offsets),
        "NumberOfFrames": frame_count,
        "Rows": row_count,
        "Columns": column_count,
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 32,
        "BitsStored": 32,
        "HighBit": 31,
        "PixelRepresentation": 0,
        "DoseGridScaling": "1e-5",
        "PixelData": np.round(np.multiply(doses_gy, 1e5)).astype("<u4").tobytes(),
    }
    return save_object(path, pydicom.uid.RTDoseStorage, **attributes | values)


def write_rtplan(path, fraction_count, beams=(1, 2), uid="1.2.9"):
    references = [create_dataset(ReferencedBeamNumber=number, BeamMeterset=100) for number in beams]
    group = create_dataset(NumberOfFractionsPlanned=fraction_count, ReferencedBeamSequence=references)
    values = {"Modality": "RTPLAN", "SOPInstanceUID": uid, "FractionGroupSequence": [group]}
    return save_object(path, pydicom.uid.RTPlanStorage, **values)
