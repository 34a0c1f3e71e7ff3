"""The first job behind `howdah pack activity`."""

from collections.abc import Iterator
from typing import Any

from howdah.jobs.by_person import ByPersonJob
from howdah.lib.activity.gathering import PersonCutter
from howdah.reducers.pack_activity import WindowSpill


class PackActivityJob(ByPersonJob):
    """Cut each person's samples into windows. Takes the setting `seed` too.

    Out:  as for `ByPersonJob`; and "spill" → each reduce task's spill of windows, and its groups.
    """

    def reducer_init(self) -> None:
        self.spill = WindowSpill(self.settings["seed"])

    def use(self, cutter: PersonCutter) -> dict[str, Any]:
        self.spill.add(cutter)
        return {}

    def reducer_final(self) -> Iterator[tuple[str, Any]]:
        yield "spill", self.spill.finish(self.place("work"))


if __name__ == "__main__":
    PackActivityJob.run()
