"""Which layers share their channels, so that they must lose the same ones."""

from howdah.lib.nets.architecture import INPUT, Architecture
from howdah.lib.nets.fusion import readers_of

HAVE_KERNELS = ("conv", "dense")


def channel_owners(net: Architecture) -> dict[str, str]:
    """For each layer's output, the first layer that makes those channels. A sum joins its inputs'."""
    owners = {INPUT: INPUT}
    for layer in net.layers:
        if layer.kind in (*HAVE_KERNELS, "flatten"):
            owners[layer.name] = layer.name
            continue
        joined = {owners[name] for name in layer.inputs}
        owners[layer.name] = first = next(name for name in owners if name in joined)
        owners = {name: first if owner in joined else owner for name, owner in owners.items()}
    return owners


def prunable_groups(net: Architecture) -> dict[str, list[str]]:
    """The layers with kernels, under their owner. The image's channels and the classes are left out.

    So is what a flatten reads or makes, since its channels are spread among the values.
    """
    owners = channel_owners(net)
    flattened = (
        name for layer in net.layers if layer.kind == "flatten" for name in (layer.name, *layer.inputs)
    )
    fixed = {owners[name] for name in (INPUT, net.layers[-1].name, *flattened)}
    groups: dict[str, list[str]] = {}
    for layer in net.layers:
        if layer.kind in HAVE_KERNELS and owners[layer.name] not in fixed:
            groups.setdefault(owners[layer.name], []).append(layer.name)
    return groups


def norms_after(net: Architecture) -> dict[str, str]:
    """The layers whose scale is free, each with the norm that undoes it. Pooling may come between."""
    readers, found = readers_of(net), {}
    for layer in net.layers:
        following = readers[layer.name]
        while [each.kind for each in following] == ["max_pool"]:
            following = readers[following[0].name]
        if layer.kind in HAVE_KERNELS and [each.kind for each in following] == ["norm"]:
            found[layer.name] = following[0].name
    return found
