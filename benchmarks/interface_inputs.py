"""Inputs for interfaces.py, from the synthetic patients, at a typical size or a multiple of it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from study import OBSERVERS, SD_MM

from igrt.core.geometry import create_centred_grid, get_centre, get_grid
from igrt.io.contour_files import write_contours
from igrt.io.tables import write_csv
from igrt.io.volumes import write_volume
from igrt.simulation.cbct import simulate_cbct, write_scan
from igrt.simulation.protocol import ScanProtocol
from igrt.simulation.torso import create_torso_phantom
from igrt.simulation.treatment import TreatmentDay
from support.dicom import TOMO, export_plan, write_ct
from support.observers import create_test_study, submit_simulated_readings


def upsample_image(image: sitk.Image, factors: np.ndarray) -> sitk.Image:
    grid = create_centred_grid(np.round(image.GetSize() * factors), image.GetSpacing() / factors, get_centre(image))
    return sitk.Resample(image, grid, useNearestNeighborExtrapolator=True)


def write_inputs(directory: Path, patient: TreatmentDay, scale: int) -> dict[str, Any]:
    """Write the inputs, and return the values of the placeholders in the commands."""
    mvct = upsample_image(patient.mvct, np.array([1, 1, scale]))
    planning = upsample_image(patient.planning, np.full(3, scale ** (1 / 3)))
    for image, names in ((mvct, ("mvct", "mv/a")), (planning, ("plan", "kv/b"))):
        for name in names:
            write_volume(image, directory / f"{name}.nrrd")
    write_contours(replace(patient.planning_contours, grid=get_grid(planning)), directory / "plan.seg.nrrd")

    export_plan(patient, directory / "patient")
    for number in range(1, scale + 1):
        write_ct(patient.mvct, directory / f"patient/{number}", AcquisitionDate=f"202601{number:02}", **TOMO)
    write_csv(
        [{"mvct": f"patient/{index + 1}", "planning": "patient/plan"} for index in range(scale)],
        directory / "cases.csv",
    )
    study = create_test_study(
        directory / "study", {f"Case {index}": patient.mvct for index in range(2 * scale)}, list(SD_MM), OBSERVERS
    )
    submit_simulated_readings(study, patient.true_contours.structures, SD_MM)
    scores = np.random.default_rng(0).uniform(0.6, 0.9, (56 * scale, 4)).tolist()
    write_csv([dict(zip("ABCD", row, strict=True)) for row in scores], directory / "scores.csv")

    size = (round(128 * scale**0.5), round(96 * scale**0.5))
    write_scan(
        simulate_cbct(create_torso_phantom(), ScanProtocol(400, size, 560 / size[0], phases=1)), directory / "scan"
    )
    scan = directory / "scan/cbct_projections.mha"
    return {
        "root": directory,
        "scan": scan,
        "geometry": scan.with_name("cbct_geometry.xml"),
        "voxel_mm": round(6 / scale ** (1 / 3), 2),
        "slice_count": 10 * scale,
        "projection_count": 60 * scale,
    }
