"""Commands reject inputs that would give a wrong result, and outputs that would destroy an input."""

import shutil
from dataclasses import asdict, replace
from pathlib import Path

import pydicom
import pytest
import SimpleITK as sitk

from igrt.core.geometry import create_image_like
from igrt.core.header import MODEL, get_header
from igrt.errors import IgrtError, SafetyCheckError
from igrt.io.volumes import read_volume, write_volume
from igrt.models.file import read_model, write_model
from igrt.models.hallucination_checks import CheckResult
from igrt.simulation.scanner import Scanner
from igrt.simulation.treatment import simulate_treatment_day
from support.commands import run_command
from support.dicom import TOMO, export_plan, write_ct
from support.shapes import get_array


@pytest.fixture(scope="module")
def inputs(day, tmp_path_factory):
    """Two days' MVCTs, which share their geometry and frame of reference."""
    directory = tmp_path_factory.mktemp("inputs")
    planning = sitk.BinShrink(day.planning, (2, 2, 1))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        export_plan(replace(day, planning=planning), Path("export"))
        scanner = Scanner(matrix=128, pixel_mm=1.8, views=150)
        for seed, name in enumerate(("monday", "tuesday")):
            mvct = simulate_treatment_day(planning, day.planning_contours, slices=24, scanner=scanner, seed=seed).mvct
            write_ct(mvct, Path(name), **TOMO)
        for name, image in (("plan", planning), ("tuesday", mvct)):
            sitk.WriteImage(create_image_like(get_array(image), image), f"{name}.nii")
        run_command("convert monday converted.nrrd")
        run_command("register converted.nrrd export monday.tfm")
        run_command("register tuesday export tuesday.tfm")
        run_command("contours export/RS.dcm plan.seg.nrrd --image export")
        run_command("propagate converted.nrrd export export today.seg.nrrd --rigid --transform monday.tfm")
        checks = [asdict(CheckResult("SD in a uniform phantom, HU", 50, 5))]
        write_model(replace(read_model(), name="site", training={"checks": checks}), Path("failed.safetensors"))
    return directory


@pytest.fixture(autouse=True)
def working_directory(inputs, tmp_path, monkeypatch):
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("register export monday new.tfm", "is an MVCT"),
        ("register export converted.nrrd new.tfm", "is a converted MVCT"),
        ("register plan.nii tuesday.nii new.tfm", "look swapped"),
        ("propagate export monday export/RS.dcm new.seg.nrrd", "is an MVCT"),
        ("quality converted.nrrd monday", "already converted"),
        ("quality monday converted.nrrd --reference tuesday", "is an MVCT"),
        ("convert plan.nii new.nrrd", "is a kVCT"),
        ("propagate tuesday export export new.seg.nrrd --transform monday.tfm", "another MVCT"),
        ("compare plan.seg.nrrd today.seg.nrrd --transform tuesday.tfm", "another MVCT"),
        ("compare today.seg.nrrd plan.seg.nrrd --transform monday.tfm", "another MVCT"),
        ("quality monday converted.nrrd --reference export --transform tuesday.tfm", "another MVCT"),
        ("convert monday new.nrrd --model failed.safetensors", "hallucination checks"),
        ("course export new --model failed.safetensors", "hallucination checks"),
    ],
)
def test_command_rejects_wrong_input(command, cause):
    with pytest.raises(SafetyCheckError, match=cause):
        run_command(command)
    assert not list(Path().glob("new*"))


@pytest.mark.parametrize(
    ("planning", "options", "cause"),
    [
        ("converted.nrrd", "", "is a converted MVCT"),
        ("export", "--condition planning --condition failed.safetensors", "hallucination checks"),
    ],
)
def test_study_create_rejects_wrong_input(planning, options, cause):
    Path("cases.csv").write_text(f"mvct,planning\nmonday,{planning}\n")
    with pytest.raises(SafetyCheckError, match=cause):
        run_command(f"study create cases.csv study --observer Ann {options}")


@pytest.mark.parametrize("name", ["new.nii.gz", "new.mha", "new"])
def test_conversion_keeps_scan_identity_in_every_format(name):
    run_command(f"convert tuesday {name}")
    run_command(f"propagate {name} export export a.seg.nrrd --rigid --transform tuesday.tfm")
    with pytest.raises(SafetyCheckError, match="another MVCT"):
        run_command(f"propagate {name} export export b.seg.nrrd --rigid --transform monday.tfm")


def test_transform_is_accepted_for_copies_in_another_format():
    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage("tuesday.nii"), "RAI"), "reoriented.nii")
    run_command("propagate reoriented.nii plan.nii plan.seg.nrrd new.seg.nrrd --rigid --transform tuesday.tfm")
    assert Path("new.seg.nrrd").is_file()


def test_inverted_transform_of_another_program_is_rejected():
    transform = sitk.ReadTransform("monday.tfm")
    for name, each in (("forward", transform), ("inverted", transform.GetInverse())):
        sitk.WriteTransform(each, f"{name}.tfm")
    run_command("propagate monday export export a.seg.nrrd --rigid --transform forward.tfm")
    with pytest.raises(SafetyCheckError, match="differs from the automatic registration"):
        run_command("propagate monday export export b.seg.nrrd --rigid --transform inverted.tfm")


@pytest.mark.parametrize("name", ["new.nrrd", "new.nii.gz", "new"])
def test_forced_failed_model_marks_its_output(name):
    run_command(f"convert monday {name} --model failed.safetensors --force")
    assert get_header(read_volume(Path(name)))[MODEL] == "FAILED CHECKS: site"
    for path in Path(name).glob("*.dcm"):
        assert "FAILED CHECKS" in pydicom.dcmread(path).SeriesDescription


@pytest.mark.parametrize(
    "command",
    [
        "convert tuesday.nii tuesday.nii",
        "convert tuesday.nii link.nii",
        "convert simulated simulated",
        "convert nested nested/simulated",
        "propagate monday export plan.seg.nrrd plan.seg.nrrd",
        "propagate monday export export export/RS.dcm",
        "propagate monday export export export/plan/0.dcm",
        "register monday export export/plan/0.dcm",
        "contours plan.seg.nrrd plan.seg.nrrd",
        "compare plan.seg.nrrd today.seg.nrrd --transform monday.tfm --csv today.seg.nrrd",
        "compare export today.seg.nrrd --transform monday.tfm --csv export/RS.dcm",
        "quality monday converted.nrrd --report converted.nrrd",
        "simulate mvct plan.nii plan.nii",
        "simulate mvct plan.nii new.nii --truth plan.nii",
        "train bundled export failed.safetensors --start-from failed.safetensors",
    ],
)
def test_overwrite_never_replaces_an_input(command):
    Path("link.nii").symlink_to("tuesday.nii")
    for directory in ("simulated", "nested/simulated"):
        write_volume(read_volume(Path("monday"))[:, :, :2], Path(directory))
    contents = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    with pytest.raises(IgrtError, match=r"would replace the input|will not replace"):
        run_command(f"{command} --overwrite")
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == contents
