"""Write ``6496ff9.zip``: a small example of everything that users of commit 6496ff9 store, and what it computed.

Run this with that commit's environment, never with today's code:

    CHECKOUT/.venv/bin/python write_6496ff9.py CHECKOUT

All data is synthetic. The models are tiny and untrained: they pin the file format and the architectures.
"""

import contextlib
import csv
import io
import json
import shlex
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import SimpleITK as sitk
import slicer
import torch
from safetensors.torch import save_file

from igrt.cli.main import app
from igrt.conebeam import sepconv, sweep
from igrt.conversion import network, paper_network
from igrt.errors import Cancelled
from igrt.io.contour_files import read_contours, write_contours
from igrt.io.structures import Structure
from igrt.io.volumes import read_volume, write_volume
from igrt.models.file import Model, write_model
from igrt.models.networks import weights_of
from igrt.report.site_training import Request, train_generator
from igrt.scene.conebeam.workflow import ConeWorkflow
from igrt.scene.workflow import Workflow
from igrt.simulation.head import synthetic_head
from igrt.simulation.scanner import Scanner
from igrt.simulation.treatment import treatment_day
from igrt.study.folder import Study
from igrt.study.readings import Readings
from igrt.training.checkpoints import Checkpoint
from igrt.worker.client import Worker

CHECKOUT = Path(sys.argv[1]).resolve()
ARCHIVE = Path(__file__).resolve().with_name("6496ff9")
sys.path.insert(0, str(CHECKOUT / "Testing"))

from support.dicom import TOMO, export_plan, write_ct  # noqa: E402
from support.mrml import Session, paint, wait  # noqa: E402


def run_command(command):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert not app(shlex.split(command), standalone_mode=False)
    return output.getvalue()


def read_csv(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


def write_inputs():
    planning, parotids = synthetic_head(0)
    planning = sitk.BinShrink(planning, [round(3 / mm) for mm in planning.GetSpacing()])
    scanner = Scanner(matrix=88, pixel_mm=2.6)
    for date, shrink in (("20260112", 0.05), ("20260119", 0.2)):
        day = treatment_day(planning, parotids, shrink, 15 * shrink, slices=24, scanner=scanner)
        write_ct(day.mvct, Path("export", date), AcquisitionDate=date, **TOMO)
    export_plan(day, Path("export"))
    for index in range(2):
        write_volume(day.mvct[:, :, 8 + 4 * index : 12 + 4 * index], Path(f"site/mvct/{index}.nrrd"))
        write_volume(planning[:, :, 20 + 4 * index : 24 + 4 * index], Path(f"site/kvct/{index}.nrrd"))
    write_volume(day.mvct[:, :, 11:14], Path("models/mvct.nrrd"))
    run_command("simulate cbct scan --views 120 --size 32 24 --photons 0")
    for path in Path("scan").iterdir():
        if path.name not in ("cbct_projections.mha", "cbct_geometry.xml", "cbct_breathing.csv"):
            path.unlink()
    return day


def write_files():
    """The commands' outputs, with their headers."""
    Path("files").mkdir()
    for suffix in ("nrrd", "mha", "nii.gz"):
        run_command(f"convert export/20260119 files/converted.{suffix}")
    run_command("convert export/20260119 files/converted_ct")
    for name in ("registration.tfm", "registration.dcm"):
        run_command(f"register files/converted_ct export/plan files/{name}")
    run_command("contours export/RS.dcm files/planned.seg.nrrd --image export/plan")
    scores = {}
    for name in ("today.seg.nrrd", "today.nrrd", "today.dcm", "today.seg.dcm"):
        run_command(f"propagate files/converted_ct export/plan export/RS.dcm files/{name}")
        options = "--image files/converted_ct --transform files/registration.tfm --json"
        scores[name] = json.loads(run_command(f"compare files/planned.seg.nrrd files/{name} {options}"))
    return scores


def write_models():
    torch.manual_seed(0)
    calibration = {"calibration": {"curve": [[-1000, -1000], [45, 0], [1045, 1000]], "shading": -0.05}}
    for architecture, module, settings in (
        (network.ARCHITECTURE, network.Generator(5, (4, 6), (1,)), calibration),
        (paper_network.ARCHITECTURE, paper_network.PaperGenerator(2, (64, 64)), {}),
        (sweep.ARCHITECTURE, sweep.SweepNetwork(2, (1,), (4, 6)), {}),
        (sepconv.ARCHITECTURE, sepconv.SepConv(1), {}),
    ):
        for parameter in module.parameters():  # output layers start at zero, which would hide the other weights
            parameter.data += (0.01 if architecture == sepconv.ARCHITECTURE else 0.1) * torch.randn_like(parameter)
        path = Path(f"models/{architecture}.safetensors")
        write_model(Model(architecture, architecture, module.settings | settings, {}, weights_of(module)), path)
        if architecture in (network.ARCHITECTURE, paper_network.ARCHITECTURE):
            run_command(f"convert models/mvct.nrrd models/{architecture}.nrrd --model {path}")
        else:
            run_command(f"interpolate scan/cbct_projections.mha doubled.nrrd --model {path} --overwrite")
            sitk.WriteImage(sitk.ReadImage("doubled.nrrd")[:, :, :9], f"models/{architecture}.nrrd")
    Path("doubled.nrrd").unlink()


def write_course():
    """The first fraction's left parotid is then corrected: its lateral third is removed."""
    run_command("course export course")
    path = min(Path("course").glob("*/contours.seg.nrrd"))
    contours = read_contours(path)
    left, right = contours.structures
    corrected = Structure.from_mask(left.name, left.voxels[..., : 2 * left.voxels.shape[2] // 3], left.matrix, "drawn")
    write_contours(replace(contours, structures=[corrected, right]), path, overwrite=True)
    run_command("course export course")
    return read_csv("course/course.csv")


def write_study(day):
    """Simulated observers: Ann has submitted every reading, and Bo one, with a draft of the next."""
    Path("cases.csv").write_text("case,mvct,planning,contours\nA,export/20260119,export/plan,export/RS.dcm\n")
    run_command("study create cases.csv study --observer Ann --observer Bo --propagated")
    study = Study.open(Path("study"))
    ann, bo = Readings(study, "Ann"), Readings(study, "Bo")
    glands, grid = day.true_contours.structures, read_volume(study.image(ann.order[0]))
    for index, (readings, code) in enumerate([*((ann, code) for code in ann.order), (bo, bo.order[0])]):
        shift = np.eye(4)
        shift[1, 3] = 2.6 * index
        readings.submit(code, [gland.moved(shift) for gland in glands], grid, 60.0 + index)
    bo.save_draft(bo.order[1], glands[:1], grid, 12.5)
    run_command("study report study report")
    tables = {path.name: read_csv(path) for path in Path("report").glob("*.csv")}
    shutil.rmtree("report")
    return {
        "status": json.loads(run_command("study status study --json")),
        "draft": {"code": bo.order[1], "seconds": 12.5, "volume_cc": bo.resume(bo.order[1])[0][0].volume_cc},
        "tables": tables,
    }


def write_sweep():
    layers = torch.nn.Sequential(torch.nn.Conv2d(3, 64, 3), torch.nn.ReLU(), torch.nn.Conv2d(64, 64, 3))
    save_file({f"features.{key}": value for key, value in layers.state_dict().items()}, "vgg.safetensors")
    command = "sweep sweep --mvct site/mvct --kvct site/kvct --size 2 --seeds 1 --steps 2 --width 1 --crop 32 32"
    run_command(f"{command} --no-ablation --vgg-weights vgg.safetensors")
    Path("vgg.safetensors").unlink()
    return {"command": f"{command} --no-ablation", "scores": read_csv("sweep/scores.csv")}


def write_checkpoint():
    """A run stopped after 10 of its 12 steps, and the model that the same run gives when it is not stopped."""

    def cancel_late(fraction, step):
        if fraction > 0.9:
            raise Cancelled

    request = Request(Path("site/mvct"), Path("site/kvct"), "cyclegan", steps=12, width=1, crop=(32, 32))
    train_generator(request, Path("training/uninterrupted.safetensors"))
    with patch.object(Checkpoint.__init__, "__defaults__", (0, None)), contextlib.suppress(Cancelled):
        train_generator(request, Path("training/stopped.safetensors"), progress=cancel_late)
    for path in Path("training").glob("*.html"):
        path.unlink()
    options = "--preset cyclegan --steps 12 --width 1 --crop 32 32"
    return {"command": f"train generator training/stopped.safetensors --mvct site/mvct --kvct site/kvct {options}"}


def run_step(workflow, step, *arguments):
    step(*arguments)
    wait(lambda: not workflow.active, workflow.poll)
    assert not workflow.jobs.status.is_error and not workflow.jobs.status.options, workflow.jobs.status.text


def save_scene(session, workflow, name):
    """Return the voxel sum of each volume, and the cells of each table, by its role."""
    parameters, contents = workflow.case.parameters(), {}
    for role in map(parameters.GetNthNodeReferenceRole, range(parameters.GetNumberOfNodeReferenceRoles())):
        if (node := workflow.case.node(role)) is None:
            continue
        contents[role] = {"class": node.GetClassName()}
        if node.IsA("vtkMRMLVolumeNode"):
            contents[role]["sum"] = float(slicer.util.arrayFromVolume(node).sum(dtype=float))
        if node.IsA("vtkMRMLTableNode"):
            columns = range(node.GetNumberOfColumns())
            contents[role]["cells"] = [[node.GetCellText(r, c) for c in columns] for r in range(node.GetNumberOfRows())]
    assert session.scene.WriteToMRB(str(Path(name).resolve()))
    workflow.close()
    return contents


def write_mvct_scene(day):
    session = Session()
    workflow = Workflow(session.scene, session.parameters, Worker())
    run_step(workflow, workflow.loading.open_scan, "MVCT", Path("export/20260119"))
    run_step(workflow, workflow.loading.open_scan, "PlanningCT", Path("export/plan"))
    run_step(workflow, workflow.loading.open_contours, Path("export/RS.dcm"))
    for step in (workflow.converting.convert, workflow.registering.register, workflow.contouring.propagate):
        run_step(workflow, step)
    stroke = np.roll(day.true_contours.structures[0].mask_on(day.mvct), 2, axis=1)
    run_step(workflow, paint, workflow.case.node("Contours"), "Parotid_L", stroke, workflow.case.node("MVCT"))
    run_step(workflow, workflow.evaluating.measure_quality)
    return {
        "dice": [score.dice for score in workflow.evaluating.scores()],
        "origins": [score.origin for score in workflow.evaluating.scores()],
        "shift_mm": list(workflow.registering.set_up().shift_mm),
        "nodes": save_scene(session, workflow, "MVCTEnhance.mrb"),
    }


def write_projection_scene():
    session = Session()
    workflow = ConeWorkflow(session.scene, lambda: session.parameters("ProjectionInterp"), Worker())
    run_step(workflow, workflow.open, Path("scan/cbct_projections.mha"))
    run_step(workflow, workflow.open_geometry, Path("scan/cbct_geometry.xml"))
    workflow.case.set_setting("Method", "linear")
    run_step(workflow, workflow.interpolate)
    run_step(workflow, workflow.evaluate)
    trace = Path("scan/cbct_breathing.csv")
    run_step(workflow, workflow.reconstructing.reconstruct, 3, 14, "residual", "phase", trace)
    return {"phase_count": 3, "nodes": save_scene(session, workflow, "ProjectionInterp.mrb")}


def describe_commands():
    """Every command's arguments and options."""
    import typer

    def walk(command, words):
        if not hasattr(command, "commands"):
            options = [name for each in command.params for name in (*each.opts, *each.secondary_opts) if "--" in name]
            yield " ".join(words), options
        for name, child in getattr(command, "commands", {}).items():
            yield from walk(child, [*words, name])

    return dict(walk(typer.main.get_command(app), []))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        day = write_inputs()
        write_models()
        expected = {
            "files": write_files(),
            "course": write_course(),
            "study": write_study(day),
            "sweep": write_sweep(),
            "checkpoint": write_checkpoint(),
            "MVCTEnhance": write_mvct_scene(day),
            "ProjectionInterp": write_projection_scene(),
            "commands": describe_commands(),
        }
        Path("expected.json").write_text(json.dumps(expected, indent=1))
        Path("docs").mkdir()
        for page in (CHECKOUT / "docs").glob("*.md"):
            if page.stem not in ("architecture", "benchmarks"):
                shutil.copy(page, "docs")
        shutil.make_archive(str(ARCHIVE), "zip")
