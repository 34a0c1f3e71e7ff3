"""The first job behind `howdah pack table`."""

from collections.abc import Iterator
from typing import Any

from howdah.jobs.base import HowdahJob
from howdah.lib.tables.options import TableOptions
from howdah.lib.tables.packing import Share
from howdah.mappers.pack_table import survey_share


class SurveyTableJob(HowdahJob):
    """Count a table's rows, and the values of its target. The settings are `TableOptions`.

    In:   a `Share`.
    Out:  its number → its `Survey`.
    """

    def mapper(self, _: None, value: list[Any]) -> Iterator[tuple[int, Any]]:
        share = Share(*value)
        yield share.number, survey_share(share, TableOptions(**self.settings), self.advance).to_json()


if __name__ == "__main__":
    SurveyTableJob.run()
