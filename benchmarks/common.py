"""Test patients and timing functions for the benchmarks. Importing this module makes ``support`` importable."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from igrt.contours.registration.sampling import crop_image
from igrt.core.geometry import create_image_like, get_index_to_physical, set_geometry
from igrt.core.header import get_header, set_header
from igrt.core.hounsfield import AIR_HU, MIN_HU
from igrt.core.organs import DEFAULT_STRUCTURES
from igrt.core.structures import Structure, StructureSet
from igrt.io.contour_files import read_contours
from igrt.io.volumes import read_volume
from igrt.segmentation.network import STRUCTURES
from igrt.simulation.phantoms import get_coordinates

sys.path.append(str(Path(__file__).resolve().parents[1] / "Testing"))


def read_openkbp_patients(data_directory: Path) -> Iterator[tuple[str, sitk.Image, StructureSet]]:
    """Yield each patient's name, CT and clinical parotid contours."""
    for path in sorted((data_directory / "parotid/openkbp").glob("*_ct.nrrd")):
        name = path.name.removesuffix("_ct.nrrd")
        labels = read_contours(path.with_name(f"{name}_labels.nrrd"), names=dict(enumerate(DEFAULT_STRUCTURES, 1)))
        yield name, read_volume(path), StructureSet(labels.structures[:2], labels.grid)


def read_labelled_patients(directory: Path) -> Iterator[tuple[sitk.Image, StructureSet]]:
    """Yield each CT of an OpenKBP directory, with the structures that were drawn."""
    for path in sorted(directory.glob("*_ct.nrrd")):
        labels = read_contours(
            path.with_name(path.name.replace("_ct.", "_labels.")), names=dict(enumerate(STRUCTURES, 1))
        )
        yield read_volume(path), StructureSet([each for each in labels.structures if each.voxels.size], labels.grid)


def crop_head(image: sitk.Image, glands: StructureSet) -> tuple[sitk.Image, np.ndarray]:
    """Return the part of ``image`` around the glands, and their midpoint."""
    centre = np.mean([gland.centroid for gland in glands.structures], axis=0)
    return crop_image(image, centre + np.array([[-105, -120, -70], [105, 110, 70]]), 0), centre


def compute_dice(first: Structure, second: Structure, grid: sitk.Image) -> float:
    first_mask, second_mask = first.create_mask(grid), second.create_mask(grid)
    return float(2 * (first_mask & second_mask).sum() / (first_mask.sum() + second_mask.sum()))


def add_couch(image: sitk.Image, rng: np.random.Generator) -> sitk.Image:
    """Return ``image`` with a random hollow couch posterior to the patient."""
    image = sitk.DICOMOrient(image, "LPS")
    margin = [round(mm / spacing) for mm, spacing in zip((50, 70, 0), image.GetSpacing(), strict=True)]
    image = sitk.ConstantPad(image, [margin[0], 0, 0], margin, AIR_HU)
    voxels = sitk.GetArrayFromImage(image)
    x, y, _ = get_coordinates(image)
    posterior_mm = y.ravel()[np.flatnonzero((voxels > -300).any((0, 2)))[-1]]
    half_thickness_mm = rng.uniform(10, 25)
    shell_mm = max(rng.uniform(2, 5), image.GetSpacing()[1])
    gap_mm = rng.uniform(2, 15)
    curvature = rng.uniform(0, 5e-4)
    offset_mm = y - posterior_mm - gap_mm - half_thickness_mm + (x - x.mean()) ** 2 * curvature
    depth_mm = half_thickness_mm - np.abs(offset_mm)
    couch = np.where(depth_mm > shell_mm, -880, np.where(depth_mm > 0, rng.uniform(0, 900), MIN_HU))
    return create_image_like(np.maximum(voxels, couch).astype(np.int16), image)


def extend_scan(mvct: sitk.Image, slice_count: int) -> sitk.Image:
    """Return ``mvct`` with ``slice_count`` slices, padded by reflection."""
    voxels = sitk.GetArrayViewFromImage(mvct)
    voxels = voxels[np.pad(np.arange(len(voxels)), (0, slice_count), mode="reflect")[:slice_count]]
    return set_header(set_geometry(sitk.GetImageFromArray(voxels), get_index_to_physical(mvct)), get_header(mvct))


def time_call[**Parameters, Result](
    function: Callable[Parameters, Result], *arguments: Parameters.args, **keywords: Parameters.kwargs
) -> tuple[Result, float]:
    """Return the result of ``function`` and its duration in seconds."""
    start = time.perf_counter()
    return function(*arguments, **keywords), time.perf_counter() - start


def run_igrt(*arguments: object) -> tuple[float, float]:
    """Return the seconds and peak megabytes of one command, including the start of its process."""
    # The child reports its own peak, because its rusage would include this process's memory.
    report = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"
    command = [sys.executable, "-c", f"{report}; from igrt.cli.main import main; main()", *map(str, arguments)]
    process, seconds = time_call(lambda: subprocess.run(command, capture_output=True, text=True))
    if process.returncode:
        raise RuntimeError(process.stderr)
    return seconds, int(process.stdout.split("VmHWM:")[1].split()[0]) / 1000
