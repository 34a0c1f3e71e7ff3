"""`howdah pack table`: delimited text, Parquet, ORC, or a Hive or Spark folder, into a data set."""

import json
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xxhash

from howdah.drivers.pack_table_plan import Planner, resolved
from howdah.drivers.submission import default_workers, runner_for_work
from howdah.jobs.pack_table import PackTableJob
from howdah.lib.datasets.manifest import SPLITS, move_shards
from howdah.lib.errors import HowdahError
from howdah.lib.execution import Execution
from howdah.lib.options import refuse_unknown
from howdah.lib.progress import log
from howdah.lib.scratch import drafted
from howdah.lib.storage import Location, Place
from howdah.lib.tables.cells import labels_of
from howdah.lib.tables.copies import Copies
from howdah.lib.tables.dataset import TableDataset
from howdah.lib.tables.files import check_places
from howdah.lib.tables.fitting import described
from howdah.lib.tables.options import TableOptions
from howdah.lib.tables.packing import Share, TablePlan
from howdah.lib.tables.preparation import TablePreparation
from howdah.lib.tables.sources import TableSource
from howdah.lib.tables.survey import Survey
from howdah.lib.wording import counted, some_of

BYTES_A_SECOND = 20e6  # roughly, on one core

Outputs = dict[str, list[Any]]


@dataclass(frozen=True)
class PackedTable:
    dataset: str
    records: int
    skipped: int  # rows without a target, and lines that did not fit
    task: str
    target: str
    classes: tuple[str, ...]
    splits: dict[str, int]  # rows in each
    inputs: dict[str, str]  # each column's kind
    width: int
    left_out: dict[str, str]  # each column's reason
    unreadable: dict[str, int]  # cells taken for missing, by column
    digest: str
    seconds: float


def pack_table(source: Place, destination: Place, **options: Any) -> PackedTable:
    """Pack into a new folder. The options are those of `TableOptions` and `Execution`."""
    source, destination = Location.parse(source), Location.parse(destination)
    execution, table = Execution.take_from(options), TableOptions.take_from(options)
    refuse_unknown(options)
    return pack(source, destination, table, execution, destination)


def pack(
    source: Location, destination: Location, options: TableOptions, execution: Execution, home: Location
) -> PackedTable:
    """`home` is where the data set will lie in the end: the caller may move it there.

    Leave the runner as the user gave it, so that a small table is packed in this process.
    """
    started = time.monotonic()
    check_places(source, destination)
    table = TableSource.open(source, options)
    options = resolved(options, table)
    table.report_rows_above()
    execution = runner_for_work(execution, table.size / BYTES_A_SECOND, source, destination)
    with drafted(destination) as draft:
        planner = Planner(
            table, options, execution, execution.workers or default_workers(execution), draft / "_work"
        )
        planner.work.make_folder()
        plan, shares, survey = planner.plan()
        outputs = _write_shards(planner, plan, shares, survey)
        if _has_copies_to_join(outputs):
            plan = planner.with_copies_together(plan, shares, survey, _preparation(outputs))
            outputs = _write_shards(planner, plan, shares, survey)
        dataset = _assemble(draft, table, plan, survey, outputs)
        planner.work.delete()
    _warn_of_rows(dataset, plan, survey, outputs)
    preparation, splits = dataset.preparation, {split: dataset.rows(split) for split in dataset.splits}
    return PackedTable(
        dataset=str(home),
        records=sum(splits.values()),
        skipped=dataset.skipped,
        task="classification" if dataset.classes else "regression",
        target=preparation.target,
        classes=dataset.classes,
        splits=splits,
        inputs={column.name: column.reading.kind for column in preparation.columns},
        width=preparation.width,
        left_out=_left_out(table, plan, outputs),
        unreadable=_unreadable(outputs),
        digest=dataset.digest,
        seconds=time.monotonic() - started,
    )


def _write_shards(planner: Planner, plan: TablePlan, shares: list[Share], survey: Survey) -> Outputs:
    outputs: Outputs = defaultdict(list)
    # Each row counts when it is dealt and when it is written.
    progress = ("Packing", survey.rows + sum(plan.totals), "steps") if plan.shards[0] > 1 else None
    for key, value in planner.run(PackTableJob, plan.to_json(), shares, progress):
        outputs[key].append(value)
    return outputs


def _preparation(outputs: Outputs) -> TablePreparation:
    return TablePreparation.from_json(outputs["preparation"][0]["preparation"])


def _has_copies_to_join(outputs: Outputs) -> bool:
    """Copies show only once the inputs are known. Says what becomes of them."""
    copies = Copies(*outputs["preparation"][0]["copies"])
    if copies.share:
        fate = (
            "They are kept in one split with it."
            if copies.can_stay_together
            else "Some repeat too often to be kept in one split, so scores may be too good; "
            "if they are mistakes, remove them."
        )
        log.warning("About %s of the rows repeat another row's inputs. %s", f"{copies.share:.0%}", fate)
    return copies.can_stay_together


def _assemble(
    draft: Location, table: TableSource, plan: TablePlan, survey: Survey, outputs: Outputs
) -> TableDataset:
    ordered = sorted(outputs["shard"], key=lambda shard: (SPLITS.index(shard["split"]), shard["number"]))
    if sum(shard["rows"] for shard in ordered) != sum(plan.totals):
        raise HowdahError(f"{table.location} changed while it was packed; pack it again when it is complete.")
    splits = {name: own for name in SPLITS if (own := [each for each in ordered if each["split"] == name])}
    preparation = _preparation(outputs)
    # How the numbers and dates were written is no part of what the rows are.
    meaning = [
        replace(each, reading=each.reading._replace(notation=None)) for each in preparation.all_columns
    ]
    content = [
        list(map(vars, meaning)),
        preparation.classes,
        [(each["split"], each["digest"]) for each in ordered],
    ]
    dataset = TableDataset(
        location=draft,
        kind=TableDataset.KIND,
        classes=preparation.classes,
        splits={
            name: move_shards(own, Location.parse(plan.work), draft / name) for name, own in splits.items()
        },
        class_counts={
            name: tuple(np.sum([each["class_counts"] for each in own], axis=0).tolist())
            for name, own in splits.items()
        },
        skipped=survey.rows - sum(plan.totals) + survey.misfits.count,
        digest=xxhash.xxh3_128_hexdigest(json.dumps(content).encode()),
        preparation=preparation,
    )
    dataset.write_manifest()
    return dataset


def _warn_of_rows(dataset: TableDataset, plan: TablePlan, survey: Survey, outputs: Outputs) -> None:
    if survey.misfits.count:
        lines = counted(survey.misfits.count, "line")
        log.warning("Skipped %s that did not fit the table: %s.", lines, "; ".join(survey.misfits.examples))
    if targetless := survey.rows - sum(plan.totals):
        spellings = [each for each, _ in _summed(outputs["losses"], "targetless").most_common()]
        may_be_label = dataset.classes and {"na", "null", "nan", "n/a"} & set(labels_of(spellings))
        advice = " If such a word is a class, give it to --not-missing." if may_be_label else ""
        log.warning(
            "Skipped %s without a target: %s.%s", counted(targetless, "row"), some_of(spellings), advice
        )
    if timeless := sum(each["timeless"] for each in outputs["losses"]):
        log.warning("Training takes the %s without a time in %r.", counted(timeless, "row"), plan.key_column)
    training = zip(dataset.classes, dataset.class_counts["train"], strict=True)
    if untrained := [name for name, count in training if not count]:
        log.warning("Classes with no training row cannot be learnt: %s.", some_of(untrained))
    if empty := [split for split in SPLITS if split not in dataset.splits]:
        log.warning("There is too little to hold any rows out for %s.", " or ".join(empty))


def _left_out(table: TableSource, plan: TablePlan, outputs: Outputs) -> dict[str, str]:
    """Say, and return, which columns are no inputs although the user did not drop them."""
    [findings], options = outputs["preparation"], plan.options
    unasked = set(table.columns) - {*plan.candidates, *options.drop, options.target}
    left_out = findings["left_out"] | {
        name: "the groups" if name == options.split_by_group else "lists, records or bytes"
        for name in sorted(unasked)
    }
    if left_out:
        advice = (
            " --as-number or --as-category keeps one."
            if any("ids" in each or "sample" in each for each in left_out.values())
            else ""
        )
        log.warning("These columns are not inputs: %s.%s", "; ".join(described(left_out)), advice)
    _warn_of_some(findings["warnings"])
    return left_out


def _unreadable(outputs: Outputs) -> dict[str, int]:
    """Say, and return, how many cells of each column were not of its kind."""
    counts = dict(sorted(_summed(outputs["shard"], "unreadable").items()))
    examples = {name: each for shard in outputs["shard"] for name, each in shard["examples"].items()}
    _warn_of_some(
        [
            f"The column {name!r} has {counted(count, 'cell')} that cannot be read, "
            f"such as {examples[name]!r}. Such cells count as missing; --as-category keeps them."
            for name, count in counts.items()
        ]
    )
    return counts


def _warn_of_some(warnings: list[str], most: int = 10) -> None:
    for warning in warnings[:most]:
        log.warning("%s", warning)
    if len(warnings) > most:
        log.warning("There are %s like those.", counted(len(warnings) - most, "more column"))


def _summed(summaries: list[dict[str, Any]], key: str) -> Counter[str]:
    total = Counter[str]()
    for summary in summaries:
        total.update(summary[key])
    return total
