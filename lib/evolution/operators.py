"""Selection, crossover and mutation of a whole population at once. An individual is a row of genes."""

from math import prod
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from howdah.lib.arrays import Floats

ELITE_SHARE = 0.05
UNIT_MUTATION = 3  # times the rate for a gene
Fitness = NDArray[np.float64]  # mean loss, so lower is fitter; NaN until it is scored


class Rates(NamedTuple):
    crossover: float  # the chance that a pair of parents is crossed
    mutation: float  # the chance that a gene mutates


def elite_count(population: int) -> int:
    return max(1, round(ELITE_SHARE * population))


def breed(
    population: Floats,
    fitness: Fitness,
    rates: Rates,
    deviation: float,
    random: Generator,
    whole_units: tuple[int, int] | None = None,
) -> tuple[Floats, Fitness]:
    """The next generation: the elites, fittest first and unchanged, then children of the fitter half.

    `population` is (P, genes). Children have no fitness yet. O(P genes), with one copy of the population.
    The first genes may be a matrix of shape `whole_units`, whose columns cross and mutate as one.
    """
    count, elites = len(population), elite_count(len(population))
    ranked = np.argsort(fitness, kind="stable")
    chosen = ranked.copy()
    chosen[elites:] = ranked[random.integers((count + 1) // 2, size=count - elites)]
    offspring, inherited = population.take(chosen, axis=0), fitness[chosen]
    children = offspring[elites:]
    # Parents are in random order already, so the first pairs are as good as any.
    pairs = random.binomial(len(children) // 2, rates.crossover)
    if whole_units:
        first_layers = children[:, : prod(whole_units)].reshape(-1, *whole_units)
        units = breed_units(first_layers, pairs, UNIT_MUTATION * rates.mutation, deviation, random)
    cross(children[:pairs], children[pairs : 2 * pairs], random)
    mutate(children, rates.mutation, deviation, random)
    if whole_units:
        first_layers[...] = units
    inherited[elites:] = np.nan
    return offspring, inherited


def breed_units(layers: Floats, pairs: int, rate: float, deviation: float, random: Generator) -> Floats:
    """A crossed and mutated copy of (children, genes, units). Units that relatives share are scored once."""
    count, genes, width = layers.shape
    bred = layers.copy()
    mother, unit = np.nonzero(random.random((pairs, width)) < 0.5)
    bred[mother, :, unit], bred[mother + pairs, :, unit] = (
        layers[mother + pairs, :, unit],
        layers[mother, :, unit],
    )
    child, unit = np.nonzero(random.random((count, width)) < rate)
    bred[child, :, unit] += np.float32(deviation) * random.standard_normal((len(child), genes), np.float32)
    return bred


def cross(mothers: Floats, fathers: Floats, random: Generator) -> None:
    """Uniform crossover in place: each pair swaps each gene on the toss of one random bit."""
    first, second = mothers.view(np.uint32), fathers.view(np.uint32)
    words = random.bit_generator.random_raw(-(-first.size // 64))
    swapped = first ^ second
    swapped *= np.unpackbits(words.view(np.uint8), count=first.size).reshape(first.shape)
    first ^= swapped
    second ^= swapped


def mutate(children: Floats, rate: float, deviation: float, random: Generator) -> None:
    """Add Gaussian noise in place to each gene with chance `rate`. Nothing is drawn for the other genes."""
    genes = children.reshape(-1)
    if rate == 1:
        places: slice | NDArray[np.int64] = slice(None)
        count = genes.size
    else:
        # This many throws, some on one gene, miss a given gene with chance 1 - rate.
        count = random.poisson(-np.log1p(-rate) * genes.size)
        places = random.integers(genes.size, size=count)
    noise = random.standard_normal(count, np.float32)
    noise *= np.float32(deviation)
    genes[places] += noise
