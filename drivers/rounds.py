"""Take a run's checkpoints to the last round, resident or with a job for each round."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from howdah.drivers.submission import (
    JobRequest,
    Submission,
    submitted,
    tasks_for,
)
from howdah.lib.errors import ClusterError
from howdah.lib.execution import Execution
from howdah.lib.progress import log
from howdah.lib.rounds.checkpoints import Checkpoint, Checkpoints
from howdah.lib.rounds.lease import Lease, discard
from howdah.lib.rounds.options import RoundOptions
from howdah.lib.rounds.shifts import Patience
from howdah.lib.rounds.single_round import next_checkpoint
from howdah.lib.rounds.supervisor import Supervisor, open_session

ATTEMPTS = 3  # submissions in a row that may fail without reaching a new checkpoint
SECONDS_TO_WIND_DOWN = 10
SLICE_BYTES = 64 << 20  # of updates, for each reducer of a single round


@dataclass(frozen=True)
class RoundsDriver:
    """`request` names a `RoundsJob`, its own settings and its resources; the rest is filled in here."""

    request: JobRequest
    execution: Execution
    options: RoundOptions
    checkpoints: Checkpoints
    lease: Lease
    on_round: Callable[[int, str], None]  # rounds done, and the last loss
    earlier: int = 0  # rounds of the run before the first of these checkpoints
    most_tasks: int | None = None  # by default, one for each worker

    def run(self) -> Checkpoint:
        advance = self._run_resident if self.options.rounds == "resident" else self._run_one_round
        checkpoint, failures = self.checkpoints.latest(), 0
        if done := checkpoint.position().round:
            log.info("Resuming after round %d.", self.earlier + done)
        self._show(done, "")
        while not checkpoint.position().finished:
            try:
                checkpoint, failures = advance(checkpoint), 0
            except ClusterError as error:
                failed_at, checkpoint = checkpoint, self.checkpoints.latest()
                failures = failures + 1 if checkpoint.folder.name <= failed_at.folder.name else 1
                if failures == ATTEMPTS:
                    raise
                log.warning("%s Submitting the job again.", error)
        return checkpoint

    @cached_property
    def _tasks(self) -> int:
        workers = self.checkpoints.workers
        return tasks_for(min(workers, self.most_tasks or workers), self.execution, self.request.threads)

    def _run_resident(self, _: Checkpoint) -> Checkpoint:
        session = self.lease.folder / f"session-{time.time_ns()}"
        patience = Patience.suiting(session, self.checkpoints.workers)
        settings = {
            "session": str(session),
            "checkpoints": str(self.checkpoints.folder),
            "patience": patience,
        }
        request = self._request(settings, [[task] for task in range(self._tasks)])
        # The session closes first: its tasks then leave by themselves, and YARN records a success.
        with ExitStack() as job:
            with open_session(session, patience) as heartbeat:
                submission = job.enter_context(submitted(request, self.execution, self.lease.folder))
                seconds = self.options.checkpoint_seconds
                supervisor = Supervisor(
                    session, heartbeat, self.checkpoints, self._tasks, seconds, patience, self._show
                )
                while not (final := supervisor.step()):
                    self._watch(submission)
                    if submission.done():
                        submission.result()
                        raise ClusterError("The job ended before its last round.")
            # Tasks that never got a container are not worth waiting for.
            deadline = time.monotonic() + SECONDS_TO_WIND_DOWN * (len(supervisor.roster.fit()) >= self._tasks)
            while submission.application_id and not submission.done() and time.monotonic() < deadline:
                time.sleep(0.05)
        return final

    def _run_one_round(self, start: Checkpoint) -> Checkpoint:
        position, workers = start.position(), self.checkpoints.workers
        folder = self.lease.folder / f"round-{position.round}"
        draft = next_checkpoint(folder)
        slices = min(-(-workers * self.checkpoints.initial[0].nbytes // SLICE_BYTES), self._tasks)
        settings = {"start": str(start.folder), "folder": str(folder), "slices": slices}
        inputs = [range(task, workers, self._tasks) for task in range(self._tasks)]
        request = replace(self._request(settings, inputs), reducers=slices, short=True)
        draft.folder.make_folder()
        try:
            with submitted(request, self.execution, self.lease.folder) as submission:
                while not submission.done():
                    self._watch(submission)
                    time.sleep(0.01)
                verdicts = [verdict for _, verdict in submission.result()]
            if len(verdicts) != slices:
                raise ClusterError(f"A file of round {self.earlier + position.round + 1} was damaged.")
            verdict = verdicts[0]
            draft.write_position(position.after(verdict["record"], verdict["last"], slices))
            self._show(position.round + 1, f"{verdict['record']['loss']:.4g}")
            return self.checkpoints.commit(draft)
        finally:
            discard(folder)

    def _show(self, done: int, loss: str) -> None:
        self.on_round(self.earlier + done, loss)

    def _request(self, settings: dict[str, Any], inputs: list[Any]) -> JobRequest:
        return replace(self.request, settings=self.request.settings | settings, inputs=inputs)

    def _watch(self, submission: Submission) -> None:
        self.lease.check()
        if submission.application_id:
            self.lease.record(submission.application_id)
