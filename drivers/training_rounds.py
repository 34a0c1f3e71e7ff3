"""The rounds of gradient training, for any kind of data."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from howdah.drivers.rounds import RoundsDriver
from howdah.drivers.submission import JobRequest
from howdah.lib.arrays import Floats
from howdah.lib.execution import Execution
from howdah.lib.progress import log, report_progress
from howdah.lib.rounds.checkpoints import Checkpoints
from howdah.lib.rounds.lease import Lease
from howdah.lib.rounds.options import RoundOptions
from howdah.lib.rounds.run import Run
from howdah.lib.training.schedule import Schedule
from howdah.reducers.train import initial_state


@dataclass(frozen=True)
class TrainingRounds:
    plan: Schedule
    execution: Execution
    options: RoundOptions
    lease: Lease
    phase: str = "Training"
    counts_earlier: bool = True  # whether the plan's rounds, and so the progress, include the earlier ones

    def run(
        self, home: Run, request: JobRequest, weights: Floats, earlier: Sequence[dict[str, Any]] = ()
    ) -> Floats:
        """Take `weights` to the job's last round, and write the metrics after those of `earlier` rounds."""
        plan, unshown = self.plan, 0 if self.counts_earlier else len(earlier)

        def show(done: int, loss: str) -> None:
            report_progress(self.phase, done - unshown, plan.rounds, "rounds", loss and f"loss {loss}")

        checkpoints = Checkpoints(home.checkpoints, plan.workers, initial_state(weights, plan.outer_momentum))
        final = RoundsDriver(
            request, self.execution, self.options, checkpoints, self.lease, show, len(earlier)
        ).run()
        position = final.position()
        history = [record | {"round": len(earlier) + record["round"]} for record in position.history]
        home.write_metrics([*earlier, *history])
        return final.shared(position)[0]


def dropped_workers(run: Run) -> list[dict[str, Any]]:
    drops = Counter(
        (drop["worker"], drop["reason"]) for record in run.metrics() for drop in record["dropped"]
    )
    return [{"worker": w, "reason": why, "rounds": count} for (w, why), count in sorted(drops.items())]


def warn_of_dropped(dropped: list[dict[str, Any]], rounds: int) -> None:
    for drop in dropped:
        log.warning(
            "Worker {worker} was dropped from {rounds} of {} rounds: {reason}.".format(rounds, **drop)
        )
