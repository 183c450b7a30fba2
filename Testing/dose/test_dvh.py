import json

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from igrt.core.dose import Dose
from igrt.core.geometry import create_centred_grid, create_image_like
from igrt.dose.dvh import compute_dvh
from igrt.dose.metrics import Metric
from igrt.errors import IgrtError
from igrt.pipelines.dvh import DvhOptions, compute_file_histograms
from support.analytic_dose import METRICS, SOLIDS, compute_true_values, create_linear_dose, create_stack
from support.commands import read_csv, run_command
from support.shapes import create_ball, create_block

GRID = create_centred_grid((30, 30, 12), (1, 1, 3), (0, 0, 0))


@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("solid", SOLIDS)
def test_dvh_matches_analytic_solid(solid, axis):
    dvh = compute_dvh(create_linear_dose(axis, 2), create_stack(solid, 2))
    values = [dvh.volume_cc, *map(dvh.compute_metric, METRICS)]
    assert values == pytest.approx(compute_true_values(solid, 2, axis), rel=0.03)


def test_dvh_matches_nelms_table(data):
    directory = data / "dose/nelms"
    for row in read_csv(directory / "expected.csv")[-12:]:  # the coarsest slices
        paths = directory / "doses" / row["dose_file"], directory / "structures" / row["structure_file"]
        (result,) = json.loads(run_command("dvh {} {} --json".format(*paths)))
        keys = ["volume_cc", *(Metric.parse_name(name).key for name in METRICS)]
        assert [result[key] for key in keys] == pytest.approx([float(row[key]) for key in keys], rel=0.03)


def test_dvh_matches_eclipse_table(data):
    directory = data / "dose/eclipse_prostate"
    options = DvhOptions(
        dose_path=directory / "dose.nrrd", contours_path=directory / "RS.dcm", structures=["PTV", "Rectum"]
    )
    table = np.genfromtxt(directory / "eclipse_dvh.csv", delimiter=",", skip_header=1)[:, 8:12]
    for dvh, curve in zip(compute_file_histograms(options).histograms, np.hsplit(table, 2), strict=True):
        doses_gy, percents = curve[np.isfinite(curve[:, 1])][::-1].T
        expected = np.interp([95, 50, 5], percents, doses_gy)
        assert [dvh.compute_metric(name) for name in ("D95", "D50", "D5")] == pytest.approx(expected, abs=0.47)


@given(st.tuples(*[st.floats(-3, 3)] * 3), st.floats(-0.5, 0.5), st.integers(0, 2))
def test_mean_is_dose_at_transformed_centroid(shift_mm, angle, axis):
    ball, transform = create_ball("a", GRID, (2, -1, 1), 6), sitk.Euler3DTransform((0, 0, 0), angle, 0, angle, shift_mm)
    dvh = compute_dvh(create_linear_dose(axis, 3), ball, transform, 2000)
    assert dvh.mean_gy == pytest.approx(16 + transform.TransformPoint(ball.centroid)[axis], abs=0.01)
    assert dvh.volume_cc == pytest.approx(ball.volume_cc)


def test_volume_metrics_of_block():
    block = create_block("a", GRID, slice(4, 8), slice(10, 20), slice(10, 20))  # from 10 to 22 Gy
    dvh = compute_dvh(create_linear_dose(2, 2), block)
    values = [dvh.compute_metric(name) for name in ("V19Gy", "V19Gy[cc]", "Dmin", "Dmax", "D2cc")]
    assert values == [pytest.approx(each, rel=1e-3) for each in (25, 0.3, 10, 22)] + [None]


def test_maximum_includes_peak_inside_large_structure():
    grid = create_centred_grid((21, 21, 21), (3, 3, 3), (0.7, 0.4, 0.2))
    values = np.ones((21, 21, 21), np.float32)
    values[10, 10, 10] = 50
    assert compute_dvh(Dose(create_image_like(values, grid)), create_stack("sphere", 3), sample_count=300).max_gy == 50


def test_part_outside_grid_is_reported():
    dose = create_linear_dose(1, 2)
    dvh = compute_dvh(Dose(dose.image[:11]), create_stack("sphere", 2))
    assert dvh.outside_percent == pytest.approx(50, abs=1)
    assert "outside the dose grid" in dvh.note
    assert dvh.mean_gy == pytest.approx(16, abs=0.1)


@pytest.mark.parametrize(
    ("name", "key"),
    [("D95%", "d95_gy"), ("d 0,03 cm³", "d0.03cc_gy"), ("Mean dose", "dmean_gy"), ("V20", "v20gy_percent")],
)
def test_metric_name_variants(name, key):
    assert Metric.parse_name(name).key == key


@pytest.mark.parametrize("name", ["D101", "V95%", "dose", ""])
def test_unknown_metric_is_rejected(name):
    with pytest.raises(IgrtError, match="not a dose metric"):
        Metric.parse_name(name)
