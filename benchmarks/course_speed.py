"""`igrt course` on 5 and on 35 simulated fractions in DICOM with a dose, and `igrt demo`.

Run: python benchmarks/course_speed.py [OUTPUT_DIRECTORY]
The reports are kept only if OUTPUT_DIRECTORY is given.
"""

import csv
import sys
import tempfile
from datetime import date, timedelta
from pathlib import Path

import numpy as np
from common import run_igrt

from igrt.io.contour_files import write_contours
from igrt.io.dicom.rtdose_writer import write_rtdose
from igrt.io.volumes import open_scan
from igrt.simulation.head_plan import create_head_plan
from igrt.simulation.treatment import simulate_demo_patient, simulate_treatment_day

FRACTION_COUNT = 35


def measure_course(patient_directory: Path, output_directory: Path) -> None:
    from support.dicom import TOMO, write_ct

    patient = simulate_demo_patient(seed=1)
    contours, dose = create_head_plan(patient.planning, patient.planning_contours)
    write_ct(patient.planning, patient_directory / "plan")
    write_contours(contours, patient_directory / "RS.dcm", scan=(plan := open_scan(patient_directory / "plan")))
    write_rtdose(dose, patient_directory / "RD.dcm", False, plan.series)
    shrinkages = np.linspace(0, 0.2, FRACTION_COUNT)
    for index, shrinkage in enumerate(shrinkages):
        rng = np.random.default_rng(index)
        shift_mm = tuple(rng.uniform(-4, 4, 3))
        rotation_degrees = tuple(rng.uniform(-2, 2, 3))
        slice_count = int(rng.integers(26, 41))
        day = simulate_treatment_day(
            patient.planning,
            patient.planning_contours,
            shrinkage,
            15 * shrinkage,
            shift_mm,
            rotation_degrees,
            slice_count,
            seed=index,
        )
        acquisition_date = f"{date(2026, 1, 5) + timedelta(index // 5 * 7 + index % 5):%Y%m%d}"
        write_ct(day.mvct, patient_directory / acquisition_date, AcquisitionDate=acquisition_date, **TOMO)
        if index + 1 in (5, FRACTION_COUNT):
            seconds, megabytes = run_igrt(
                "course", patient_directory, output_directory / "course", "--overwrite", "--device", "cpu"
            )
            print(f"{index + 1} fractions: {seconds:.0f} s, {megabytes:.0f} MB", flush=True)
    with (output_directory / "course/course.csv").open() as table:
        changes = np.array([float(row["volume_change_percent"]) for row in csv.DictReader(table)])
    errors = np.abs(changes + 100 * shrinkages.repeat(2))
    print(f"Volume change error: mean {errors.mean():.1f} percentage points, maximum {errors.max():.1f}")
    print(f"Demo: {run_igrt('demo', output_directory / 'demo', '--overwrite', '--device', 'cpu')[0]:.0f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        measure_course(
            Path(temporary_directory) / "patient", Path(sys.argv[1] if len(sys.argv) > 1 else temporary_directory)
        )
