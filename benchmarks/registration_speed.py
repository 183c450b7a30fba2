"""The time of the whole `igrt register` command, against itk-elastix on images that are already loaded.

Run: python benchmarks/registration_speed.py DATA
"""

import sys
import tempfile
from pathlib import Path

import itk
import numpy as np
import SimpleITK as sitk
from common import run_igrt, time_call
from registration_accuracy import compute_target_error, read_patients, simulate_case

from igrt.core.geometry import create_centred_grid, get_centre
from igrt.core.hounsfield import AIR_HU
from igrt.core.transforms import get_transform_matrix
from igrt.io.transforms import read_transform
from igrt.io.volumes import write_volume


def create_elastix_method(directory: Path, transform_type: str):
    """Return elastix with its default parameters, initialised at the image centres, and without a result image."""
    fixed, moving = (itk.imread(directory / name, itk.F) for name in ("mvct.nrrd", "plan.nrrd"))
    parameters = itk.ParameterObject.New()
    parameters.AddParameterMap(parameters.GetDefaultParameterMap(transform_type))
    parameters.SetParameter("AutomaticTransformInitialization", "true")
    parameters.SetParameter("WriteResultImage", "false")
    return itk.ElastixRegistrationMethod.New(fixed, moving, parameter_object=parameters)


def register_with_elastix(directory: Path) -> tuple[np.ndarray, float]:
    method = create_elastix_method(directory, "rigid")
    try:
        seconds = time_call(method.Update)[1]
    except RuntimeError:  # the images no longer overlap
        return np.full((4, 4), np.nan), np.nan
    result = method.GetTransformParameterObject().GetParameterMap(0)
    values, centre = (
        [float(value) for value in result[key]] for key in ("TransformParameters", "CenterOfRotationPoint")
    )
    return get_transform_matrix(sitk.Euler3DTransform(centre, *values[:3], values[3:])), seconds


if __name__ == "__main__":
    patients = read_patients(Path(sys.argv[1]), use_training_set=False)
    for seed, (name, image) in enumerate([*patients[:5], ("512 x 512 x 200", patients[2][1])]):
        mvct, planning, true_matrix = simulate_case(image, seed)
        if seed == 5:
            full_size_grid = create_centred_grid((512, 512, 200), (1, 1, 2), get_centre(planning))
            planning = sitk.Resample(planning, full_size_grid, defaultPixelValue=AIR_HU)
        with tempfile.TemporaryDirectory() as temporary_directory:
            directory = Path(temporary_directory)
            mvct_path, planning_path, transform_path = (
                directory / each for each in ("mvct.nrrd", "plan.nrrd", "out.tfm")
            )
            write_volume(mvct, mvct_path)
            write_volume(planning, planning_path)
            command = ("register", mvct_path, planning_path, transform_path, "--overwrite")
            igrt_s = np.median([run_igrt(*command)[0] for _ in range(3)])
            igrt_error = compute_target_error(
                image, mvct, get_transform_matrix(read_transform(transform_path)), true_matrix
            )
            matrix, elastix_s = register_with_elastix(directory)
        elastix_error = compute_target_error(image, mvct, matrix, true_matrix)
        print(
            f"{name}: igrt {igrt_s:.2f} s, {igrt_error:.2f} mm; "
            f"elastix {elastix_s:.2f} s, {elastix_error:.2f} mm; ratio {elastix_s / igrt_s:.1f}",
            flush=True,
        )
