"""Removing channels from every tensor that makes, scales or reads them."""

from collections.abc import Mapping, Sequence

import numpy as np

from howdah.lib.arrays import Floats
from howdah.lib.nets.architecture import Architecture
from howdah.lib.nets.weights import Layout
from howdah.lib.pruning.coupling import channel_owners
from howdah.lib.pruning.widths import narrowed


def cut(
    net: Architecture, weights: Floats, removed: Mapping[str, Sequence[int]]
) -> tuple[Architecture, Floats]:
    """The net that computes what `net` does when the `removed` channels of each group are zero."""
    owners = channel_owners(net)
    narrow = narrowed(net, {group: net.shapes[group][-1] - len(gone) for group, gone in removed.items()})
    layout = Layout(narrow)
    flat = np.empty(layout.size, np.float32)
    before, after = Layout(net).views(weights), layout.views(flat)
    for spec in net.tensors:
        tensor = before[spec.name]
        for axis, name in enumerate((spec.layer.name, spec.layer.inputs[0])[: tensor.ndim]):
            tensor = np.delete(tensor, removed.get(owners[name], []), axis)
        after[spec.name][...] = tensor
    return narrow, flat
