"""The segmenter's Dice on unseen patients, as kVCT and as simulated MVCT, and its false positives and speed.

Run: python benchmarks/segmentation.py DATA [MODEL]
"""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from common import compute_dice, crop_head, extend_scan, read_labelled_patients, run_igrt, time_call

from igrt.conversion.methods import choose_method
from igrt.conversion.streaming import convert
from igrt.core.organs import DEFAULT_STRUCTURES, SEGMENTED_STRUCTURES
from igrt.core.structures import Structure, StructureSet
from igrt.io.volumes import read_volume, write_volume
from igrt.segmentation.automatic import segment
from igrt.segmentation.inference import OrganSegmenter
from igrt.segmentation.network import STRUCTURES
from igrt.segmentation.refinement import extract_organ
from igrt.simulation.mvct import simulate_mvct
from igrt.simulation.phantoms import create_cylinder_phantom
from igrt.simulation.scanner import Scanner
from igrt.study.statistics import compute_effect
from igrt.training.datasets.labelled_scans import MAX_CORD_CC

SCANNER = Scanner(matrix=320, views=120)


def score_coarse_ct(directory: Path, segmenter: OrganSegmenter) -> None:
    dice, flagged = defaultdict(list), defaultdict(list)
    for image, contours in read_labelled_patients(directory):
        result = segment(image, segmenter=segmenter)
        found = {each.name: each for each in result.structures}
        if any(each.name not in found for each in contours.structures):  # the network's outputs that are not offered
            probabilities = segmenter.predict_organs(image)
            for name in STRUCTURES[len(SEGMENTED_STRUCTURES) :]:
                if organ := extract_organ(probabilities, name, image):
                    found[name] = Structure.from_mask(name, organ.probability > 0.5, organ.matrix)
        for truth in contours.structures:
            score = compute_dice(truth, found[truth.name], image) if truth.name in found else 0
            if truth.name == "SpinalCord" and truth.volume_cc <= MAX_CORD_CC:
                dice[f"SpinalCord, labels up to {MAX_CORD_CC} cm³"].append(score)
            dice["Parotids" if truth.name in DEFAULT_STRUCTURES else truth.name].append(score)
            if truth.name in DEFAULT_STRUCTURES:
                flagged[any(note.startswith((f"Check {truth.name}", "Check the")) for note in result.notes)].append(
                    score
                )
    print("| Structure | Contours | Mean Dice | Median | Lowest |")
    for name, values in dice.items():
        print(f"| {name} | {len(values)} | {np.mean(values):.3f} | {np.median(values):.3f} | {min(values):.2f} |")
    for is_flagged, values in flagged.items():
        label = "Flagged" if is_flagged else "Unflagged"
        print(f"{label} parotids: {len(values)}, mean {np.mean(values):.3f}, lowest {min(values):.2f}", flush=True)


def score_mvct(directory: Path, segmenter: OrganSegmenter) -> None:
    """Score each gland on the CT's voxels, inside the range of each scan."""
    converter, dice = choose_method(), defaultdict(list)
    for seed, (image, contours) in enumerate(read_labelled_patients(directory)):
        glands = StructureSet([each for each in contours.structures if each.name in DEFAULT_STRUCTURES], None)
        if len(glands.structures) < 2:
            continue
        planning, centre = crop_head(image, glands)
        mvct = simulate_mvct(planning, SCANNER, seed, centre.tolist(), 36).mvct
        converted = convert(mvct, converter, True, planning=planning, transform=sitk.Transform())
        on_ct = segment(image, DEFAULT_STRUCTURES, segmenter).structures
        short = mvct[:, :, 8:28]
        scans = {"Raw MVCT": mvct, "Converted MVCT": converted, "Raw MVCT, 20 slices": short}
        for name, scan in scans.items():
            first, last = (
                planning.TransformPhysicalPointToContinuousIndex(scan.TransformIndexToPhysicalPoint((0, 0, index)))[2]
                for index in (0, scan.GetDepth() - 1)
            )
            grid = planning[:, :, max(int(np.ceil(first)), 0) : int(last) + 1]
            found = segment(scan, DEFAULT_STRUCTURES, segmenter).structures
            dice[name].append(
                [
                    [compute_dice(truth, each, grid) for each in pair]
                    for truth, *pair in zip(glands.structures, found, on_ct, strict=True)
                ]
            )
    print("| Scan | Mean parotid Dice | Of the kVCT's contours in the same range |")
    for name, values in dice.items():
        print("| {} | {:.3f} | {:.3f} |".format(name, *np.mean(values, (0, 1))))
    differences = np.subtract(dice["Converted MVCT"], dice["Raw MVCT"])[..., 0].mean(1)
    effect = compute_effect(differences, None)
    print(
        f"Converted minus raw, {len(differences)} patients:",
        "{mean_difference:+.3f} ({low:+.3f} to {high:+.3f}), p = {p:.2g}".format(**effect),
        flush=True,
    )


def count_false_glands(data_directory: Path, segmenter: OrganSegmenter) -> None:
    paths = [
        data_directory / "kvct/test/pelvis_flt_001.nrrd",
        *data_directory.glob("thorax/test/*.nrrd"),
        *data_directory.glob("thorax/popi/*.nrrd"),
    ]
    scans = {path.stem: read_volume(path) for path in paths}
    scans |= {
        f"Cylinder of {mm} mm": simulate_mvct(create_cylinder_phantom(mm, 0, 90), SCANNER).mvct for mm in (150, 220)
    }
    for name, scan in scans.items():
        volumes = {each.name: round(each.volume_cc) for each in segment(scan, segmenter=segmenter).structures}
        print(f"{name}: cm³ {volumes}")


def time_segmentation(data_directory: Path, segmenter: OrganSegmenter) -> None:
    mvct = simulate_mvct(read_volume(data_directory / "kvct/test/head_neck_flt_001.nrrd")).mvct
    with tempfile.TemporaryDirectory() as directory:
        for slice_count in (60, 600):
            image = extend_scan(mvct, slice_count)
            warm_s = min(time_call(segment, image, (), segmenter)[1] for _ in range(2 if slice_count == 60 else 1))
            write_volume(image, f"{directory}/{slice_count}.nrrd")
            seconds, megabytes = run_igrt(
                "segment", f"{directory}/{slice_count}.nrrd", f"{directory}/{slice_count}.seg.nrrd"
            )
            print(
                f"{slice_count} slices: {warm_s:.1f} s warm; the command takes {seconds:.1f} s and {megabytes:.0f} MB"
            )


if __name__ == "__main__":
    data_path, model = Path(sys.argv[1]), OrganSegmenter(sys.argv[2] if len(sys.argv) > 2 else None)
    score_coarse_ct(data_path / "organs/test", model)
    score_mvct(data_path / "organs/test", model)
    count_false_glands(data_path, model)
    time_segmentation(data_path, model)
