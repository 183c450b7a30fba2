import json
from itertools import product

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from igrt.core.dose import Dose
from igrt.core.geometry import create_centred_grid, create_image_like
from igrt.core.header import FRAME, set_header
from igrt.dose.gamma import GammaCriteria, compute_gamma
from igrt.errors import IgrtError, SafetyCheckError
from support.analytic_dose import create_linear_dose
from support.commands import run_command


def create_random_doses(shape, seed):
    rng, grid = np.random.default_rng(seed), create_centred_grid(shape[::-1], (2, 2.5, 3), (0, 0, 0))
    reference = 5 + 8 * ndimage.gaussian_filter(rng.random(shape), 1)
    evaluated = reference + 1.5 * ndimage.gaussian_filter(rng.normal(size=shape), 1)
    return [Dose(create_image_like(values.astype(np.float32), grid)) for values in (reference, evaluated)]


@pytest.mark.parametrize("local", [False, True])
@pytest.mark.parametrize("shape", [(1, 14, 12), (4, 5, 6)])
def test_gamma_equals_exhaustive_search(shape, local):
    reference, evaluated = create_random_doses(shape, 0)
    steps = np.array(list(product(*(range(-13, 14) if count > 1 else [0] for count in shape))))
    positions = np.indices(shape).reshape(3, -1, 1) + (2 / 13 * steps / (3, 2.5, 2)).T[:, None]
    doses = reference.values.reshape(-1, 1)
    differences = ndimage.map_coordinates(evaluated.values, positions, order=1, mode="nearest") - doses
    expected = np.sqrt((differences / (0.02 * (doses if local else doses.max()))) ** 2 + (steps**2).sum(1) / 169).min(1)
    fast, exact = (compute_gamma(reference, evaluated, GammaCriteria(2, 2, 0, local), each) for each in (False, True))
    assert 30 < fast.pass_rate_percent == exact.pass_rate_percent == pytest.approx(100 * (expected <= 1).mean())
    assert sitk.GetArrayFromImage(exact.gamma_map).ravel().clip(max=1) == pytest.approx(expected.clip(max=1), abs=1e-3)


@pytest.mark.parametrize(("shift_mm", "expected"), [(1.85, 100), (2.3, 0)])
def test_shift_passes_within_distance(shift_mm, expected):
    evaluated = create_linear_dose(0, 2)
    reference = Dose(sitk.DICOMOrient(evaluated.image[7:15], "RAI"))
    evaluated.image.SetOrigin(np.add(evaluated.image.GetOrigin(), (shift_mm, 0, 0)))
    assert compute_gamma(reference, evaluated, GammaCriteria(0.5, 2)).pass_rate_percent == expected


def test_gamma_matches_pymedphys_figure(data):
    reference, evaluated = (data / f"dose/gamma/HeadNeck_VMAT_{name}_1mmPx.dcm" for name in ("Reference", "Evaluated"))
    output = run_command(
        f"gamma {reference} {evaluated} --local --dose-percent 1 --distance-mm 1 --cutoff-percent 20 --json"
    )
    assert json.loads(output)["pass_rate_percent"] == pytest.approx(93.6, abs=0.5)


def test_other_frame_of_reference_is_rejected():
    doses = create_random_doses((1, 8, 8), 0)
    for index, dose in enumerate(doses):
        set_header(dose.image, {FRAME: f"1.{index}"})
    with pytest.raises(SafetyCheckError, match="frames of reference"):
        compute_gamma(*doses)


def test_doses_without_overlap_are_rejected():
    reference, evaluated = create_random_doses((4, 4, 4), 0)
    evaluated.image.SetOrigin((100, 0, 0))
    with pytest.raises(IgrtError, match="No reference point"):
        compute_gamma(reference, evaluated)
