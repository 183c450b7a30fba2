"""The perceptual loss: the distance between two images' features in a VGG network trained on ImageNet."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.nn import functional as F

from igrt.errors import IgrtError

# The number of convolutions in each stage. Niklaus et al. use the last convolution of the fourth stage.
_CONVOLUTION_COUNTS = {"vgg16": (2, 2, 3, 3), "vgg19": (2, 2, 4, 4)}
_IMAGENET_MEAN, _IMAGENET_SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class PerceptualLoss(nn.Module):
    def __init__(self, architecture: str, weights: Path | None = None, stages: int = 4) -> None:
        """Use the features after the first ``stages`` stages of ``architecture``: ``"vgg16"`` or ``"vgg19"``."""
        super().__init__()
        layers: list[nn.Module] = []
        channel_count = 3
        for stage, count in enumerate(_CONVOLUTION_COUNTS[architecture][:stages]):
            if stage > 0:
                layers.append(nn.MaxPool2d(2))
            for _ in range(count):
                layers += [nn.Conv2d(channel_count, 64 << stage, 3, padding=1), nn.ReLU()]
                channel_count = 64 << stage
        self.features = nn.Sequential(*layers).requires_grad_(False)
        path = weights or _download_weights(architecture)
        try:
            with safe_open(path, framework="pt") as file:
                self.load_state_dict({key: file.get_tensor(key) for key in self.state_dict()})
        except (SafetensorError, OSError, RuntimeError) as error:
            raise IgrtError(
                f"{path} does not contain {architecture} weights. Use the .safetensors file from timm."
            ) from error

    def forward(self, predicted: Tensor, target: Tensor) -> Tensor:
        """Return the mean squared feature difference of two greyscale batches ``(batch, y, x)`` in the range 0 to 1."""
        mean, sd = (predicted.new_tensor(values)[:, None, None] for values in (_IMAGENET_MEAN, _IMAGENET_SD))
        with torch.no_grad():
            target_features = self.features((target[:, None] - mean) / sd)
        return F.mse_loss(self.features((predicted[:, None] - mean) / sd).float(), target_features.float())


def _download_weights(architecture: str) -> Path:
    try:
        from huggingface_hub import hf_hub_download
    except ImportError:
        raise IgrtError(
            f"Downloading {architecture} requires igrt[vgg]. Install it, or specify a weights file."
        ) from None
    try:
        return Path(hf_hub_download(f"timm/{architecture}.tv_in1k", "model.safetensors"))
    except OSError as error:
        raise IgrtError(
            f"timm/{architecture}.tv_in1k could not be downloaded from Hugging Face. "
            "Specify a weights file or another loss."
        ) from error
