import json

import pytest
import torch

from igrt.errors import IgrtError
from support.commands import run_command


def run_sweep_command(output_directory, site_directories, step_count):
    mvct_directory, kvct_directory = site_directories
    run_command(
        f"sweep '{output_directory}' --mvct '{mvct_directory}' --kvct '{kvct_directory}' "
        f"--size 2 --size 8 --seeds 2 --steps {step_count} --width 1 --crop 128 128 --no-ablation"
    )


@pytest.fixture(scope="module")
def sweep_directory(site_directories, tmp_path_factory):
    directory = tmp_path_factory.mktemp("sweep")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("igrt.training.recipes.paper_generator.PerceptualLoss", lambda *_: torch.nn.MSELoss())
        run_sweep_command(directory, site_directories, step_count=1)
    return directory


def test_sweep_saves_one_model_per_run(sweep_directory):
    assert len(list((sweep_directory / "runs").iterdir())) == 8


def test_sweep_report_lists_findings(sweep_directory):
    assert "With 8 slices" in (sweep_directory / "report.html").read_text(encoding="utf-8")


def test_stats_command_reads_sweep_table(sweep_directory):
    output = run_command(f"stats '{sweep_directory}/dig_paper.csv' --control data-8 --json")
    assert list(json.loads(output)["house"]) == ["data-2"]


def test_sweep_rejects_directory_with_different_options(sweep_directory, site_directories):
    with pytest.raises(IgrtError, match="in use"):
        run_sweep_command(sweep_directory, site_directories, step_count=2)
