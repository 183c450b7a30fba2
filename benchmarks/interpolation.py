"""The PSNR or the speed of each projection interpolation method, on scans simulated from a chest CT.

Run: python benchmarks/interpolation.py CHEST_CT [SEPCONV.safetensors] [--speed]
"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import run_igrt, time_call

from igrt.conebeam.interpolation.evaluation import evaluate_methods
from igrt.conebeam.methods import choose_methods_to_compare
from igrt.core.options import InterpolationMethod, ProtocolName
from igrt.io.projection_output import write_projections
from igrt.io.volumes import read_volume
from igrt.scene.conebeam.workflow import ConeWorkflow
from igrt.simulation.cbct import simulate_cbct
from igrt.simulation.protocol import PROTOCOLS, ScanProtocol
from igrt.worker.client import Worker


def measure_quality(path: Path, sepconv_path: Path | None) -> None:
    ct = read_volume(path)
    methods = choose_methods_to_compare(model=sepconv_path)
    static_scan = simulate_cbct(ct, ScanProtocol(views=360, motion_mm=0, photons=0, phases=1))
    half_fan = simulate_cbct(ct, ScanProtocol(views=60, motion_mm=0, phases=1, offset_mm=159))
    rows = [(f"{gap}° gaps", static_scan, gap) for gap in (2, 6, 12, 24)]
    rows += [
        ("The paper's protocol", simulate_cbct(ct, PROTOCOLS[ProtocolName.PAPER]), 2),
        ("12°, half fan, noise", half_fan, 2),
    ]
    rows += [("Clinic, 2.2° gaps", simulate_cbct(ct, ScanProtocol(phases=1)), 4)]
    print("| Scan | Linear, dB | " + " | ".join(f"{name}, gain" for name in list(methods)[1:]) + " |")
    for name, scan, stride in rows:
        scores = evaluate_methods(scan.projections, methods, stride, scan.trajectory).scores
        linear_db, *other_db = np.array([score.psnr_db for score in scores], float)
        print(
            f"| {name} | {linear_db:.1f} | " + " | ".join(f"{db - linear_db:+.2f}" for db in other_db) + " |",
            flush=True,
        )


def measure_speed(path: Path, sepconv_path: Path | None) -> None:
    ct = read_volume(path)
    square_stack = simulate_cbct(ct, replace(PROTOCOLS[ProtocolName.PAPER], views=180)).projections
    projections = [square_stack.view(index) for index in range(4)]
    for name, method in choose_methods_to_compare(model=sepconv_path).items():
        seconds = float(np.median([time_call(method, projections, np.arange(4.0), 0.5)[1] for _ in range(7)]))
        print(f"One projection of 512 x 512, {name}: {seconds * 1000:.0f} ms", flush=True)

    rotation = simulate_cbct(
        ct, ScanProtocol(views=300, size=(1024, 768), pixel_mm=0.388, motion_mm=0, phases=1)
    ).noiseless
    large_stack = replace(rotation, count=900, view=lambda index: rotation.view(index % 300))
    with tempfile.TemporaryDirectory() as directory:
        input_path = Path(directory) / "in.mha"
        output_path = Path(directory) / "out.mha"
        for stack in (large_stack, square_stack):
            write_projections(stack, input_path, overwrite=True)
            for name in (InterpolationMethod.LEARNED, InterpolationMethod.LINEAR):
                seconds, megabytes = run_igrt("interpolate", input_path, output_path, "--method", name)
                print(
                    f"{stack.count} projections of {stack.detector.size}, {name}: {seconds:.1f} s, {megabytes:.0f} MB"
                )
                output_path.unlink()
        time_scene(input_path)


def time_scene(input_path: Path) -> None:
    from support.mrml import MrmlApplication
    from support.waiting import wait_until

    application = MrmlApplication()
    workflow = ConeWorkflow(application.scene, application.get_parameter_node, Worker())
    for name, step in (
        ("open", lambda: workflow.open_projections(input_path)),
        ("cold", workflow.interpolate),
        ("warm", workflow.interpolate),
    ):
        start = time.perf_counter()
        step()
        wait_until(lambda: not workflow.is_active, workflow.poll)
        seconds = time.perf_counter() - start
        print(f"The last scan in the scene, {name}: {seconds:.1f} s {workflow.jobs.status.text}")
    workflow.close()


if __name__ == "__main__":
    chest_path, *model_paths = (Path(argument) for argument in sys.argv[1:] if argument != "--speed")
    measure = measure_speed if "--speed" in sys.argv else measure_quality
    measure(chest_path, model_paths[0] if model_paths else None)
