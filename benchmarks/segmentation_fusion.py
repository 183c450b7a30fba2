"""Parotid Dice after simulated change, for propagation, the network, and their combination.

Run: python benchmarks/segmentation_fusion.py ORGAN_DIRECTORY [PATIENT_COUNT [MODEL]]
"""

import sys
from collections import defaultdict
from itertools import islice
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from common import compute_dice, crop_head, read_labelled_patients
from simulated_change import simulate_change

from igrt.contours.pairing import select_structures
from igrt.contours.propagation import warp_contours
from igrt.conversion.methods import choose_method
from igrt.core.organs import DEFAULT_STRUCTURES
from igrt.core.transforms import get_transform_matrix
from igrt.pipelines.fraction import FractionOptions, process_fraction
from igrt.segmentation.automatic import segment
from igrt.segmentation.fusion import combine_contours
from igrt.segmentation.inference import OrganSegmenter
from igrt.simulation.mvct import simulate_mvct
from igrt.simulation.scanner import Scanner
from igrt.simulation.treatment import simulate_treatment_day

SCANNER = Scanner(pixel_mm=1.15, matrix=224, views=120)

if __name__ == "__main__":
    segmenter, converter = OrganSegmenter(sys.argv[3] if len(sys.argv) > 3 else None), choose_method()
    scores, flags = defaultdict(list), defaultdict(list)
    patients = (
        each
        for each in read_labelled_patients(Path(sys.argv[1]))
        if {*DEFAULT_STRUCTURES} <= {structure.name for structure in each[1].structures}
    )
    for seed, (image, contours) in enumerate(islice(patients, int(sys.argv[2]) if len(sys.argv) > 2 else None)):
        glands = select_structures(contours, DEFAULT_STRUCTURES)
        planning, centre = crop_head(image, glands)
        changed, changed_glands = simulate_change(planning, glands, np.random.default_rng(seed))
        day = simulate_treatment_day(planning, glands, slices=28, scanner=SCANNER, seed=seed)
        cases = {
            "Atrophy and bending": (
                simulate_mvct(changed, SCANNER, seed, centre.tolist(), 28).mvct,
                changed_glands,
                sitk.Transform(),
            ),
            "Smooth shrinkage": (day.mvct, day.true_contours.structures, day.transform),
        }
        planned = segment(planning, DEFAULT_STRUCTURES, segmenter)
        for change, (mvct, truths, transform) in cases.items():
            result = process_fraction(
                mvct, planning, glands, FractionOptions(converter=converter, transform=transform, force=True)
            )
            expected = warp_contours(planned, result.image, get_transform_matrix(result.transform), result.deformation)
            observed = segment(result.image, DEFAULT_STRUCTURES, segmenter)
            for truth, *structures in zip(
                truths, result.contours.structures, expected.structures, observed.structures, strict=True
            ):
                candidates = {"Propagated": structures[0], "Network": structures[2]}
                candidates["Mean of the two"] = combine_contours(
                    structures[0], *structures[::2], result.image, 0.5
                ).structure
                for weight in (0.25, 0.5, 1):
                    combination = combine_contours(*structures, result.image, weight)
                    candidates[f"Combined, weight {weight}"] = combination.structure
                truth = truth.resample_to_grid(mvct)
                for method, candidate in candidates.items():
                    volume_error = 100 * abs(candidate.volume_cc / truth.volume_cc - 1)
                    scores[change, method].append((compute_dice(truth, candidate, mvct), volume_error))
                flags[change].append(bool(combination.warning))
    print("| Change | Method | Mean Dice | Lowest | Mean absolute volume error |")
    for (change, method), values in scores.items():
        dice, volume_error = np.transpose(values)
        print(f"| {change} | {method} | {dice.mean():.3f} | {dice.min():.2f} | {volume_error.mean():.0f}% |")
    for change, values in flags.items():
        print(f"{change}: {sum(values)} of {len(values)} glands flagged")
