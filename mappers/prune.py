"""Split a model's pruning by layer."""

from collections.abc import Iterator

from howdah.lib.nets.architecture import Architecture
from howdah.lib.pruning.coupling import prunable_groups
from howdah.lib.pruning.widths import choose_widths


def quotas(net: Architecture, fraction: float | None, multiple: int) -> Iterator[tuple[str, int | None]]:
    """Each group of layers, and how many kernels it must lose: None where alpha is to decide."""
    widths = choose_widths(net, fraction, multiple) if fraction else None
    for group in prunable_groups(net):
        yield group, net.shapes[group][-1] - widths[group] if widths else None
