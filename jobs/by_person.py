"""What the jobs that read an accelerometer log share."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from howdah.jobs.base import HowdahJob
from howdah.lib.activity.gathering import Parcel, PersonCutter
from howdah.lib.activity.preparation import WindowPreparation
from howdah.lib.logs.sources import LogSource
from howdah.lib.threads import mapped
from howdah.mappers.pack_activity import spill_parts


class ByPersonJob(HowdahJob):
    """The settings are `source`, a `LogSource`; `preparation`; `cutting`, for `PersonCutter`; and `work`.
    With `threads`, a task works on several bundles at once.

    In:       a list of bundles, each a list of (number, part).
    Shuffle:  person, case-folded → each of their `Parcel`s; a part's number → the lines that it dropped.
    Out:      "person" → the account of each, with what `use` adds; "lines" → a part's number and its drops.
    """

    @cached_property
    def source(self) -> LogSource:
        return LogSource.from_json(self.settings["source"])

    def use(self, cutter: PersonCutter) -> dict[str, Any]:
        raise NotImplementedError

    def mapper(self, _: None, bundles: list[Any]) -> Iterator[tuple[Any, Any]]:
        source, work = self.source, self.place("work")
        for pairs in mapped(
            lambda parts: spill_parts(source, parts, work), bundles, self.settings.get("threads", 1)
        ):
            yield from pairs
            self.advance()

    def reducer(self, key: str | int, values: Iterable[Any]) -> Iterator[tuple[str, Any]]:
        if isinstance(key, int):
            yield "lines", (key, *values)
            return
        preparation = WindowPreparation.from_json(self.settings["preparation"])
        parcels, work = [Parcel(*each) for each in values], self.place("work")
        cutter = PersonCutter(parcels, work, preparation, self.source.options, **self.settings["cutting"])
        found = self.use(cutter)
        yield "person", found | cutter.account()
