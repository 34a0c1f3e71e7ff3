"""A resident task: it stays up, and runs whichever workers the driver deals it."""

import secrets
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from howdah.lib.arrays import Floats
from howdah.lib.errors import HowdahError, StoreUnavailableError
from howdah.lib.rounds.algorithm import Assignment, Merging, Method, Verdict
from howdah.lib.rounds.checkpoints import NOTHING, Checkpoint, Position, round_record
from howdah.lib.rounds.exchange import Exchange
from howdah.lib.rounds.heartbeat import Heartbeat, beat_name
from howdah.lib.rounds.shifts import (
    BEATS,
    BROKEN,
    DRIVER,
    FINAL,
    WAITING,
    WORKING,
    Orders,
    Patience,
    Report,
    Shift,
    deal_workers,
)
from howdah.lib.rounds.spill import Held, hold
from howdah.lib.rounds.vector_file import DamagedVectorError
from howdah.lib.storage import Location

TRANSFER_THREADS = 8
FRUITLESS_SHIFTS = 5  # from one checkpoint, before a fault counts as lasting and is handed to the user


class ShiftOver(Exception):
    """The driver has moved on, or is gone."""


def serve(algorithm: Method, session: Location, checkpoints: Location, patience: Patience) -> None:
    """Work shifts until the driver ends the session or falls silent."""
    name = f"task-{secrets.token_hex(4)}"
    try:
        (session / BEATS / beat_name(name)).write(durable=False)
    except FileNotFoundError:
        return
    with Heartbeat(session / BEATS, name, patience.beat) as heartbeat:
        link, faults, start_name = Link(heartbeat, patience), Counter[str](), ""
        while number := link.next_shift():
            try:
                start, tasks = Shift(session, number).deal(checkpoints)
                start_name = start.folder.name
                if name in tasks:
                    owners = deal_workers(algorithm.workers, len(tasks))
                    ShiftWork(algorithm, Shift(session, number), link, owners, tasks.index(name)).run(start)
                link.report(state=WAITING)
            except ShiftOver:
                link.report(state=WAITING)
            except (OSError, DamagedVectorError, StoreUnavailableError) as error:
                faults[start_name] += 1
                if faults[start_name] == FRUITLESS_SHIFTS:
                    raise HowdahError(f"A task keeps failing on the files in {session}: {error}") from error
                link.report(state=BROKEN)


class Link:
    """A task's side of the heartbeats."""

    def __init__(self, heartbeat: Heartbeat, patience: Patience) -> None:
        self._heartbeat, self._patience = heartbeat, patience
        self.status = Report()

    @property
    def orders(self) -> Orders:
        seen = self._heartbeat.others.get(DRIVER)
        return Orders(*map(int, seen.message)) if seen else Orders()

    @property
    def _dismissed(self) -> bool:
        return self._heartbeat.lost or self._heartbeat.silence(DRIVER) > self._patience.orphaned

    def report(self, **changes: Any) -> None:
        self._heartbeat.message = self.status = self.status._replace(**changes)

    def check(self) -> None:
        if self._dismissed or self.orders.shift != self.status.shift:
            raise ShiftOver

    def tick(self) -> None:
        self.check()
        self.report(state=WORKING, ticks=self.status.ticks + 1)

    def next_shift(self) -> int | None:
        while not self._dismissed:
            if (number := self.orders.shift) != self.status.shift:
                self.report(shift=number, state=WORKING, ticks=self.status.ticks + 1, round=0, loss="")
                return number
            time.sleep(0.01)
        return None


class ShiftWork:
    """The rounds of one shift, as one task sees them."""

    shared: Floats
    position: Position
    private: dict[int, Held]

    def __init__(self, algorithm: Method, shift: Shift, link: Link, owners: list[int], task: int) -> None:
        self.algorithm, self.shift, self.link = algorithm, shift, link
        self.owners, self.task = owners, task
        self.workers = [worker for worker, owner in enumerate(owners) if owner == task]
        self.pool = ThreadPoolExecutor(TRANSFER_THREADS)
        self.saving: list[Future[None]] = []
        self.saved = 0
        self.litter: list[Location] = []
        self.ended = False

    def run(self, start: Checkpoint) -> None:
        self.position = start.position()
        self.shared = start.shared(self.position)
        self.private = {w: hold(start.private(self.position, w), turn) for turn, w in enumerate(self.workers)}
        try:
            while not self.position.finished:
                self._run_round()
            for saving in self.saving:
                saving.result()
        finally:
            self.ended = True
            self.pool.shutdown(wait=False, cancel_futures=True)

    def _run_round(self) -> None:
        round_ = self.position.round
        exchange = Exchange(self.shift.folder, round_, self.owners, self.task, self.pool, self._check)
        started = time.monotonic()
        self._map(exchange)
        mapped = time.monotonic()
        self.link.report(state=WAITING)
        verdict, self.shared, requests = self._reduce(exchange)
        seconds = {"map_seconds": mapped - started, "reduce_seconds": time.monotonic() - mapped}
        self.position = self.position.after(round_record(verdict) | seconds, verdict.last)
        self.link.report(round=self.position.round, loss=f"{verdict.loss:.4g}")
        self._save_if_asked(int(requests.max()))

    def _map(self, exchange: Exchange) -> None:
        for turn, worker in enumerate(self.workers):
            self.link.tick()
            private = self.private[worker][:] if self.position.carries_state(worker) else NOTHING
            contribution = self.algorithm.map(
                Assignment(worker, self.position.round, self.shared, private, self.link.tick)
            )
            self.private[worker] = hold(contribution.private, turn)
            # Tasks hear the driver at different times, so they agree on a checkpoint through the round.
            orders = self.link.orders
            exchange.contribute(worker, contribution, orders.checkpoint * (orders.shift == self.shift.number))

    def _reduce(self, exchange: Exchange) -> tuple[Verdict, Floats, Floats]:
        """The verdict, the new shared state, and the checkpoint that each worker heard asked for."""
        algorithm, width = self.algorithm, self.shared.shape[1]
        if isinstance(algorithm, Merging):
            messages, requests = exchange.messages()
            self._clear_last_round(exchange)
            return *algorithm.merge(self.shared, messages), requests
        summaries, requests = exchange.summaries(algorithm.summary_size)
        self._clear_last_round(exchange)
        verdict = algorithm.judge(self.position.round, summaries)
        total = exchange.total(verdict.weights, algorithm.summary_size, width)
        return verdict, algorithm.update(self.shared, total, range(width)), requests

    def _clear_last_round(self, exchange: Exchange) -> None:
        """Everybody has written this round's file, so nobody still needs the last round's."""
        self.pool.submit(_delete_all, self.litter)
        self.litter = exchange.written

    def _save_if_asked(self, requested: int) -> None:
        if self.position.finished or requested > self.saved:
            self.saved = requested
            draft = self.shift.draft(FINAL if self.position.finished else requested)
            state = self.position, self.shared, dict(self.private)
            self.saving.append(self.pool.submit(self._save, draft, *state))
        for saving in [each for each in self.saving if each.done()]:
            self.saving.remove(saving)
            saving.result()

    def _save(self, draft: Checkpoint, position: Position, shared: Floats, private: dict[int, Held]) -> None:
        for worker, values in private.items():
            if position.carries_state(worker):
                draft.write_private(worker, values[:])
        if self.task == 0:
            draft.write_shared(0, shared)
            draft.write_position(position)

    def _check(self) -> None:
        if self.ended:
            raise ShiftOver
        self.link.check()


def _delete_all(files: list[Location]) -> None:
    # What is missed here goes with the shift's folder.
    with suppress(OSError, StoreUnavailableError):
        for file in files:
            file.delete()
