"""Drop the sick workers, and update the weights from the rest."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from howdah.lib.arrays import Floats
from howdah.lib.errors import HowdahError
from howdah.lib.rounds.algorithm import Algorithm, Assignment, Contribution, Verdict
from howdah.lib.training.schedule import Schedule
from howdah.lib.training.summary import SUMMARY_SIZE, Summaries

QUORUM = 3  # with fewer, there is no telling which one is odd
LOSS_DEVIATIONS = 5
LEAST_LOSS_EXCESS = 0.1  # of the median loss
NEGLIGIBLE_LOSS = 0.03  # on a table that is nearly fitted, healthy workers differ severalfold
UPDATE_RATIO = 5
MAD_TO_DEVIATION = 1.4826


def robust_averaging(
    plan: Schedule,
    rounds: range,
    learnt: int,
    train: Callable[[Assignment], Contribution],
    classify: bool = True,
) -> Algorithm:
    return Algorithm(
        workers=plan.workers,
        summary_size=SUMMARY_SIZE,
        map=train,
        judge=partial(judge_workers, plan, rounds, classify=classify),
        update=partial(update_weights, plan.outer_momentum, learnt),
    )


def judge_workers(plan: Schedule, rounds: range, index: int, table: Floats, classify: bool = True) -> Verdict:
    """A pure function of all the summaries, so that every slice drops the same workers."""
    round_ = rounds[index]
    finite = np.flatnonzero(np.isfinite(table).all(axis=1))
    if not len(finite):
        raise HowdahError(f"Training diverged in round {round_ + 1}: start a new run with a lower --rate.")
    dropped = {worker: "its update is not finite" for worker in range(len(table)) if worker not in finite}
    if plan.law != "off" and len(finite) >= QUORUM:
        outliers = _outliers(Summaries.unpack(table[finite]))
        reasons = {int(w): reason for reason, odd in outliers.items() for w in finite[odd]}
        # Different rules might each pick a different minority; then there is no healthy majority to trust.
        dropped |= reasons if 2 * len(reasons) <= len(finite) else {}
    healthy = np.array([worker not in dropped for worker in range(len(table))])
    kept = Summaries.unpack(table[healthy])
    accuracy = {"accuracy": float(kept.accuracy.mean())} if classify else {}
    return Verdict(
        weights=(healthy / healthy.sum()).astype(np.float32),
        dropped=dict(sorted(dropped.items())),
        loss=float(kept.loss.mean()),
        metrics={**accuracy, "rejected": float(kept.rejected.mean())},
        last=round_ == rounds[-1],
    )


def _outliers(workers: Summaries) -> dict[str, NDArray[np.bool_]]:
    """LAW again, over workers, with medians: one of four can never be far from the mean in deviations."""
    loss = np.median(workers.loss)
    spread = max(MAD_TO_DEVIATION * np.median(np.abs(workers.loss - loss)), np.median(workers.loss_error))
    norm = np.median(workers.norm)
    sketches = workers.sketch.astype(np.float64)
    distance = np.sqrt(np.square(sketches - np.median(sketches, axis=0)).sum(axis=1))
    astray = distance > max(UPDATE_RATIO * np.median(distance), norm)
    return {
        "its update points away from the others": astray & (workers.loss > NEGLIGIBLE_LOSS),
        "its update is far larger than the others": workers.norm > UPDATE_RATIO * norm,
        "its loss is far above the others": (
            workers.loss - loss > max(LOSS_DEVIATIONS * spread, LEAST_LOSS_EXCESS * loss, NEGLIGIBLE_LOSS)
        ),
    }


def initial_state(weights: Floats, momentum: float) -> Floats:
    """The shared state: a row of weights, and a row of outer velocity if there is any."""
    return np.stack([weights, np.zeros_like(weights)] if momentum else [weights])


def update_weights(momentum: float, learnt: int, shared: Floats, mean: Floats, columns: range) -> Floats:
    """Apply the workers' mean update to a slice of the shared state.

        v <- m v + mean        w <- w + mean + m v

    Columns from `learnt` on are the norms' statistics. They are only averaged: momentum would push a
    variance below zero.
    """
    updated = shared.copy()
    updated[0] += mean
    if momentum:
        count = max(learnt - columns.start, 0)
        weights, velocity = updated[:, :count]
        velocity *= np.float32(momentum)
        velocity += mean[:count]
        weights += np.float32(momentum) * velocity
    return updated
