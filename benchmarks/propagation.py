"""Propagated contours against the truth, with glands shrunk by 20% and moved 3 to 5 mm medially.

Run: python benchmarks/propagation.py DATA [--train]
--train selects only the patients on which the method was tuned.
"""

import sys
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from common import read_openkbp_patients, time_call
from scipy import ndimage

from igrt.contours.comparison import compare
from igrt.contours.propagation import propagate
from igrt.contours.registration import register
from igrt.conversion.methods import choose_method
from igrt.conversion.streaming import Converter, convert
from igrt.core.geometry import get_grid, get_index_to_physical
from igrt.core.organs import DEFAULT_STRUCTURES
from igrt.core.structures import Structure, StructureSet
from igrt.io.volumes import read_volume
from igrt.simulation.head import create_head_phantom
from igrt.simulation.phantoms import get_coordinates
from igrt.simulation.treatment import simulate_treatment_day

# The LPS point between the parotids, and their distance from it.
HEADS = {
    "train/head_neck_vh_female": ((248, 234, 1573), 58),
    "train/head_neck_vh_male": ((256, 243, 1085), 62),
    "test/head_neck_flt_001": ((-6, -33, -175), 52),
}


def read_patient(data_directory: Path, name: str) -> tuple[str, sitk.Image, StructureSet]:
    """Return a patient whose contours are soft-tissue ellipsoids at the positions of the parotids."""
    image = sitk.DICOMOrient(read_volume(data_directory / "kvct" / f"{name}.nrrd"), "LPS")
    midpoint, offset_mm = HEADS[name]
    x, y, z = (coordinates - centre for coordinates, centre in zip(get_coordinates(image), midpoint, strict=True))
    soft_tissue = ndimage.minimum_filter(np.abs(sitk.GetArrayFromImage(image)) < 250, (1, 3, 3))
    masks = [soft_tissue & (((x - side * offset_mm) / 15) ** 2 + (y / 19) ** 2 + (z / 27) ** 2 < 1) for side in (1, -1)]
    glands = [
        Structure.from_mask(organ, mask, get_index_to_physical(image))
        for organ, mask in zip(DEFAULT_STRUCTURES, masks, strict=True)
    ]
    return name, image, StructureSet(glands, get_grid(image))


def measure_propagation(planning: sitk.Image, glands: StructureSet, seed: int, method: Converter) -> list[float]:
    rng = np.random.default_rng(seed)
    shift_mm = tuple(rng.uniform(-8, 8, 3))
    rotation_degrees = tuple(rng.uniform(-3, 3, 3))
    day = simulate_treatment_day(planning, glands, 0.2, rng.uniform(3, 5), shift_mm, rotation_degrees, seed=seed)

    def propagate_to_image(image: sitk.Image, rigid: bool = False) -> StructureSet:
        return propagate(image, planning, glands, register(image, planning).trusted(), rigid)

    converted = convert(day.mvct, method)
    deformed, seconds = time_call(propagate_to_image, converted)
    results = (propagate_to_image(converted, rigid=True), propagate_to_image(day.mvct), deformed)
    rigid, raw, dice = (
        np.array([score.dice for score in compare(day.true_contours, result).scores]) for result in results
    )
    return [rigid.mean(), raw.mean(), dice.mean(), dice.min(), ((dice - rigid) / (1 - rigid)).min(), seconds]


if __name__ == "__main__":
    data_directory = Path(sys.argv[1])
    training_only = "--train" in sys.argv
    patients = [("synthetic", *create_head_phantom(7))]
    patients += [read_patient(data_directory, name) for name in HEADS if "train" in name or not training_only]
    if not training_only:
        patients += read_openkbp_patients(data_directory)
    print("| Patient | Rigid | Deformed, raw | Deformed, converted | Worse gland | Rigid error removed | Seconds |")
    for seed, (name, planning, glands) in enumerate(patients):
        values = measure_propagation(planning, glands, seed, choose_method())
        print(f"| {name} | " + " | ".join(f"{value:.3f}" for value in values) + " |", flush=True)
