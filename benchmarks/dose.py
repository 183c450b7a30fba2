"""DVHs beside dicompyler-core, and gamma beside PyMedPhys.

Run: python benchmarks/dose.py DATA
"""

import csv
import sys
import warnings
from pathlib import Path

import numpy as np
import pydicom
import pymedphys
import SimpleITK as sitk
from common import run_igrt, time_call

from igrt.core.dose import Dose
from igrt.dose.gamma import GammaCriteria, compute_gamma
from igrt.io.doses import read_dose_file
from igrt.pipelines.dvh import DvhOptions, compute_file_histograms

METRICS = ("Dmean", "D99", "D95", "D5", "D1", "D0.03cc")


def compute_with_igrt(dose_path: Path, contours_path: Path) -> list[float]:
    (dvh,) = compute_file_histograms(DvhOptions(dose_path=dose_path, contours_path=contours_path)).histograms
    return [dvh.volume_cc, *map(dvh.compute_metric, METRICS)]


def compute_with_dicompyler(dose_path: Path, contours_path: Path) -> list[float]:
    pydicom.read_file = sys.modules.setdefault("pydicom.dicomio", pydicom.dicomio).read_file = (
        pydicom.dcmread
    )  # removed in pydicom 3
    from dicompylercore import dvhcalc

    dose, contours = (pydicom.dcmread(path, force=True) for path in (dose_path, contours_path))
    number = next(item.ReferencedROINumber for item in contours.ROIContourSequence if "ContourSequence" in item)
    resolution_mm = float(dose.PixelSpacing[0]) / 8
    dvh = dvhcalc.get_dvh(
        contours,
        dose,
        number,
        interpolation_resolution=resolution_mm,
        interpolation_segments_between_planes=4,
        use_structure_extents=True,
    )
    return [dvh.volume, dvh.mean, *(dvh.statistic(name).value for name in METRICS[1:])]


def measure_nelms(directory: Path) -> None:
    with (directory / "expected.csv").open() as file:
        rows = list(csv.DictReader(file))
    keys = ["volume_cc", *(f"{name.lower()}_gy" for name in METRICS)]
    expected = np.array([[float(row[key]) for key in keys] for row in rows])
    pairs = [(directory / "doses" / row["dose_file"], directory / "structures" / row["structure_file"]) for row in rows]
    for name, compute in (("igrt", compute_with_igrt), ("dicompyler-core", compute_with_dicompyler)):
        compute(*pairs[0])
        values, seconds = zip(*(time_call(compute, *pair) for pair in pairs), strict=True)
        errors = 100 * np.abs(np.array(values) / expected - 1)
        print(
            f"Nelms, {name}: {100 * (errors > 3).mean():.0f}% off by over 3%, "
            f"at most {errors.max():.1f}%; {sum(seconds):.1f} s"
        )


def measure_eclipse(directory: Path) -> None:
    result = compute_file_histograms(DvhOptions(dose_path=directory / "dose.nrrd", contours_path=directory / "RS.dcm"))
    table = np.genfromtxt(directory / "eclipse_dvh.csv", delimiter=",", skip_header=1)[:, :12]
    for dvh, curve in zip(result.histograms, np.hsplit(table, 6), strict=True):
        doses_gy, percents = curve[np.isfinite(curve[:, 1])].T
        quantiles = np.interp([99, 95, 5, 1, 3 / dvh.volume_cc], percents[::-1], doses_gy[::-1])
        errors = np.subtract([*map(dvh.compute_metric, METRICS)], [np.trapezoid(percents, doses_gy) / 100, *quantiles])
        print(
            f"Eclipse, {dvh.structure}, % of the maximum:",
            dict(zip(METRICS, (100 * errors / result.dose.values.max()).round(2).tolist(), strict=True)),
        )


def measure_gamma(title: str, reference: Dose, evaluated: Dose, criteria: GammaCriteria) -> None:
    arguments = []
    for dose in (reference, evaluated):
        image = dose.image
        axes = [
            origin + mm * np.arange(count)
            for origin, mm, count in zip(image.GetOrigin(), image.GetSpacing(), image.GetSize(), strict=True)
            if count > 1
        ]
        arguments += [tuple(axes[::-1]), dose.values.squeeze().astype(float)]
    # These are its fastest settings that give the same pass rate.
    options = {"local_gamma": criteria.local, "max_gamma": 1.1, "skip_once_passed": True}
    gammas, peer_seconds = time_call(
        pymedphys.gamma, *arguments, criteria.dose_percent, criteria.distance_mm, criteria.cutoff_percent, **options
    )
    result, seconds = time_call(compute_gamma, reference, evaluated, criteria)
    peer_percent = 100 * (gammas[np.isfinite(gammas)] <= 1).mean()
    print(
        f"{title}: {result.pass_rate_percent:.2f}% in {seconds:.3f} s; "
        f"PyMedPhys {peer_percent:.2f}% in {peer_seconds:.3f} s",
        flush=True,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    data = Path(sys.argv[1]) / "dose"
    measure_nelms(data / "nelms")
    measure_eclipse(data / "eclipse_prostate")
    print(
        "24 structures: {:.1f} s, {:.0f} MB".format(
            *run_igrt("dvh", data / "raystation_brain/RD.dcm", data / "raystation_brain/RS.dcm")
        )
    )
    brain = read_dose_file(data / "raystation_brain/RD.dcm")
    moved = Dose(sitk.Resample(brain.image, sitk.TranslationTransform(3, (1.5, -1, 1.2))) * 1.02)
    measure_gamma("Warm-up", Dose(brain.image[28:34, 36:42, 40:46]), moved, GammaCriteria())
    for name in ("ProstateIMRT", "HeadNeck_VMAT", "ProstateIMRT"):
        pair = [read_dose_file(data / f"gamma/{name}_{role}_1mmPx.dcm") for role in ("Reference", "Evaluated")]
        measure_gamma(f"{name}, local 1%/1 mm", *pair, GammaCriteria(1, 1, 20, True))
    measure_gamma("3D, 3%/2 mm", brain, moved, GammaCriteria())
    measure_gamma("3D, local 2%/2 mm", brain, moved, GammaCriteria(2, 2, 10, True))
