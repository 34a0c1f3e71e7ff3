"""Gives a net without batch norms, such as VGG, norms that leave its answers as they are.

A cut shrinks every later layer's input. With norms the net regains its scale, and Muon can retrain it.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from howdah.lib.images.decoding import Pixels
from howdah.lib.images.scaling import standardise
from howdah.lib.nets.architecture import DROPOUTS, NORM_EPSILON, Architecture, Layer
from howdah.lib.nets.fusion import Group, fuse
from howdah.lib.nets.model import Model
from howdah.lib.nets.network import FrozenNetwork
from howdah.lib.nets.weights import Layout
from howdah.lib.pruning.coupling import HAVE_KERNELS, channel_owners

LEAST_DEVIATION = 1e-2  # of the layer's mean deviation
# f(σx) = σ f(x) for these, so a channel's scale passes through them to the kernels that read it.
KEEP_SCALE = (
    "relu", "max_pool", "mean_pool", "adaptive_mean_pool", "global_max_pool", "global_mean_pool", *DROPOUTS
)  # fmt: skip


def with_norms(model: Model, batches: Iterable[Pixels]) -> Model:
    """relu(x + b) = σ relu((x − μ) / σ + (μ + b) / σ), and the outer σ goes into the kernels that read it."""
    net, normed = _with_norm_layers(model.architecture)
    if not normed:
        return model
    layout, before = Layout(net), Layout(model.architecture).views(model.weights)
    weights = layout.flattened(layout.views(layout.initial(0)) | before)
    tensors, owners = layout.views(weights), channel_owners(net)
    for conv in normed:
        tensors[f"{conv}.norm.bias"][:] = before.get(f"{conv}.bias", 0)
        tensors[f"{conv}.norm.running_var"][:] = 1 - NORM_EPSILON
    watcher = _Watcher(net, {name: torch.from_numpy(view) for name, view in tensors.items()})
    with torch.no_grad():
        for pixels in batches:
            watcher(torch.from_numpy(standardise(pixels, model.mean, model.deviation)), training=False)
    for conv in normed:
        count, total, squares = np.sum(watcher.moments[conv], axis=0)
        mean = total / count
        deviation = np.sqrt(np.maximum(squares / count - mean**2, 0) + NORM_EPSILON)
        deviation = np.maximum(deviation, LEAST_DEVIATION * deviation.mean())
        tensors[f"{conv}.norm.running_mean"][:] = mean
        tensors[f"{conv}.norm.running_var"][:] = np.maximum(deviation**2 - NORM_EPSILON, 0)
        tensors[f"{conv}.norm.bias"][:] = (tensors[f"{conv}.norm.bias"] + mean) / deviation
        for reader in net.layers:
            if reader.kind in HAVE_KERNELS and owners[reader.inputs[0]] == conv:
                np.moveaxis(tensors[f"{reader.name}.weight"], 1, -1)[...] *= deviation
    return replace(model, architecture=net, weights=weights)


def _with_norm_layers(net: Architecture) -> tuple[Architecture, list[str]]:
    """And the convolutions that got one. A pool goes first, to leave the norm a quarter of the work."""
    layers, normed, owners = list[Layer](), [], channel_owners(net)
    stops = (layer for layer in net.layers if layer.kind not in (*HAVE_KERNELS, *KEEP_SCALE))
    blocked = {owners[name] for layer in stops for name in layer.inputs} | {owners[net.layers[-1].name]}
    for group in fuse(net):
        conv, kinds = group[0], {layer.kind: layer for layer in group}
        if conv.kind != "conv" or "relu" not in kinds or owners[conv.name] in blocked:
            layers += group
            continue
        layers.append(replace(conv, bias=False))
        if pool := kinds.get("max_pool"):
            layers.append(replace(pool, name=f"{conv.name}.pool", inputs=(conv.name,)))
        layers.append(Layer(f"{conv.name}.norm", "norm", (layers[-1].name,)))
        layers.append(Layer(group[-1].name, "relu", (layers[-1].name,)))
        normed.append(conv.name)
    return replace(net, layers=tuple(layers)), normed


class _Watcher(FrozenNetwork):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.moments: dict[str, list[np.ndarray]] = defaultdict(list)  # (3, channels) for each batch

    def _run_tuned(self, group: Group, training: bool, x: Tensor, other: Tensor | None = None) -> Tensor:
        if group[0].kind == "norm":
            values = x.flatten(0, -2).double()
            sums = torch.full_like(values[0], len(values)), values.sum(0), values.square().sum(0)
            self.moments[group[0].name.removesuffix(".norm")].append(torch.stack(sums).numpy())
        return super()._run_tuned(group, training, x, other)
