"""Accumulated parotid dose in simulated courses of real patients, against the known truth.

Run: python benchmarks/accumulation.py DATA
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from common import read_labelled_patients

from igrt.core.structures import StructureSet
from igrt.dose.dvh import compute_dvh
from igrt.io.contour_files import write_contours
from igrt.io.doses import read_dose
from igrt.io.volumes import write_volume
from igrt.pipelines.course import CourseOptions, process_course
from igrt.simulation.treatment import simulate_treatment_day
from support.dicom import TOMO, write_ct

SHRINKAGES = (0.05, 0.15, 0.25)

if __name__ == "__main__":
    directory = Path(sys.argv[1]) / "organs/test"
    errors_gy, changes_gy = [], []
    for path, (planning, contours) in zip(
        sorted(directory.glob("*_ct.nrrd")), read_labelled_patients(directory), strict=True
    ):
        dose_path = path.with_name(path.name.replace("_ct.", "_dose."))
        glands = StructureSet([each for each in contours.structures if each.name.startswith("Parotid")], contours.grid)
        if not dose_path.exists() or len(glands.structures) < 2:
            continue
        dose, true_gy = read_dose(dose_path), []
        with tempfile.TemporaryDirectory() as temporary_path:
            export = Path(temporary_path) / "export"
            write_volume(planning, export / "plan.nrrd")
            write_contours(glands, export / "plan.seg.nrrd")
            for index, shrinkage in enumerate(SHRINKAGES):
                rng = np.random.default_rng(index)
                day = simulate_treatment_day(
                    planning,
                    glands,
                    shrinkage,
                    15 * shrinkage,
                    tuple(rng.uniform(-4, 4, 3)),
                    tuple(rng.uniform(-2, 2, 3)),
                    seed=index,
                )
                write_ct(day.mvct, export / str(index), AcquisitionDate=f"2026010{5 + index}", **TOMO)
                true_gy.append(
                    [compute_dvh(dose, each, day.transform).mean_gy for each in day.true_contours.structures]
                )
            options = CourseOptions(
                planning_path=export / "plan.nrrd", contours_path=export / "plan.seg.nrrd", dose_path=dose_path
            )
            points = process_course(export, Path(temporary_path) / "course", options).fractions[-1].dose_points
        errors_gy += list([point.accumulated for point in points] - np.mean(true_gy, 0))
        changes_gy += list(np.mean(true_gy, 0) - [point.planned for point in points])
        print(path.name, "true change", np.round(changes_gy[-2:], 2), "error", np.round(errors_gy[-2:], 2), flush=True)
    print(
        f"{len(errors_gy)} glands, true change {np.mean(changes_gy):.2f} Gy: "
        f"mean error {np.abs(errors_gy).mean():.2f} Gy, maximum {np.abs(errors_gy).max():.2f}"
    )
