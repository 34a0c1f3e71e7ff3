"""The first job behind `howdah pack activity`."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from howdah.jobs.by_person import ByPersonJob
from howdah.lib.activity.gathering import PersonCutter
from howdah.lib.threads import mapped
from howdah.reducers.pack_activity import WindowSpill


class PackActivityJob(ByPersonJob):
    """Cut each person's samples into windows. Takes the setting `seed` too.

    Out:  as for `ByPersonJob`; and "spill" → each reduce task's spill of windows, and its groups.
    """

    def reduce_pairs(self, pairs: Iterable[tuple[Any, Any]], step_num: int = 0) -> Iterator[tuple[str, Any]]:
        """In place of mrjob's loop, which takes one person at a time."""
        keyed = ((key, [value for _, value in own]) for key, own in groupby(pairs, itemgetter(0)))
        self.reducer_init()
        yield from mapped(lambda each: next(self.reducer(*each)), keyed, self.settings.get("threads", 1))
        yield from self.reducer_final()

    def reducer_init(self) -> None:
        self.spill = WindowSpill(self.settings["seed"])

    def use(self, cutter: PersonCutter) -> dict[str, Any]:
        self.spill.add(cutter)
        return {}

    def reducer_final(self) -> Iterator[tuple[str, Any]]:
        yield "spill", self.spill.finish(self.place("work"))


if __name__ == "__main__":
    PackActivityJob.run()
