"""The job that gives a large table's predictions their row numbers."""

from collections.abc import Iterator
from typing import Any

from howdah.jobs.base import HowdahJob
from howdah.lib.scoring.predictions import Written
from howdah.mappers.predict import renumber


class RenumberJob(HowdahJob):
    """Copy parts, in the folder that the setting `work` names, that each counted their rows from 1.

    In:   [a part's name, the rows before it].
    Out:  the part's name → its copy's. There is no shuffle.
    """

    def mapper(self, _: None, part: list[Any]) -> Iterator[tuple[str, str]]:
        yield part[0], renumber(Written(*part), self.place("work"))


if __name__ == "__main__":
    RenumberJob.run()
