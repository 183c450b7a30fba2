"""RTK as an independent projector and FDK. It reads the geometry file from ``write_trajectory``."""

import tempfile
import time
from pathlib import Path

import itk
import numpy as np
import SimpleITK as sitk
from itk import RTK

from igrt.core.hounsfield import AIR_HU, WATER_PER_MM
from igrt.io.trajectory import write_trajectory

IMAGE = itk.Image[itk.F, 3]


def create_geometry(trajectory):
    with tempfile.TemporaryDirectory() as directory:
        write_trajectory(trajectory, Path(directory) / "geometry.xml")
        return RTK.read_geometry(f"{directory}/geometry.xml")


def to_rtk_volume(volume):
    reoriented = sitk.DICOMOrient(sitk.Cast(volume, sitk.sitkFloat32), "LSA")  # RTK's x, y and z
    image = itk.image_from_array(sitk.GetArrayFromImage(reoriented))
    image.SetSpacing(reoriented.GetSpacing())
    image.SetOrigin(np.array(reoriented.GetOrigin())[[0, 2, 1]] * (1, 1, -1))
    return image


def to_rtk_stack(views, detector):
    stack = itk.image_from_array(np.ascontiguousarray(views, np.float32))
    stack.SetSpacing((*detector.pixel_mm, 1))
    stack.SetOrigin((*detector.origin_mm, 0))
    return stack


def to_hu(image):
    """Return an RTK attenuation image as an array ``[..., slice, y, x]`` in HU."""
    return itk.array_from_image(image).swapaxes(-3, -2)[..., ::-1, :] * (1000 / WATER_PER_MM) + AIR_HU


def run_filter(image_filter):
    """Return the output, and the elapsed time in seconds."""
    start = time.perf_counter()
    image_filter.Update()
    return image_filter.GetOutput(), time.perf_counter() - start


def project_volume(volume, detector, trajectory):
    """Return the projections, and the elapsed time in seconds."""
    joseph = RTK.JosephForwardProjectionImageFilter[IMAGE, IMAGE].New(Geometry=create_geometry(trajectory))
    joseph.SetInput(0, to_rtk_stack(np.zeros((len(trajectory), *detector.size[::-1])), detector))
    joseph.SetInput(1, to_rtk_volume(volume))
    views, seconds = run_filter(joseph)
    return itk.array_from_image(views), seconds


def mask_collimation(views, detector, trajectory):
    """Return ``views`` with zeros behind the jaws, as from ``rtkmaskcollimation``."""
    mask = RTK.MaskCollimationImageFilter[IMAGE, IMAGE].New(Geometry=create_geometry(trajectory))
    mask.SetInput(to_rtk_stack(np.array(views), detector))
    return itk.array_from_image(run_filter(mask)[0])


def reconstruct_fdk(views, detector, trajectory, grid):
    """Return the result of the ``rtkfdk`` pipeline in HU, and the elapsed time in seconds."""
    geometry = create_geometry(trajectory)
    half_fan = RTK.DisplacedDetectorImageFilter[IMAGE, IMAGE].New(to_rtk_stack(views, detector), Geometry=geometry)
    short_scan = RTK.ParkerShortScanImageFilter[IMAGE, IMAGE].New(half_fan.GetOutput(), Geometry=geometry)
    feldkamp = RTK.FDKConeBeamReconstructionFilter[IMAGE, IMAGE, itk.F].New(Geometry=geometry)
    feldkamp.SetInput(0, to_rtk_volume(grid))
    feldkamp.SetInput(1, short_scan.GetOutput())
    volume, seconds = run_filter(feldkamp)
    return to_hu(volume), seconds


def reconstruct_rooster(views, detector, trajectory, average, phase, phase_count, iteration_count):
    """Return the phases in HU from 4D ROOSTER with the settings of RTK's example.

    The initial estimate is ``average``, in attenuation per mm.
    """
    volume = to_rtk_volume(average)
    initial = itk.image_from_array(np.stack([itk.array_from_image(volume)] * phase_count))
    initial.SetSpacing((*volume.GetSpacing(), 1))
    initial.SetOrigin((*volume.GetOrigin(), 0))
    offsets = phase * phase_count - np.arange(phase_count)[:, None]
    weights = (1 - np.abs((offsets + phase_count / 2) % phase_count - phase_count / 2)).clip(0)
    table = itk.Array2D[itk.F](*weights.shape)
    for (row, column), weight in np.ndenumerate(weights):
        table.SetElement(row, column, float(weight))
    rooster = RTK.FourDROOSTERConeBeamReconstructionFilter[type(initial), IMAGE].New(
        Geometry=create_geometry(trajectory),
        InputVolumeSeries=initial,
        InputProjectionStack=to_rtk_stack(views, detector),
        MainLoop_iterations=iteration_count,
        CG_iterations=4,
        TV_iterations=10,
        GammaTVSpace=1e-4,
        GammaTVTime=1e-4,
        PerformPositivity=True,
        PerformTVSpatialDenoising=True,
        PerformTVTemporalDenoising=True,
        PerformMotionMask=False,
    )
    rooster.SetWeights(table)
    rooster.SetSignal(phase.tolist())
    return list(to_hu(run_filter(rooster)[0]))
