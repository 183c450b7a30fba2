"""Reading and writing single image files with SimpleITK."""

import gzip
import math
import os
import re
import zlib
from pathlib import Path

import SimpleITK as sitk

from igrt.core.limits import MAX_VOLUME_BYTES, check_size, check_spacing
from igrt.errors import IgrtError, raise_if_out_of_memory
from igrt.io.files import stage_file
from igrt.io.nifti_geometry import NIFTI_SUFFIXES, read_nifti_image, read_nifti_information

# These formats store the full geometry and the conversion metadata in one file, which can be renamed atomically.
IMAGE_SUFFIXES = (".nrrd", ".mha", *NIFTI_SUFFIXES)
_MAX_DEFLATE_RATIO = 1040


def open_image_file(path: Path) -> sitk.ImageFileReader:
    """Return a reader that has read only the header."""
    if not path.exists():
        raise IgrtError(f"{path} does not exist. Check the path.")
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    try:
        if path.suffix.lower() in (".mha", ".mhd") and path.is_file():
            _check_metaimage_dimensions(path)
        if path.name.lower().endswith(NIFTI_SUFFIXES):
            read_nifti_information(reader, path)
        else:
            reader.ReadImageInformation()
        "".join(reader.GetMetaDataKeys()).encode()  # SimpleITK cannot look up a field whose name is not UTF-8
        if not all(abs(value) < 1e9 for value in (*reader.GetDirection(), *reader.GetSpacing(), *reader.GetOrigin())):
            raise RuntimeError("invalid geometry")  # ITK can hang while inverting such a matrix
    except (RuntimeError, UnicodeError) as error:
        raise IgrtError(f"{path} is not a readable image. Give a DICOM directory or a volume file.") from error
    return reader


def read_image_file(path: Path, is_volume: bool = False) -> sitk.Image:
    """Read an image. With ``is_volume``, also check that the spacing is plausible for a patient scan."""
    reader = open_image_file(path)
    component_count = reader.GetNumberOfComponents()
    check_size([*reader.GetSize(), component_count] if component_count > 1 else reader.GetSize(), path)
    if is_volume and reader.GetDimension() == 3:
        check_spacing(reader.GetSpacing(), reader.GetSize(), path)
    sample = sitk.Image([1] * reader.GetDimension(), reader.GetPixelID(), component_count)
    byte_count = math.prod(reader.GetSize()) * component_count * sample.GetSizeOfPixelComponent()
    if byte_count > MAX_VOLUME_BYTES:
        raise IgrtError(f"{path} has {byte_count:,} bytes, past the limit of {MAX_VOLUME_BYTES:,}. Crop the image.")
    try:
        if byte_count > _estimate_capacity(path):
            raise EOFError
        if not path.name.lower().endswith(NIFTI_SUFFIXES):
            return reader.Execute()
        image = read_nifti_image(reader)
        _check_nifti_length(path, reader)
        if is_volume and image.GetDimension() == 3:
            check_spacing(image.GetSpacing(), image.GetSize(), path)  # the sform may have replaced the spacing
        return image
    except (RuntimeError, EOFError, OSError, zlib.error) as error:
        raise_if_out_of_memory(error)
        raise IgrtError(f"The voxels of {path} cannot be read: the file is truncated or damaged.") from error


def _estimate_capacity(path: Path) -> float:
    """Return an upper bound on the voxel bytes in the file. ITK allocates the declared size before reading."""
    name = path.name.lower()
    if name.endswith(NIFTI_SUFFIXES):
        return path.stat().st_size * (_MAX_DEFLATE_RATIO if name.endswith(".gz") else 1)
    if not name.endswith((".nrrd", ".nhdr", ".mha", ".mhd")):
        return math.inf
    with path.open("rb") as file:
        header = re.split(rb"\r?\n\r?\n|ElementDataFile = LOCAL", file.read(10_000_000), maxsplit=1)[0]
    files = [path]
    if detached := re.search(rb"(?im)^(?:data ?file *:|ElementDataFile *=)(.+)", header):
        data_file = path.parent / os.fsdecode(detached[1].strip())
        files = [data_file] if data_file.is_file() else list(filter(Path.is_file, path.parent.iterdir()))
    is_encoded = re.search(rb"(?im)^(encoding: *(?!raw| )|CompressedData *= *T|BinaryData *= *F)", header)
    return sum(file.stat().st_size for file in files) * (_MAX_DEFLATE_RATIO if is_encoded else 1)


def _check_metaimage_dimensions(path: Path) -> None:
    """Validate ``NDims``, because an invalid value crashes ITK's MetaImage reader."""
    with path.open("rb") as file:
        if not re.search(rb"(?m)^\s*NDims\s*=\s*[1-5]\s*$", file.read(100_000)):
            raise RuntimeError("no valid NDims")


def _check_nifti_length(path: Path, header: sitk.ImageFileReader) -> None:
    """Reject a truncated NIfTI file. ITK pads it with zeros, which are water in a CT and background in a mask."""
    voxel_bytes = math.prod(header.GetSize()) * int(header.GetMetaData("bitpix")) // 8
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        if file.seek(0, os.SEEK_END) < float(header.GetMetaData("vox_offset")) + voxel_bytes:
            raise EOFError


def write_image_file(image: sitk.Image, path: Path, overwrite: bool, compress: bool = False) -> None:
    with stage_file(path, overwrite) as staging_path:
        try:
            sitk.WriteImage(image, str(staging_path), compress, 1)
            _verify_written_file(staging_path, image, compress)
        except (RuntimeError, EOFError, IgrtError, zlib.error) as error:
            raise_if_out_of_memory(error)
            raise OSError("the write failed") from error


def _verify_written_file(path: Path, image: sitk.Image, compressed: bool) -> None:
    """Raise an error if the file is truncated. On a full disk, ITK does not always report that."""
    reader = open_image_file(path)
    if path.name.endswith(NIFTI_SUFFIXES):
        _check_nifti_length(path, reader)
    elif compressed:
        reader.Execute()
    else:
        with path.open("rb") as file:
            next((line for line in file if line in (b"\n", b"ElementDataFile = LOCAL\n")), None)
            if path.stat().st_size - file.tell() < sitk.GetArrayViewFromImage(image).nbytes:
                raise EOFError
