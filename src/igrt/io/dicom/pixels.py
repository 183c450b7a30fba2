"""Decoding the pixels of slices, with their rescale and padding applied."""

import tempfile
from collections.abc import Generator, Iterable
from itertools import groupby
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate, get_frame
from pydicom.pixels import get_decoder, pixel_array
from pydicom.uid import CTImageStorage, ImplicitVRLittleEndian, generate_uid

from igrt.core.hounsfield import AIR_HU, MIN_HU
from igrt.errors import IgrtError
from igrt.io.dicom.entries import Slice
from igrt.io.dicom.reading import open_dataset
from igrt.io.image_files import read_image_file

_PIXEL_KEYWORDS = (
    "Rows", "Columns", "SamplesPerPixel", "PhotometricInterpretation", "BitsAllocated", "BitsStored", "HighBit",
    "PixelRepresentation",
)  # fmt: skip


def read_planes(slices: Iterable[Slice]) -> Generator[np.ndarray]:
    """Yield the rescaled float32 values of each slice. Consecutive frames of one file share one read."""
    for path, frames in groupby(slices, lambda dicom_slice: dicom_slice.path):
        with open_dataset(path) as dataset:
            # Files without a preamble are implicit VR little endian.
            dataset.file_meta.setdefault("TransferSyntaxUID", ImplicitVRLittleEndian)
            for dicom_slice in frames:
                yield _decode_plane(dataset, dicom_slice)


def is_decodable(slices: Iterable[Slice]) -> bool:
    try:
        return all(plane.size for plane in read_planes(slices))
    except IgrtError:
        return False


def replace_padding(hu: np.ndarray, dicom_slice: Slice) -> None:
    """Set the padding of a CT slice to ``MIN_HU``, in place."""
    if dicom_slice.padding_range is not None:
        low, high = sorted(bound * dicom_slice.slope + dicom_slice.intercept for bound in dicom_slice.padding_range)
        if high > AIR_HU:
            tolerance = abs(dicom_slice.slope) / 2
            is_padding = (hu > low - tolerance) & (hu < high + tolerance)
            # Saturated metal or water can equal the padding value. A negative value stored unsigned cannot.
            hu[is_padding if dicom_slice.padding_range[0] >= 2**15 else _select_border_regions(is_padding)] = MIN_HU
    hu.clip(MIN_HU, 32767, out=hu)  # undeclared padding of -2048 or -3024 is air


def _select_border_regions(mask: np.ndarray) -> np.ndarray:
    """Return the connected regions of ``mask`` that touch the image border."""
    bordered = sitk.GetImageFromArray(np.pad(mask, 1, constant_values=True).view(np.uint8))
    return sitk.GetArrayFromImage(sitk.ConnectedThreshold(bordered, [(0, 0)], 1, 1))[1:-1, 1:-1] > 0


def _decode_plane(dataset: Dataset, dicom_slice: Slice) -> np.ndarray:
    syntax = dataset.file_meta.TransferSyntaxUID
    frame_index = None if dicom_slice.frame_number is None else dicom_slice.frame_number - 1
    if syntax.is_compressed and frame_index is None:
        # SimpleITK has the JPEG decoders that Slicer's pydicom lacks. It applies the rescale itself.
        return sitk.GetArrayFromImage(read_image_file(dicom_slice.path)).astype(np.float32).reshape(dicom_slice.shape)
    if frame_index is not None and not get_decoder(syntax).is_available:
        stored = _decode_frame_with_itk(dataset, frame_index)
    else:
        stored = pixel_array(dataset, index=frame_index)
    return stored.reshape(dicom_slice.shape) * np.float32(dicom_slice.slope) + np.float32(dicom_slice.intercept)


def _decode_frame_with_itk(dataset: Dataset, frame_index: int) -> np.ndarray:
    """Return the stored values of a frame. ITK reads only files, and applies one rescale to all frames of a file."""
    frame = Dataset()
    for keyword in _PIXEL_KEYWORDS:
        frame.add(dataset[keyword])
    frame.SOPClassUID, frame.SOPInstanceUID = CTImageStorage, generate_uid()
    frame.PixelData = encapsulate([get_frame(dataset.PixelData, frame_index, number_of_frames=dataset.NumberOfFrames)])
    frame.file_meta = FileMetaDataset()
    frame.file_meta.TransferSyntaxUID = dataset.file_meta.TransferSyntaxUID
    with tempfile.TemporaryDirectory() as directory:
        frame.save_as(path := Path(directory) / "frame.dcm", enforce_file_format=True)
        return sitk.GetArrayFromImage(sitk.ReadImage(str(path)))
