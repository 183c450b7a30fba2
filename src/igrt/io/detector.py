"""The detector geometry that a projection file states. ITK reports 1 mm for a pixel size that it cannot find."""

import re
import struct
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import SimpleITK as sitk
import tifffile

from igrt.core.limits import check_size
from igrt.core.projections import PIXEL_RANGE_MM, Detector
from igrt.errors import IgrtError

type _PixelSize = tuple[float, ...] | None
"""Along u and v in mm, or None if unknown."""

TIFF_SUFFIXES = (".tif", ".tiff")
_MM_PER_INCH = 25.4
_MM_PER_UNIT = {  # by regular expression
    "nm|nanomet(er|re)s?": 1e-6,
    r"([uµ]|\\u00b5|\\u03bc)m|microns?|micromet(er|re)s?": 1e-3,
    "mm|millimet(er|re)s?": 1,
    "cm|centimet(er|re)s?": 10,
    "in|inch(es)?": _MM_PER_INCH,
    "m|met(er|re)s?": 1000,
}
_SOFTWARE_DEFAULT_DPI = (1, 72, 96, 120, 144, 150, 300, 600)  # not 100 or 200: detectors have 0.254 and 0.127 mm
_MAX_HEADER_BYTES = 1 << 16
_PNG_SIGNATURE_BYTES = 8
_MAX_SCAL_METRES = 0.005
_MIN_SCAL_MM = 0.02


def read_detector(reader: sitk.ImageFileReader, path: Path, pixel_mm: float | None) -> Detector:
    """Return the detector of the file ``path``, whose header ``reader`` has read. ``pixel_mm`` overrides the file."""
    size = reader.GetSize()[:2]
    check_size(size, path)
    if reader.GetNumberOfComponents() != 1:
        raise IgrtError(f"{path} is a colour image. Give projections with one value per pixel.")
    if not np.allclose(np.reshape(reader.GetDirection(), (reader.GetDimension(), -1))[:2, :2], np.eye(2), atol=1e-4):
        raise IgrtError(f"{path} is stored rotated or mirrored. Save the file with an identity direction matrix.")
    suffix = path.suffix.lower()
    detector = None
    if suffix not in (*TIFF_SUFFIXES, ".png"):
        detector = _read_itk_detector(reader, path, pixel_mm)
    elif stated_mm := _read_png_pixel_size(path) if suffix == ".png" else _read_tiff_pixel_size(path):
        detector = Detector.create_centred(size, stated_mm)  # these formats store no origin
    detector = detector or Detector.create_without_pixel_size(size)
    return detector if pixel_mm is None else detector.replace_pixel_size(pixel_mm)


def _read_itk_detector(reader: sitk.ImageFileReader, path: Path, pixel_mm: float | None) -> Detector | None:
    """Return the detector of a format that stores a spacing and an origin, or None if the file has no pixel size."""
    detector = Detector(reader.GetSize()[:2], reader.GetSpacing()[:2], reader.GetOrigin()[:2])
    if path.suffix.lower() in (".mha", ".mhd", ".nrrd", ".nhdr"):
        with path.open("rb") as file:
            header = re.split(rb"^$|ElementDataFile", file.read(_MAX_HEADER_BYTES), maxsplit=1, flags=re.M)[0]
        if not re.search(rb"(?im)^\s*(Element(Spacing|Size) *=|spacings:|space directions:)", header):
            return None
        if units := re.search(rb'(?im)^(?:space )?units: *"([^"]+)" *"([^"]+)"', header):  # ITK ignores NRRD units
            scales = [_get_mm_per_unit(unit.decode(errors="replace")) for unit in units.groups()]
            if not all(scales):
                return None
            return replace(
                detector,
                pixel_mm=tuple(np.multiply(detector.pixel_mm, scales).tolist()),
                origin_mm=tuple(np.multiply(detector.origin_mm, scales).tolist()),
            )
    # ITK writes these values for an array that was given no geometry, so they count only if the user confirms them.
    is_itk_default = detector.pixel_mm == (1, 1) and detector.origin_mm == (0, 0)
    return None if is_itk_default and pixel_mm != 1 else detector


def _read_tiff_pixel_size(path: Path) -> _PixelSize:
    """Return the pixel size from OME metadata, or from the resolution tags in ImageJ's unit or the TIFF's."""
    try:
        with tifffile.TiffFile(path) as file:
            page = file.pages.first
            if file.is_ome and (ome_size := _parse_ome_pixel_size(page.description)):
                return ome_size
            resolution = np.array(page.resolution, float)
            imagej = file.imagej_metadata or {}
            unit = imagej.get("unit") or tifffile.RESUNIT(page.resolutionunit).name
            has_resolution = "XResolution" in page.tags and "YResolution" in page.tags
    except (ValueError, TypeError, LookupError, ArithmeticError, struct.error, ElementTree.ParseError):
        return None  # damaged pixel data is reported when it is read
    if not has_resolution or not (resolution > 0).all():
        return None
    size_mm = [_get_mm_per_unit(name) for name in (unit, imagej.get("yunit", unit))] / resolution
    is_itk_default = _get_mm_per_unit(unit) == _MM_PER_INCH and np.allclose(size_mm, 1)
    return None if is_itk_default else _validate_pixel_size(size_mm)


def _parse_ome_pixel_size(xml: str) -> _PixelSize:
    if (pixels := ElementTree.fromstring(xml).find(".//{*}Pixels")) is None:
        return None
    sizes = [float(pixels.get(f"PhysicalSize{axis}", 0)) for axis in "XY"]
    scales = [_get_mm_per_unit(pixels.get(f"PhysicalSize{axis}Unit", "µm")) for axis in "XY"]
    return _validate_pixel_size(np.multiply(sizes, scales))


def _read_png_pixel_size(path: Path) -> _PixelSize:
    """Return the pixel size from the sCAL chunk, or else from the pHYs chunk. Both precede the pixel data."""
    chunks = {}
    with path.open("rb") as file:
        file.seek(_PNG_SIGNATURE_BYTES)
        while len(chunk_header := file.read(8)) == 8 and chunk_header[4:] != b"IDAT":
            length, name = struct.unpack(">I4s", chunk_header)
            end = file.tell() + length + 4  # a checksum follows
            chunks[name] = file.read(min(length, 256))
            file.seek(end)
    if scale_mm := _parse_png_scale(chunks.get(b"sCAL", b"")):
        return scale_mm
    if len(density := chunks.get(b"pHYs", b"")) != 9:
        return None
    *pixels_per_metre, unit = struct.unpack(">2IB", density)
    return _validate_pixel_size(1000 / np.array(pixels_per_metre)) if unit == 1 and all(pixels_per_metre) else None


def _parse_png_scale(chunk: bytes) -> _PixelSize:
    """The standard's unit is the metre, but ITK writes millimetres, so the magnitude decides."""
    try:
        scale = np.array([float(text) for text in chunk[1:].split(b"\0")])
    except ValueError:
        return None
    if chunk[0] != 1 or len(scale) != 2 or (scale == 1).all():  # 1 is ITK's default
        return None
    if scale.max() <= _MAX_SCAL_METRES:
        return _validate_pixel_size(1000 * scale)
    return _validate_pixel_size(scale) if scale.min() >= _MIN_SCAL_MM else None


def _get_mm_per_unit(unit: object) -> float:
    """Return 0 if ``unit`` is not a unit of length."""
    return next((mm for pattern, mm in _MM_PER_UNIT.items() if re.fullmatch(pattern, str(unit).strip(), re.I)), 0)


def _validate_pixel_size(size_mm: np.ndarray) -> _PixelSize:
    """Return ``size_mm``, or None if it is implausible or is a default for screens or printers."""
    low, high = PIXEL_RANGE_MM
    if not low <= size_mm.min() <= size_mm.max() <= high:
        return None
    if any(np.allclose(_MM_PER_INCH / size_mm, dpi, rtol=5e-4) for dpi in _SOFTWARE_DEFAULT_DPI):
        return None
    return tuple(size_mm.tolist())
