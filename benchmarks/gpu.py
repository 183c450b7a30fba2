"""Conversion and segmentation on a CUDA GPU: speed, and agreement with the CPU.

Run: python benchmarks/gpu.py [GENERATOR]
"""

import sys
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from common import extend_scan, time_call

from igrt.contours.comparison import compare
from igrt.conversion.methods import choose_method
from igrt.conversion.streaming import convert
from igrt.core.hounsfield import BODY_THRESHOLD_HU
from igrt.core.options import DeviceName
from igrt.segmentation.automatic import segment
from igrt.segmentation.inference import OrganSegmenter
from igrt.simulation.treatment import simulate_demo_patient

if __name__ == "__main__":
    model_path = Path(sys.argv[1]) if len(sys.argv) > 1 else None
    gpu, cpu = (choose_method(model=model_path, device=device) for device in (DeviceName.CUDA, DeviceName.CPU))
    mvct = simulate_demo_patient().mvct
    print(f"{gpu.device}, torch {torch.__version__}")
    for slice_count in (60, 600):
        image = extend_scan(mvct, slice_count)
        seconds = []
        for _ in range(8):
            start = time.perf_counter()
            convert(image, gpu)
            seconds.append(time.perf_counter() - start)
        print(
            f"{slice_count} slices of 512 x 512: first run {seconds[0]:.3f} s, "
            f"then median {np.median(seconds[1:]):.3f} s; "
            f"{torch.cuda.max_memory_allocated() / 1e6:.0f} MB of GPU memory"
        )
    segmenter, image = OrganSegmenter(device=DeviceName.CUDA), extend_scan(mvct, 60)
    seconds = [time_call(segment, image, (), segmenter)[1] for _ in range(8)]
    print(f"Segmenting 60 slices: first run {seconds[0]:.3f} s, then median {np.median(seconds[1:]):.3f} s")
    scores = compare(segment(mvct, (), segmenter), segment(mvct, (), OrganSegmenter(device=DeviceName.CPU))).scores
    print("Dice against the CPU:", {score.structure: score.dice and round(score.dice, 3) for score in scores})
    gpu_hu, cpu_hu = (sitk.GetArrayFromImage(convert(mvct, method)).astype(float) for method in (gpu, cpu))
    difference = np.abs(gpu_hu - cpu_hu)
    body_difference = difference[cpu_hu > BODY_THRESHOLD_HU]
    print(
        f"Half precision against the CPU: mean {difference.mean():.2f} HU; "
        f"in the body, mean {body_difference.mean():.2f} HU and maximum {body_difference.max():.0f} HU"
    )
