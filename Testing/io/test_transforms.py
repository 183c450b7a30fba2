import numpy as np
import pytest
import SimpleITK as sitk

from igrt.core.transforms import get_transform_matrix
from igrt.errors import IgrtError
from igrt.io.transforms import read_transform, write_transform


def test_transform_round_trips(tmp_path):
    transform = sitk.Euler3DTransform((5, 6, 7), 0.1, 0.2, 0.3, (1, 2, 3))
    write_transform(transform, tmp_path / "a.tfm")
    actual = get_transform_matrix(read_transform(tmp_path / "a.tfm"))
    np.testing.assert_allclose(actual, get_transform_matrix(transform), atol=1e-9)


def test_read_transform_rejects_reflection(tmp_path):
    sitk.WriteTransform(sitk.ScaleTransform(3, (-1, 1, 1)), str(tmp_path / "a.tfm"))
    with pytest.raises(IgrtError, match="mirrors"):
        read_transform(tmp_path / "a.tfm")
