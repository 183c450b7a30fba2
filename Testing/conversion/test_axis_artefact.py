import numpy as np
import pytest

from igrt.conversion.axis_artefact import estimate_axis_artefact
from igrt.conversion.streaming import convert
from igrt.core.header import get_correction, get_header
from igrt.simulation.mvct import simulate_mvct
from igrt.simulation.phantoms import Sphere, create_cylinder_phantom, get_coordinates
from igrt.simulation.scanner import AxisArtefact, Scanner
from support.shapes import get_array

PIXEL_MM = (Scanner.pixel_mm,) * 2


def scan_cylinder(artefact, spheres=(), slices=16):
    scanner = Scanner(matrix=144, noise_hu=55, views=120, axis_artefact=artefact)
    return simulate_mvct(create_cylinder_phantom(100, 45, 48, spheres), scanner, slices=slices)


def select_disc(image, centre_mm, radius_mm):
    x, y, _ = get_coordinates(image)
    return get_array(image)[:, np.hypot(x - centre_mm[0], y - centre_mm[1])[0] < radius_mm]


@pytest.mark.parametrize(
    "artefact",
    [
        AxisArtefact(),
        AxisArtefact(spot_hu=70, start_degrees=50, degrees_per_slice=90, position_mm=(11.3, -7)),
        AxisArtefact(width_mm=3.5, degrees_per_slice=-90).scale(1.5),
        AxisArtefact(core_hu=0, spot_hu=70, dipole_hu=0),
    ],
)
def test_conversion_removes_artefact(generator, artefact):
    converted = convert(scan_cylinder(artefact).mvct, generator)
    background_hu = np.median(select_disc(converted, (0, 0), 40))
    assert np.abs(select_disc(converted, artefact.position_mm, 8) - background_hu).max() < 25
    assert get_correction(get_header(converted)).axis_artefact_hu > 40


def test_lesion_on_axis_is_kept(generator):
    scan = scan_cylinder(AxisArtefact(), [Sphere((0, 0, 1.5), 8, -60)])
    converted_hu, true_hu = (
        select_disc(each, (0, 0), 2)[8].mean() for each in (convert(scan.mvct, generator), scan.truth)
    )
    assert converted_hu - 45 < 0.7 * (true_hu - 45)


def test_vessel_beside_axis_is_not_artefact():
    scan = scan_cylinder(AxisArtefact(core_hu=0, spot_hu=70, dipole_hu=0, position_mm=(9, 4)))
    assert estimate_axis_artefact(get_array(scan.mvct), PIXEL_MM) is None


def test_scan_without_artefact_is_unchanged(day):
    assert estimate_axis_artefact(get_array(day.mvct), PIXEL_MM) is None


def test_empty_slices_are_unchanged():
    pattern = estimate_axis_artefact(get_array(scan_cylinder(AxisArtefact(), slices=24).mvct), PIXEL_MM)
    assert not pattern.hu[[0, 1, -2, -1]].any()
    assert np.abs(pattern.hu[12]).max() > 80
