"""The round loop as MapReduce. A subclass supplies the algorithm."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

from mrjob.step import MRStep

from howdah.jobs.base import HowdahJob
from howdah.lib.rounds.algorithm import Method
from howdah.lib.rounds.checkpoints import Checkpoint, round_record
from howdah.lib.rounds.resident import serve
from howdah.lib.rounds.shifts import Patience
from howdah.lib.rounds.single_round import SingleRound
from howdah.lib.rounds.vector_file import DamagedVectorError


class RoundsJob(HowdahJob):
    """Runs one round or, when the settings name a `session`, stays up for all of them.

    One round: a worker's number in; the key is a slice of the weights and the value [worker, its file];
    each slice's verdict out. Resident: one line of any value for each task in; nothing out.
    """

    def algorithm(self) -> Method:
        raise NotImplementedError

    def steps(self) -> list[MRStep]:
        if "session" in self.settings:
            return [MRStep(mapper=self.stay_resident)]
        return [MRStep(mapper=self.run_worker, reducer=self.update_slice)]

    def stay_resident(self, *_: object) -> tuple[()]:
        patience = Patience(*self.settings["patience"])
        serve(self.algorithm(), self.place("session"), self.place("checkpoints"), patience)
        return ()

    def run_worker(self, _: None, worker: int) -> Iterator[tuple[int, tuple[int, str]]]:
        # After a damaged file a slice goes missing from the output, and the driver runs the round again.
        with suppress(DamagedVectorError):
            file = self._round.map(worker, lambda: None)
            yield from ((index, (worker, file)) for index in range(self._round.slices))

    def update_slice(self, index: int, files: Iterator[tuple[int, str]]) -> Iterator[tuple[int, Any]]:
        names = [name for _, name in sorted(files)]
        if len(names) == self._round.algorithm.workers:
            with suppress(DamagedVectorError):
                verdict = self._round.reduce(index, names)
                yield index, {"record": round_record(verdict), "last": verdict.last}

    @cached_property
    def _round(self) -> SingleRound:
        start = Checkpoint(self.place("start"))
        return SingleRound(self.algorithm(), start, self.place("folder"), self.settings["slices"])
