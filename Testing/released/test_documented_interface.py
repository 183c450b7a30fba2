"""Every name, command and option in the manual of commit 6496ff9 still works."""

import inspect
import pkgutil
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import typer

from igrt.cli.main import app
from igrt.conebeam.interpolation import interpolate
from igrt.conebeam.methods import choose_method
from igrt.conebeam.reconstruction import Reconstruction
from igrt.io.projection_files import read_projections
from igrt.io.trajectory import read_trajectory
from igrt.io.volumes import read_volume, write_volume
from igrt.report.site_training import Request, train_generator
from igrt.report.study import report_study
from igrt.study.cases import read_cases
from igrt.study.creation import Rules, create_study
from igrt.study.folder import Study
from igrt.study.score_files import read_scores
from igrt.study.statistics import analyse
from support.commands import run_command


def read_manual(pattern="*.md"):
    return "".join(path.read_text(encoding="utf-8") for path in sorted(Path("docs").glob(pattern)))


def find_blocks(language, pattern="*.md"):
    return re.findall(rf"```{language}\n(.*?)```", read_manual(pattern), re.DOTALL)


def find_command(words):
    """Remove the command's name from ``words``, and return the command."""
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    return command


def write_documented_tables():
    for name, table in re.findall(r"`(\w+.csv)`:\n\n```csv\n(.*?)```", read_manual(), re.DOTALL):
        Path(name).write_text(table)


def run_block(block):
    for line in block.splitlines():
        run_command(line.removeprefix("igrt "))


def test_released_options_exist(expected):
    for name, options in expected["commands"].items():
        parameters = find_command(name.split()).params
        current = {option for parameter in parameters for option in (*parameter.opts, *parameter.secondary_opts)}
        assert set(options) <= current, name


def test_documented_command_lines_parse(expected):
    lines = re.findall(r"(?m)^igrt (.*)", "".join(find_blocks("(?:sh|text)")))
    assert len(lines) > 30
    for line in lines:
        words = shlex.split(line, comments=True)
        assert find_command(words).make_context("igrt", words).params


def test_documented_python_names_exist(expected):
    names = re.findall(r"`(igrt(?:\.\w+)+)", read_manual("python.md"))
    assert len(names) == 8
    for name in names:
        assert inspect.getmodule(pkgutil.resolve_name(name)).__name__.startswith(name.rpartition(".")[0])


def test_documented_main_job_runs(expected, capsys):
    """The demo's files are replaced by the small stored patient, whose parotids also shrank by a fifth."""
    demo, *commands = find_blocks("sh", "commands.md")[0].splitlines()
    assert demo == "igrt demo d"
    shutil.rmtree("study")
    Path("d").mkdir()
    run_command("contours export/RS.dcm d/planning_contours.seg.nrrd --image export/plan")
    for name in ("propagated", "true"):
        shutil.copy("files/today.seg.nrrd", f"d/{name}_contours.seg.nrrd")
    write_volume(read_volume(Path("export/20260119")), Path("d/mvct.nrrd"))
    write_volume(read_volume(Path("export/plan")), Path("d/planning_ct.nrrd"))
    write_documented_tables()
    run_block("\n".join(commands))
    for page in ("studies.md", "statistics.md", "training.md"):
        run_block(*find_blocks("sh", page))
    assert Path("results/dice.svg").is_file() and Path("calibrated.safetensors").is_file()

    capsys.readouterr()
    Path("example.py").write_text(*find_blocks("python", "python.md"))
    runpy.run_path("example.py")
    assert [float(word) for word in capsys.readouterr().out.split()[1::2]] == pytest.approx([0.8, 0.8], abs=0.03)


def test_documented_export_commands_run(expected):
    shutil.rmtree("course")
    shutil.rmtree("export/20260112")
    run_block(*find_blocks("text", "commands.md"))
    assert Path("course/course.csv").is_file()


def test_documented_study_calls_run(expected):
    study = create_study(read_cases(Path("cases.csv")), Path("new"), Rules(["Ann"]))
    assert study.observers == ["Ann"]
    assert report_study(Study.open(Path("study")), Path("report"))["rows"]
    write_documented_tables()
    assert analyse(read_scores(Path("scores.csv"), "MVCT")[0], "MVCT")["friedman"]["statistic"] == pytest.approx(14 / 3)


def test_documented_training_call_runs(expected):
    request = Request(Path("site/mvct"), Path("site/kvct"), "cyclegan", steps=1, width=1, crop=(32, 32))
    train_generator(request, Path("site.safetensors"))
    assert Path("site.safetensors").is_file()


def test_documented_cone_beam_calls_run(expected):
    stack = read_projections(Path("scan/cbct_projections.mha"))
    trajectory = read_trajectory(Path("scan/cbct_geometry.xml"))
    assert interpolate(stack, choose_method("linear"), trajectory)[0].count == 240
    reconstruction = Reconstruction(stack, trajectory, None, 14)
    breathing = reconstruction.breathing()
    phases = list(reconstruction.phases(breathing, breathing.bins(2), "residual"))
    assert [phase.GetSize() for phase in phases] == [reconstruction.average().GetSize()] * 2
