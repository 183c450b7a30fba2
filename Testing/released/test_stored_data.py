"""Data stored by commit 6496ff9 loads without loss. Never regenerate the archive to make these tests pass."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from igrt.core.header import FRAME, MODEL, get_header
from igrt.core.structures import Structure
from igrt.errors import IgrtError, SafetyCheckError
from igrt.io.contour_files import read_contours, write_contours
from igrt.io.volumes import read_volume
from igrt.models.file import read_model
from igrt.study.folder import Study
from igrt.study.readings import Readings
from support.commands import read_csv, run_command
from support.dicom import MVCT_FRAME, write_ct
from support.shapes import assert_same_image, get_array


def assert_rows_match(rows, expected_rows, tolerance=1e-3):
    """Columns may be added, but every released value must still be there."""
    assert len(rows) == len(expected_rows)
    for row, expected_row in zip(rows, expected_rows, strict=True):
        for column, value in expected_row.items():
            try:
                number = float(value)
            except (TypeError, ValueError):
                assert row[column] == value, column
            else:
                assert float(row[column]) == pytest.approx(number, rel=tolerance, abs=tolerance), column


def read_files(directory, pattern):
    return {path: path.read_bytes() for path in Path(directory).glob(pattern)}


@pytest.mark.parametrize("architecture", ["residual-unet", "encoder-decoder"])
def test_released_generator_gives_same_image(expected, architecture, monkeypatch):
    # The stored images were computed in float32. With these random weights, bfloat16 differs by up to 4 HU on average.
    monkeypatch.setattr("igrt.models.devices.has_fast_bfloat16", lambda device: False)
    run_command(f"convert models/mvct.nrrd output.nrrd --model models/{architecture}.safetensors --device cpu")
    output, released = (get_array(sitk.ReadImage(name)) for name in ("output.nrrd", f"models/{architecture}.nrrd"))
    assert np.abs(output - released).mean() < 0.1  # HU


@pytest.mark.parametrize("architecture", ["layer-sweep", "sepconv"])
def test_released_interpolator_gives_same_projections(expected, architecture):
    model = f"models/{architecture}.safetensors"
    run_command(f"interpolate scan/cbct_projections.mha output.nrrd --model {model} --device cpu")
    released = get_array(sitk.ReadImage(f"models/{architecture}.nrrd"))
    output = get_array(sitk.ReadImage("output.nrrd"))[: len(released)]
    linear_error = np.abs((released[:-1:2] + released[2::2]) / 2 - released[1::2]).mean()
    assert np.abs(output - released)[1::2].mean() < 0.1 * linear_error


@pytest.mark.parametrize("name", ["converted.nrrd", "converted.mha", "converted.nii.gz", "converted_ct"])
def test_released_volume_loads_unchanged(expected, name):
    image = read_volume(Path("files", name))
    assert_same_image(image, sitk.ReadImage("files/converted.nrrd"))
    assert get_header(image)[MODEL] == "mvct-generator-2"
    assert get_header(image).get(FRAME) == (None if name.endswith(".gz") else MVCT_FRAME)


def test_released_volume_registers_to_same_patient(expected):
    result = json.loads(run_command("register files/converted.nrrd export/plan output.tfm --json"))
    assert result["shift_mm"] == pytest.approx(expected["MVCTEnhance"]["shift_mm"], abs=0.3)


def test_released_volume_is_refused_with_another_patient(expected):
    write_ct(read_volume(Path("export/plan")), Path("other"), PatientID="another")
    with pytest.raises(SafetyCheckError, match="different patient IDs"):
        run_command("register files/converted.nrrd other output.tfm")


@pytest.mark.parametrize("transform", ["registration.tfm", "registration.dcm"])
@pytest.mark.parametrize("name", ["today.seg.nrrd", "today.nrrd", "today.dcm", "today.seg.dcm"])
def test_released_contours_give_same_scores(expected, name, transform):
    options = f"--image files/converted_ct --transform files/{transform} --json"
    scores = json.loads(run_command(f"compare files/planned.seg.nrrd files/{name} {options}"))
    assert_rows_match(scores, expected["files"][name])


def test_released_course_resumes_with_its_correction(expected):
    fraction_files = read_files("course", "*/*")
    run_command("course export course")
    assert read_files("course", "*/*").items() >= fraction_files.items()
    assert_rows_match(read_csv("course/course.csv"), expected["course"])


def test_released_study_keeps_its_progress(expected):
    assert json.loads(run_command("study status study --json")) == expected["study"]["status"]


def test_released_study_resumes_its_draft(expected):
    draft, readings = expected["study"]["draft"], Readings(Study.open(Path("study")), "Bo")
    assert readings.get_next_reading() == draft["code"]
    structures, seconds = readings.load_draft(draft["code"])
    assert (structures[0].volume_cc, seconds) == pytest.approx((draft["volume_cc"], draft["seconds"]))


def test_released_study_gives_same_tables(expected):
    run_command("study report study report")
    for name, rows in expected["study"]["tables"].items():
        assert_rows_match(read_csv(Path("report", name)), rows)


def test_released_sweep_resumes_without_training(expected):
    models = read_files("sweep", "runs/*")
    Path("sweep/scores.csv").unlink()
    run_command(expected["sweep"]["command"])
    assert read_files("sweep", "runs/*") == models
    assert_rows_match(read_csv("sweep/scores.csv"), expected["sweep"]["scores"], tolerance=0.05)


def test_released_checkpoint_resumes(expected):
    checkpoint = read_model(Path("training/stopped.checkpoint"))
    run_command(expected["checkpoint"]["command"] + " --device cpu")
    resumed, released = (read_model(Path(f"training/{name}.safetensors")) for name in ("stopped", "uninterrupted"))
    assert resumed.training["training"][0] == checkpoint.training["training"][0]  # the first 10 steps were not rerun
    assert resumed.training["steps"] == 12
    for name, weights in released.weights.items():
        np.testing.assert_allclose(resumed.weights[name], weights, atol=1e-3)


def test_released_course_keeps_its_contours_with_overwrite(expected):
    contours = read_files("course", "*/contours.seg.nrrd")
    run_command("course export course --overwrite --structure Parotid_R --structure Parotid_L")
    assert read_files("course", "*/contours.seg.nrrd") == contours
    assert_rows_match(read_csv("course/course.csv"), expected["course"])


def test_released_course_is_refused_with_another_plan(expected):
    replan = read_volume(Path("export/plan"))[:, :, 1:]
    replan.SetOrigin(np.add(replan.GetOrigin(), (0, 6, 0)).tolist())
    write_ct(replan, Path("replan"))
    with pytest.raises(IgrtError, match="another plan"):
        run_command("course export course --planning-ct replan --contours export/RS.dcm")


def test_released_course_follows_changed_planning_contours(expected):
    planning = read_volume(Path("export/plan"))
    planned = read_contours(Path("export/RS.dcm"), planning).resample_to_grid(planning)
    halves = [Structure.from_mask(each.name, each.voxels[:7], each.matrix) for each in planned.structures]
    write_contours(replace(planned, structures=halves), Path("edited.seg.nrrd"))
    stored_files = read_files("course", "*/contours.seg.nrrd")
    run_command("course export course --contours edited.seg.nrrd")
    corrected, *propagated = read_csv("course/course.csv")
    assert corrected["test_cc"] == expected["course"][0]["test_cc"]
    assert all(-35 < float(row["volume_change_percent"]) < 0 for row in propagated)
    assert set(read_files("course", "*/contours_backup*").values()) == set(stored_files.values())


def test_released_patient_digest_is_not_written_again(expected):
    released = sitk.ReadImage("files/converted.nrrd").GetMetaData("igrt_patient")
    run_command("contours files/today.seg.nrrd copy.seg.nrrd")
    assert released.encode() not in Path("copy.seg.nrrd").read_bytes()


def test_released_sweep_model_needs_force(expected):
    with pytest.raises(SafetyCheckError, match="NOT CHECKED"):
        run_command("convert models/mvct.nrrd output.nrrd --model sweep/runs/paper-2-seed0.safetensors")
