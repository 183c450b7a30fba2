"""The error of every conversion method on held-out CT, followed by the hallucination checks.

Run: python benchmarks/conversion_quality.py KVCT_TEST_DIRECTORY [MODEL]
"""

import sys
from pathlib import Path

import bm3d
import numpy as np
import SimpleITK as sitk
from hallucination_checks import run_checks
from poisson_noise import simulate_poisson_scan
from scipy import ndimage

from igrt.conversion.methods import choose_method
from igrt.conversion.metrics import compute_body_mask, compute_soft_tissue_mask
from igrt.conversion.streaming import convert
from igrt.core.options import ConversionMethod
from igrt.io.volumes import read_volume
from igrt.simulation.mvct import simulate_mvct
from igrt.simulation.scanner import Scanner

vars(np).setdefault("trapz", np.trapezoid)  # bm3d uses the name that numpy removed
NOISE_HU = 30
KNOTS_HU = np.r_[-1024:-200:100, -200:300:12.5, 300:1700:100, 2000, 3200]


def apply_fitted_curve(image: np.ndarray, truth: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return ``image`` mapped by the piecewise-linear curve with the least absolute error against ``truth``."""
    values = image[mask][::7]
    targets = truth[mask][::7]
    basis = np.stack([np.interp(values, KNOTS_HU, row) for row in np.eye(len(KNOTS_HU))], 1)
    weights = np.ones(len(values))
    for _ in range(15):
        knot_values = KNOTS_HU + np.linalg.solve(
            basis.T * weights @ basis + 1e-6 * np.eye(len(KNOTS_HU)), basis.T * weights @ (targets - basis @ KNOTS_HU)
        )
        weights = 1 / np.abs(targets - basis @ knot_values).clip(1)
    return np.interp(image, KNOTS_HU, knot_values)


def compute_errors(image: np.ndarray, truth: np.ndarray, body: np.ndarray, soft_tissue: np.ndarray) -> np.ndarray:
    """Return the body MAE and the soft-tissue RMSE."""
    return np.array([np.abs(image - truth)[body].mean(), np.sqrt(((image - truth)[soft_tissue] ** 2).mean())])


def denoise_bm3d(mvct: np.ndarray, noise_model: float | np.ndarray) -> np.ndarray:
    return np.stack([bm3d.bm3d(plane / 1000 + 1, noise_model) * 1000 - 1000 for plane in mvct])


def denoise_tuned_bm3d(
    mvct: np.ndarray, noiseless: np.ndarray, truth: np.ndarray, body: np.ndarray, soft_tissue: np.ndarray
) -> np.ndarray:
    """Return the result of BM3D with the noise model (white or true spectrum) and strength that score best."""
    noise = (mvct - noiseless) * body
    spectrum = ndimage.gaussian_filter((np.abs(np.fft.fft2(noise)) ** 2).mean(0), 4, mode="wrap")
    spectrum *= NOISE_HU**2 * spectrum.size / spectrum.mean()
    noise_models: dict[str, float | np.ndarray] = {f"white, SD {sd}": sd / 1000 for sd in (45, 60, 80)}
    noise_models |= {f"true spectrum x {gain}": spectrum * gain / 1000**2 for gain in (1, 1.4, 2, 2.8)}

    def denoise_slices(slices: slice, noise_model: float | np.ndarray) -> np.ndarray:
        return apply_fitted_curve(denoise_bm3d(mvct[slices], noise_model), truth[slices], body[slices])

    tuning_slices = slice(3, None, 10)
    errors = {
        name: compute_errors(
            denoise_slices(tuning_slices, noise_model),
            truth[tuning_slices],
            body[tuning_slices],
            soft_tissue[tuning_slices],
        )
        for name, noise_model in noise_models.items()
    }
    best_name = min(errors, key=lambda name: errors[name].prod())
    print(f"BM3D's best setting: {best_name}")
    return denoise_slices(slice(None), noise_models[best_name])


def compare_methods(path: Path, model_path: Path | None) -> None:
    kvct = read_volume(path)
    slice_mm = kvct.GetSpacing()[2]
    scan = simulate_poisson_scan(kvct, NOISE_HU, Scanner(slice_mm=slice_mm))
    noiseless = simulate_mvct(kvct, Scanner(slice_mm=slice_mm, noise_hu=0, rings_hu=0)).mvct
    methods = {
        "NLM": choose_method(ConversionMethod.NLM),
        "NLM+HM": choose_method(ConversionMethod.NLM_HM, match=scan.truth),
        "Generator": choose_method(model=model_path),
    }
    images = {"Raw MVCT": scan.mvct} | {name: convert(scan.mvct, method) for name, method in methods.items()}
    uncropped_body = compute_body_mask(sitk.GetArrayViewFromImage(scan.truth))
    bounds = ndimage.find_objects(uncropped_body.astype(int))[0]
    box = (slice(None), *(slice(max(axis.start - 8, 0), axis.stop + 8) for axis in bounds[1:]))

    def crop_image(image: sitk.Image) -> np.ndarray:
        return sitk.GetArrayFromImage(image)[box].astype(float)

    results = {name: crop_image(image) for name, image in images.items()}
    truth = crop_image(scan.truth)
    body = uncropped_body[box]
    soft_tissue = compute_soft_tissue_mask(truth) & body
    print(f"\n{path.name}: {len(truth)} slices")
    results["BM3D at SD 30 + best curve"] = apply_fitted_curve(
        denoise_bm3d(results["Raw MVCT"], NOISE_HU / 1000), truth, body
    )
    results["Tuned BM3D + best curve"] = denoise_tuned_bm3d(
        results["Raw MVCT"], crop_image(noiseless), truth, body, soft_tissue
    )
    baseline = compute_errors(results["Tuned BM3D + best curve"], truth, body, soft_tissue)
    print("\n| Method | Body MAE, HU | Soft-tissue RMSE, HU | Ratios to tuned BM3D |\n|---|---|---|---|")
    for name, image in results.items():
        mae, rmse = compute_errors(image, truth, body, soft_tissue)
        print(f"| {name} | {mae:.1f} | {rmse:.1f} | {mae / baseline[0]:.2f}, {rmse / baseline[1]:.2f} |", flush=True)


if __name__ == "__main__":
    model_path = Path(sys.argv[2]) if len(sys.argv) > 2 else None
    for volume_path in sorted(Path(sys.argv[1]).iterdir()):
        compare_methods(volume_path, model_path)
    print()
    run_checks(choose_method(model=model_path))
