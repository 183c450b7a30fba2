"""The time of all metrics of `compare`, against the surface-distance package on the same masks in memory.

Run: python benchmarks/metrics_speed.py DATA
"""

import sys
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import surface_distance
from common import run_igrt, time_call

from igrt.contours.comparison import compare
from igrt.core.geometry import get_index_to_physical
from igrt.core.structures import Structure, StructureSet


def compute_igrt_metrics(masks: list[np.ndarray], grid: sitk.Image) -> tuple[float, float]:
    matrix = get_index_to_physical(grid)
    reference, test = (StructureSet([Structure.from_mask("gland", mask, matrix)], grid) for mask in masks)
    (score,) = compare(reference, test).scores
    assert score.hd95_mm is not None and score.surface_dice is not None
    return score.hd95_mm, score.surface_dice


def compute_baseline_metrics(masks: list[np.ndarray], grid: sitk.Image) -> tuple[float, float]:
    distances = surface_distance.compute_surface_distances(*masks, grid.GetSpacing()[::-1])
    surface_distance.compute_dice_coefficient(*masks)
    surface_distance.compute_average_surface_distance(distances)
    surface_distance.compute_robust_hausdorff(distances, 100)
    return surface_distance.compute_robust_hausdorff(distances, 95), surface_distance.compute_surface_dice_at_tolerance(
        distances, 2.85
    )


if __name__ == "__main__":
    directory = Path(sys.argv[1]) / "parotid/two_observers"
    seconds = []
    for path in sorted((directory / "oncologist").glob("*/*.nrrd")):
        paths = [path, directory / "radiographer" / path.parent.name / path.name]
        images = [sitk.ReadImage(mask_path) for mask_path in paths]
        masks = [sitk.GetArrayFromImage(image) > 0 for image in images]
        np.testing.assert_allclose(compute_igrt_metrics(masks, images[0]), compute_baseline_metrics(masks, images[0]))
        seconds.append(
            [
                min(time_call(method, masks, images[0])[1] for _ in range(3))
                for method in (compute_igrt_metrics, compute_baseline_metrics)
            ]
        )
    igrt_ms, baseline_ms = 1000 * np.mean(seconds, axis=0)
    print(
        f"{len(seconds)} pairs: igrt {igrt_ms:.1f} ms per pair, surface-distance {baseline_ms:.1f} ms; "
        f"ratio {baseline_ms / igrt_ms:.1f}"
    )
    print(f"The whole `igrt compare` command on one pair: {run_igrt('compare', *paths)[0]:.2f} s")
