"""The round loop on threads, over a store that misbehaves on request, with an algorithm that only adds."""

import threading
import time
from dataclasses import replace

import numpy as np

from howdah.lib.rounds.algorithm import Algorithm, Contribution, Verdict
from howdah.lib.rounds.checkpoints import Checkpoints
from howdah.lib.rounds.resident import serve
from howdah.lib.rounds.shifts import Patience
from howdah.lib.rounds.supervisor import Supervisor, open_session
from howdah.lib.storage import Location

QUICK = Patience(beat=0.01, silence=0.4, stall=1.0, gather=0.3, orphaned=1.0)


class Adder:
    """Each worker's update depends on the shared state, its own past, the round and the column.

    The values are not whole, so any change in the order of the additions shows in the last bits.
    """

    def __init__(self, workers, rounds, width=5000, pause=0.0):
        self.workers, self.rounds, self.width, self.pause = workers, rounds, width, pause
        self.initial = np.zeros((1, width), np.float32)
        self.algorithm = Algorithm(workers, 2, self.map, self.judge, lambda shared, total, _: shared + total)

    def map(self, assignment):
        assignment.tick()
        time.sleep(self.pause)
        carried = assignment.private[0] if len(assignment.private) else np.float32(0)
        noise = np.random.default_rng([assignment.worker, assignment.round]).random(self.width, np.float32)
        update = noise + carried - assignment.shared[0] / 3
        return Contribution(np.float32([assignment.worker, carried]), update, np.float32([carried + 1]))

    def judge(self, round_, summaries):
        assert summaries[:, 0].tolist() == list(range(self.workers))
        dropped = {round_ % self.workers: "its turn"} if round_ % 3 == 1 and self.workers > 1 else {}
        weights = np.float32([0 if w in dropped else 1 / self.workers for w in range(self.workers)])
        return Verdict(weights, dropped, float(summaries[:, 1].sum()), {}, round_ + 1 == self.rounds)

    def expected(self):
        """The slow, obvious loop, in float64."""
        shared, carried = np.zeros(self.width), np.zeros(self.workers)
        for round_ in range(self.rounds):
            dropped = round_ % self.workers if round_ % 3 == 1 and self.workers > 1 else None
            total = np.zeros(self.width)
            for worker in range(self.workers):
                noise = np.random.default_rng([worker, round_]).random(self.width, np.float32)
                if worker != dropped:
                    total += (noise + carried[worker] - shared / 3) / self.workers
                carried[worker] = 0 if worker == dropped else carried[worker] + 1
            shared += total
        return shared


class Meddler:
    """A store that shows every call to `hook(method, *arguments)`, which may raise, sleep or do damage."""

    def __init__(self, store, hook):
        self._store, self._hook = store, hook

    def __getattr__(self, method):
        target = getattr(self._store, method)
        if not callable(target):
            return target

        def call(*arguments, **keywords):
            self._hook(method, *arguments)
            return target(*arguments, **keywords)

        return call


class Crew:
    """A driver in this thread, and tasks in others."""

    def __init__(self, folder, adder, checkpoint_seconds=0.05, patience=QUICK):
        self.root, self.adder, self.checkpoint_seconds = Location.parse(folder), adder, checkpoint_seconds
        self.checkpoints = Checkpoints(self.root / "checkpoints", adder.workers, adder.initial)
        self.threads, self.errors, self.patience = [], [], patience

    def start_task(self, hook=None, algorithm=None):
        root = replace(self.root, store=Meddler(self.root.store, hook)) if hook else self.root

        def work():
            try:
                serve(
                    algorithm or self.adder.algorithm, root / "session", root / "checkpoints", self.patience
                )
            except Exception as error:
                self.errors.append(error)

        self.threads.append(threading.Thread(target=work, daemon=True))
        self.threads[-1].start()

    def run(self, hooks, on_round=lambda done, loss: None, algorithms=(), driver_hook=None):
        """Start a task for each hook, and return the final shared state's first row."""
        root = replace(self.root, store=Meddler(self.root.store, driver_hook)) if driver_hook else self.root
        with open_session(root / "session", self.patience) as heartbeat:
            for number, hook in enumerate(hooks):
                self.start_task(hook, dict(algorithms).get(number))
            supervisor = Supervisor(
                self.root / "session",
                heartbeat,
                self.checkpoints,
                len(hooks),
                self.checkpoint_seconds,
                self.patience,
                on_round,
            )
            while not (final := supervisor.step()):
                if self.errors:
                    raise self.errors[0]
        self.history = final.position().history
        return final.shared(final.position())[0]
