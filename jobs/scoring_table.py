"""What makes a scoring job one for a table."""

from collections.abc import Iterator
from typing import Any

from howdah.jobs.scoring import ScoringJob
from howdah.lib.dense.model import TableModel
from howdah.lib.scoring.table_judge import TableJudge
from howdah.lib.scoring.table_layout import TableLayout


class TableJob(ScoringJob):
    """An input line is a list of pieces, and gives one part of the output, whichever task it falls to.

    The setting `layout` is a `TableLayout`. Without it, the table is read as the model's own was.
    """

    PRELOAD = ()

    def new_judge(self) -> TableJudge:
        model, layout = TableModel.load(self.place("model")), self.settings.get("layout")
        layout = TableLayout.from_json(layout) if layout else TableLayout(model.preparation, {}, {}, True)
        return TableJudge(model, layout, self.place("data"), self.WITH_TRUTH)

    def mapper(self, _: None, part: Any) -> Iterator[tuple[Any, Any]]:
        super().mapper(None, part)
        return self.mapper_final()
