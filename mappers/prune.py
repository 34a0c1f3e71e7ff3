"""Split a model's pruning by layer."""

import json
from collections.abc import Iterator
from contextlib import suppress

from howdah.lib.errors import HowdahError
from howdah.lib.nets.architecture import Architecture
from howdah.lib.pruning.coupling import prunable_groups
from howdah.lib.pruning.options import PruneJobOptions
from howdah.lib.pruning.widths import choose_widths, scaled_widths


def model_path(line: str) -> str:
    with suppress(ValueError):
        if isinstance(path := json.loads(line), str):
            return path
    raise HowdahError(f"The input must be a model's path in double quotes, not {line[:80]!r}.")


def quotas(net: Architecture, asked: PruneJobOptions) -> Iterator[tuple[str, int | None]]:
    """Each group of layers, and how many kernels it must lose: None where alpha is to decide."""
    widths = scaled_widths(net, asked.scale, asked.multiple) if asked.scale else None
    if asked.prune:
        widths = choose_widths(net, asked.prune, asked.multiple)
    for group in prunable_groups(net):
        yield group, net.shapes[group][-1] - widths[group] if widths else None
