"""Every setting that the result of evolution depends on."""

from dataclasses import dataclass
from functools import cached_property

from howdah.lib.arrays import equal_ranges
from howdah.lib.dense.net import DenseNet
from howdah.lib.dense.options import NetOptions
from howdah.lib.evolution.operators import Rates, elite_count
from howdah.lib.evolution.records import Standing
from howdah.lib.training.schedule import rate_at

CROSSOVER_SPREAD = 0.2  # either way
MUTATION_SPREAD = 2  # times, either way
LAST_MUTATION_SIZE = 0.1  # of the first


@dataclass(frozen=True)
class EvolutionPlan:
    inputs: int
    hidden: str
    outputs: int
    activation: str
    seed: int
    generations: int
    islands: int
    population: int
    steps_per_round: int
    batch: int  # 0 for all the rows
    crossover: float
    mutation: float
    mutation_size: float
    migration: str
    gradient_steps: int
    gradient_batch: int
    rate: float
    decay: float
    target_fitness: float | None
    patience: int | None
    row_shares: int

    @cached_property
    def net(self) -> DenseNet:
        return DenseNet(
            (self.inputs, *(NetOptions(hidden=self.hidden).widths or ()), self.outputs), self.activation
        )

    @property
    def is_divided(self) -> bool:
        return self.row_shares > 1

    @property
    def workers(self) -> int:
        return max(self.islands, self.row_shares)

    def part_of(self, worker: int, parts: int) -> int | None:
        """Which island or share a worker has, if any. They are spread out, and so over the tasks."""
        hosts = [span.start for span in equal_ranges(self.workers, parts)]
        return hosts.index(worker) if worker in hosts else None

    def rates(self, island: int) -> Rates:
        """From much crossover and little mutation on the first island, to the reverse on the last."""
        lean = 2 * island / (self.islands - 1) - 1 if self.islands > 1 else 0
        crossover = self.crossover * (1 - CROSSOVER_SPREAD * lean)
        return Rates(min(crossover, 1), min(self.mutation * MUTATION_SPREAD**lean, 1))

    def mutation_size_at(self, generation: int) -> float:
        return self.mutation_size * LAST_MUTATION_SIZE ** (generation / self.generations)

    def rate_at(self, step: int) -> float:
        return rate_at(step, self.generations * self.gradient_steps, self.rate)

    def leg(self, standing: Standing) -> range:
        """The generations that islands run before their finalists are next scored on all the rows."""
        length = 0 if standing.stop else self._leg_length
        return range(standing.generation, min(standing.generation + length, self.generations))

    @property
    def _leg_length(self) -> int:
        # Selection on all the rows, once they are divided, has to wait for every share.
        return 1 if self.is_divided and not self.batch else self.steps_per_round

    def generations_after(self, passes: int) -> int:
        """With divided rows, a leg takes two passes of the round loop."""
        return min(passes // (1 + self.is_divided) * self._leg_length, self.generations)

    def scores_everyone(self, leg: range) -> bool:
        """Otherwise the finalists are the elites and the refined individual."""
        return not self.batch or not leg or leg.stop == self.generations

    def ends_round(self, generations: int) -> bool:
        return generations % self.steps_per_round == 0 or generations == self.generations

    def rounds(self, generations: int) -> int:
        return -(-generations // self.steps_per_round)

    def flops(self, generations: int, training_rows: int, validation_rows: int) -> int:
        """Of the products that `generations` need. A gradient counts as three forward passes."""
        elites, rounds = elite_count(self.population), self.rounds(generations)
        rows = 3 * generations * self.gradient_steps * self.gradient_batch + rounds * validation_rows
        if self.batch:
            finalists = (rounds - 1) * (elites + bool(self.gradient_steps)) + self.population
            rows += generations * self.population * self.batch + finalists * training_rows
        else:
            rows += (generations * (self.population - elites) + elites) * training_rows
        return self.islands * rows * self.net.forward_flops
