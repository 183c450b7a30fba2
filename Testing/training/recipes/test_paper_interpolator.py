import json

import pytest

from igrt.io.projection_output import write_projections
from igrt.models.file import read_model
from support.commands import run_command


def parse_psnr_db(output):
    return {row["method"]: row["psnr_db"] for row in json.loads(output)}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("sepconv")


@pytest.fixture(scope="module", autouse=True)
def held_out_psnr_db(directory, create_stack):
    """Train ``site.safetensors`` in ``directory``, and return the scores that the command prints."""
    write_projections(create_stack(30), directory / "scan.mha")
    paths = f"'{directory}/scan.mha' '{directory}/site.safetensors'"
    return parse_psnr_db(run_command(f"train interpolator {paths} --width 2 --epochs 20 --batch 2 --json"))


def test_sepconv_outperforms_linear_interpolation(held_out_psnr_db):
    assert held_out_psnr_db["SepConv"] > held_out_psnr_db["linear"] + 2


def test_training_validates_each_epoch(directory):
    assert len(read_model(directory / "site.safetensors").training["validation"]) == 20


def test_training_report_states_step_count(directory):
    assert "60 steps" in (directory / "site.html").read_text(encoding="utf-8")


def test_training_leaves_no_temporary_files(directory):
    assert {path.name for path in directory.iterdir()} == {"scan.mha", "site.safetensors", "site.html"}


def test_interpolate_command_evaluates_trained_model(directory, tmp_path):
    paths = f"'{directory}/scan.mha' '{tmp_path}/scores.html'"
    psnr_db = parse_psnr_db(
        run_command(f"interpolate {paths} --evaluate 2 --model '{directory}/site.safetensors' --json")
    )
    assert psnr_db["site.safetensors"] > psnr_db["linear"] + 2
    assert "learned" in psnr_db
