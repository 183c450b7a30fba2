"""Conversion time on the CPU, from the command line and in the scene, compared with the generator of Ozaki et al.

Run: python benchmarks/conversion_speed.py DATA
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from common import extend_scan, run_igrt, time_call
from torch import nn

from igrt.io.volumes import read_volume, write_volume
from igrt.scene.case import MVCT
from igrt.scene.volumes import push_image
from igrt.scene.workflow import Workflow
from igrt.simulation.mvct import simulate_mvct
from igrt.simulation.treatment import simulate_demo_patient
from igrt.worker.client import Worker


def build_conv_layer(input_channels: int, output_channels: int, kernel_size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(input_channels, output_channels, kernel_size, stride, kernel_size // 2),
        nn.InstanceNorm2d(output_channels),
        nn.ReLU(True),
    )


class ResidualBlock(nn.Sequential):
    def __init__(self) -> None:
        super().__init__(build_conv_layer(128, 128), build_conv_layer(128, 128)[:2])

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features + super().forward(features)


def time_paper_generator_ms() -> float:
    """Return the milliseconds for one 300 x 360 crop with the generator of Ozaki et al., in eager mode."""
    encoder = [
        build_conv_layer(1, 32, 7),
        build_conv_layer(32, 64, 3, 2),
        build_conv_layer(64, 128, 3, 2),
        *(ResidualBlock() for _ in range(9)),
    ]
    decoder = [
        build_conv_layer(128, 64),
        nn.Upsample(scale_factor=2),
        build_conv_layer(64, 32),
        nn.Upsample(scale_factor=2),
        build_conv_layer(32, 32),
    ]
    network = nn.Sequential(*encoder, *decoder, nn.Conv2d(32, 1, 7, padding=3), nn.Tanh()).eval()
    assert sum(parameter.numel() for parameter in network.parameters()) == 1_569_792 + 1_283_745
    with torch.inference_mode():
        return 1000 * float(np.median([time_call(network, torch.randn(1, 1, 300, 360))[1] for _ in range(15)]))


def time_command(name: str, mvct: sitk.Image, suffix: str) -> None:
    runs = []
    with tempfile.TemporaryDirectory() as directory:
        for slice_count in (60, 600):
            input_path, output_path = (Path(directory) / f"{prefix}{slice_count}{suffix}" for prefix in ("in", "out"))
            write_volume(extend_scan(mvct, slice_count), input_path)
            runs.append(
                min(run_igrt("convert", input_path, output_path, "--device", "cpu", "--overwrite") for _ in range(2))
            )
    (short_s, short_mb), (long_s, long_mb) = runs
    igrt_ms = (long_s - short_s) / 540 * 1000
    paper_ms = time_paper_generator_ms()
    slice_mb = 2 * 512 * 512 * 2 / 1e6  # input and output, in 16 bits
    print(
        f"| {name}, {suffix or 'DICOM'} | {short_s:.1f} s | {long_s:.1f} s | {igrt_ms:.1f} ms | {paper_ms:.0f} ms "
        f"| {paper_ms / igrt_ms:.1f} | {short_mb - 60 * slice_mb:.0f}, {long_mb - 600 * slice_mb:.0f} MB |",
        flush=True,
    )


def time_scene(mvct: sitk.Image) -> None:
    from support.mrml import MrmlApplication

    application = MrmlApplication()
    workflow = Workflow(application.scene, application.get_parameter_node, Worker())
    for slice_count in (30, 120):
        first_slice_s = []
        total_s = []
        for _ in range(6):
            workflow.loading.select_input(MVCT, push_image(application.scene, "MVCT", extend_scan(mvct, slice_count)))
            start = time.perf_counter()
            workflow.converting.convert()
            while not application.shown("Yellow")[0]:
                workflow.jobs.poll()
            first_slice_s.append(time.perf_counter() - start)
            while workflow.jobs.is_busy:
                workflow.jobs.poll()
            total_s.append(time.perf_counter() - start)
        print(
            f"Scene, {slice_count} slices: visible slice in {np.median(first_slice_s):.2f} s, "
            f"all in {np.median(total_s):.1f} s"
        )
    workflow.close()


if __name__ == "__main__":
    test_mvct = simulate_mvct(read_volume(Path(sys.argv[1]) / "kvct/test/head_neck_flt_001.nrrd")).mvct
    print("| Input | 60 slices | 600 | Added slice | Paper's | Ratio | Memory beyond the volumes |")
    for suffix in (".nrrd", "", ".nii.gz"):
        time_command("Head and neck, arms up", test_mvct, suffix)
    time_command("Synthetic head", simulate_demo_patient().mvct, ".nrrd")
    time_scene(test_mvct)
