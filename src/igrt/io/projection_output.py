"""Writing a stack of projections, one projection at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from igrt.core.projections import Detector, Projections
from igrt.core.trajectory import Trajectory
from igrt.errors import IgrtError
from igrt.io.files import check_output, check_output_directory, stage_directory, stage_file
from igrt.io.trajectory import write_trajectory
from igrt.progress import Progress, ignore_progress

_PROJECTION_FILE_PATTERN = "view_" + "[0-9]" * 5 + ".tif"


def check_projections_output(path: Path, overwrite: bool) -> None:
    if not path.suffix:
        check_output_directory(path, overwrite, _PROJECTION_FILE_PATTERN)
    elif path.suffix in (".mha", ".nrrd", ".tif", ".tiff"):
        check_output(path, overwrite)
    else:
        raise IgrtError(
            f"Cannot write projections as {path}. The extension must be .mha, .nrrd or .tif, or absent for a directory."
        )


def write_projections(
    stack: Projections, path: Path, overwrite: bool = False, progress: Progress = ignore_progress
) -> None:
    check_projections_output(path, overwrite)

    def iterate_projections() -> Iterator[np.ndarray]:
        for index in range(stack.count):
            progress(index / stack.count, "Writing the projections")
            yield np.ascontiguousarray(stack.view(index), "<f4")

    if path.suffix in (".mha", ".nrrd"):
        with stage_file(path, overwrite) as staging_path, staging_path.open("wb") as file:
            file.write(_format_header(stack, path.suffix).encode())
            file.writelines(projection.data for projection in iterate_projections())
        return
    tags: dict[str, Any] = {}
    if stack.detector.has_pixel_size:
        tags = {"resolution": tuple(10 / mm for mm in stack.detector.pixel_mm), "resolutionunit": "CENTIMETER"}
    if path.suffix:
        with stage_file(path, overwrite) as staging_path, tifffile.TiffWriter(staging_path, bigtiff=True) as writer:
            for projection in iterate_projections():
                writer.write(projection, contiguous=True, **tags)
    else:
        with stage_directory(path, overwrite, _PROJECTION_FILE_PATTERN) as staging_directory:
            for index, projection in enumerate(iterate_projections()):
                tifffile.imwrite(staging_directory / f"view_{index:05}.tif", projection, **tags)


def get_geometry_path(path: Path) -> Path:
    return path.with_name(f"{path.stem}.xml")


def write_with_geometry(
    stack: Projections,
    trajectory: Trajectory,
    path: Path,
    overwrite: bool,
    source: Path | None,
    progress: Progress = ignore_progress,
) -> Path:
    """Write the projections and, beside them, their geometry. Return the path of the geometry.

    ``source`` is the path of the input geometry, which is never overwritten.
    """
    stack.detector.check_pixel_size()
    geometry_path = get_geometry_path(path)
    check_output(geometry_path, overwrite)
    if source and geometry_path.resolve() == source.resolve():
        raise IgrtError(f"The new geometry would replace {source}. Choose another name than {path.name}.")
    if not _preserves_origin(stack, path):
        raise IgrtError(f"{path} cannot store the origin of an off-centre detector. Write .mha or .nrrd.")
    with stage_file(geometry_path, overwrite) as staging_path:  # write both files or neither
        write_trajectory(trajectory, staging_path)
        write_projections(stack, path, overwrite, progress)
    return geometry_path


def _preserves_origin(stack: Projections, path: Path) -> bool:
    """Return whether the format preserves the detector origin. A TIFF is read back as centred."""
    centred = Detector.create_centred(stack.detector.size, stack.detector.pixel_mm)
    return path.suffix in (".mha", ".nrrd") or np.allclose(centred.origin_mm, stack.detector.origin_mm, atol=0.01)


def _format_header(stack: Projections, suffix: str) -> str:
    """Return a MetaImage or NRRD header. SimpleITK writes only whole images, which may not fit in memory."""
    columns, rows = stack.detector.size
    du, dv = stack.detector.pixel_mm
    u, v = stack.detector.origin_mm
    if suffix == ".mha":
        geometry = f"Offset = {u} {v} 0\nElementSpacing = {du} {dv} 1\n"
        template = (
            "ObjectType = Image\nNDims = 3\nBinaryData = True\nBinaryDataByteOrderMSB = False\n"
            "{geometry}DimSize = {size}\nElementType = MET_FLOAT\nElementDataFile = LOCAL\n"
        )
    else:
        geometry = (
            "space: left-posterior-superior\n"
            f"space directions: ({du},0,0) (0,{dv},0) (0,0,1)\nspace origin: ({u},{v},0)\n"
        )
        template = "NRRD0004\ntype: float\ndimension: 3\nsizes: {size}\n{geometry}endian: little\nencoding: raw\n\n"
    size = f"{columns} {rows} {stack.count}"
    return template.format(size=size, geometry=geometry if stack.detector.has_pixel_size else "")
