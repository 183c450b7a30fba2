"""The time of each feature from the command line, Python, the scene and the browser, compared with other software.

Each is measured on a typical input and on one ten times as large. Run: python benchmarks/interfaces.py
"""

import contextlib
import io
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from common import run_igrt, time_call
from interface_inputs import write_inputs
from playwright.sync_api import expect

from igrt.cli.main import app
from igrt.pipelines.reconstruction import ReconstructionOptions
from igrt.scene.case import MVCT, PLANNING
from igrt.scene.conebeam.workflow import ConeWorkflow
from igrt.scene.workflow import Workflow
from igrt.simulation.treatment import TreatmentDay, simulate_demo_patient
from igrt.study.creation import CONDITIONS, Rules
from igrt.worker.client import Worker
from support.browser import click_button, open_page, run_server
from support.mrml import MrmlApplication
from support.waiting import wait_until

# {root}/new is removed before each run. Other outputs are the inputs of later commands.
COMMANDS = {
    "Convert": "convert {root}/mvct.nrrd {root}/converted.nrrd --overwrite",
    "Register": "register {root}/converted.nrrd {root}/plan.nrrd {root}/a.tfm --overwrite",
    "Propagate": "propagate {root}/converted.nrrd {root}/plan.nrrd {root}/plan.seg.nrrd {root}/today.seg.nrrd"
    " --transform {root}/a.tfm --overwrite",
    "Dice": "compare {root}/plan.seg.nrrd {root}/today.seg.nrrd --transform {root}/a.tfm --json",
    "Image quality": "quality {root}/mvct.nrrd {root}/converted.nrrd --reference {root}/plan.nrrd"
    " --transform {root}/a.tfm --report {root}/new/a.html",
    "Write contours": "contours {root}/today.seg.nrrd {root}/new/a.seg.nrrd",
    "Course": "course {root}/patient {root}/new",
    "Create a study": "study create {root}/cases.csv {root}/new --observer A",
    "Report a study": "study report {root}/study {root}/new",
    "Statistics": "stats {root}/scores.csv --control A --json",
    "Adapt, 20 steps": "train generator {root}/new/a.safetensors --mvct {root}/mv --kvct {root}/kv --steps 20",
    "CycleGAN, 3 steps": "train generator {root}/new/a.safetensors --mvct {root}/mv --kvct {root}/kv"
    " --preset cyclegan --steps 3",
    "SepConv, an epoch": "train interpolator {scan} {root}/new/a.safetensors --epochs 1 --crop 96 --json",
    "Simulate MVCT": "simulate mvct {root}/plan.nrrd {root}/new/a.nrrd --thickness 1 --slices {slice_count}",
    "Simulate CBCT": "simulate cbct {root}/new --protocol sparse --views {projection_count}",
    "Interpolate": "interpolate {scan} {root}/new/a.mha",
    "Score interpolation": "interpolate {scan} {root}/new/a.html --evaluate 2 --json",
    "FDK": "reconstruct {scan} {geometry} {root}/a.nrrd --spacing {voxel_mm} --overwrite",
    "Ten phases": "reconstruct {scan} {geometry} {root}/new --phases 10 --spacing {voxel_mm}",
}


def remove_outputs(directory: Path) -> None:
    shutil.rmtree(directory / "new", ignore_errors=True)


def time_python(arguments: list[str]) -> float:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        return time_call(lambda: app(arguments, standalone_mode=False))[1]


def time_step(workflow: Workflow | ConeWorkflow, step: Callable[[], None]) -> float:
    def run_step() -> None:
        step()
        wait_until(lambda: not workflow.jobs.is_busy, workflow.jobs.poll, 600)

    seconds = time_call(run_step)[1]
    assert not workflow.jobs.status.is_error and not workflow.jobs.status.options, workflow.jobs.status.text
    return seconds


def time_scene(placeholders: dict[str, Any]) -> dict[str, float]:
    """Training is omitted, because the scene limits it by time and not by a number of steps."""
    application = MrmlApplication()
    worker = Worker()
    directory = placeholders["root"]
    output_directory = directory / "new"
    workflow = Workflow(application.scene, application.get_parameter_node, worker)
    cone_workflow = ConeWorkflow(application.scene, lambda: application.get_parameter_node("Cone"), worker)

    for role, name in ((MVCT, "mvct.nrrd"), (PLANNING, "plan.nrrd")):
        time_step(workflow, partial(workflow.loading.open_scan, role, directory / name))
    time_step(workflow, partial(workflow.loading.open_contours, directory / "plan.seg.nrrd"))
    time_step(cone_workflow, partial(cone_workflow.open_projections, placeholders["scan"]))
    time_step(cone_workflow, partial(cone_workflow.open_geometry, placeholders["geometry"]))
    # Warm-up: the worker imports its libraries.
    time_step(workflow, workflow.converting.convert)
    time_step(workflow, partial(workflow.evaluating.measure_quality, directory / "warm.html"))

    def report_study() -> None:
        workflow.studying.open_study(directory / "study")
        workflow.studying.write_report(output_directory)

    def reconstruct_phases(phase_count: int) -> None:
        cone_workflow.reconstructing.reconstruct(
            ReconstructionOptions(phase_count=phase_count, spacing_mm=placeholders["voxel_mm"])
        )

    mvct_steps: dict[str, Callable[[], None]] = {
        "Convert": workflow.converting.convert,
        "Register": workflow.registering.register,
        "Propagate": workflow.contouring.propagate,
        "Dice": workflow.evaluating.update_table,
        "Image quality": partial(workflow.evaluating.measure_quality, output_directory / "a.html"),
        "Write contours": partial(workflow.exporting.export_contours, output_directory / "a.seg.nrrd"),
        "Course": partial(workflow.exporting.process_course, directory / "patient", output_directory, None),
        "Create a study": partial(
            workflow.studying.create_study, directory / "cases.csv", output_directory, Rules(["A"]), CONDITIONS
        ),
        "Report a study": report_study,
    }
    cone_steps: dict[str, Callable[[], None]] = {
        "Interpolate": cone_workflow.interpolate,
        "Score interpolation": partial(cone_workflow.evaluate, 2, output_directory / "a.html"),
        "FDK": partial(reconstruct_phases, 1),
        "Ten phases": partial(reconstruct_phases, 10),
    }
    seconds = {}
    for name, step in (mvct_steps | cone_steps).items():
        remove_outputs(directory)
        seconds[name] = time_step(workflow if name in mvct_steps else cone_workflow, step)
    worker.close()
    return seconds


def time_browser(directory: Path) -> dict[str, float]:
    with run_server(directory) as (_, url), open_page(url) as page:

        def run_job(button: str) -> None:
            page.evaluate("window.hasStarted = false")
            click_button(page, button)
            page.wait_for_function("window.hasStarted && !document.querySelector('progress')")

        def download_result(button: str) -> None:
            with page.expect_download():
                click_button(page, f"↓ {button}")

        for loaded_count, (kind, name) in enumerate(
            {"mvct": "mvct", "planning": "plan", "contours": "plan.seg"}.items(), 1
        ):
            page.click(f"#browse-{kind}")
            click_button(page, f"{name}.nrrd")
            expect(page.locator(".done")).to_have_count(loaded_count)
        # Polling would miss the progress bar of a short job.
        page.evaluate(
            "new MutationObserver(() => (window.hasStarted ||= !!document.querySelector('progress')))"
            ".observe(document.body, {childList: true, subtree: true})"
        )
        run_job("Convert")
        download_result("Report")
        seconds = {name: time_call(run_job, name)[1] for name in ("Convert", "Register", "Propagate")}
        downloads = {"Dice": "CSV", "Image quality": "Report", "Write contours": "Segmentation"}
        return seconds | {name: time_call(download_result, button)[1] for name, button in downloads.items()}


def measure_features(directory: Path, patient: TreatmentDay, scale: int) -> dict[str, list[float | None]]:
    """Return the table's cells for each feature."""
    placeholders = write_inputs(directory, patient, scale)
    scene_s = time_scene(placeholders)
    browser_s = time_browser(directory)
    rows: dict[str, list[float | None]] = {}
    python_s = {}
    for feature, command in COMMANDS.items():
        arguments = command.format(**placeholders).split()
        remove_outputs(directory)
        seconds, megabytes = run_igrt(*arguments)
        remove_outputs(directory)
        python_s[feature] = time_python(arguments)
        rows[feature] = [seconds, megabytes, python_s[feature], scene_s.get(feature), browser_s.get(feature)]
        print(f"Scale {scale}, {feature}: {seconds:.1f} s", file=sys.stderr)
    baseline_script = Path(__file__).with_name("interface_baselines.py")
    baseline_s = json.loads(subprocess.check_output([sys.executable, baseline_script, directory]))
    for feature, cells in rows.items():
        cells.append(baseline_s[feature] / python_s[feature] if feature in baseline_s else None)
    return rows


def format_number(value: float) -> str:
    if value >= 10:
        return f"{value:.0f}"
    return f"{value:.1f}" if value >= 1 else f"{value:.2f}"


if __name__ == "__main__":
    patient = simulate_demo_patient()
    tables = []
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as temporary_directory:
            tables.append(measure_features(Path(temporary_directory), patient, scale))
    print("| | Command | Peak MB | Python | Scene | Browser | Speed-up over the baseline |")
    for name in COMMANDS:
        pairs = zip(*(table[name] for table in tables), strict=True)
        cells = ("" if None in pair else " / ".join(map(format_number, pair)) for pair in pairs)
        print("|", " | ".join([name, *cells]), "|")
