"""Building blocks and helpers that all networks share."""

import numpy as np
import torch
from torch import Tensor, nn


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return self.second(self.first(features).relu_()).add_(features)


def move_to_device[Network: nn.Module](
    network: Network, device: torch.device, precision: torch.dtype = torch.float32
) -> Network:
    """Move ``network`` in place and return it. It uses the channels-last layout, in which convolutions are fastest."""
    is_3d = any(parameter.ndim == 5 for parameter in network.parameters())
    layout = torch.channels_last_3d if is_3d else torch.channels_last
    return network.to(device, precision, memory_format=layout)  # type: ignore[call-overload]


def get_weights(network: nn.Module) -> dict[str, np.ndarray]:
    return {key: value.cpu().numpy() for key, value in network.state_dict().items()}
