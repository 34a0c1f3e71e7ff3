"""Our architectures as a PyTorch user would write them: the peer in every benchmark of training."""

import torch
from torch import Tensor, nn

from howdah.lib.nets.architecture import INPUT, Architecture, Layer
from howdah.lib.nets.network import NORM_MOMENTUM
from howdah.lib.nets.weights import Layout


class PlainNet(nn.Module):
    """It starts from the weights that howdah would draw with that seed."""

    def __init__(self, architecture: Architecture, seed: int = 0) -> None:
        super().__init__()
        self.wiring = [(layer.name, layer.inputs) for layer in architecture.layers]
        self.parts = nn.ModuleList(
            _module(each, architecture.shapes[each.inputs[0]]) for each in architecture.layers
        )
        tensors = initial_tensors(architecture, seed)
        for name, weight in self.weights().items():
            weight.detach().copy_(tensors[name])

    def weights(self) -> dict[str, Tensor]:
        """By howdah's names."""
        return {
            f"{name}.{role}": weight
            for (name, _), part in zip(self.wiring, self.parts, strict=True)
            for role, weight in part.named_parameters()
        }

    def forward(self, x: Tensor) -> Tensor:
        outputs = {INPUT: x}
        for (name, inputs), part in zip(self.wiring, self.parts, strict=True):
            first, *others = [outputs[each] for each in inputs]
            x = outputs[name] = first + others[0] if others else part(first)
        return x


def initial_tensors(architecture: Architecture, seed: int = 0) -> dict[str, Tensor]:
    layout = Layout(architecture)
    return {name: torch.from_numpy(view) for name, view in layout.views(layout.initial(seed)).items()}


def _module(layer: Layer, shape: tuple[int, ...]) -> nn.Module:
    match layer.kind:
        case "conv":
            return nn.Conv2d(
                shape[-1], layer.width, layer.kernel, layer.stride, layer.padding, bias=layer.bias
            )
        case "dense":
            return nn.Linear(shape[-1], layer.width, bias=layer.bias)
        case "norm":
            return nn.BatchNorm2d(shape[-1], momentum=NORM_MOMENTUM)
        case "relu":
            return nn.ReLU(inplace=True)
        case "max_pool":
            return nn.MaxPool2d(layer.kernel, layer.stride, layer.padding)
        case "global_max_pool":
            return nn.Sequential(nn.MaxPool2d((shape[0], shape[1])), nn.Flatten())
        case "global_mean_pool":
            return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return nn.Identity()
