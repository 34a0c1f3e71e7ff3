"""Time per generation against PyGAD and EvoTorch, and the held-out error that each reaches in equal time.

    python benchmarks/generation.py FOLDER [--activation relu] [--cores 1] [--repeats 3]

FOLDER holds lung-cancer.data and beijing-pm25.csv. Everyone evolves 100 nets with hidden layers of 16 and
8, scores every new individual on all the training rows, and takes no gradient step. howdah's side is its
mapper. All mutate at one rate. A generation's time is that of a whole run over its length, and the
least of the repeats.

On two cores everyone runs two islands in two processes. That is how howdah uses cores, and with nothing
to wait for it is also the best that the peers could do. Each repeat has its own split and seed.
"""

import statistics
import tempfile
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from math import ceil
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import click
import generation_peers as peers
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from threadpoolctl import threadpool_limits

import howdah
from howdah.lib.arrays import Floats, equal_ranges
from howdah.lib.datasets.manifest import Shard
from howdah.lib.dense.losses import losses_and_slopes
from howdah.lib.dense.net import ACTIVATIONS, DenseNet
from howdah.lib.dense.options import NetOptions, choose_net
from howdah.lib.evolution.defaults import make_plan
from howdah.lib.evolution.options import EvolveOptions
from howdah.lib.evolution.records import Report, Standing
from howdah.lib.rounds.algorithm import Assignment
from howdah.lib.rounds.checkpoints import NOTHING
from howdah.lib.storage import Location
from howdah.lib.tables.dataset import TableDataset, load_rows
from howdah.lib.tables.packing import SHARD_ROWS
from howdah.mappers.evolve import Evolver


class Table(NamedTuple):
    file: str
    options: dict[str, str]
    train: tuple[str, ...]  # splits; the others are held out
    seconds: float  # for each run


TABLES = {
    "Lung Cancer": Table("lung-cancer.data", {"target": "1"}, ("train", "validation", "test"), 0.3),
    "Lung Cancer, some held out": Table("lung-cancer.data", {"target": "1"}, ("train",), 0.3),
    "Beijing PM2.5": Table("beijing-pm25.csv", {"target": "pm2.5", "drop": "No"}, ("train", "validation"), 2),
}
HOWDAH = "howdah"
PEERS = {
    "PyGAD, NumPy fitness": (peers.run_pygad, peers.numpy_fitness),
    "EvoTorch, PyTorch fitness": (peers.run_evotorch, peers.torch_fitness),
    "EvoTorch, NumPy fitness": (peers.run_evotorch, peers.numpy_fitness),
}
MUTATION_SIZES = {"sigmoid": 1.0, "tanh": 0.4, "relu": 0.4}  # at the start, for everyone

Evolve = Callable[[int], Floats]  # from a number of generations to the fittest individual


def pack(source: Path, table: Table, folder: str, seed: int) -> TableDataset:
    packed = howdah.pack_table(source, Path(folder, "data"), seed=seed, **table.options)
    dataset = TableDataset.open(Location.parse(packed.dataset))
    shards = [shard for split in table.train for shard in dataset.splits[split]]
    test = tuple(shard for each in dataset.splits.values() for shard in each if shard not in shards)
    # The splits that are trained on are cut into shards again, as one split of their size would be.
    joined = pa.concat_tables(pq.read_table(Path(packed.dataset, shard.name)) for shard in shards)
    train = []
    for span in equal_ranges(len(joined), ceil(len(joined) / SHARD_ROWS)):
        train.append(Shard(f"joined-{span.start}.parquet", len(span)))
        pq.write_table(joined[span.start : span.stop], Path(packed.dataset, train[-1].name))
    return replace(dataset, splits={"train": tuple(train), "validation": (), "test": test})


def rows(dataset: TableDataset, split: str) -> tuple[Floats, Floats]:
    shards = (load_rows(dataset, shard) for shard in dataset.splits[split])
    inputs, targets = map(np.concatenate, zip(*shards, strict=True))
    return inputs, targets


def run_howdah(dataset: TableDataset, shape: NetOptions, seed: int, generations: int) -> Floats:
    options = EvolveOptions(
        generations=generations,
        steps_per_round=generations,
        islands=1,
        population=peers.POPULATION,
        batch=0,
        gradient_steps=0,
        mutation=peers.MUTATION,
        mutation_size=MUTATION_SIZES[shape.activation],
    )
    mapper = Evolver(dataset, make_plan(options, shape, dataset, seed))
    start = Assignment(0, 0, Standing().pack()[None], NOTHING, lambda: None)
    return Report.unpack(mapper(start).summary).champion


def prepare(name: str, dataset: TableDataset, shape: NetOptions, seed: int) -> Evolve:
    if name == HOWDAH:
        return partial(run_howdah, dataset, shape, seed)
    run, make_fitness = PEERS[name]
    net = choose_net(shape, dataset)
    task = peers.Task(net, *rows(dataset, "train"), MUTATION_SIZES[shape.activation], seed)
    population = peers.founders(task)
    tilings = (make_fitness(task, tile) for tile in peers.TILES)
    fitness = min(tilings, key=lambda each: min(timeit.repeat(partial(each, population), number=1, repeat=2)))
    true = losses_and_slopes(net.outputs(population[:2], task.inputs), task.targets)[0].sum(axis=1)
    np.testing.assert_allclose(fitness(population[:2]), true, rtol=1e-4)
    return partial(run, task, fitness)


class Trial(NamedTuple):
    generations: int
    seconds: float
    fittest: Floats


def trial(name: str, dataset: TableDataset, shape: NetOptions, seconds: float, seed: int) -> Trial:
    """Short runs warm it up, and show how many generations fit in `seconds`."""
    evolve, generations, taken = prepare(name, dataset, shape, seed), 1, 0.0
    evolve(2)
    while taken < seconds / 8:
        generations *= 3
        taken = timeit.timeit(partial(evolve, generations), number=1)
    for _ in range(3):  # the first generations may be slower than the rest
        generations, started = max(2, round(generations * seconds / taken)), time.perf_counter()
        fittest = evolve(generations)
        taken = time.perf_counter() - started
        if abs(taken / seconds - 1) < 0.1:
            break
    return Trial(generations, taken, fittest)


def held_out_error(dataset: TableDataset, net: DenseNet, weights: Floats) -> float:
    """The share of wrong classes, or the RMSE in the target's units."""
    inputs, targets = rows(dataset, "test")
    outputs = net.outputs(weights, inputs)
    if dataset.preparation.classes:
        return float(np.mean(outputs.argmax(axis=1) != targets))
    return float(np.sqrt(np.mean((outputs[:, 0] - targets) ** 2))) * dataset.preparation.target_deviation


def use_one_thread() -> None:
    threadpool_limits(1)
    torch.set_num_threads(1)


def contest(
    source: Path, table: Table, shape: NetOptions, pool: ProcessPoolExecutor, cores: int, repeats: int
) -> None:
    trials: dict[str, list[list[Trial]]] = {name: [] for name in (HOWDAH, *PEERS)}
    errors: dict[str, list[float]] = {name: [] for name in trials}
    for seed in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            dataset = pack(source, table, folder, seed)
            net, seeds = choose_net(shape, dataset), range(seed * cores, (seed + 1) * cores)
            for name in trials:
                islands = list(pool.map(partial(trial, name, dataset, shape, table.seconds), seeds))
                trials[name].append(islands)
                if dataset.splits["test"]:
                    errors[name] += [held_out_error(dataset, net, island.fittest) for island in islands]
    print(f"  {dataset.rows('train'):,} rows, widths {net.widths}, {net.activation}")
    each = {
        name: min(1 / sum(island.generations / island.seconds for island in islands) for islands in runs)
        for name, runs in trials.items()
    }
    for name, runs in trials.items():
        line = f"  {name:26} {each[name] * 1e3:8.3f} ms a generation {each[name] / each[HOWDAH]:6.2f}x"
        if errors[name]:
            seconds = statistics.mean(island.seconds for islands in runs for island in islands)
            line += f"   held-out error {statistics.mean(errors[name]):.3f} after {seconds:.2f} s"
        print(line, flush=True)


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--activation", type=click.Choice(ACTIVATIONS), default="sigmoid")
@click.option("--cores", "core_counts", type=int, multiple=True, default=(1, 2))
@click.option("--repeats", default=3)
def main(folder: Path, activation: str, core_counts: tuple[int, ...], repeats: int) -> None:
    shape = NetOptions(hidden="16,8", activation=activation)
    for cores in core_counts:
        with ProcessPoolExecutor(cores, get_context("spawn"), use_one_thread) as pool:
            for title, table in TABLES.items():
                print(f"{title}; cores: {cores}")
                contest(folder / table.file, table, shape, pool, cores, repeats)


if __name__ == "__main__":
    main()
