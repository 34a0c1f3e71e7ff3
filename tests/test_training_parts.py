from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits

from howdah.lib.datasets.manifest import Shard
from howdah.lib.datasets.shards import ImageShard
from howdah.lib.errors import HowdahError
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.nets.catalogue import build_architecture
from howdah.lib.nets.weights import Layout
from howdah.lib.training import batches
from howdah.lib.training.augmentation import faces_one_way, random_places, taken_from
from howdah.lib.training.law import loss_average_weights
from howdah.lib.training.optimizers import orthogonalise
from howdah.lib.training.summary import summarise
from howdah.reducers.train import initial_state, judge_workers, update_weights

losses = st.floats(0, 20, width=32) | st.sampled_from([np.nan, np.inf])


@given(st.lists(st.tuples(losses, st.integers(0, 3)), min_size=1, max_size=60), st.floats(0.1, 5))
def test_law_equals_its_definition(samples, tolerance):
    values, groups = map(np.array, zip(*samples, strict=True))
    kept = loss_average_weights(values.astype(np.float32), groups, tolerance)
    for (value, group), is_kept in zip(samples, kept, strict=True):
        peers = values[(groups == group) & np.isfinite(values)]
        assert is_kept == (np.isfinite(value) and abs(value - peers.mean()) < tolerance)


def test_law_spares_a_rare_class_and_drops_a_wrong_label():
    values = np.float32([*np.linspace(0.1, 0.3, 97), 4.0, 4.1, 3.9])
    labels = np.array([0] * 98 + [1, 1])
    assert np.flatnonzero(~loss_average_weights(values, labels, 3)).tolist() == [97]
    assert np.flatnonzero(~loss_average_weights(values, labels * 0, 3)).tolist() == [97, 98, 99]


def verdict_on(updates, mean_losses=None, law="class"):
    random = np.random.default_rng(0)
    table = [
        summarise(random.normal(loss, 0.5, 500), 0.5, 0, update, len(update), seed=1)
        for update, loss in zip(updates, mean_losses or [1.2] * len(updates), strict=True)
    ]
    return judge_workers(SimpleNamespace(law=law), range(10), 0, np.stack(table))


def alike(workers, seed=0):
    random = np.random.default_rng(seed)
    return (random.normal(size=5000) + 0.3 * random.normal(size=(workers, 5000))).astype(np.float32)


@given(st.integers(1, 30), st.integers(0, 1000))
def test_healthy_workers_are_all_kept(workers, seed):
    verdict = verdict_on(alike(workers, seed))
    assert not verdict.dropped
    np.testing.assert_allclose(verdict.weights, 1 / workers, rtol=1e-6)


@pytest.mark.parametrize(("factor", "words"), [(np.nan, "not finite"), (100, "larger"), (-1, "points away")])
def test_an_odd_update_is_dropped(factor, words):
    updates = alike(4)
    updates[1] *= factor
    verdict = verdict_on(updates)
    assert list(verdict.dropped) == [1]
    assert words in verdict.dropped[1]
    np.testing.assert_allclose(verdict.weights, [1 / 3, 0, 1 / 3, 1 / 3])
    assert list(verdict_on(updates, law="off").dropped) == ([1] if np.isnan(factor) else [])


def test_only_a_high_loss_is_odd():
    assert list(verdict_on(alike(4), [1.2, 1.2, 1.2, 2.3]).dropped) == [3]
    assert not verdict_on(alike(4), [1.2, 1.2, 1.2, 0.5]).dropped


def test_nobody_finite_is_divergence():
    with pytest.raises(HowdahError, match="diverged"):
        verdict_on(alike(2) * np.nan)


def test_outer_momentum_is_nesterov_and_spares_statistics():
    random = np.random.default_rng(0)
    weights = torch.tensor(random.normal(size=10), dtype=torch.float32)
    shared, statistics = initial_state(weights.numpy().copy(), 0.5), weights[7:].numpy().copy()
    optimizer = torch.optim.SGD([weights], lr=1, momentum=0.5, nesterov=True)
    for mean in random.normal(size=(4, 10)).astype(np.float32):
        slices = (range(4), range(4, 8), range(8, 10))
        shared = np.hstack([update_weights(0.5, 7, shared[:, each], mean[each], each) for each in slices])
        weights.grad = torch.tensor(-mean)
        optimizer.step()
        statistics += mean[7:]
    np.testing.assert_allclose(shared[0], [*weights[:7], *statistics], rtol=1e-5)


@pytest.mark.parametrize("shape", [(90, 16), (16, 90)])
def test_orthogonalising_keeps_the_singular_vectors_and_levels_the_values(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    core = left.T @ orthogonalise(matrix / matrix.norm()) @ right.T
    torch.testing.assert_close(core, core.diag().diag())
    assert 0.6 < core.diag().min() <= core.diag().max() < 1.25


@given(st.lists(st.integers(1, 9), min_size=1, max_size=5), st.integers(1, 4), st.integers(2, 7))
def test_an_epoch_shows_no_image_twice_and_misses_fewer_than_the_workers(sizes, workers, batch):
    ends = np.cumsum(sizes)
    shards = {Shard(str(n), size): np.arange(ends[n] - size, ends[n]) for n, size in enumerate(sizes)}
    dataset = SimpleNamespace(
        splits={"train": tuple(shards)}, rows=lambda _: ends[-1], mean=[0], deviation=[1]
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(batches, "load_shard", lambda _, s: as_shard(shards[s].reshape(-1, 1, 1), shards[s]))
        source = batches.Batches(
            dataset, SimpleNamespace(workers=workers, batch=batch, seed=3, augment="none", device="cpu")
        )
        share = max(ends[-1] // workers, 1)
        seen = [[source.get(worker, step) for step in range(share)] for worker in range(workers)]
    for images, labels in sum(seen, []):  # noqa: RUF017
        assert images.ravel().tolist() == labels.tolist()
    streams = np.array([np.concatenate([labels for _, labels in steps]) for steps in seen])
    for epoch in range(2):
        counts = Counter(streams[:, epoch * share : (epoch + 1) * share].ravel())
        assert len(counts) == min(share * workers, ends[-1])


def as_shard(grey, labels):
    pixels = np.uint8(grey)[..., None]
    return ImageShard(np.array(labels), [], pixels, ImagePreparation(*pixels.shape[1:], "pad"), 0)


def test_augmenting_moves_whole_images():
    pixels = np.random.default_rng(0).integers(256, size=(40, 16, 20, 3), dtype=np.uint8)
    mirrored = np.arange(40) % 2 == 1
    moves = set()
    for before, after, flip in zip(
        pixels,
        taken_from(pixels, random_places(pixels.shape[1:], mirrored, np.random.default_rng(1))),
        mirrored,
        strict=True,
    ):
        before = before[:, ::-1] if flip else before
        [move] = [
            (y, x)
            for y in range(3)
            for x in range(3)
            if (after[1:-1, 1:-1] == before[y : y + 14, x : x + 18]).all()
        ]
        moves.add(move)
    assert len(moves) > 6


def test_mirroring_is_held_back_where_it_would_change_a_class():
    digits = load_digits()
    upright = digits.images * 15
    assert faces_one_way(as_shard(upright, digits.target))
    either_way = np.where(np.arange(len(upright))[:, None, None] % 2, upright, upright[:, :, ::-1])
    assert not faces_one_way(as_shard(either_way, digits.target))
    phases, (down, across) = np.random.default_rng(0).random((60, 1, 1)), np.mgrid[:24, :24]
    for slope, expected in ((1, True), (0, False)):
        stripes = 128 + 100 * np.sin(down + slope * across + 7 * phases)
        assert faces_one_way(as_shard(stripes, [0] * 60)) == expected


@pytest.mark.parametrize(
    ("net", "weights", "multiplications"),
    # torchvision's published counts. VGG16's are those of its convolutions, plus our one dense layer.
    [
        ("resnet18", 11_689_512, 1.81e9),
        ("resnet50", 25_557_032, 4.09e9),
        ("vgg16", 14_714_688 + 513_000, 15.35e9),
    ],
)
def test_the_nets_are_the_published_ones(net, weights, multiplications):
    architecture = build_architecture(net, (224, 224, 3), 1000)
    assert Layout(architecture).learnt == weights
    assert architecture.forward_flops / 2 == pytest.approx(multiplications, rel=0.005)
