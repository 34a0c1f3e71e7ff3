"""The job behind `howdah predict` and `howdah evaluate`, for an accelerometer log."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from howdah.jobs.by_person import ByPersonJob
from howdah.lib.activity.blocks import BlockWriter
from howdah.lib.activity.gathering import PersonCutter
from howdah.lib.activity.model import ActivityModel
from howdah.reducers.score_activity import Scored, compare, score_log, write_answers


class ScoreLogJob(ByPersonJob):
    """Cut and score each person's windows. Takes the setting `model` too.

    Out:  as for `ByPersonJob`. A person has a confusion table or, without labels, blocks of answers.
    """

    @cached_property
    def model(self) -> ActivityModel:
        return ActivityModel.load(self.place("model"))

    def reducer_init(self) -> None:
        self.blocks = BlockWriter(self.place("work"))

    def use(self, cutter: PersonCutter) -> dict[str, Any]:
        return self.record(score_log(cutter, self.model), cutter.names)

    def record(self, scored: Iterable[Scored], names: Sequence[str]) -> dict[str, Any]:
        if self.settings["cutting"]["with_labels"]:
            return compare(scored, names, self.model.classes)
        return write_answers(scored, self.blocks)

    def reducer_final(self) -> None:
        self.blocks.flush()


if __name__ == "__main__":
    ScoreLogJob.run()
