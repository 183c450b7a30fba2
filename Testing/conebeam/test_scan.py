from dataclasses import replace

import numpy as np
import pytest

from igrt.conebeam.reconstruction import Reconstruction
from igrt.core.projections import Detector, Projections
from igrt.core.trajectory import Trajectory
from igrt.errors import IgrtError

DEGREES = np.arange(0, 203, 2.0)


def create_constant_stack(value):
    detector = Detector.create_centred((96, 64), (4.0, 4.0))
    return Projections(len(DEGREES), detector, lambda _: np.full((64, 96), value, np.float32))


@pytest.mark.parametrize(
    ("degrees", "offset_u_mm", "message"),
    [
        (DEGREES, 150, "half fan needs a full rotation"),
        (DEGREES / 2, 0, "half a rotation or more"),
        (DEGREES, 300, "does not cover the axis"),
        (DEGREES[1:], 0, "102 projections, but the geometry lists 101"),
    ],
)
def test_scan_rejects_invalid_geometry(degrees, offset_u_mm, message):
    with pytest.raises(IgrtError, match=message):
        Reconstruction(create_constant_stack(0), Trajectory.create_circular(degrees, offset_u_mm=offset_u_mm))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": (9000, 9000, 9000)}, "past the limit"),
        ({"size": (0, 9, 9)}, "size must be at least 2"),
        ({"spacing_mm": 0}, "spacing_mm must be between"),
    ],
)
def test_scan_rejects_invalid_grid(options, message):
    with pytest.raises(IgrtError, match=message):
        Reconstruction(create_constant_stack(0), Trajectory.create_circular(DEGREES), **options)


def test_scan_rejects_raw_intensities():
    with pytest.raises(IgrtError, match="raw intensities"):
        Reconstruction(create_constant_stack(3e4), Trajectory.create_circular(DEGREES))


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"out_of_plane_degrees": 30}, "OutOfPlaneAngle .* 30°"),
        ({"out_of_plane_degrees": 90}, "OutOfPlaneAngle .* 90°"),
        ({"source_offset_v_mm": 3 * DEGREES, "offset_v_mm": 3 * DEGREES}, "helical"),
        ({"source_offset_u_mm": 300, "offset_u_mm": 4000}, "SourceOffsetX"),
        ({"jaw_u_low_mm": -20, "jaw_u_high_mm": 10}, "collimation leaves"),
        ({"jaw_u_low_mm": 20}, "half fan needs a full rotation"),
    ],
)
def test_scan_rejects_unsupported_terms(terms, message):
    columns = {name: np.zeros(len(DEGREES)) + value for name, value in terms.items()}
    with pytest.raises(IgrtError, match=message):
        Reconstruction(create_constant_stack(0), replace(Trajectory.create_circular(DEGREES), **columns))


def test_scan_converts_transmission():
    line_integrals = np.tile(np.hanning(96) * 3, (len(DEGREES), 64, 1))
    stack = Projections.from_array(np.exp(-line_integrals), create_constant_stack(0).detector)
    scan = Reconstruction(stack, Trajectory.create_circular(DEGREES), (4, 4, 4), 4).scan
    np.testing.assert_allclose(scan.views, line_integrals, atol=1e-5)
