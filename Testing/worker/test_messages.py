import io
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from igrt.core.deformation import Deformation
from igrt.core.geometry import get_grid, is_same_grid, shift_origin
from igrt.core.header import get_header
from igrt.worker.messages import receive_message, send_message
from support.shapes import assert_same_image


def encode_value(value):
    stream = io.BytesIO()
    send_message(stream, {"value": value})
    return stream.getvalue()


def run_round_trip(value):
    return receive_message(io.BytesIO(encode_value(value)))["value"]


def test_round_trip_preserves_image(day):
    image = sitk.DICOMOrient(day.planning, "RAI")
    received = run_round_trip(image)
    assert_same_image(received, image)
    assert get_header(received) == get_header(image)


def test_round_trip_preserves_contours(day):
    received = run_round_trip(day.planning_contours)
    assert is_same_grid(received.grid, get_grid(day.planning))
    np.testing.assert_array_equal(received.structures[1].voxels, day.planning_contours.structures[1].voxels)


def test_round_trip_preserves_rigid_transform(day):
    point = (9, 8, 7)
    assert run_round_trip(day.transform).TransformPoint(point) == pytest.approx(day.transform.TransformPoint(point))


def test_round_trip_preserves_path():
    assert run_round_trip(Path("ü")) == Path("ü")


def test_round_trip_preserves_deformation():
    field = sitk.GetImageFromArray(np.full((4, 5, 6, 3), (5.0, 0, 0)), isVector=True)
    received = run_round_trip(Deformation(shift_origin(np.eye(4), (0, 0, 2)), field))
    assert received.to_transform().TransformPoint((1, 1, 1)) == pytest.approx((6, 1, 3))


@pytest.mark.parametrize("value", ["text", np.arange(3)], ids=["json", "array"])
def test_receive_message_raises_eof_on_truncated_message(value):
    with pytest.raises(EOFError):
        receive_message(io.BytesIO(encode_value(value)[:-1]))


@pytest.mark.parametrize("transform", [sitk.BSplineTransform(3), sitk.ScaleTransform(3, (2, 1, 1))])
def test_send_message_rejects_non_rigid_transform(transform):
    with pytest.raises(TypeError, match="Only a rigid transform"):
        encode_value(transform)
