"""Rigid registration of 50 short, noisy scans with a different origin and couch, and of a real CBCT.

Run: python benchmarks/registration_accuracy.py DATA [--train]
--train selects the patients on which the method was tuned.
"""

import sys
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from common import add_couch, read_openkbp_patients, time_call

from igrt.contours.registration import register
from igrt.core.geometry import get_bounds, get_centre, get_index_to_physical, transform_points
from igrt.core.hounsfield import BODY_THRESHOLD_HU
from igrt.core.transforms import get_transform_matrix
from igrt.io.volumes import read_volume
from igrt.simulation.head import create_head_phantom
from igrt.simulation.mvct import simulate_mvct
from igrt.simulation.scanner import Scanner

CASE_COUNT = 50


def read_patients(data_directory: Path, use_training_set: bool) -> list[tuple[str, sitk.Image]]:
    if use_training_set:
        paths = [path for path in sorted((data_directory / "kvct/train").iterdir()) if "soft_tissue" not in path.name]
        return [(path.stem, read_volume(path)) for path in paths] + [("synthetic", create_head_phantom(3)[0])]
    return [(path.stem, read_volume(path)) for path in sorted((data_directory / "kvct/test").iterdir())] + [
        (name, image) for name, image, _ in read_openkbp_patients(data_directory)
    ]


def sample_body_points(image: sitk.Image) -> np.ndarray:
    return transform_points(
        get_index_to_physical(image), np.argwhere(sitk.GetArrayViewFromImage(image) > BODY_THRESHOLD_HU)[::50, ::-1]
    )


def simulate_case(image: sitk.Image, seed: int) -> tuple[sitk.Image, sitk.Image, np.ndarray]:
    """Return an MVCT, a planning CT, and the true matrix from MVCT points to planning CT points."""
    rng = np.random.default_rng(seed)
    body = sample_body_points(image)
    low, high = np.percentile(body[:, 2], (3, 97))
    slice_mm = rng.choice([2.0, 3.0, 4.0])
    slice_count = int(np.clip(rng.integers(12, 41), 12, max(12, (high - low - 20) // slice_mm)))
    max_offset_mm = max(high - low - slice_count * slice_mm - 20, 0) / 2
    target = np.r_[
        body[:, :2].mean(0) + rng.uniform(-15, 15, 2), (low + high) / 2 + rng.uniform(-max_offset_mm, max_offset_mm)
    ]
    offset = rng.uniform(100, 500, 3) * rng.choice([-1, 1], 3)
    centre = (target - offset).tolist()
    setup_transform = sitk.Euler3DTransform(centre, *np.radians(rng.uniform(-5, 5, 3)), offset.tolist())
    scanner = Scanner(slice_mm=slice_mm, noise_hu=rng.uniform(30, 60), offset_hu=rng.uniform(-30, 30))
    mvct = simulate_mvct(add_couch(image, rng), scanner, seed, centre, slice_count, setup_transform).mvct
    return mvct, add_couch(image, rng), get_transform_matrix(setup_transform)


def compute_target_error(patient: sitk.Image, mvct: sitk.Image, matrix: np.ndarray, true_matrix: np.ndarray) -> float:
    """Return the mean target registration error in mm, over the patient's voxels within the MVCT."""
    points = transform_points(np.linalg.inv(true_matrix), sample_body_points(patient))
    low, high = get_bounds(mvct)
    points = points[((points > low) & (points < high)).all(1)]
    return float(
        np.linalg.norm(transform_points(matrix, points) - transform_points(true_matrix, points), axis=1).mean()
    )


def measure_simulated_cases(patients: list[tuple[str, sitk.Image]]) -> None:
    errors = []
    rejected_count = 0
    detected_count = 0
    for seed in range(100, 100 + CASE_COUNT):
        name, image = patients[seed % len(patients)]
        _, other_image = patients[(seed + 1) % len(patients)]
        mvct, planning, true_matrix = simulate_case(image, seed)
        result, seconds = time_call(register, mvct, planning)
        errors.append(compute_target_error(image, mvct, get_transform_matrix(result.transform), true_matrix))
        mismatch = register(mvct, other_image)
        rejected_count += bool(result.failure_reason)
        detected_count += bool(mismatch.failure_reason)
        print(
            f"{seed:2} {name:24} {mvct.GetDepth()} slices: {errors[-1]:.2f} mm, {seconds:.2f} s, "
            f"correlation {result.correlation:.2f} (another patient: {mismatch.correlation:.2f}) "
            f"{result.failure_reason}",
            flush=True,
        )
    print(f"Target error: median {np.median(errors):.2f} mm, maximum {max(errors):.2f} mm")
    print(f"Reported as poor: {rejected_count} of {CASE_COUNT}")
    print(f"Over 0.3 mm: {sum(error > 0.3 for error in errors)} of {CASE_COUNT}")
    print(f"Against another patient's CT, {detected_count} of {CASE_COUNT} reported as poor")


def measure_real_cbct(directory: Path) -> None:
    cbct = read_volume(directory / "cbct")
    planning = read_volume(directory / "planning_ct")
    baseline = register(cbct, planning)
    origin = np.array(cbct.GetOrigin())
    shift = baseline.transform.TransformPoint(get_centre(cbct).tolist()) - get_centre(cbct)
    print(f"CBCT: shift {shift.round(1)} mm, correlation {baseline.correlation:.2f} {baseline.failure_reason}")
    differences_mm = []
    for seed in range(10):
        offset = np.eye(4)
        offset[:3, 3] = np.random.default_rng(seed).uniform(-500, 500, 3)
        shifted = sitk.Image(cbct)
        shifted.SetOrigin((origin + offset[:3, 3]).tolist())
        matrix = get_transform_matrix(register(shifted, planning).trusted()) @ offset
        differences_mm.append(compute_target_error(planning, cbct, matrix, get_transform_matrix(baseline.transform)))
    print(f"With 10 initial offsets of up to 500 mm, the result changes by at most {max(differences_mm):.2f} mm")


if __name__ == "__main__":
    data_directory = Path(sys.argv[1])
    measure_simulated_cases(read_patients(data_directory, "--train" in sys.argv))
    measure_real_cbct(data_directory / "dicom/varian_cbct_and_planning_ct")
