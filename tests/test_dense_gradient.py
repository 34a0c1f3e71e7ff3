"""Back-propagation and Adam, against PyTorch."""

import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from howdah.lib.dense.adam import adam_step
from howdah.lib.dense.gradient import Backpropagation
from howdah.lib.dense.losses import losses_and_slopes
from howdah.lib.dense.net import ACTIVATIONS, DenseNet
from howdah.lib.dense.options import NetOptions
from howdah.lib.errors import HowdahError


def problem(widths, activation, rows=11, count=None):
    random, net = np.random.default_rng(1), DenseNet(widths, activation)
    weights = net.initial(random, count)
    weights += 0.1 * random.standard_normal(weights.shape, np.float32)
    targets = random.integers(widths[-1], size=rows) if widths[-1] > 1 else random.standard_normal(rows)
    return net, weights, random.standard_normal((rows, widths[0]), np.float32), targets.astype(np.float32)


def torch_gradient(net, weights, inputs, targets):
    flat = torch.tensor(weights, dtype=torch.float64, requires_grad=True)
    values, rest = torch.tensor(inputs, dtype=torch.float64), flat
    for number, width in enumerate(net.widths[1:]):
        values = getattr(torch, net.activation)(values) if number else values
        cut = values.shape[1] * width
        values, rest = values @ rest[:cut].reshape(-1, width) + rest[cut : cut + width], rest[cut + width :]
    wanted = torch.tensor(targets)
    classify = net.widths[-1] > 1
    losses = (
        cross_entropy(values, wanted.long(), reduction="none") if classify else (values[:, 0] - wanted) ** 2
    )
    losses.mean().backward()
    return losses.detach().numpy(), flat.grad.numpy()


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("widths", [(5, 7, 3, 1), (2, 9, 4), (6, 1), (1, 3, 1, 5, 2)])
@pytest.mark.parametrize("rows", [1, 11])
def test_gradients_equal_pytorchs(widths, activation, rows):
    net, population, inputs, targets = problem(widths, activation, rows, count=3)
    together = Backpropagation(net, population).gradient(inputs, targets)
    for number, weights in enumerate(population):
        alone = Backpropagation(net, weights).gradient(inputs, targets)
        for wanted, one, all_ in zip(
            torch_gradient(net, weights, inputs, targets), alone, together, strict=True
        ):
            np.testing.assert_allclose(one, wanted, rtol=1e-4, atol=1e-5)
            np.testing.assert_allclose(all_[number], wanted, rtol=1e-4, atol=1e-5)


def test_huge_scores_do_not_overflow():
    losses, slopes = losses_and_slopes(np.float32([[1000, -1000, 0], [1000, -1000, 0]]), np.float32([0, 1]))
    assert losses.tolist() == [0, 2000]
    assert slopes.tolist() == [[0, 0, 0], [1, -1, 0]]


def test_the_outputs_are_left_as_they_were():
    outputs = np.float32([[1, 2, 3]])
    losses_and_slopes(outputs, np.float32([0]))
    assert outputs.tolist() == [[1, 2, 3]]


def shifted(values, offset):
    copy = np.empty(values.size + offset, np.float32)[offset:].reshape(values.shape)
    copy[...] = values
    return copy


@pytest.mark.parametrize("outputs", [1, 3])
def test_alignment_does_not_change_the_bytes(outputs):
    net, weights, inputs, targets = problem((37, 67, 33, outputs), "relu", rows=131)
    gradients = {
        Backpropagation(net, shifted(weights, offset)).gradient(shifted(inputs, offset), targets)[1].tobytes()
        for offset in range(16)
    }
    assert len(gradients) == 1


@pytest.mark.parametrize(("optimizer", "decay"), [(torch.optim.Adam, 0), (torch.optim.AdamW, 0.3)])
def test_adam_equals_pytorchs(optimizer, decay):
    random = np.random.default_rng(2)
    weights = random.standard_normal((3, 7), np.float32)
    moments, theirs = np.zeros((2, 3, 7), np.float32), torch.tensor(weights, requires_grad=True)
    peer = optimizer([theirs], lr=0.02, weight_decay=decay)
    for count in range(1, 41):
        gradient = random.standard_normal((3, 7), np.float32) * np.logspace(-9, 2, 7, dtype=np.float32)
        theirs.grad = torch.tensor(gradient)
        peer.step()
        adam_step(weights, gradient, moments, count, 0.02, decay)
    np.testing.assert_allclose(weights, theirs.detach().numpy(), atol=1e-5)


@pytest.mark.parametrize(("given", "spelt"), [("64, 32", "64,32"), ((8, 4), "8,4"), (5, "5"), ([], "none")])
def test_widths_have_one_spelling(given, spelt):
    assert NetOptions(hidden=given).hidden == spelt


@pytest.mark.parametrize("given", ["", "0", "8,,4", "-1", "1.5", "wide", "8 4", [2] * 101, "9" * 5000])
def test_other_widths_are_refused(given):
    with pytest.raises(HowdahError, match="--hidden"):
        NetOptions(hidden=given)
