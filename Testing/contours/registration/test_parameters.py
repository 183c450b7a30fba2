import numpy as np
import pytest

from igrt.contours.registration.parameters import RigidParameters

PARAMETERS = RigidParameters(shift_mm=(4, -3, 6), turn_degrees=(2, -1, 3), centre=(10, 20, 30))


def test_parameters_round_trip_through_transform():
    restored = RigidParameters.from_transform(PARAMETERS.to_transform(), np.array(PARAMETERS.centre))
    assert vars(restored) == {name: pytest.approx(value) for name, value in vars(PARAMETERS).items()}


def test_transform_maps_centre_by_inverse_shift():
    assert PARAMETERS.to_transform().TransformPoint((10, 20, 30)) == pytest.approx((6, 23, 24))


def test_positive_angles_are_right_handed():
    to_mvct = RigidParameters((0, 0, 0), (2, 1, 3), (0, 0, 0)).to_transform().GetInverse()
    anterior, superior = to_mvct.TransformPoint((0, -100, 0)), to_mvct.TransformPoint((0, 0, 100))
    assert anterior[2] < 0  # about L
    assert superior[0] > 0  # about P
    assert anterior[0] > 0  # about S


def test_describe_motion_gives_signed_angles_with_axes():
    assert PARAMETERS.describe_motion() == (
        "The planning CT moves 4.0 mm left, 3.0 mm anterior, 6.0 mm superior; "
        "pitch +2.0° (about L), yaw -1.0° (about P), roll +3.0° (about S)."
    )


def test_describe_motion_has_no_negative_zero():
    assert "pitch +0.0°" in RigidParameters((0, 0, 0), (-0.01, 0, 0), (0, 0, 0)).describe_motion()
