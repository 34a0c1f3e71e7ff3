"""How many channels each group of layers keeps. The weights have no say, so a dry run knows it."""

from collections.abc import Mapping
from dataclasses import replace
from math import floor, log, prod

from howdah.lib.errors import HowdahError
from howdah.lib.nets.architecture import Architecture
from howdah.lib.pruning.coupling import HAVE_KERNELS, channel_owners, prunable_groups

# The tuned kernels pad channels to 32 with AVX-512 and to 16 without. It is fixed, so that no CPU has a say.
FAST_MULTIPLE = 32


def choose_widths(net: Architecture, fraction: float, multiple: int = FAST_MULTIPLE) -> dict[str, int]:
    """Each prunable group's width, such that at least `fraction` of the forward FLOPs are gone.

    It takes one multiple at a time from the group that saves most for its loss in Σ log(width) over layers.
    So dear layers narrow first, and none collapses.
    """
    groups, owners = prunable_groups(net), channel_owners(net)
    widths = {owner: net.shapes[owner][-1] for owner in owners.values()}
    products = [
        (
            owners[layer.inputs[0]],
            owners[layer.name],
            2 * layer.kernel**2 * prod(net.shapes[layer.name][:-1]),
        )
        for layer in net.layers
        if layer.kind in HAVE_KERNELS
    ]

    def flops(trial: dict[str, int]) -> int:
        return sum(trial[source] * trial[target] * each for source, target, each in products)

    def narrower(name: str) -> int:
        return (widths[name] - 1) // multiple * multiple

    def merit(name: str) -> float:
        saved = flops(widths) - flops(widths | {name: narrower(name)})
        needed = flops(widths) - (1 - fraction) * whole  # to save more than this earns nothing
        return min(saved, needed) / (len(groups[name]) * log(widths[name] / narrower(name)))

    whole = flops(widths)
    while flops(widths) > (1 - fraction) * whole:
        candidates = [name for name in groups if narrower(name)]
        if not candidates:
            raise HowdahError(
                f"This net cannot lose {fraction:.0%} of its FLOPs and keep {multiple} channels a layer; "
                f"prune at most {floor(100 - 100 * flops(widths) / whole) / 100}."
            )
        best = max(candidates, key=merit)
        widths[best] = narrower(best)
    return {name: widths[name] for name in groups}


def scaled_widths(net: Architecture, scale: float, multiple: int) -> dict[str, int]:
    """Each prunable group's width times `scale`, at the nearest multiple. None grows, and none vanishes."""
    widths = {name: net.shapes[name][-1] for name in prunable_groups(net)}
    return {
        name: min(max(round(scale * each / multiple), 1) * multiple, each) for name, each in widths.items()
    }


def narrowed(net: Architecture, widths: Mapping[str, int]) -> Architecture:
    """The net with these widths for its groups."""
    owners = channel_owners(net)
    layers = (
        replace(layer, width=widths.get(owners[layer.name], layer.width)) if layer.width else layer
        for layer in net.layers
    )
    return replace(net, layers=tuple(layers))
