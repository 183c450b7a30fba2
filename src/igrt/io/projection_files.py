"""Reading projections from MetaImage, NRRD, multi-page TIFF, or a directory of images."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import tifffile

from igrt.core.limits import MAX_VIEWS
from igrt.core.projection_values import check_raw_intensities
from igrt.core.projections import Detector, Projections, check_air_intensity, compute_line_integrals, subtract_air_scan
from igrt.core.trajectory import Trajectory
from igrt.errors import IgrtError
from igrt.io.detector import TIFF_SUFFIXES, read_detector
from igrt.io.image_files import open_image_file, read_image_file
from igrt.io.trajectory import check_geometry_file, is_rtk_geometry, read_trajectory
from igrt.io.vendor_files import VENDOR_SUFFIXES, is_empty_frame, read_vendor_projections, read_vendor_trajectory

_PROJECTION_SUFFIXES = (*TIFF_SUFFIXES, ".png", ".mha", ".mhd", ".nrrd", *VENDOR_SUFFIXES)
_MAX_HEADER_BYTES = 1 << 16


def read_projections(
    path: str | Path, air: float | None = None, pixel_mm: float | None = None, air_scan: str | Path | None = None
) -> Projections:
    """Open a stack of cone-beam projections. Where the format allows it, each is read from disk on request.

    Args:
        path: A 3D MetaImage, NRRD or TIFF file, or a directory of 2D images in natural order of their names.
            For Varian and Elekta projections, the directory or one file in it.
        air: The unattenuated intensity I0, if the files contain raw intensities. Vendor files always do, and
            default to RTK's value for the machine.
        pixel_mm: The side of a pixel at the detector. It replaces the size that the files state, if any.
        air_scan: A projection of air at the same exposure, or a stack of them. Each pixel's I0 is taken from it, which
            removes a bow-tie filter.

    Returns:
        The stack, with its detector geometry in millimetres. ``view(index)`` returns float32 ``[v, u]``: line
        integrals with ``air``, with ``air_scan`` or for vendor files, in which case ``is_raw`` is True, and otherwise
        the stored values. If the pixel size is unknown, ``detector.has_pixel_size`` is False.

    Raises:
        IgrtError: The input is missing, damaged or too large; ``air`` or ``pixel_mm`` is out of range; or ``air``
            is given for line integrals. ``view`` also raises it, for a projection that is damaged or not finite.
    """
    path = Path(path)
    if air is not None:
        check_air_intensity(air)
    air_view = _read_air_scan(Path(air_scan), air) if air_scan else None
    if files := _list_vendor_files(path):
        stack = replace(read_vendor_projections(files, air), is_raw=True)
        if pixel_mm is not None:
            stack = replace(stack, detector=stack.detector.replace_pixel_size(pixel_mm))
    else:
        stack = _read_directory(path, pixel_mm) if path.is_dir() else _read_stack_file(path, pixel_mm)
        if air_view is not None:
            air = float(np.percentile(air_view, 99))
            air_view = compute_line_integrals(Projections.from_array(air_view[None], stack.detector), air).view(0)
        if air is not None:
            check_raw_intensities(stack, air, path)
            stack = replace(compute_line_integrals(stack, air), is_raw=True)
    if air_view is not None:
        if (size := air_view.shape[::-1]) != stack.detector.size:
            raise IgrtError(f"{air_scan} must have {stack.detector.size} pixels like the scan, got {size}.")
        stack = subtract_air_scan(stack, air_view)
    if stack.count > MAX_VIEWS:
        raise IgrtError(f"{path} has {stack.count:,} projections, past the limit of {MAX_VIEWS:,}. Split the stack.")

    def read_finite_projection(index: int) -> np.ndarray:
        if not np.isfinite(projection := stack.view(index)).all():
            raise IgrtError(f"Projection {index + 1} of {path} has NaN or infinite values. Correct the bad pixels.")
        return projection

    return replace(stack, view=read_finite_projection)


def read_geometry(path: str | Path, projections: str | Path | None = None) -> Trajectory:
    """Read the geometry of a cone-beam scan, in RTK's format or a vendor's.

    Args:
        path: An RTK geometry XML file, or the vendor's ``Scan.xml``, ``ProjectionInfo.xml`` or ``_Frames.xml``.
        projections: The path of the scan's projections, as for ``read_projections``. A vendor geometry requires it.

    Returns:
        The angles in degrees, and the distances, offsets and collimation in millimetres, of each projection.

    Raises:
        IgrtError: The file is missing, damaged or too large, or is not a supported geometry of these projections.
    """
    path = Path(path)
    check_geometry_file(path)
    files = _list_vendor_files(Path(projections)) if projections else []
    return read_vendor_trajectory(path, files) if files and not is_rtk_geometry(path) else read_trajectory(path)


def _read_air_scan(path: Path, air: float | None) -> np.ndarray:
    """Return the mean projection: line integrals for a vendor file, and otherwise intensities."""
    if path.suffix.lower() in VENDOR_SUFFIXES:
        return read_vendor_projections([path], air).view(0)
    pixels = sitk.GetArrayFromImage(read_image_file(path))
    return pixels.reshape(-1, *pixels.shape[-2:]).mean(0, np.float32)


def _list_vendor_files(path: Path) -> list[Path]:
    """Return the vendor projections in the directory ``path``, or in the directory of the vendor file ``path``."""
    if path.is_dir():
        files = _list_projection_files(path)
    elif path.suffix.lower() in VENDOR_SUFFIXES and path.is_file():
        files = _list_projection_files(path.parent)
    else:
        return []
    return files if files and files[0].suffix.lower() in VENDOR_SUFFIXES else []


def _list_projection_files(directory: Path) -> list[Path]:
    """Return the non-empty projection files in ``directory``, in natural order."""
    files = [path for path in directory.glob("[!.]*") if path.suffix.lower() in _PROJECTION_SUFFIXES]
    if len(suffixes := {path.suffix.lower() for path in files}) != 1:
        problem = f"mixes {' and '.join(sorted(suffixes))} files" if suffixes else "contains no images"
        raise IgrtError(f"{directory} {problem}. Use one file type of: {', '.join(_PROJECTION_SUFFIXES)}.")
    files = [path for path in files if not is_empty_frame(path)]
    return sorted(
        files,
        key=lambda path: [
            int(token) if token.isdecimal() else token for token in re.split(r"(\d+)", path.name.casefold())
        ],
    )


def _read_directory(directory: Path, pixel_mm: float | None) -> Projections:
    if not (files := _list_projection_files(directory)):
        raise IgrtError(f"{directory} contains only empty frames. Export the scan again.")
    detector = read_detector(open_image_file(files[0]), files[0], pixel_mm)

    def read_projection(index: int) -> np.ndarray:
        image = read_image_file(files[index])
        if image.GetSize()[:2] != detector.size or image.GetDepth() > 1 or image.GetNumberOfComponentsPerPixel() > 1:
            raise IgrtError(
                f"{files[index]} must be a 2D greyscale image of the same size as {files[0].name}. Remove the file."
            )
        return sitk.GetArrayFromImage(image).reshape(detector.size[::-1]).astype(np.float32)

    return Projections(len(files), detector, read_projection)


def _read_stack_file(path: Path, pixel_mm: float | None) -> Projections:
    reader = open_image_file(path)
    if reader.GetDimension() != 3:
        raise IgrtError(f"{path} is not a stack of projections. Give a 3D file, or a directory of images.")
    detector = read_detector(reader, path, pixel_mm)
    projection_count = reader.GetSize()[2]
    if path.suffix.lower() in TIFF_SUFFIXES:
        return Projections(projection_count, detector, _create_tiff_reader(path, detector))
    if read_projection := _create_raw_reader(path, reader):
        return Projections(projection_count, detector, read_projection)
    return Projections.from_array(sitk.GetArrayFromImage(read_image_file(path)), detector)


def _create_tiff_reader(path: Path, detector: Detector) -> Callable[[int], np.ndarray]:
    """Return a function that reads one page. The file is closed between reads, so that it can be replaced."""
    try:
        with tifffile.TiffFile(path) as file:
            pages = list(file.pages)
    except tifffile.TiffFileError as error:
        raise IgrtError(f"{path} is truncated or damaged. Save the file again.") from error

    def read_projection(index: int) -> np.ndarray:
        try:
            if pages[index].shape != detector.size[::-1]:
                raise ValueError("its size differs from that of page 1")
            file.filehandle.open()
            return pages[index].asarray().astype(np.float32).reshape(detector.size[::-1])
        except (ValueError, IndexError, OSError) as error:
            raise IgrtError(
                f"Page {index + 1} of {path} cannot be read ({error}). Save the file uncompressed."
            ) from error
        finally:
            file.filehandle.close()

    return read_projection


def _create_raw_reader(path: Path, reader: sitk.ImageFileReader) -> Callable[[int], np.ndarray] | None:
    """Return a function that reads one projection, because ITK would load a whole NRRD.

    Return None unless the file is an uncompressed little-endian MetaImage or NRRD.
    """
    with path.open("rb") as file:
        leading_bytes = file.read(_MAX_HEADER_BYTES)
    header = re.match(rb"(?s)(NRRD.*?\n\n|.*?ElementDataFile = ([^\r\n]+)\r?\n)", leading_bytes)
    if not header or re.search(
        rb"(?i)(CompressedData|MSB) = True|encoding: (?!raw)|endian: big|data ?file:", header[0]
    ):
        return None
    is_attached = header[2] in (None, b"LOCAL")
    data_path = path if is_attached else path.with_name(Path(header[2].decode()).name)
    offset = header.end() if is_attached else 0
    dtype = sitk.GetArrayFromImage(sitk.Image(1, 1, reader.GetPixelID())).dtype
    columns, rows, projection_count = reader.GetSize()
    stride = rows * columns * dtype.itemsize
    if not data_path.is_file() or data_path.stat().st_size != offset + projection_count * stride:
        return None

    def read_projection(index: int) -> np.ndarray:
        pixels = np.fromfile(data_path, dtype, rows * columns, offset=offset + index * stride)
        return pixels.reshape(rows, -1).astype(np.float32)

    return read_projection
