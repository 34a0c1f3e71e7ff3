"""An island's part of a round: score, select, cross, mutate and refine. Or one share of the rows."""

from collections.abc import Callable, Iterator

import numpy as np
from threadpoolctl import ThreadpoolController

from howdah.lib.arrays import Floats, Integers
from howdah.lib.dense.adam import adam_step
from howdah.lib.dense.batches import TableBatches
from howdah.lib.dense.gradient import Backpropagation
from howdah.lib.evolution.fitness import SHARING_ROWS
from howdah.lib.evolution.operators import Fitness, Rates, breed, elite_count
from howdah.lib.evolution.plan import EvolutionPlan
from howdah.lib.evolution.records import ErrorSums, Finalists, Island, Record, Report, Standing
from howdah.lib.evolution.rows import RowScorer
from howdah.lib.evolution.shares import mean_loss
from howdah.lib.rounds.algorithm import Assignment, Contribution
from howdah.lib.rounds.checkpoints import NOTHING
from howdah.lib.tables.dataset import TableDataset

FOUNDING, BREEDING = 4, 5  # streams of randomness, after those that deal the rows

Tick = Callable[[], None]
Batches = Iterator[tuple[Floats, Floats]]


class Evolver:
    """Runs any number of workers in turn. Nothing of one call reaches the next."""

    def __init__(self, dataset: TableDataset, plan: EvolutionPlan) -> None:
        self._plan, self._rows = plan, RowScorer(dataset, plan.net)
        self._batches = TableBatches(dataset, plan.seed, plan.islands, plan.batch or plan.gradient_batch)
        # Where a generation has many rows, children inherit whole first-layer units, which are scored once.
        inputs, first, *later = plan.net.widths
        many = (plan.batch or dataset.rows("train")) >= SHARING_ROWS
        self._whole_units = (inputs + 1, first) if many and later else None
        self._libraries = ThreadpoolController()

    def __call__(self, assignment: Assignment) -> Contribution:
        standing = Standing.unpack(assignment.shared)
        work = self._score_share if standing.unscored.size else self._run_island
        # BLAS may round differently on more threads. A net that overflows is only unfit.
        with self._libraries.limit(limits=1, user_api="blas"), np.errstate(all="ignore"):
            message, private = work(assignment, standing)
        return Contribution(message.pack() if message else NOTHING, NOTHING, private)

    def _score_share(self, assignment: Assignment, standing: Standing) -> tuple[Record | None, Floats]:
        shares = self._plan.row_shares
        if (share := self._plan.part_of(assignment.worker, shares)) is None:
            return None, assignment.private
        everyone = standing.unscored.reshape(-1, self._plan.net.size)
        training = self._rows.sums(everyone, "train", assignment.tick, share, shares)
        validation = self._rows.sums(everyone, "validation", assignment.tick, share, shares)
        return ErrorSums(*training, *validation), assignment.private

    def _run_island(self, assignment: Assignment, standing: Standing) -> tuple[Record | None, Floats]:
        plan = self._plan
        if (number := plan.part_of(assignment.worker, plan.islands)) is None:
            return None, NOTHING
        island = Island.unpack(assignment.private) if standing.generation else self._found(number)
        if standing.generation and not plan.batch:
            island.fitness = standing.fitness[number].copy()
        leg, lead = plan.leg(standing), island.population[-1].copy()
        if leg and leg.start and plan.ends_round(leg.start):
            lead = self._welcome(island, number, standing)
        self._evolve(island, number, lead, leg, assignment.tick)
        finalists = island.population[self._finalists(island, leg)]
        message = (
            Finalists(finalists) if plan.is_divided else self._report(island, finalists, assignment.tick)
        )
        return message, island.pack()

    def _found(self, number: int) -> Island:
        plan = self._plan
        population = plan.net.initial(np.random.default_rng([plan.seed, FOUNDING, number]), plan.population)
        moments = np.zeros((2, plan.net.size), np.float32)
        return Island(*plan.rates(number), population, np.full(plan.population, np.nan), moments)

    def _welcome(self, island: Island, number: int, standing: Standing) -> Floats:
        """Take in a migrant. Returns the fitter of it and the island's own champion, to be refined."""
        fitness = standing.fitness.min(axis=1)
        if self._plan.migration == "best":
            donor, place = int(fitness.argmin()), island.fitness.argmin()
        else:
            donor, place = (number - 1) % len(fitness), island.fitness.argsort(kind="stable")[-1]
        island.population[place] = standing.champions[donor]
        # Fitness on all rows and on a batch cannot be compared, so it counts as an elite until re-scored.
        island.fitness[place] = -np.inf if self._plan.batch else fitness[donor]
        island.moments[~np.isfinite(island.moments)] = 0
        return standing.champions[donor if fitness[donor] < fitness[number] else number].copy()

    def _evolve(self, island: Island, number: int, lead: Floats, leg: range, tick: Tick) -> None:
        plan, rates = self._plan, Rates(island.crossover, island.mutation)
        drawn = plan.gradient_steps + bool(plan.batch)
        batches = self._batches.each(number, range(leg.start * drawn, leg.stop * drawn))
        net = Backpropagation(plan.net, lead)
        for generation in leg:
            tick()
            if generation:
                random = np.random.default_rng([plan.seed, BREEDING, number, generation])
                island.population, island.fitness = breed(
                    island.population,
                    island.fitness,
                    rates,
                    plan.mutation_size_at(generation),
                    random,
                    self._whole_units,
                )
            if plan.gradient_steps:
                for step in range(generation * plan.gradient_steps, (generation + 1) * plan.gradient_steps):
                    _, gradient = net.gradient(*next(batches))
                    adam_step(lead, gradient, island.moments, step + 1, plan.rate_at(step), plan.decay)
                island.population[-1] = lead
            self._score(island, batches, tick)

    def _score(self, island: Island, batches: Batches, tick: Tick) -> None:
        if self._plan.batch:
            island.fitness = self._rows.batch_sums(island.population, *next(batches)) / self._plan.batch
        elif not self._plan.is_divided:
            unscored = np.isnan(island.fitness)
            island.fitness[unscored] = self._loss(island.population[unscored], "train", tick)

    def _finalists(self, island: Island, leg: range) -> Integers | slice:
        plan = self._plan
        if plan.scores_everyone(leg):
            return slice(None)
        bred = plan.population - bool(plan.gradient_steps)
        elites = island.fitness[:bred].argsort(kind="stable")[: elite_count(plan.population)]
        return np.concatenate([elites, np.arange(bred, plan.population)])

    def _report(self, island: Island, finalists: Floats, tick: Tick) -> Report:
        fitness = self._loss(finalists, "train", tick) if self._plan.batch else island.fitness
        champion = finalists[fitness.argmin()]
        return Report(fitness, champion, self._loss(champion[None], "validation", tick)[0])

    def _loss(self, individuals: Floats, split: str, tick: Tick) -> Fitness:
        return mean_loss(*self._rows.sums(individuals, split, tick))
