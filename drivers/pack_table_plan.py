"""From a raw table and the user's options to the plan for the job that packs it."""

from dataclasses import asdict, dataclass, replace
from math import ceil
from typing import Any

import numpy as np

from howdah.drivers.submission import JobRequest, Pairs, run_job
from howdah.jobs.base import HowdahJob
from howdah.jobs.pack_table_keys import SampleKeysJob
from howdah.jobs.pack_table_survey import SurveyTableJob
from howdah.lib.errors import HowdahError
from howdah.lib.execution import Execution
from howdah.lib.options import flag_name
from howdah.lib.storage import Location
from howdah.lib.tables.cells import is_plain
from howdah.lib.tables.columns import CATEGORY, NUMBER, TIME, Reading
from howdah.lib.tables.delimited import PIECE_BYTES
from howdah.lib.tables.names import find_column, find_columns, listing
from howdah.lib.tables.notation import settled_notation
from howdah.lib.tables.options import TableOptions
from howdah.lib.tables.packing import SAMPLE_ROWS, Share, TablePlan, rows_in_sample, rows_in_shard
from howdah.lib.tables.preparation import TablePreparation
from howdah.lib.tables.sources import TableSource
from howdah.lib.tables.spills import BUCKETS
from howdah.lib.tables.splitting import Cuts, split_sizes
from howdah.lib.tables.survey import Survey, choose_goal, missing_labels

LEAST_PIECE_BYTES = 1 << 20
TASK_BYTES = 1 << 30  # bounds a map task's spill, and the work that a failure loses


def resolved(options: TableOptions, source: TableSource) -> TableOptions:
    """With each column under the name that the table gives it."""
    columns, where = source.columns, source.location
    if options.target is None:
        raise HowdahError(f"Name the column of {where} to predict with --target; {listing(columns)}.")
    changes: dict[str, Any] = {}
    for name in ("target", "split_by_group", "split_by_time"):
        if (value := getattr(options, name)) is not None:
            changes[name] = column = find_column(value, columns, flag_name(name), where)
            if not is_plain(kind := source.schema.field(column).type):
                raise HowdahError(
                    f"The column {column!r} holds {kind}; give {flag_name(name)} one of single values."
                )
    for name in ("drop", "as_number", "as_category", "keep_case"):
        changes[name] = find_columns(getattr(options, name), columns, flag_name(name), where)
    if changes["target"] in changes["drop"]:
        raise HowdahError(f"The column {changes['target']!r} is the target, so it cannot be dropped too.")
    if both := set(changes["as_number"]) & set(changes["as_category"]):
        raise HowdahError(f"--as-number and --as-category both name {min(both)!r}; give one.")
    return replace(options, **changes)


@dataclass(frozen=True)
class Planner:
    source: TableSource
    options: TableOptions  # resolved
    execution: Execution
    workers: int
    work: Location

    def plan(self) -> tuple[TablePlan, list[Share], Survey]:
        shares = self._shares()
        surveys, whole = self._surveys(shares), Survey()
        for survey in surveys:
            whole.add(survey)
        if not whole.rows:
            raise HowdahError(
                f"{self.source.location} has no rows; check the path, --header and --skip-lines."
            )
        goal, options = choose_goal(whole, self.options), self.options
        counts = np.array([survey.counts_by_class(goal) for survey in surveys])
        if options.split_by_order or options.split_by_group or options.split_by_time:
            counts = counts.sum(axis=1, keepdims=True)
        rows = np.array([survey.rows for survey in surveys])
        places = zip(
            shares, (rows.cumsum() - rows).tolist(), (counts.cumsum(axis=0) - counts).tolist(), strict=True
        )
        shares = [
            share._replace(first_row=first, before=before)
            for share, first, before in places
            if rows[share.number]
        ]
        plan = TablePlan(
            work=str(self.work),
            options=options,
            goal=replace(goal, source_columns=self.source.columns),
            candidates=self._candidates(),
            has_points=self.source.has_points,
            seed=self.execution.seed or 0,
            totals=counts.sum(axis=0).tolist(),
            key=self._key_reading(whole),
        )
        return self._sized(self._with_cuts(plan, shares) if plan.key else plan, whole), shares, whole

    def with_copies_together(
        self, plan: TablePlan, shares: list[Share], survey: Survey, preparation: TablePreparation
    ) -> TablePlan:
        return self._sized(self._with_cuts(replace(plan, copies=preparation), shares), survey)

    def run(
        self,
        job: type[HowdahJob],
        settings: dict[str, Any],
        shares: list[Share],
        progress: tuple[str, int, str] | None = None,
    ) -> Pairs:
        inputs = [[share] for share in shares]
        request = JobRequest(job, settings, inputs, reducers=settings.get("reducers", 1), memory_mb=2048)
        return run_job(request, self.execution, self.work, progress)

    def _shares(self) -> list[Share]:
        tasks = max(self.workers, ceil(self.source.size / TASK_BYTES))
        each = ceil(self.source.size / tasks)
        pieces = self.source.pieces(max(LEAST_PIECE_BYTES, ceil(each / ceil(each / PIECE_BYTES))))
        sizes = np.array([piece["size"] + 1 for piece in pieces])
        owners = ((sizes.cumsum() - sizes / 2) * tasks / sizes.sum()).astype(int)
        runs = np.split(np.arange(len(pieces)), np.flatnonzero(np.diff(owners)) + 1)
        return [Share(number, [pieces[place] for place in run]) for number, run in enumerate(runs)]

    def _surveys(self, shares: list[Share]) -> list[Survey]:
        pieces = sum(len(share.pieces) for share in shares)
        progress = ("Reading", pieces, "pieces") if pieces > 1 else None
        found = dict(self.run(SurveyTableJob, asdict(self.options), shares, progress))
        return [Survey.from_json(found[share.number]) for share in shares]

    def _candidates(self) -> list[str]:
        """A group is no input, since none that is held out was ever seen."""
        unwanted = {self.options.target, self.options.split_by_group, *self.options.drop}
        return [
            field.name for field in self.source.schema if field.name not in unwanted and is_plain(field.type)
        ]

    def _key_reading(self, survey: Survey) -> Reading | None:
        name, evidence, missing = self.options.split_by_time, survey.time, missing_labels(self.options)
        if name is None:
            return Reading(CATEGORY) if self.options.split_by_group else None
        kind = max(NUMBER, TIME, key=lambda each: evidence.counts[each])
        if 2 * evidence.counts[kind] <= evidence.present:
            raise HowdahError(
                f"The column {name!r} holds neither dates nor numbers; "
                "give --split-by-time another, or give --split-by-order."
            )
        notation = settled_notation(name, kind, evidence, evidence, self.options, self.source.has_points)
        return Reading(kind, notation, missing)

    def _with_cuts(self, plan: TablePlan, shares: list[Share]) -> TablePlan:
        sampling = replace(plan, sampled=SAMPLE_ROWS / sum(plan.totals))
        keys = np.array(
            [key for _, some in self.run(SampleKeysJob, sampling.to_json(), shares) for key in some]
        )
        if len(np.unique(keys)) < 2:
            raise HowdahError(
                f"The column {plan.key_column!r} has one value, so it cannot split the rows; name another."
            )
        return replace(
            plan, cuts=Cuts.in_time(keys) if self.options.split_by_time else Cuts.by_group(keys, plan.seed)
        )

    def _sized(self, plan: TablePlan, survey: Survey) -> TablePlan:
        totals, columns = np.array(plan.totals), len(self.source.columns)
        rows = np.array(plan.cuts.shares) * totals.sum() if plan.cuts else split_sizes(totals).sum(axis=1)
        in_shard = rows_in_shard(columns, survey.size // survey.rows)
        shards = tuple(max(1, ceil(each / in_shard)) for each in rows)
        sampled = min(1.0, float(rows_in_sample(columns) / rows[0]))
        return replace(plan, shards=shards, sampled=sampled, reducers=min(self.workers, shards[0], BUCKETS))
