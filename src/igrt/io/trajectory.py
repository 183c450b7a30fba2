"""Reading and writing a circular cone-beam trajectory as RTK geometry XML. See docs/formats.md for the axes."""

import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from igrt.core.trajectory import Trajectory
from igrt.errors import IgrtError
from igrt.io.files import write_text

MAX_GEOMETRY_BYTES = 20_000_000
_ROOT_TAG = "RTKThreeDCircularGeometry"
_REQUIRED_TAGS = (
    "GantryAngle",
    "SourceToIsocenterDistance",
    "SourceToDetectorDistance",
    "ProjectionOffsetX",
    "ProjectionOffsetY",
)
_COLLIMATION_TAGS = ("CollimationUInf", "CollimationUSup", "CollimationVInf", "CollimationVSup")
# In the order of the fields of Trajectory.
_DEFAULT_VALUES = dict.fromkeys(
    (*_REQUIRED_TAGS, "OutOfPlaneAngle", "InPlaneAngle", "SourceOffsetX", "SourceOffsetY"), 0.0
) | dict.fromkeys(_COLLIMATION_TAGS, np.inf)
_RADIUS_TAG = "RadiusCylindricalDetector"
_TAG_ALIASES = {tag.lower(): tag for tag in (*_DEFAULT_VALUES, _RADIUS_TAG)} | {"angle": "GantryAngle"}
_MIN_OPEN_JAW_MM = 1e300  # RTK stores an open jaw as the largest double
_MAX_VALUE = 1e9


def is_rtk_geometry(path: Path) -> bool:
    with path.open("rb") as file:
        return _ROOT_TAG.encode() in file.read(4096)


def check_geometry_file(path: Path) -> None:
    if not path.exists():
        raise IgrtError(f"{path} does not exist. Check the path.")
    if path.is_dir():
        raise IgrtError(f"{path} is a directory. Give a geometry XML file.")
    if path.stat().st_size > MAX_GEOMETRY_BYTES:
        raise IgrtError(f"{path} is larger than the {MAX_GEOMETRY_BYTES // 10**6} MB limit for a geometry.")


def read_trajectory(path: str | Path) -> Trajectory:
    """Read a circular cone-beam trajectory.

    Args:
        path: An RTK geometry XML file of version 2 or 3.

    Returns:
        The angles in degrees, and the distances, offsets and collimation in millimetres, of each projection.

    Raises:
        IgrtError: The file is missing, damaged or too large, or has a cylindrical detector or a parallel beam.
    """
    path = Path(path)
    check_geometry_file(path)
    # As in RTK, a value applies to all later projections until it is set again.
    current_values = _DEFAULT_VALUES | {_RADIUS_TAG: 0.0}
    rows = []
    try:
        root = ElementTree.parse(path).getroot()
        for child in root:
            for element in child.iter():
                if tag := _TAG_ALIASES.get(element.tag.lower()):
                    current_values[tag] = float(element.text or "")
            if child.tag.lower() == "projection":
                rows.append([current_values[tag] for tag in _DEFAULT_VALUES])
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise IgrtError(f"{path} is damaged or is not XML ({error}). Give an RTK geometry file.") from error
    if root.tag != _ROOT_TAG or root.get("version") not in ("2", "3") or not rows:
        raise IgrtError(f"{path} is not an RTK geometry of version 2 or 3 with projections. Give such a file.")
    if current_values[_RADIUS_TAG]:
        raise IgrtError(f"{path} sets {_RADIUS_TAG}. Only a flat detector is supported.")
    columns = np.array(rows).T
    pose, jaws = np.split(columns, [-len(_COLLIMATION_TAGS)])
    jaws[jaws >= _MIN_OPEN_JAW_MM] = np.inf
    if not ((np.abs(pose) < _MAX_VALUE).all() and (jaws > -_MAX_VALUE).all() and pose[1:3].min() > 0):
        raise IgrtError(
            f"{path} must have finite values, and positive source and detector distances. "
            "A parallel beam is not supported."
        )
    return Trajectory(*columns)


def write_trajectory(trajectory: Trajectory, path: Path, overwrite: bool = False) -> None:
    table = trajectory.table
    table[:, 0] %= 360
    columns = {
        tag: np.minimum(column, sys.float_info.max).tolist()
        for (tag, default), column in zip(_DEFAULT_VALUES.items(), table.T, strict=False)
        if tag in _REQUIRED_TAGS or (column != default).any()
    }
    root = ElementTree.Element(_ROOT_TAG, version="3")
    for index, matrix in enumerate(trajectory.compute_projection_matrices()):
        projection = ElementTree.SubElement(root, "Projection")
        for tag, values in columns.items():
            ElementTree.SubElement(projection, tag).text = repr(values[index])
        # RTK checks the matrix against the other values.
        ElementTree.SubElement(projection, "Matrix").text = " ".join(map(repr, matrix.ravel().tolist()))
    ElementTree.indent(root)
    text = ElementTree.tostring(root, encoding="unicode")
    write_text(f'<?xml version="1.0"?>\n<!DOCTYPE RTKGEOMETRY>\n{text}\n', path, overwrite)
