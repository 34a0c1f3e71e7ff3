"""All islands under one key: find the global best, test convergence, and pass the champions on."""

from dataclasses import replace
from math import isfinite, isnan

import numpy as np

from howdah.lib.arrays import Floats
from howdah.lib.evolution.plan import EvolutionPlan
from howdah.lib.evolution.records import ErrorSums, Finalists, Report, Standing, Stop
from howdah.lib.evolution.shares import mean_loss
from howdah.lib.rounds.algorithm import Verdict
from howdah.lib.rounds.checkpoints import NOTHING

MEASURED = ("generations", "best_fitness", "round_fitness", "validation_loss")


def merge_islands(plan: EvolutionPlan, shared: Floats, messages: list[Floats]) -> tuple[Verdict, Floats]:
    """With divided rows it is called twice for each leg: with the finalists, and then with their sums."""
    standing, sent = Standing.unpack(shared), [message for message in messages if len(message)]
    if standing.unscored.size:
        reports = _add_shares(standing.unscored, [ErrorSums.unpack(message) for message in sent])
    elif plan.is_divided:
        standing.unscored = np.stack([Finalists.unpack(message).genes for message in sent])
        return _verdict(standing), standing.pack()[None]
    else:
        reports = [Report.unpack(message) for message in sent]
    verdict, standing = _conclude(plan, standing, reports)
    return verdict, standing.pack()[None]


def _add_shares(finalists: Floats, shares: list[ErrorSums]) -> list[Report]:
    training = mean_loss(np.sum([s.training for s in shares], 0), sum(s.training_rows for s in shares))
    validation = mean_loss(np.sum([s.validation for s in shares], 0), sum(s.validation_rows for s in shares))
    shape = finalists.shape[:2]
    islands = zip(finalists, training.reshape(shape), validation.reshape(shape), strict=True)
    return [
        Report(fitness, genes[fitness.argmin()], held[fitness.argmin()]) for genes, fitness, held in islands
    ]


def _conclude(plan: EvolutionPlan, before: Standing, reports: list[Report]) -> tuple[Verdict, Standing]:
    leg = plan.leg(before)
    standing = replace(
        before,
        generation=leg.stop,
        champions=np.stack([report.champion for report in reports]),
        fitness=np.stack([report.fitness for report in reports]),
        unscored=NOTHING,
    )
    if not plan.ends_round(leg.stop):
        return _verdict(standing), standing
    winner = min(reports, key=lambda report: report.fitness.min())
    fitness = float(winner.fitness.min())
    if fitness < standing.best_fitness:
        standing.best, standing.best_fitness = winner.champion, fitness
    if not standing.stop:
        _watch(standing, fitness if isnan(winner.validation) else winner.validation)
        standing.stop = _reason_to_stop(plan, standing)
    measured = zip(MEASURED, (leg.stop, standing.best_fitness, fitness, winner.validation), strict=True)
    # A run that stops early takes one more leg, of no generations, in which everyone is scored.
    last = bool(standing.stop) and plan.scores_everyone(leg)
    return _verdict(standing, {name: x for name, x in measured if isfinite(x)}, last), standing


def _watch(standing: Standing, loss: float) -> None:
    standing.stale_rounds = 0 if loss < standing.lowest_watched else standing.stale_rounds + 1
    standing.lowest_watched = min(standing.lowest_watched, loss)


def _reason_to_stop(plan: EvolutionPlan, standing: Standing) -> Stop:
    if plan.target_fitness is not None and standing.best_fitness <= plan.target_fitness:
        return Stop.TARGET_FITNESS
    if standing.generation == plan.generations:
        return Stop.GENERATIONS
    return Stop.PATIENCE if standing.stale_rounds == plan.patience else Stop.NOT_YET


def _verdict(standing: Standing, metrics: dict[str, float] | None = None, last: bool = False) -> Verdict:
    return Verdict(NOTHING, {}, standing.best_fitness, metrics or {}, last)
