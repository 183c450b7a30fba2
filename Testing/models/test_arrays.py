import numpy as np
import SimpleITK as sitk
import torch

from igrt.conversion.methods import choose_method
from igrt.conversion.streaming import convert
from igrt.core.header import get_correction, get_header
from igrt.models import registry
from igrt.models.arrays import to_array, to_tensor
from igrt.segmentation.automatic import segment


def test_reversed_read_only_array_round_trips():
    array = np.arange(6, dtype=np.int16).reshape(2, 3)[::-1]
    array.flags.writeable = False
    assert (to_array(to_tensor(array)) == array).all()


def test_inference_works_without_numpy_bridge(day, monkeypatch):
    """Slicer on macOS has a torch in which these functions fail."""
    monkeypatch.setattr(registry, "_cache", {})
    monkeypatch.delattr(torch, "from_numpy")
    monkeypatch.setattr(torch.Tensor, "numpy", None)
    mvct = sitk.Maximum(sitk.BinShrink(day.mvct[96:416, 96:416, 8:20], (2, 2, 1)) - 60, -1024)
    converted = convert(mvct, choose_method(), True, planning=day.planning, transform=day.transform)
    assert get_correction(get_header(converted)).offset_hu < -50
    assert segment(converted).structures[0].volume_cc > 5
