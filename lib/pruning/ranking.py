"""Which channels of a group to remove."""

from itertools import islice, takewhile

import numpy as np

from howdah.lib.arrays import Floats
from howdah.lib.nets.architecture import Architecture
from howdah.lib.nets.weights import Layout
from howdah.lib.pruning.coupling import norms_after, prunable_groups
from howdah.lib.pruning.mdcv import TINY, nearest_first


def least_needed(
    net: Architecture, weights: Floats, group: str, count: int, method: str, seed: int = 0
) -> list[int]:
    """The first `count` channels to go, by `mdcv`, `l1` or `random`."""
    if method == "random":
        random = np.random.default_rng([seed, list(net.shapes).index(group)])
        return random.permutation(net.shapes[group][-1])[:count].tolist()
    if method == "l1":
        kernels = np.hstack(list(_kernels(net, weights, group).values()))
        return np.argsort(np.abs(kernels).sum(axis=1, dtype=np.float64), kind="stable")[:count].tolist()
    return [row for row, _ in islice(nearest_first(_as_they_act(net, weights, group)), count)]


def nearer_than(net: Architecture, weights: Floats, group: str, alpha: float, multiple: int) -> list[int]:
    """The channels whose MDCV distance is below `alpha`, less those that fill the width up to a multiple."""
    order = nearest_first(_as_they_act(net, weights, group))
    near = [row for row, _ in takewhile(lambda each: each[1] < alpha, order)]
    filling = -(net.shapes[group][-1] - len(near)) % multiple
    return near[: max(len(near) - filling, 0)]


def _kernels(net: Architecture, weights: Floats, group: str) -> dict[str, Floats]:
    """For each layer of the group, a row for each channel."""
    tensors, width = Layout(net).views(weights), net.shapes[group][-1]
    return {name: tensors[f"{name}.weight"].reshape(width, -1) for name in prunable_groups(net)[group]}


def _as_they_act(net: Architecture, weights: Floats, group: str) -> Floats:
    """The group's kernels side by side. A norm undoes a kernel's length, and puts its own in its place."""
    tensors, norms, kernels = Layout(net).views(weights), norms_after(net), _kernels(net, weights, group)
    for name in kernels.keys() & norms.keys():
        lengths = np.sqrt(np.square(kernels[name], dtype=np.float64).sum(axis=1)) + TINY
        kernels[name] = kernels[name] * (tensors[f"{norms[name]}.weight"] / lengths)[:, None]
    return np.hstack(list(kernels.values()))
