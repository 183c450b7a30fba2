"""A study of the paper's size with simulated observers: time, memory and false positive rate.

Run: python benchmarks/study.py [--null SEEDS]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from common import run_igrt

from igrt.io.volumes import write_volume
from igrt.models.file import BUNDLED_GENERATOR
from igrt.simulation.treatment import simulate_demo_patient
from igrt.study.folder import PLANNING, Study
from igrt.study.scoring import score_study
from igrt.study.statistics import analyse
from support.observers import create_small_patient, create_test_study, submit_simulated_readings

OBSERVERS = [f"Simulated {number}" for number in range(1, 8)]
SD_MM = {"MVCT": 2.4, "data-16": 2.4, "data-256": 1.8, "data-full": 1.8, PLANNING: 1.5}


def measure_cost(directory: Path) -> None:
    patient = simulate_demo_patient()
    write_volume(patient.mvct, directory / "mvct.nrrd")
    write_volume(patient.planning, directory / "plan.nrrd")
    (directory / "cases.csv").write_text("mvct,planning\n" + "mvct.nrrd,plan.nrrd\n" * 4)
    conditions = ["mvct", *(f"{name}={BUNDLED_GENERATOR}" for name in list(SD_MM)[1:-1]), "planning"]
    options = [f"--observer={name}" for name in OBSERVERS] + [f"--condition={name}" for name in conditions]
    print(
        "Creating 4 cases: {:.1f} s, {:.0f} MB".format(
            *run_igrt("study", "create", directory / "cases.csv", directory / "4", *options)
        )
    )
    large_study = create_test_study(
        directory / "40", {f"Case {index}": patient.mvct for index in range(40)}, list(SD_MM), OBSERVERS
    )
    for study in (Study.open(directory / "4"), large_study):
        submit_simulated_readings(study, patient.true_contours.structures, SD_MM)
        seconds, megabytes = run_igrt("study", "report", study.directory, directory / f"report-{study.directory.name}")
        print(f"The report of {study.directory.name} cases: {seconds:.1f} s, {megabytes:.0f} MB", flush=True)


def measure_false_positives(seed_count: int) -> None:
    image, glands = create_small_patient()
    outcomes = []
    for seed in range(seed_count):
        with tempfile.TemporaryDirectory() as directory:
            study = create_test_study(Path(directory) / "s", dict.fromkeys("ABCD", image), list(SD_MM), OBSERVERS)
            submit_simulated_readings(study, glands, dict.fromkeys(SD_MM, 2), seed)
            tests = analyse(score_study(study).create_dice_table(), "MVCT")
        miss_rate = np.mean([not effect["low"] < 0 < effect["high"] for effect in tests["effects"].values()])
        outcomes.append(
            [
                tests["friedman"]["p"] < 0.05,
                any(effect["significant"] for effect in tests["effects"].values()),
                miss_rate,
            ]
        )
    print(
        "Friedman: {:.1%}; any significant effect: {:.1%}; intervals without 0: {:.1%}".format(
            *np.mean(outcomes, axis=0)
        )
    )


if __name__ == "__main__":
    if "--null" in sys.argv:
        measure_false_positives(int(sys.argv[-1]))
    else:
        with tempfile.TemporaryDirectory() as temporary_directory:
            measure_cost(Path(temporary_directory))
