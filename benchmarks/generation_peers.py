"""PyGAD and EvoTorch, as fast as we could make them. Each call evolves for some generations on one core.

Both get a sparse, vectorised mutation, which is quicker than their own. Like howdah they
start from fan-in-scaled weights, count those as the first generation, score only new individuals, and
shrink mutations tenfold over the run.
"""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pygad
import torch

from howdah.lib.arrays import Floats
from howdah.lib.dense.net import DenseNet

# EvoTorch 0.6 decorates two helpers, which are not used here, with what recent PyTorch no longer has.
torch.jit.script = lambda function: function  # type: ignore

POPULATION, ELITES, MUTATION = 100, 5, 0.02
TILES = 64, 128, 256, 512  # rows

Fitness = Callable[[Floats], Floats]


class Task(NamedTuple):
    net: DenseNet
    inputs: Floats
    targets: Floats
    mutation_size: float
    seed: int


def tiles(task: Task, rows: int) -> list[tuple[Floats, Floats]]:
    """Transposed inputs, with a row of ones for the first bias, and targets (one-hot for classes)."""
    inputs, classes = np.pad(task.inputs, ((0, 0), (0, 1)), constant_values=1), task.net.widths[-1]
    targets = np.eye(classes, dtype=np.float32)[task.targets.astype(int)] if classes > 1 else task.targets
    return [
        (inputs[i : i + rows].T.copy(), targets[i : i + rows].T.copy()) for i in range(0, len(inputs), rows)
    ]


def stacked(layers: list[tuple[Floats, Floats]]) -> tuple[Floats, list[tuple[Floats, Floats]]]:
    """Everyone's first layer as one matrix, and the later layers as batches of left factors."""
    first, *later = ((matrix.swapaxes(1, 2).copy(), bias[:, :, None].copy()) for matrix, bias in layers)
    return np.concatenate(first, axis=2).reshape(-1, first[0].shape[2] + 1), later


def torch_fitness(task: Task, rows: int) -> Fitness:
    pieces = [tuple(map(torch.from_numpy, tile)) for tile in tiles(task, rows)]
    activate = getattr(torch, f"{task.net.activation}_")

    @torch.inference_mode()
    def fitness(population: Floats) -> Floats:
        first, later = stacked(task.net.layers(population))
        matrix, layers = torch.from_numpy(first), [tuple(map(torch.from_numpy, layer)) for layer in later]
        sums = torch.zeros(len(population))
        for inputs, targets in pieces:
            z = (matrix @ inputs).view(len(population), -1, inputs.shape[1])
            for weights, bias in layers:
                z = torch.baddbmm(bias, weights, activate(z))
            if targets.ndim == 2:
                sums -= z.log_softmax(1).flatten(1) @ targets.flatten()
            else:
                sums += z[:, 0].sub_(targets).square_().sum(1)
        return sums.numpy()

    return fitness


def numpy_fitness(task: Task, rows: int) -> Fitness:
    """sigmoid(z) = ½ + ½·tanh(z / 2). With the halves folded into the weights, it takes one pass."""
    pieces, sigmoid = tiles(task, rows), task.net.activation == "sigmoid"
    activate = (lambda z: np.tanh(z, out=z)) if sigmoid else task.net.activate

    def fitness(population: Floats) -> Floats:
        layers = task.net.layers(population)
        if sigmoid:
            layers[1:] = [(weights / 2, bias + weights.sum(1) / 2) for weights, bias in layers[1:]]
            layers[:-1] = [(weights / 2, bias / 2) for weights, bias in layers[:-1]]
        (matrix, later), sums = stacked(layers), np.zeros(len(population), np.float32)
        for inputs, targets in pieces:
            z = (matrix @ inputs).reshape(len(population), -1, inputs.shape[1])
            for weights, bias in later:
                z = weights @ activate(z)
                z += bias
            if targets.ndim == 2:
                z -= z.max(1, keepdims=True)
                sums += np.log(np.exp(z).sum(1)).sum(1) - z.reshape(len(z), -1) @ targets.ravel()
            else:
                errors = z[:, 0] - targets
                sums += np.vecdot(errors, errors)
        return sums

    return fitness


def mutation(task: Task, generations: int) -> Callable[..., Any]:
    random = np.random.default_rng([task.seed, 1])
    sizes = iter(np.geomspace(task.mutation_size, task.mutation_size / 10, generations).tolist())

    def mutate(children: Floats, _algorithm: object) -> Floats:
        places = random.integers(children.size, size=round(MUTATION * children.size))
        children.reshape(-1)[places] += next(sizes) * random.standard_normal(len(places), np.float32)
        return children

    return mutate


def founders(task: Task) -> Floats:
    return task.net.initial(np.random.default_rng(task.seed), POPULATION)


def run_pygad(task: Task, fitness: Fitness, generations: int) -> Floats:
    algorithm = pygad.GA(
        num_generations=generations - 1,
        num_parents_mating=POPULATION // 2,
        fitness_func=lambda _algorithm, population, _numbers: -fitness(np.asarray(population, np.float32)),
        fitness_batch_size=POPULATION,
        initial_population=founders(task),
        gene_type=np.float32,
        keep_elitism=ELITES,
        crossover_type="single_point",
        mutation_type=mutation(task, generations),
        suppress_warnings=True,
        random_seed=task.seed,
    )
    algorithm.run()
    return algorithm.population[algorithm.last_generation_fitness.argmax()]


@torch.inference_mode()
def run_evotorch(task: Task, fitness: Fitness, generations: int) -> Floats:
    from evotorch import Problem
    from evotorch.algorithms import GeneticAlgorithm
    from evotorch.operators import OnePointCrossOver

    logging.getLogger("evotorch").setLevel(logging.ERROR)
    problem = Problem(
        "min",
        lambda population: torch.from_numpy(fitness(population.numpy())),
        solution_length=task.net.size,
        initial_bounds=(-1, 1),
        vectorized=True,
        store_solution_stats=False,
        seed=task.seed,
    )
    mutate = mutation(task, generations)
    operators = [
        OnePointCrossOver(problem, tournament_size=3, num_children=(POPULATION - ELITES) // 2 * 2),
        lambda children: torch.from_numpy(mutate(children.numpy().copy(), None)),
    ]
    algorithm = GeneticAlgorithm(problem, operators=operators, popsize=POPULATION, re_evaluate=False)
    algorithm.population.set_values(torch.from_numpy(founders(task)))
    algorithm.run(generations - 1)
    return algorithm.population.take_best(1).values[0].numpy().copy()
