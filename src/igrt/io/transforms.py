"""Reading and writing rigid transforms. As in ITK, they map fixed (MVCT) points to moving (planning CT) points."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from igrt.core.header import FRAME, SCAN, Header, has_conflict
from igrt.core.scan_digest import identify_scan
from igrt.core.transforms import create_rigid_transform, get_transform_matrix, is_rigid
from igrt.errors import IgrtError, SafetyCheckError
from igrt.io.dicom import is_dicom, resolve_dicomdir
from igrt.io.files import check_output, stage_file
from igrt.io.volumes import Scan

_SCANS_COMMENT = "#igrt_scans: "  # ITK skips comment lines


def read_transform(
    path: str | Path, fixed: Header | None = None, moving: Header | None = None, force: bool = False
) -> sitk.Euler3DTransform:
    """Read a rigid transform.

    Args:
        path: An ITK transform file, a DICOM REG file, or a DICOM directory.
        fixed: The MVCT's header, from ``igrt.core.header.get_header``. DICOM needs it for the direction.
        moving: The planning CT's header.
        force: Accept a ``.tfm`` that records other scans than these.

    Returns:
        The transform from MVCT points to planning CT points, in LPS millimetres.

    Raises:
        SafetyCheckError: The file was made for other scans.
        IgrtError: The file is missing or damaged, or the transform is not rigid.
    """
    path = Path(path)
    fixed = fixed or {}
    moving = moving or {}
    if not path.exists():
        raise IgrtError(f"{path} does not exist. Check the path.")
    if resolve_dicomdir(path).is_dir():
        from igrt.io.dicom.catalogue import read_catalogue

        catalogue = read_catalogue(path)
        path = catalogue.choose_entry(catalogue.find_registrations(fixed, moving), "registration of these scans").path
    if is_dicom(path):
        from igrt.io.dicom.reg import read_reg

        matrix = read_reg(path, fixed, moving)
    else:
        try:
            transform = _read_itk_transform(path)
        except (RuntimeError, ValueError) as error:
            raise IgrtError(f"{path} is not a transform. Give an ITK .tfm file or a DICOM registration.") from error
        if transform.GetDimension() != 3 or not transform.IsLinear():
            raise IgrtError(f"{path} is not a rigid 3D transform. Give a rigid registration.")
        matrix = get_transform_matrix(transform)
        if not force:
            _check_linked_scans(path, fixed, moving)
    if not is_rigid(matrix):
        raise IgrtError(f"{path} scales, shears or mirrors the patient. Give a rigid registration.")
    return create_rigid_transform(matrix)


def read_linked_scans(path: Path) -> dict[str, Header]:
    """Return the ``fixed`` and ``moving`` scans that a ``.tfm`` records, or ``{}`` if it records none."""
    if path.suffix.lower() != ".tfm" or not path.is_file():
        return {}
    with path.open("rb") as file:
        comment = re.search(rf"(?m)^{_SCANS_COMMENT}(.*)", file.read(100_000).decode(errors="replace"))
    try:
        return {role: dict(json.loads(comment[1])[role]) for role in ("fixed", "moving")} if comment else {}
    except (ValueError, TypeError, KeyError) as error:
        raise IgrtError(f"The list of scans in {path} is damaged. Register again.") from error


def _check_linked_scans(path: Path, fixed: Header, moving: Header) -> None:
    linked = read_linked_scans(path)
    for role, header, title in (("fixed", fixed, "MVCT"), ("moving", moving, "planning CT")):
        if any(has_conflict(linked.get(role, {}), header, key) for key in (SCAN, FRAME)):
            raise SafetyCheckError(f"{path} was made for another {title}. Give the registration of these two scans.")


def _format_linked_scans(scans: Sequence[Scan]) -> str:
    fixed, moving = (
        {key: value for key, value in identify_scan(scan.image).items() if key in (SCAN, FRAME)} for scan in scans
    )
    return f"{_SCANS_COMMENT}{json.dumps({'fixed': fixed, 'moving': moving})}\n"


def _read_itk_transform(path: Path) -> sitk.Transform:
    """Validate the parameters, then read the file. On a non-numeric parameter ITK crashes or ignores the rest."""
    with path.open("rb") as file:
        for fixed_prefix, numbers in re.findall(rb"(?m)^(Fixed)?Parameters:(.*\n)", file.read(100_000)):
            values = np.array(numbers.split(), float)
            if not np.isfinite(values).all() or not (len(values) or fixed_prefix):
                raise ValueError("no usable parameters")
    return sitk.ReadTransform(str(path))


def check_transform_output(path: Path, overwrite: bool) -> None:
    if path.suffix not in (".tfm", ".dcm"):
        raise IgrtError(f"Cannot write a registration as {path}. The extension must be .tfm (ITK) or .dcm (DICOM).")
    check_output(path, overwrite)


def write_transform(
    transform: sitk.Transform,
    path: str | Path,
    overwrite: bool = False,
    scans: Sequence[Scan | sitk.Image] | None = None,
    method: str = "automatic",
) -> None:
    """Write a rigid transform.

    Args:
        transform: Maps MVCT points to planning CT points, in LPS millimetres.
        path: Ends in ``.tfm`` (ITK) or ``.dcm`` (DICOM REG).
        overwrite: Replace an existing output.
        scans: The MVCT and the planning CT. A ``.tfm`` records them; a ``.dcm`` requires them, read from DICOM.
        method: ``automatic`` or ``visual``, for DICOM.

    Raises:
        OutputExistsError: ``path`` exists.
        IgrtError: ``path`` has another extension, or ``transform`` is not linear.
    """
    path = Path(path)
    linked_scans = [Scan.from_image(scan) for scan in scans or ()]
    check_transform_output(path, overwrite)
    if path.suffix == ".dcm":
        from igrt.io.dicom.reg import write_reg
        from igrt.io.dicom.writing import require_series

        sources = [scan.series for scan in linked_scans] or [None, None]
        fixed, moving = (require_series(series, "A DICOM registration", "each scan") for series in sources)
        write_reg(get_transform_matrix(transform), path, overwrite, fixed, moving, method)
        return
    with stage_file(path, overwrite) as staging_path:
        try:
            sitk.WriteTransform(transform, str(staging_path))
            if not staging_path.read_bytes().endswith(b"\n") or not np.allclose(
                get_transform_matrix(_read_itk_transform(staging_path)), get_transform_matrix(transform)
            ):
                raise ValueError("truncated file")
        except (RuntimeError, ValueError) as error:
            raise OSError("the write failed") from error
        if linked_scans:
            with staging_path.open("a", encoding="utf-8") as file:
                file.write(_format_linked_scans(linked_scans))
