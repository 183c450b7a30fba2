"""A deformation as an ITK composite transform in HDF5, a vector field, or a DICOM deformable registration."""

from collections.abc import Sequence
from pathlib import Path

import SimpleITK as sitk

from igrt.core.deformation import Deformation
from igrt.core.transforms import get_transform_matrix
from igrt.errors import IgrtError, raise_if_out_of_memory
from igrt.io.files import check_output, stage_file
from igrt.io.image_files import IMAGE_SUFFIXES, write_image_file
from igrt.io.volumes import Scan


def check_deformation_output(path: Path, overwrite: bool) -> None:
    if not path.name.endswith((".h5", ".dcm", *IMAGE_SUFFIXES)):
        raise IgrtError(
            "The file name of a deformation must end in .h5 (ITK transform), .dcm (DICOM), "
            f"or one of {', '.join(IMAGE_SUFFIXES)} (vector field), got {path}."
        )
    check_output(path, overwrite)


def write_deformation(
    deformation: Deformation, path: Path, overwrite: bool = False, scans: Sequence[Scan] = ()
) -> None:
    """``scans`` are the MVCT and the planning CT. DICOM requires them, read from DICOM."""
    check_deformation_output(path, overwrite)
    if path.suffix == ".dcm":
        from igrt.io.dicom.deformable_reg import write_deformable_reg
        from igrt.io.dicom.writing import require_series

        sources = [scan.series for scan in scans] or [None, None]
        fixed, moving = (require_series(series, "A DICOM registration", "each scan") for series in sources)
        write_deformable_reg(deformation, path, overwrite, fixed, moving)
        return
    if path.suffix != ".h5":
        write_image_file(deformation.to_vector_field(), path, overwrite)
        return
    with stage_file(path, overwrite) as staging_path:
        try:
            sitk.WriteTransform(deformation.to_transform(), str(staging_path))
            read_deformation(staging_path)  # on a full disk, ITK can leave a truncated file without an error
        except (RuntimeError, IgrtError) as error:
            raise OSError("the write failed") from error


def read_deformation(path: Path) -> Deformation:
    try:
        composite = sitk.CompositeTransform(sitk.ReadTransform(str(path)))
        rigid, field = (composite.GetNthTransform(index) for index in range(composite.GetNumberOfTransforms()))
        displacement = sitk.Image(sitk.DisplacementFieldTransform(field).GetDisplacementField())
        return Deformation(get_transform_matrix(rigid), displacement)
    except (RuntimeError, ValueError) as error:
        raise_if_out_of_memory(error)
        raise IgrtError(f"{path} is not a rigid transform with a displacement field. Register again.") from error
