from itertools import chain

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from howdah.lib.datasets.manifest import Shard
from howdah.lib.evolution.operators import Rates, breed, cross, mutate
from howdah.lib.evolution.records import Island
from howdah.lib.evolution.shares import share_of


def labelled(count, genes):
    """Every gene tells whose it is, and where it belongs."""
    return np.arange(count * genes, dtype=np.float32).reshape(count, genes)


@settings(max_examples=60)
@given(
    count=st.integers(2, 70), genes=st.integers(1, 130), crossover=st.floats(0, 1), seed=st.integers(0, 99)
)
def test_elites_survive_and_every_gene_comes_from_its_place_in_the_fitter_half(count, genes, crossover, seed):
    random, population = np.random.default_rng(seed), labelled(count, genes)
    fitness = random.permutation(count).astype(float)
    offspring, inherited = breed(population, fitness, Rates(crossover, 0), 1.0, random)
    parents, places = np.divmod(offspring.astype(int), genes)
    elites = int(np.isfinite(inherited).sum())
    assert abs(elites - max(count / 20, 1)) <= 0.5
    assert inherited[:elites].tolist() == list(range(elites))
    assert (fitness[parents[:elites]] == inherited[:elites, None]).all()
    assert (places == np.arange(genes)).all()
    assert fitness[parents].max() < count / 2
    assert max(len(set(row)) for row in parents.tolist()) <= 2
    assert (population == labelled(count, genes)).all()


@pytest.mark.parametrize("rate", [0, 0.3, 1])
def test_the_crossover_rate_is_the_share_of_children_with_two_parents(rate):
    random = np.random.default_rng(0)
    offspring, _ = breed(labelled(4000, 40), random.random(4000), Rates(rate, 0), 1.0, random)
    assert np.mean(np.ptp(offspring[200:] // 40, axis=1) > 0) == pytest.approx(rate, abs=0.03)


def test_crossover_tosses_a_fair_coin_for_each_gene():
    mothers, fathers = np.full((300, 333), 1.5, np.float32), np.full((300, 333), -7, np.float32)
    cross(mothers, fathers, np.random.default_rng(0))
    swapped = mothers == -7
    assert (fathers == np.where(swapped, 1.5, -7)).all()
    for tosses in (swapped, swapped[1:] == swapped[:-1], swapped[:, 1:] == swapped[:, :-1]):
        assert tosses.mean() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("rate", [0.01, 0.3, 0.9, 1])
def test_mutation_has_its_rate_and_its_size(rate):
    children = np.full((500, 1001), 3, np.float32)
    mutate(children, rate, 0.25, np.random.default_rng(0))
    changes = children[children != 3] - 3
    assert len(changes) / children.size == pytest.approx(rate, rel=0.04)
    assert (changes.mean(), changes.std()) == pytest.approx((0, 0.25), abs=0.01)


@given(sizes=st.lists(st.integers(1, 50), min_size=1, max_size=6), shares=st.integers(1, 30))
def test_the_shares_hold_every_row_once(sizes, shares):
    shards = [Shard(str(number), rows) for number, rows in enumerate(sizes)]
    held = [
        [(shard, row) for shard, rows in share_of(shards, share, shares) for row in range(shard.rows)[rows]]
        for share in range(shares)
    ]
    assert list(chain(*held)) == [(shard, row) for shard in shards for row in range(shard.rows)]
    assert max(map(len, held)) - min(map(len, held)) <= 1


def test_an_island_keeps_every_bit_in_a_float32_vector():
    fitness = np.array([np.nan, np.inf, 1 / 3, -0.0, 5e-324])
    island = Island(0.1, 1, labelled(5, 3), fitness, labelled(3, 2).T)
    stored = Island.unpack(np.concatenate([island.pack(), [1.0]], dtype=np.float32)[:-1])
    assert (stored.crossover, stored.mutation, stored.fitness.tobytes()) == (0.1, 1, fitness.tobytes())
    assert (stored.population == island.population).all()
    assert (stored.moments == island.moments).all()


@settings(max_examples=30)
@given(genes=st.integers(2, 9), units=st.integers(1, 9), seed=st.integers(0, 99))
def test_a_whole_unit_has_one_parent_and_mutates_as_one(genes, units, seed):
    random, population = np.random.default_rng(seed), labelled(40, genes * units + 7)
    offspring, _ = breed(population, random.random(40), Rates(1, 0.1), 1e-2, random, (genes, units))
    layers = offspring[:, : genes * units].reshape(40, genes, units)
    parents = layers.round() // population.shape[1]
    assert (parents == parents[:, :1]).all()
    assert units == 1 or (parents != parents[:, :, :1]).any()
    moved = (layers != layers.round()).sum(axis=1)  # float32 may swallow a gene's share of the noise
    assert moved.max() > genes / 2 and (moved == 0).mean() > 0.5
