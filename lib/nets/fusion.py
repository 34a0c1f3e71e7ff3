"""Finds the runs of layers that one kernel can do together."""

from collections import defaultdict

from howdah.lib.nets.architecture import Architecture, Kind, Layer

Group = tuple[Layer, ...]

# What each kind of layer may absorb, given the kinds absorbed so far. A ReLU and a max-pool commute.
FOLLOWERS: dict[tuple[Kind, ...], tuple[Kind, ...]] = {
    ("conv",): ("max_pool", "relu"),
    ("conv", "max_pool"): ("relu",),
    ("conv", "relu"): ("max_pool",),
    ("norm",): ("add", "relu"),
    ("norm", "add"): ("relu",),
}


def fuse(architecture: Architecture) -> list[Group]:
    """Every layer once, in running order. Only the last output of a group is read outside it."""
    readers = readers_of(architecture)
    groups: dict[str, Group] = {}  # by the name of their last layer
    for layer in architecture.layers:
        sole = [name for name in layer.inputs if name in groups and len(readers[name]) == 1]
        host = next((name for name in sole if _absorbs(groups[name], layer)), None)
        groups[layer.name] = (layer,) if host is None else (*groups.pop(host), layer)
    return list(groups.values())


def readers_of(architecture: Architecture) -> dict[str, list[Layer]]:
    readers = defaultdict(list)
    for layer in architecture.layers:
        for name in layer.inputs:
            readers[name].append(layer)
    return readers


def outside_inputs(group: Group) -> list[str]:
    inside = {layer.name for layer in group}
    return [name for layer in group for name in layer.inputs if name not in inside]


def _absorbs(group: Group, layer: Layer) -> bool:
    if layer.kind == "max_pool" and (layer.kernel, layer.stride, layer.padding) != (2, 2, 0):
        return False
    return layer.kind in FOLLOWERS.get(tuple(each.kind for each in group), ())
