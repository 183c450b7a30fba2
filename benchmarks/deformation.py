"""Deformable registration beside elastix's B-spline, on real breathing motion.

Run: python benchmarks/deformation.py DATA
The first test registers the two real phases of POPI, and is scored by their images. The second has a known answer:
the exhale phase, warped by the demons field between the phases, with noise.
"""

import sys
from pathlib import Path

import itk
import numpy as np
import SimpleITK as sitk
from common import time_call

from igrt.contours.registration.deformable import estimate_deformation
from igrt.contours.registration.fields import compute_jacobian
from igrt.core.geometry import create_image_like, get_index_to_physical
from igrt.core.hounsfield import AIR_HU, BODY_THRESHOLD_HU
from igrt.io.volumes import read_volume


def register_with_igrt(fixed: sitk.Image, moving: sitk.Image) -> np.ndarray:
    displacement = estimate_deformation(fixed, moving, np.eye(4)).displacement
    return sitk.GetArrayFromImage(sitk.Resample(displacement, fixed))


def register_with_elastix(fixed: sitk.Image, moving: sitk.Image) -> np.ndarray:
    images = [itk.image_from_array(sitk.GetArrayFromImage(each).astype(np.float32)) for each in (fixed, moving)]
    for image in images:
        image.SetSpacing(fixed.GetSpacing())
    parameters = itk.ParameterObject.New()
    parameters.AddParameterMap(parameters.GetDefaultParameterMap("bspline"))
    parameters.SetParameter("WriteResultImage", "false")
    method = itk.ElastixRegistrationMethod.New(*images, parameter_object=parameters)
    method.Update()
    transform = method.ConvertToItkTransform(method.GetCombinationTransform())
    field = itk.transform_to_displacement_field_filter(transform, reference_image=images[0], use_reference_image=True)
    return itk.array_from_image(field).astype(float)


def warp_image(image: sitk.Image, field: np.ndarray) -> np.ndarray:
    transform = sitk.DisplacementFieldTransform(create_image_like(field.astype(float), image))
    return sitk.GetArrayFromImage(sitk.Resample(image, transform, sitk.sitkLinear, AIR_HU, sitk.sitkFloat32, True))


def estimate_demons_field(fixed: sitk.Image, moving: sitk.Image) -> np.ndarray:
    field = None
    for factor in (4, 2):
        pair = [sitk.BinShrink(sitk.Cast(each, sitk.sitkFloat32), [factor] * 3) for each in (fixed, moving)]
        demons = sitk.DiffeomorphicDemonsRegistrationFilter()
        demons.SetNumberOfIterations(40)
        demons.SetStandardDeviations(2)
        field = demons.Execute(
            *pair, *([sitk.Resample(field, pair[0], useNearestNeighborExtrapolator=True)] if field else [])
        )
    return sitk.GetArrayFromImage(sitk.Resample(field, fixed, useNearestNeighborExtrapolator=True))


def compare_methods(title: str, fixed: sitk.Image, moving: sitk.Image, truth: np.ndarray | None, methods: dict) -> None:
    fixed_hu = sitk.GetArrayFromImage(fixed)
    body = (
        np.stack(
            [
                sitk.GetArrayFromImage(sitk.BinaryFillhole(fixed[:, :, k] > BODY_THRESHOLD_HU))
                for k in range(len(fixed_hu))
            ]
        )
        > 0
    )
    body[:5] = body[-5:] = False
    print(title)
    for name, register in methods.items():
        field, seconds = time_call(register, fixed, moving)
        warped = warp_image(moving, field)
        lungs = [(hu < BODY_THRESHOLD_HU) & body for hu in (fixed_hu, warped)]
        jacobian = compute_jacobian(np.moveaxis(field, -1, 0), get_index_to_physical(fixed))[body]
        text = f"  {name:8} {seconds:5.1f} s, MAE {np.abs(warped - fixed_hu)[body].mean():.1f} HU"
        text += (
            f", lung Dice {2 * (lungs[0] & lungs[1]).sum() / np.sum(lungs):.4f}, minimum Jacobian {jacobian.min():.2f}"
        )
        if truth is not None:
            errors_mm = np.linalg.norm(field - truth, axis=-1)[body]
            text += f", error mean {errors_mm.mean():.2f} mm, 95th percentile {np.percentile(errors_mm, 95):.2f} mm"
        print(text, flush=True)


METHODS = {
    "none": lambda fixed, _: np.zeros((*fixed.GetSize()[::-1], 3)),
    "igrt": register_with_igrt,
    "elastix": register_with_elastix,
}

if __name__ == "__main__":
    inhale, exhale = (read_volume(Path(sys.argv[1]) / f"thorax/popi/{name}.nrrd") for name in ("inhale", "exhale"))
    exhale.CopyInformation(inhale)
    register_with_elastix(*(sitk.BinShrink(each, [4] * 3) for each in (inhale, exhale)))  # loads its libraries
    compare_methods("Real phases", inhale, exhale, None, METHODS)
    true_field = estimate_demons_field(inhale, exhale)
    warped_hu = warp_image(exhale, true_field) + np.random.default_rng(0).normal(0, 20, true_field.shape[:3])
    compare_methods("Known motion", create_image_like(warped_hu.astype(np.int16), inhale), exhale, true_field, METHODS)
