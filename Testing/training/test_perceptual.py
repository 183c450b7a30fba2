import sys

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from igrt.errors import IgrtError
from igrt.training.perceptual import PerceptualLoss
from igrt.training.recipes.paper_interpolator import SepConvRecipe, train_sepconv

LAYER_INDICES = {"vgg16": (0, 2, 5, 7, 10, 12, 14, 17, 19, 21), "vgg19": (0, 2, 5, 7, 10, 12, 14, 16, 19, 21, 23, 25)}


@pytest.fixture(scope="module", params=list(LAYER_INDICES))
def architecture(request):
    return request.param


@pytest.fixture(scope="module")
def weights_path(architecture, tmp_path_factory):
    """Random weights in timm's layout."""
    stage_depth = len(LAYER_INDICES[architecture]) // 2 - 2
    widths = [3, 64, 64, 128, 128, *[256] * stage_depth, *[512] * stage_depth]
    torch.manual_seed(0)
    weights = {"head.fc.bias": torch.zeros(9)}
    for index, in_channels, out_channels in zip(LAYER_INDICES[architecture], widths, widths[1:], strict=False):
        weights[f"features.{index}.weight"] = (
            torch.randn(out_channels, in_channels, 3, 3) * (2 / 9 / in_channels) ** 0.5
        )
        weights[f"features.{index}.bias"] = torch.zeros(out_channels)
    path = tmp_path_factory.mktemp("vgg") / "vgg.safetensors"
    save_file(weights, path)
    return path


def test_perceptual_loss_is_zero_only_for_equal_images(architecture, weights_path):
    loss = PerceptualLoss(architecture, weights_path)
    image = torch.rand(1, 16, 16)
    assert loss(image, image) == 0 < loss(image, image.flip(1))


def test_perceptual_loss_trains_sepconv(architecture, weights_path, create_stack):
    recipe = SepConvRecipe(architecture, epochs=1, width=1)
    model, _ = train_sepconv([create_stack(15)], "site", recipe, vgg_weights=weights_path)
    assert np.abs(model.weights["heads.0.2.weight"]).max() > 0


def test_perceptual_loss_rejects_other_architecture(architecture, weights_path):
    with pytest.raises(IgrtError, match="does not contain"):
        PerceptualLoss("vgg19" if architecture == "vgg16" else "vgg16", weights_path)


def test_perceptual_loss_explains_missing_dependency(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(IgrtError, match="specify a weights file"):
        PerceptualLoss("vgg19")


def test_pretrained_vgg16_is_sensitive_to_edge_shift():
    hub = pytest.importorskip("huggingface_hub")
    if not isinstance(hub.try_to_load_from_cache("timm/vgg16.tv_in1k", "model.safetensors"), str):
        pytest.skip("VGG16 has not been downloaded")
    loss = PerceptualLoss("vgg16", stages=1)
    edge = (torch.arange(32) > 15).expand(1, 32, 32) * 0.5
    assert loss(edge.roll(1, -1), edge) > 10 * loss(edge + 0.02, edge) > 0
