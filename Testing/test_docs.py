"""Run the manual's examples. ``sh`` and ``python`` blocks are executed; commands in ``text`` blocks are parsed."""

import re
import runpy
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pydicom
import pytest
import typer

from igrt.cli.main import app
from igrt.io.volumes import read_volume
from igrt.pipelines import cone_beam_demo
from support.commands import read_csv, run_command
from support.dicom import MVCT_FRAME, PATIENT_ID

ROOT = Path(__file__).resolve().parents[1]
PAGES = (ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")))


def read_page(page):
    return (ROOT / "docs" / page).read_text(encoding="utf-8")


def find_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", read_page(page), re.DOTALL)


def run_commands(page, language="sh"):
    for name, table in re.findall(r"`(\w+.csv)`:\n\n```csv\n(.*?)```", read_page(page), re.DOTALL):
        Path(name).write_text(table)
    for line in "".join(find_blocks(page, language)).splitlines():
        run_command(line.removeprefix("igrt "))


def run_python_example(function_name):
    """Run the block of python.md that calls ``function_name``, and return its global variables."""
    (source,) = (block for block in find_blocks("python.md", "python") if f"{function_name}(" in block)
    Path("example.py").write_text(source)
    return runpy.run_path("example.py")


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_page(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def export(patient, tmp_path):
    shutil.copytree(patient, tmp_path / "export")


def test_examples_on_demo_patient_write_their_outputs():
    for page in ("commands.md", "dose.md", "studies.md", "training.md"):
        run_commands(page)
    run_python_example("create_study")
    expected = ("field.h5", "results/dice.svg", "results2/report.html", "calibrated.safetensors", "site.safetensors")
    assert [name for name in expected if not Path(name).is_file()] == []


def test_cone_beam_examples_reconstruct_simulated_scans():
    run_commands("cone-beam.md")
    cbct = read_volume("cbct.nrrd")
    tumour_hu, opposite_lung_hu = (cbct[cbct.TransformPhysicalPointToIndex((x, 15, -15))] for x in (-78, 78))
    assert tumour_hu > -300
    assert opposite_lung_hu < -600
    assert len(list(Path("phases").glob("phase_*.nrrd"))) == 4
    assert len(run_python_example("reconstruct_scan")["phases"]) == 4


def test_export_commands_write_dicom_contours(export):
    run_commands("commands.md", "text")
    assert pydicom.dcmread("today.dcm").Modality == "RTSTRUCT"


def test_python_fraction_example_saves_dicom_of_same_patient(export, capsys):
    run_python_example("write_volume")
    assert [float(word) for word in capsys.readouterr().out.split()[1::2]] == pytest.approx([0.81, 0.81], abs=0.03)
    image, contours, registration = map(pydicom.dcmread, (min(Path("converted_ct").iterdir()), "today.dcm", "reg.dcm"))
    assert image.PatientID == contours.PatientID == registration.PatientID == PATIENT_ID
    assert image.FrameOfReferenceUID == MVCT_FRAME


def test_python_course_example_scores_selected_structure(export):
    run_python_example("process_course")
    assert [row["structure"] for row in read_csv("course/course.csv")] == ["Parotid_L"]


def test_commands_in_text_blocks_parse():
    blocks = [block for page in PAGES for block in find_blocks(page, "text")]
    for line in re.findall(r"(?m)^igrt (.*)", "".join(blocks)):
        command, words = typer.main.get_command(app), shlex.split(line, comments=True)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert command.make_context("igrt", words).params


def test_cone_beam_demo_ranks_default_method_first(tmp_path, monkeypatch):
    monkeypatch.setattr(cone_beam_demo, "_PROTOCOL", replace(cone_beam_demo._PROTOCOL, size=(80, 60), pixel_mm=6.7))
    monkeypatch.setattr(cone_beam_demo, "_SIZE", (54, 39, 35))
    monkeypatch.setattr(cone_beam_demo, "_VOXEL_MM", 6.4)
    output = run_command("demo d --cone-beam")
    *other_errors, default_error = map(int, re.findall(r"(\d+) +│$", output, re.MULTILINE))
    assert default_error < 0.7 * min(other_errors)
    assert len(list((tmp_path / "d").glob("phase_*.nrrd"))) == 8


def test_links_resolve():
    broken_links = [
        f"{page.name}: {file}#{anchor}"
        for page in PAGES
        for file, anchor in re.findall(r"\]\(([^)#:]+)#?([^):]*)\)", read_page(page))
        if not (page.parent / file).is_file() or (anchor and anchor not in list_anchors(page.parent / file))
    ]
    assert broken_links == []
