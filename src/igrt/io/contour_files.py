"""Reading and writing contours, in the format that the file extension selects."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import SimpleITK as sitk

from igrt.core.contour_stack import Shape
from igrt.core.geometry import get_grid
from igrt.core.header import FRAME, PATIENT, Header, get_header, get_identity_fields, has_conflict
from igrt.core.structures import StructureSet
from igrt.errors import IgrtError, ScanRequiredError
from igrt.io.dicom import is_dicom, resolve_dicomdir
from igrt.io.files import check_output
from igrt.io.image_files import IMAGE_SUFFIXES
from igrt.io.label_maps import read_label_file, write_label_file
from igrt.io.source_series import find_source_series
from igrt.io.volumes import Scan, open_scan


def read_contours(
    path: str | Path, scan: Scan | sitk.Image | None = None, names: Mapping[int, str] | None = None
) -> StructureSet:
    """Read contours.

    Args:
        path: An RTSTRUCT, a DICOM SEG, a ``.seg.nrrd``, a label map, or a DICOM directory.
        scan: The image on which the contours were drawn. It sets the grid of an RTSTRUCT, and selects the
            structure set in a directory.
        names: Structure names by label value, for a label map.

    Returns:
        One binary mask for each structure, with its geometry in LPS millimetres.

    Raises:
        AmbiguousInputError: The directory has several structure sets of ``scan``.
        IgrtError: The file is missing or damaged, or does not contain contours.
    """
    path = Path(path)
    scan = None if scan is None else Scan.from_image(scan)
    if not path.is_dir() and not is_dicom(path):
        return read_label_file(path, names)
    from igrt.io.dicom.reading import open_dataset
    from igrt.io.dicom.rtstruct import read_rtstruct
    from igrt.io.dicom.seg import read_seg

    path = find_contours(path, scan)
    with open_dataset(path, specific_tags=["Modality"]) as dataset:
        modality = dataset.Modality
    if modality not in ("RTSTRUCT", "SEG"):
        raise IgrtError(f"{path} is a DICOM {modality} object, not contours. Give an RTSTRUCT or a SEG.")
    contours = read_seg(path) if modality == "SEG" else read_rtstruct(path, scan.image if scan else None)
    return _reconcile_patient_id(contours, path, scan) if scan else contours


def read_shapes(
    path: Path, scan: Scan | None = None, names: Mapping[int, str] | None = None
) -> tuple[list[Shape], Header, list[str]]:
    """Return the structures in their most precise form, which for an RTSTRUCT is polygons, and the header and notes."""
    if path.is_dir() or is_dicom(path):
        from igrt.io.dicom.reading import open_dataset
        from igrt.io.dicom.rtstruct import read_contour_stacks

        path = find_contours(path, scan)
        with open_dataset(path, specific_tags=["Modality"]) as dataset:
            is_rtstruct = dataset.Modality == "RTSTRUCT"
        if is_rtstruct:
            stacks, header, notes = read_contour_stacks(path, scan.image if scan else None)
            return [*stacks], header, notes
    contours = read_contours(path, scan, names)
    notes = contours.notes + [f"{each.name} is empty." for each in contours.structures if not each.voxels.size]
    return [each for each in contours.structures if each.voxels.size], contours.header, notes


def _reconcile_patient_id(contours: StructureSet, path: Path, scan: Scan) -> StructureSet:
    """Give ``contours`` the patient of ``scan`` if they share its frame of reference and have an equivalent ID."""
    from igrt.io.dicom.patient import have_equivalent_patient_ids

    header = get_header(scan.image)
    series = scan.series or find_source_series(header)
    is_same_frame = FRAME in header and header[FRAME] == contours.header.get(FRAME)
    if not (series and is_same_frame and has_conflict(contours.header, header, PATIENT)):
        return contours
    if not have_equivalent_patient_ids(path, series.path):
        return contours
    note = "The patient IDs of the contours and the scan differ only in punctuation, and were treated as equal."
    return replace(contours, header=contours.header | {PATIENT: header[PATIENT]}, notes=[*contours.notes, note])


def find_contours(path: Path, scan: Scan | None = None) -> Path:
    """Return ``path`` if it is a file, and otherwise the DICOM contours of ``scan`` in that directory."""
    if not resolve_dicomdir(path).is_dir():
        return path
    from igrt.io.dicom.catalogue import read_catalogue

    catalogue = read_catalogue(path)
    header = get_header(scan.image) if scan else {}
    series_uid = scan.series.uid if scan and scan.series else ""
    candidates = catalogue.find_contours(header, series_uid)
    return catalogue.choose_entry(candidates, "contours of this scan" if scan else "contours").path


def resample_to_scan(
    contours: StructureSet, scan: Scan, scan_name: str = "the scan", force: bool = False
) -> StructureSet:
    """Return ``contours`` on the grid of ``scan``, on which they were drawn. ``scan_name`` is used in errors."""
    contours.check_belongs_to(scan.image, scan_name, force)
    resampled = contours.resample_to_grid(get_grid(scan.image))
    had_voxels = any(structure.voxels.size for structure in contours.structures)
    if had_voxels and not any(structure.voxels.size for structure in resampled.structures):
        raise IgrtError(
            f"The contours lie outside {scan_name} and need a transform. "
            "Give the scan on which the contours were drawn."
        )
    return replace(resampled, header=contours.header | get_identity_fields(get_header(scan.image)))


def check_contours_output(path: Path, overwrite: bool) -> None:
    if not path.name.endswith((".dcm", *IMAGE_SUFFIXES)):
        raise IgrtError(
            f"Cannot write contours as {path}. The extension must be .dcm (RTSTRUCT), .seg.dcm (SEG), .seg.nrrd, "
            f"or one of {', '.join(IMAGE_SUFFIXES)} (label map)."
        )
    check_output(path, overwrite)


def write_contours(
    contours: StructureSet, path: str | Path, overwrite: bool = False, scan: Scan | sitk.Image | None = None
) -> list[str]:
    """Write contours.

    Args:
        contours: The structures.
        path: Ends in ``.dcm`` (RTSTRUCT), ``.seg.dcm`` (SEG), ``.seg.nrrd``, or a volume extension (label map).
        overwrite: Replace an existing output.
        scan: The image whose grid is used. By default, the grid of ``contours``. DICOM contours must refer to a
            series, so a scan that was not read from DICOM is written too: for ``a.dcm``, into ``a_ct``.

    Returns:
        Messages about skipped or clipped structures, and about a scan that was written.

    Raises:
        OutputExistsError: ``path`` exists.
        IgrtError: The format cannot store these contours, or they do not belong to ``scan``.
    """
    path = Path(path)
    if not isinstance(scan, Scan):
        source = find_source_series(contours.header if scan is None else get_header(scan))
        if source is not None and path.suffix == ".dcm":
            scan = open_scan(source.path, log_notes=False)  # DICOM contours must lie on the slices of their series
        elif scan is not None:
            scan = Scan(scan)
    check_contours_output(path, overwrite)
    if not contours.structures:
        raise IgrtError(f"There are no structures to write to {path}. Check the contours.")
    if scan is not None:
        contours = resample_to_scan(contours, scan)
    elif contours.grid is None:
        raise ScanRequiredError(f"Writing {path} requires the scan of these contours, which they do not record.")
    else:
        contours = replace(contours.resample_to_grid(contours.grid), grid_is_scan=contours.grid_is_scan)
    if path.suffix == ".dcm":
        from igrt.io.dicom.contour_export import write_dicom_contours

        image, series = (scan.image, scan.series) if scan else (None, None)
        return contours.notes + write_dicom_contours(contours, path, overwrite, image, series)
    write_label_file(contours, path, overwrite)
    return contours.notes
