"""Finding the rows for a model, and sizing the job."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import ceil

from howdah.drivers.scoring import Order, Scoring, work_folder
from howdah.drivers.submission import JobRequest, Pairs, run_job, runner_for_work
from howdah.jobs.evaluate_table import EvaluateTableJob
from howdah.jobs.predict_table import PredictTableJob
from howdah.jobs.scoring import ScoringJob
from howdah.lib.arrays import equal_ranges
from howdah.lib.cpu import FLOPS_PER_SECOND
from howdah.lib.datasets.manifest import dataset_kind
from howdah.lib.dense.model import TableModel
from howdah.lib.errors import HowdahError
from howdah.lib.scoring.mismatch import blaming_images
from howdah.lib.scoring.table_inputs import TableInputs
from howdah.lib.scoring.table_layout import TableLayout, require_fit_for_csv
from howdah.lib.tables.sources import BYTES_A_CELL

BYTES_PER_SECOND = 4e7  # of text, roughly, like `FLOPS_PER_SECOND`
BASE_MEMORY_MB = 1024


@dataclass(frozen=True)
class TableScoring(Scoring[TableModel, TableInputs]):
    EVALUATE, PREDICT, UNIT = EvaluateTableJob, PredictTableJob, "rows"

    layout: TableLayout

    @property
    def parts_count_from_one(self) -> bool:
        return self.inputs.dataset is None

    def run(self, job: type[ScoringJob], phase: str) -> Pairs:
        parts = self.inputs.parts
        shares = equal_ranges(len(parts), min(len(parts), self.tasks_for(_seconds(self.model, self.inputs))))
        request = JobRequest(
            job,
            self.settings(self.inputs.location) | {"layout": self.layout.to_json()},
            [parts[share.start : share.stop] for share in shares],
            threads=self.execution.threads or 1,
            memory_mb=BASE_MEMORY_MB + ceil(6 * self.model.weights.nbytes / 2**20),
        )
        # A raw table's rows are not known until they are read, and a total of 0 says so.
        return run_job(request, self.execution, self.work, (phase, 0, self.UNIT) if len(parts) > 1 else None)


@contextmanager
def table_scoring(order: Order) -> Iterator[TableScoring]:
    model, data, held_out = TableModel.load(order.model_file), order.data, order.destination is None
    _check(order)
    with blaming_images(data):
        inputs = TableInputs.open(data, model.preparation, order.reading, order.chosen.split, held_out)
    layout = TableLayout.of(model.preparation, inputs, order.reading, order.keeping.keep, held_out)
    if order.wants_csv:
        require_fit_for_csv(layout, inputs)
    execution = runner_for_work(order.execution, _seconds(model, inputs), *order.places)
    with work_folder(execution, order.destination) as work:
        yield TableScoring(order, model, inputs, execution, work, layout)


def _check(order: Order) -> None:
    data, destination = order.data, order.destination
    if given := [flag for flag in order.chosen.given() if flag != "--split"]:
        raise HowdahError(f"{given[0]} is for a model of images, and this one takes a table; leave it out.")
    if destination and destination.is_within(data) and not dataset_kind(data):
        raise HowdahError(f"{destination} would lie inside the table; name a place outside it.")


def _seconds(model: TableModel, inputs: TableInputs) -> float:
    rows = inputs.size / (BYTES_A_CELL * len(inputs.columns))
    return inputs.size / BYTES_PER_SECOND + rows * model.net.forward_flops / FLOPS_PER_SECOND
