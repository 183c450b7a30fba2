"""The simulator's noise, for comparison with real MVCT.

Run: python benchmarks/simulator_noise.py [SPECTRUM.png]
"""

import sys

import numpy as np
import SimpleITK as sitk
from matplotlib.figure import Figure
from poisson_noise import simulate_poisson_scan

from igrt.core.hounsfield import AIR_HU
from igrt.simulation.mvct import simulate_mvct
from igrt.simulation.phantoms import create_cylinder_phantom, get_coordinates
from igrt.simulation.scanner import Scanner

CENTRAL_REGION = np.s_[:, 224:288, 224:288]


def get_voxels(image: sitk.Image) -> np.ndarray:
    return sitk.GetArrayFromImage(image).astype(float)


def get_annulus(image: sitk.Image, inner_mm: float, outer_mm: float) -> np.ndarray:
    radius = np.hypot(*get_coordinates(image)[:2])[0]
    return get_voxels(image)[:, (radius >= inner_mm) & (radius < outer_mm)]


def compute_noise_spectrum(noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the frequencies in cycles/mm, and the radial noise power spectrum normalised to a peak of 1."""
    power = (np.abs(np.fft.fft2(noise - noise.mean(0))) ** 2).mean(0)
    frequency_indices = np.fft.fftfreq(len(power), 1 / len(power))
    radial_bins = np.hypot(frequency_indices[:, None], frequency_indices).round().astype(int).ravel()
    mean = (np.bincount(radial_bins, power.ravel()) / np.bincount(radial_bins))[1 : len(power) // 2]
    return np.arange(1, len(mean) + 1) / len(power) / Scanner.pixel_mm, mean / mean.max()


if __name__ == "__main__":
    for name, diameter, hu in (("12 cm neck", 120, 40), ("20 cm of water", 200, 0), ("30 cm of water", 300, 0)):
        mvct = simulate_mvct(create_cylinder_phantom(diameter, hu)).mvct
        print(f"{name}: SD {get_voxels(mvct)[CENTRAL_REGION].std():.0f} HU")
    phantom = create_cylinder_phantom(300, 1697, 180)  # 900 HU on an MVCT, like Teflon
    teflon = simulate_mvct(phantom).mvct
    centre = get_annulus(teflon, 0, 30)
    rim = get_annulus(teflon, 130, 145)
    air = get_annulus(teflon, 155, 185)
    print(f"30 cm of Teflon: SD {centre.std():.0f} HU at the centre, {rim.std():.0f} at the rim")
    shading = (rim.mean() - centre.mean()) / (rim.mean() + 1000)
    print(f"Shading {shading:.1%}; surrounding air {air.mean():.0f} ± {air.std():.0f}")
    empty = get_annulus(simulate_mvct(create_cylinder_phantom(20, AIR_HU)).mvct, 0, 150)
    print(f"Air in empty slices: {empty.mean():.0f} ± {empty.std():.0f} HU")

    figure = Figure((9, 3.2), layout="constrained")
    image_axes, spectrum_axes = figure.subplots(1, 2, width_ratios=(1, 1.8))
    image_axes.imshow(get_voxels(teflon)[5], "gray", clim=(550, 1250))
    image_axes.set(title="Simulated Teflon, 550 to 1250 HU", xticks=[], yticks=[])
    for name, image in (("Simulator", teflon), ("Second method", simulate_poisson_scan(phantom, 70, Scanner()).mvct)):
        noise = get_voxels(image)[CENTRAL_REGION] - get_voxels(image)[CENTRAL_REGION].mean()
        correlations = [(noise * np.roll(noise, *lag)).mean() / noise.var() for lag in ((1, 2), (2, 2), (1, 0))]
        frequency, power = compute_noise_spectrum(noise)
        print(
            f"{name}: correlation at one pixel, two, and one slice {np.round(correlations, 2)}; "
            f"peak at {frequency[power > 0.9].mean():.2f}, half height at {frequency[power > 0.5][-1]:.2f} cycles/mm"
        )
        spectrum_axes.plot(frequency, power, label=name)
    spectrum_axes.plot([0.2, 0.4], [1, 0.5], "ko", label="Real MVCT: peak and half height")
    spectrum_axes.set(xlabel="Cycles/mm", ylabel="Noise power", ylim=(0, 1.08))
    spectrum_axes.legend(fontsize=8)
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1], dpi=90)
