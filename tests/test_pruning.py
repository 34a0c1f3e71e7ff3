"""Ranking, widths and the cut, against SciPy and PyTorch's own layers."""

from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from support.kernels import relative_error

from howdah.lib.errors import HowdahError
from howdah.lib.nets.architecture import INPUT
from howdah.lib.nets.catalogue import NETS, Builder, build_architecture
from howdah.lib.nets.network import Network
from howdah.lib.nets.weights import Layout
from howdah.lib.pruning.coupling import prunable_groups
from howdah.lib.pruning.cutting import cut
from howdah.lib.pruning.mdcv import SHRINKAGE, nearest_first
from howdah.lib.pruning.options import PruneOptions
from howdah.lib.pruning.ranking import least_needed, nearer_than
from howdah.lib.pruning.widths import choose_widths, narrowed
from howdah.lib.training.radius import at_radius

SHAPE = (9, 8, 3)


def stirred(net):
    """Weights in which no bias, scale or statistic hides behind a 0 or a 1."""
    layout = Layout(net)
    weights = layout.initial(0)
    weights[layout.kernels :] += np.random.default_rng(1).uniform(-0.1, 0.1, layout.size - layout.kernels)
    return weights


def plain_scores(net, weights, network=Network):
    tensors = {name: torch.from_numpy(view) for name, view in Layout(net).views(weights).items()}
    images = torch.randn(2, *net.input_shape, generator=torch.Generator().manual_seed(2))
    return network(net, tensors, "float32", tuned=False)(images, training=False)


def residual():
    """`a` and `c` are added together; `b` is on its own."""
    net = Builder(SHAPE)
    for name in "abc":
        net.conv(name, 12)
        net.add(f"{name}.norm", "norm")
        net.add(f"{name}.relu", "relu")
    net.add("sum", "add", "c.relu", "a.relu")
    net.add("pool", "global_mean_pool")
    net.add("head", "dense", width=4, bias=True)
    return net.finish()


@pytest.mark.parametrize(("count", "dimensions"), [(7, 20), (15, 4)])
def test_distances_follow_the_definition(count, dimensions):
    random = np.random.default_rng(count)
    kernels = random.standard_normal((count, dimensions)) * random.uniform(0.2, 2, (count, 1)) + 0.3
    ridge = SHRINKAGE * (count - 1) * np.trace(np.cov(kernels.T)) / dimensions
    left = list(range(count))
    for row, distance in islice(nearest_first(kernels), 3):
        points, freedom = kernels[left], len(left) - 1
        inverse = np.linalg.inv(np.cov(points.T) + ridge / freedom * np.eye(dimensions))

        def distances(centre, points=points, inverse=inverse):
            return cdist(points, [centre], "mahalanobis", VI=inverse)[:, 0]

        expected = distances(minimize(lambda centre: distances(centre).sum(), points.mean(0), tol=1e-9).x)
        assert row == left.pop(expected.argmin())
        assert distance == pytest.approx(expected.min() / np.sqrt(min(freedom, dimensions)), abs=1e-4)


@settings(max_examples=40)
@given(st.integers(8, 48), st.integers(2, 9), st.booleans(), st.integers(0, 2**32 - 1))
def test_a_planted_kernel_goes_first_and_its_twin_last(count, dimensions_each, orthogonal, seed):
    random = np.random.default_rng(seed)
    kernels = random.standard_normal((count, count * dimensions_each))
    if orthogonal:  # as Muon leaves them
        kernels = np.linalg.qr(kernels.T)[0].T
    first, second, planted = random.permutation(count)[:3]
    kernels[planted] = (kernels[first] + kernels[second]) / 2
    assert next(nearest_first(kernels))[0] == planted
    kernels[planted] = kernels[first]
    order = [row for row, _ in nearest_first(kernels)]
    assert order[0] == max(first, planted)
    assert min(first, planted) not in order


@pytest.mark.parametrize("value", [0, 0.3])
def test_equal_kernels_can_be_ranked(value):
    assert [row for row, _ in nearest_first(np.full((5, 9), value, np.float32))] == [4, 3, 2, 1]


def test_coupled_layers_are_ranked_together_and_a_norm_frees_the_scale():
    net = residual()
    assert prunable_groups(net) == {"a": ["a", "c"], "b": ["b"]}
    weights = stirred(net)
    tensors = Layout(net).views(weights)
    tensors["a.weight"][9] = tensors["a.weight"][2]  # in one layer only, which is no duplicate
    for name, scale in (("a", 40), ("c", 0.02)):
        tensors[f"{name}.weight"][7] = scale * tensors[f"{name}.weight"][4]
        tensors[f"{name}.norm.weight"][7] = tensors[f"{name}.norm.weight"][4]
    assert least_needed(net, weights, "a", 1, "mdcv") == [7]
    assert nearer_than(net, weights, "a", 0.8, multiple=1) == [7]
    assert nearer_than(net, weights, "a", 0.8, multiple=4) == []
    assert len(nearer_than(net, weights, "a", 5, multiple=4)) == 8


def test_l1_takes_the_smallest_and_random_follows_its_seed():
    net = residual()
    weights = stirred(net)
    Layout(net).views(weights)["b.weight"][[8, 3]] *= np.float32([0.1, 0.2])[:, None, None, None]
    assert least_needed(net, weights, "b", 2, "l1") == [8, 3]
    once, again, other = (least_needed(net, weights, "b", 6, "random", seed) for seed in (1, 1, 2))
    assert once == again != other
    assert len(set(once)) == 6


@pytest.mark.parametrize("name", NETS)
def test_the_cut_net_equals_the_whole_one_with_those_channels_zeroed(name):
    net, random = build_architecture(name, SHAPE, 5), np.random.default_rng(0)
    weights, groups = stirred(net), prunable_groups(net)
    assert sum(map(len, groups.values())) == sum(layer.kind == "conv" for layer in net.layers)
    widths = choose_widths(net, 0.4)
    removed = {group: random.permutation(net.shapes[group][-1])[widths[group] :].tolist() for group in groups}
    narrow, narrow_weights = cut(net, weights, removed)
    assert 0.5 < narrow.forward_flops / net.forward_flops <= 0.6
    assert all(layer.width % 32 == 0 for layer in narrow.layers[:-1])

    gone = {layer: removed[group] for group, layers in groups.items() for layer in layers}
    for layer in net.layers:
        if layer.kind in ("norm", "max_pool") and layer.inputs[0] in gone:
            gone[layer.name] = gone[layer.inputs[0]]

    class Zeroing(Network):
        def _run_plain(self, group, *arguments):
            output = super()._run_plain(group, *arguments)
            output[..., gone.get(group[0].name, [])] = 0
            return output

    expected = plain_scores(net, weights, Zeroing)
    assert relative_error(plain_scores(narrow, narrow_weights), expected) < 1e-5
    assert relative_error(plain_scores(net, weights), expected) > 1e-2


def test_channels_tied_to_the_image_or_the_classes_stay():
    net = Builder(SHAPE)
    net.conv("tied", 3)
    net.add("sum", "add", "tied", INPUT)
    net.conv("odd", 50)
    net.add("pool", "global_mean_pool")
    net.add("hidden", "dense", width=20)
    net.add("head", "dense", width=40)
    assert choose_widths(net.finish(), 0.1) == {"odd": 32, "hidden": 20}


def test_a_fraction_out_of_reach_is_refused_with_one_that_is_not():
    net = build_architecture("fast", (32, 32, 3), 10)
    with pytest.raises(HowdahError, match=r"at most 0\.89"):
        choose_widths(net, 0.9)
    assert narrowed(net, choose_widths(net, 0.89)).forward_flops <= 0.11 * net.forward_flops


def test_stretching_kernels_to_muons_norm_leaves_the_answers_alone():
    net = build_architecture("fast", SHAPE, 5)
    net, weights = cut(net, stirred(net), {"stage2.0.conv": list(range(96))})
    stretched = at_radius(net, weights)
    assert np.linalg.norm(Layout(net).views(stretched)["stage2.1.conv.weight"]) == pytest.approx(16)
    assert relative_error(plain_scores(net, stretched), plain_scores(net, weights)) < 1e-4


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"prune": 30}, "at most 0.99"),
        ({"prune": 0.3, "alpha": 0.9}, "give one of them"),
        ({"alpha": 0.9, "prune_by": "l1"}, "an MDCV distance"),
        ({"prune_by": "mdcv"}, "add --prune"),
    ],
)
def test_options_that_disagree_are_refused(options, words):
    with pytest.raises(HowdahError, match=words):
        PruneOptions(**options)
