"""Varian's XIM and HND and Elekta's HIS projections, and their scan geometry, read by RTK (the ``rtk`` extra)."""

import re
import struct
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from igrt.core.limits import check_size
from igrt.core.options import PatientPosition
from igrt.core.projections import Detector, Projections
from igrt.core.trajectory import Trajectory
from igrt.errors import IgrtError
from igrt.io.trajectory import check_geometry_file

VENDOR_SUFFIXES = (".xim", ".hnd", ".his")
_VARIAN_OBI_TAGS = ("CalibratedSAD", "CalibratedSID", "CalibratedDetectorOffsetX", "CalibratedDetectorOffsetY")
# The default name of each geometry file, and its required tags. RTK crashes if a tag is missing.
_GEOMETRY_FILES: dict[str, tuple[str, tuple[str, ...]]] = {
    ".xim": ("Scan.xml", ("SAD", "SID")),
    ".hnd": ("ProjectionInfo.xml", _VARIAN_OBI_TAGS),
    ".his": ("_Frames.xml", ()),
}


def is_empty_frame(path: Path) -> bool:
    """Return True for an XIM without pixels, which can occur at the end of a TrueBeam scan."""
    if path.suffix.lower() != ".xim":
        return False
    with path.open("rb") as file:
        header = file.read(20)
    return len(header) == 20 and 0 in struct.unpack("<2i", header[12:])


def read_vendor_projections(files: Sequence[Path], air: float | None) -> Projections:
    """Return the projections as line integrals. ``air`` defaults to RTK's value for the machine."""

    def read_file(path: Path, with_pixels: bool) -> tuple[Detector, np.ndarray]:
        with _use_rtk([path], f"{path} is damaged or truncated. Export the scan again.") as (itk, file_names):
            reader = itk.RTK.ProjectionsReader[itk.Image[itk.F, 3]].New(FileNames=file_names)
            if air is not None:
                reader.SetI0(air)
            reader.UpdateOutputInformation()
            image = reader.GetOutput()
            region = image.GetLargestPossibleRegion()
            spacing = tuple(image.GetSpacing())[:2]
            check_size(size := tuple(region.GetSize()), path)
            if size[2] != 1:
                raise IgrtError(f"{path} contains {size[2]} frames. Export one file for each projection.")
            if path.suffix.lower() == ".xim":
                _check_xim_compression(path)
            origin = tuple(image.TransformIndexToPhysicalPoint(region.GetIndex()))[:2]
            if with_pixels:
                reader.Update()
            return Detector(size[:2], spacing, origin), itk.array_from_image(image)[0] if with_pixels else np.empty(0)

    detector, _ = read_file(files[0], with_pixels=False)

    def read_projection(index: int) -> np.ndarray:
        file_detector, pixels = read_file(files[index], with_pixels=True)
        if file_detector != detector:
            raise IgrtError(f"{files[index]} has a different detector geometry from {files[0].name}. Remove the file.")
        return pixels

    return Projections(len(files), detector, read_projection)


def _check_xim_compression(path: Path) -> None:
    """Check the lookup table's length. RTK decompresses every XIM to the end of the table, ignoring the header."""
    with path.open("rb") as file:
        columns, rows, compression_flag, table_bytes = struct.unpack("<12x2i8x2i", file.read(36))
    if compression_flag != 1 or abs(4 * table_bytes - (rows - 1) * columns) > 4:
        raise IgrtError(f"{path} is damaged, or is not compressed in the TrueBeam format. Export the scan again.")


def read_vendor_trajectory(path: Path, files: Sequence[Path]) -> Trajectory:
    """Read a vendor geometry. Varian stores the angles in the projection ``files``; all else is in ``path``."""
    suffix = files[0].suffix.lower()
    default_name, required_tags = _GEOMETRY_FILES[suffix]
    error_message = (
        f"{path} is not the geometry of these {suffix} files. Give the scan's {default_name}, or an RTK geometry."
    )
    check_geometry_file(path)
    text = path.read_bytes().lower()
    if suffix == ".hnd":
        required_tags += ("FanType", "DetectorPosLat") if b"halffan" in text else ("FanType",)
    if not all(f"</{tag.lower()}>".encode() in text for tag in required_tags):
        raise IgrtError(error_message)
    with _use_rtk(files, error_message) as (itk, file_names):
        if suffix == ".his":
            reader = itk.RTK.ElektaXVI5GeometryXMLFileReader.New(Filename=str(path))
            reader.GenerateOutputInformation()
        else:
            reader_class = itk.RTK.VarianProBeamGeometryReader if suffix == ".xim" else itk.RTK.VarianObiGeometryReader
            reader = reader_class.New(XMLFileName=str(path), ProjectionsFileNames=file_names)
            reader.UpdateOutputData()
        geometry = reader.GetGeometry()
        columns = np.array(
            [
                np.degrees(geometry.GetGantryAngles()),
                geometry.GetSourceToIsocenterDistances(),
                geometry.GetSourceToDetectorDistances(),
                geometry.GetProjectionOffsetsX(),
                geometry.GetProjectionOffsetsY(),
            ]
        )
    if not columns.size or not np.isfinite(columns).all() or columns[1:3].min() <= 0:
        raise IgrtError(error_message)
    return Trajectory(*columns)


def read_patient_position(geometry_path: Path) -> PatientPosition | None:
    """Return the position in the geometry file's PatientPosition or PatientOrientation element, if it has one."""
    check_geometry_file(geometry_path)
    text = geometry_path.read_text("utf-8", "replace")
    values = re.findall(r"(?i)<Patient(?:Position|Orientation)>([^<]*)<", text)
    names = {re.sub("[^a-z]", "", value.lower()) for value in values} - {""}
    positions = [each for each in PatientPosition if names & {each.lower(), re.sub("[^a-z]", "", each.label.lower())}]
    return positions[0] if len(positions) == 1 else None


@contextmanager
def _use_rtk(files: Sequence[Path], error_message: str) -> Iterator[tuple[Any, list[str]]]:
    """Yield the ``itk`` module and the names of ``files``, and report RTK's errors as ``error_message``.

    RTK recognises only lower-case extensions, so other files are given temporary symbolic links.
    """
    try:
        import itk
        from itk import RTK  # noqa: F401 (loads on first use)
    except ImportError:
        raise IgrtError("Varian and Elekta projections need RTK. Install RTK with: pip install itk-rtk") from None
    with tempfile.TemporaryDirectory() as link_directory:
        file_names = [path.with_suffix(path.suffix.lower()) for path in files]
        for index, path in enumerate(files):
            if not file_names[index].exists():
                file_names[index] = Path(link_directory, f"{index}{path.suffix.lower()}")
                file_names[index].symlink_to(path.resolve())
        try:
            yield itk, [str(name) for name in file_names]
        except RuntimeError as error:
            raise IgrtError(error_message) from error
