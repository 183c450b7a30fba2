"""The main workflow on a real head-and-neck CT, from DICOM to DICOM, with the latest and with Slicer's libraries."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from igrt.contours.comparison import compare
from igrt.io.contour_files import read_contours
from igrt.io.volumes import read_volume
from igrt.simulation.scanner import Scanner
from igrt.simulation.treatment import simulate_treatment_day
from support.commands import run_command
from support.dicom import export_patient, list_conformance_errors


def test_dicom_workflow_reproduces_true_dice(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = read_contours(data / "parotid/openkbp/pt_52_labels.nrrd", names={1: "Parotid_L", 2: "Parotid_R"})
    planning = read_volume(data / "parotid/openkbp/pt_52_ct.nrrd")
    parotids = labels.structures[:2]
    day = simulate_treatment_day(planning, replace(labels, structures=parotids), slices=24, scanner=Scanner(matrix=320))
    export_patient(day, Path("export"))
    expected = [score.dice for score in compare(day.planning_contours, day.true_contours, day.transform).scores]

    run_command("convert export converted")
    run_command("register converted export registration.dcm")
    for name in ("today.dcm", "today.seg.dcm"):
        run_command(f"propagate converted export export {name} --transform registration.dcm")
        scores = json.loads(
            run_command(f"compare export/RS.dcm {name} --image converted --transform registration.dcm --json")
        )
        assert [score["dice"] for score in scores] == pytest.approx(expected, abs=0.04)
        assert list_conformance_errors(name) == []
