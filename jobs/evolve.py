"""Evolve dense nets: islands breed in the mapper, and the reducer spreads the best."""

from collections.abc import Callable
from functools import cache, partial

from howdah.jobs.rounds import RoundsJob
from howdah.lib.evolution.plan import EvolutionPlan
from howdah.lib.rounds.algorithm import Assignment, Contribution, Merging
from howdah.lib.tables.dataset import TableDataset
from howdah.reducers.evolve import merge_islands


class EvolveJob(RoundsJob):
    """Settings: `data`, the path of a packed table, and `plan`, as in a run's settings.json.

    A worker is an island, a share of the rows, or both. All go to one key.
    """

    PRELOAD = ("howdah.mappers.evolve", "scipy.linalg")  # Numba imports that as it loads its first kernel

    def algorithm(self) -> Merging:
        plan = EvolutionPlan(**self.settings["plan"])

        @cache
        def evolver() -> Callable[[Assignment], Contribution]:
            from howdah.mappers.evolve import Evolver  # the driver and the reducer do without Numba

            return Evolver(TableDataset.open(self.place("data")), plan)

        return Merging(plan.workers, lambda assignment: evolver()(assignment), partial(merge_islands, plan))


if __name__ == "__main__":
    EvolveJob.run()
