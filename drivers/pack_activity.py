"""`howdah pack activity`: accelerometer logs into a data set of windows."""

import json
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xxhash

from howdah.drivers.by_person import (
    BYTES_A_SECOND,
    Outcome,
    bundles_of,
    log_settings,
    open_log,
    require_activities,
    run_by_person,
)
from howdah.drivers.submission import JobRequest, default_workers, run_job, runner_for_work
from howdah.jobs.pack_activity import PackActivityJob
from howdah.jobs.pack_activity_shards import WindowShardsJob
from howdah.lib.activity.dataset import ALL_SPLITS, UNLABELLED_SPLIT, ActivityDataset
from howdah.lib.activity.pack_options import WindowOptions
from howdah.lib.activity.packing import Group, ShardPlan
from howdah.lib.activity.preparation import LEAST_LENGTH, MOST_LENGTH, WindowPreparation
from howdah.lib.activity.splitting import Division, divide, natural_order
from howdah.lib.cpu import usable_cores
from howdah.lib.datasets.manifest import move_shards
from howdah.lib.datasets.spills import Spill
from howdah.lib.errors import HowdahError
from howdah.lib.execution import Execution
from howdah.lib.logs.options import LogOptions
from howdah.lib.options import refuse_unknown
from howdah.lib.progress import log
from howdah.lib.scratch import drafted
from howdah.lib.storage import Location, Place
from howdah.lib.tables.files import check_places
from howdah.lib.tables.options import ReadingOptions
from howdah.lib.wording import counted, some_of

MOST_THREADS = 4  # in the driver; more would wait for the interpreter

Groups = dict[Spill, list[Group]]


@dataclass(frozen=True)
class PackedActivity:
    dataset: str
    records: int  # windows
    skipped: int  # lines and samples that no window holds
    dropped: dict[str, int]  # those, by reason
    withheld: int  # held-out people's unlabelled windows, which are in no split
    classes: tuple[str, ...]
    splits: dict[str, int]  # windows in each
    people: dict[str, list[str]]  # in each split
    window_seconds: float
    window_rate: float
    digest: str
    seconds: float


def pack_activity(source: Place, destination: Place, **options: Any) -> PackedActivity:
    """Pack into a new folder.

    The options are those of `WindowOptions`, `LogOptions`, `ReadingOptions` and `Execution`.
    """
    source, destination = Location.parse(source), Location.parse(destination)
    chosen = (
        WindowOptions.take_from(options),
        LogOptions.take_from(options),
        ReadingOptions.take_from(options),
    )
    execution = Execution.take_from(options)
    refuse_unknown(options)
    return pack(source, destination, *chosen, execution, destination)


def pack(
    source: Location,
    destination: Location,
    options: WindowOptions,
    log_options: LogOptions,
    reading: ReadingOptions,
    execution: Execution,
    home: Location,
) -> PackedActivity:
    """`home` is where the data set will lie in the end: the caller may move it there.

    Leave the runner as the user gave it, so that a small log is packed in this process.
    """
    started, preparation, seed = time.monotonic(), preparation_for(options), execution.seed or 0
    check_places(source, destination)
    logs = open_log(source, log_options, reading)
    execution = runner_for_work(execution, logs.size * options.shifts / BYTES_A_SECOND, source, destination)
    if execution.runner == "inline" and not execution.threads:
        execution = replace(execution, threads=min(usable_cores(), MOST_THREADS))
    settings = log_settings(logs, preparation, activities=options.activities, shifts=options.shifts)
    with drafted(destination) as draft:
        (work := draft / "_work").make_folder()
        parts = bundles_of(logs)
        outcome = run_by_person(
            PackActivityJob, settings | {"seed": seed}, parts, logs.size, execution, work, "Windowing"
        )
        require_activities(options.activities, outcome.names.values(), source)
        if not (groups := _groups(outcome)):
            raise outcome.no_windows(source, preparation, "give fewer --window-seconds")
        classes_of = _classes_of(groups)
        labels = {name: label for label, name in enumerate(sorted(set().union(*classes_of.values())))}
        division = divide(classes_of, options, seed)
        plan = ShardPlan.of(work, preparation, groups, division, labels)
        classes = tuple(map(outcome.names.__getitem__, labels))
        dataset = _assemble(draft, plan, _write_shards(plan, execution), classes, outcome.dropped.total)
        work.delete()
    withheld = _withheld(groups, plan)
    outcome.report()
    _warn(dataset, division, options, outcome, withheld)
    return PackedActivity(
        dataset=str(home),
        records=sum(plan.totals.values()),
        skipped=dataset.skipped,
        dropped=dict(outcome.dropped.counts.most_common()),
        withheld=withheld,
        classes=classes,
        splits=plan.totals,
        people=dataset.people,
        window_seconds=preparation.seconds,
        window_rate=preparation.rate,
        digest=dataset.digest,
        seconds=time.monotonic() - started,
    )


def preparation_for(options: WindowOptions) -> WindowPreparation:
    preparation = WindowPreparation(options.window_rate, options.window_seconds)
    if not LEAST_LENGTH <= preparation.length <= MOST_LENGTH:
        raise HowdahError(
            f"A window must have from {LEAST_LENGTH} to {MOST_LENGTH:,} samples, not {preparation.length:,}; "
            "change --window-seconds or --window-rate."
        )
    return preparation


def _groups(outcome: Outcome) -> Groups:
    spills = (each for each in outcome.spills if each["groups"])
    return {Spill(*each["spill"]): [Group(*group) for group in each["groups"]] for each in spills}


def _classes_of(groups: Groups) -> dict[str, set[str]]:
    classes_of = defaultdict[str, set[str]](set)
    for group in (group for own in groups.values() for group in own):
        classes_of[group.person].update(() if group.activity is None else [group.activity])
    return dict(classes_of)


def _write_shards(plan: ShardPlan, execution: Execution) -> list[dict[str, Any]]:
    shards = plan.shards
    tasks = min(len(shards), execution.workers or default_workers(execution))
    shares = [[shards[first::tasks]] for first in range(tasks)]
    threads = execution.threads or 1
    request = JobRequest(
        WindowShardsJob, {"plan": plan.to_json(), "threads": threads}, shares, threads=threads
    )
    progress = None if execution.runner == "inline" else ("Packing", sum(plan.totals.values()), "windows")
    summaries = (each for _, each in run_job(request, execution, Location.parse(plan.work), progress))
    return sorted(summaries, key=lambda each: (ALL_SPLITS.index(each["split"]), each["number"]))


def _assemble(
    draft: Location, plan: ShardPlan, shards: list[dict[str, Any]], classes: tuple[str, ...], skipped: int
) -> ActivityDataset:
    work = Location.parse(plan.work)
    splits = {name: [each for each in shards if each["split"] == name] for name in plan.totals}
    content = [classes, plan.preparation.to_json(), [(each["split"], each["digest"]) for each in shards]]
    dataset = ActivityDataset(
        location=draft,
        kind=ActivityDataset.KIND,
        classes=classes,
        splits={name: move_shards(own, work, draft / name) for name, own in splits.items()},
        class_counts={
            name: tuple(np.sum([each["class_counts"] for each in own], axis=0).tolist())
            for name, own in splits.items()
        },
        skipped=skipped,
        digest=xxhash.xxh3_128_hexdigest(json.dumps(content).encode()),
        preparation=plan.preparation,
        people=_people(plan),
    )
    dataset.write_manifest()
    return dataset


def _people(plan: ShardPlan) -> dict[str, list[str]]:
    """Those whose windows each split has or, if it takes training's windows, draws on."""
    people = defaultdict(set)
    for fate in (fate for own in plan.fates.values() for fate in own):
        people[fate.split].add(fate.person)
    return {split: sorted(people[split] or people["train"], key=natural_order) for split in plan.totals}


def _withheld(groups: Groups, plan: ShardPlan) -> int:
    pairs = (pair for spill, own in groups.items() for pair in zip(own, plan.fates[spill.name], strict=True))
    return sum(group.windows for group, fate in pairs if fate.split is None and not group.is_shifted)


def _warn(
    dataset: ActivityDataset, division: Division, options: WindowOptions, outcome: Outcome, withheld: int
) -> None:
    if lost := [
        name for name in outcome.names.values() if name not in dataset.classes and not options.activities
    ]:
        log.warning("No stretch of %s is as long as a window; try fewer --window-seconds.", some_of(lost))
    if set(dataset.splits) == {UNLABELLED_SPLIT}:
        log.warning(
            "No window has a label, so this data set is only for `howdah pretrain`. "
            "If the paths name the activities, give --activity-column folder or --activity-column file."
        )
        return
    if division.window_shares and options.split_by == "person":
        log.warning(
            "Too few people can be spared from training, so the windows for %s come from training's people. "
            "Scores there will be better than for someone new.%s",
            " and ".join(division.window_shares),
            " --overlap is not applied." if options.overlap else "",
        )
    if withheld:
        log.warning("Left out %s of held-out people.", counted(withheld, "unlabelled window"))
    training = zip(dataset.classes, dataset.class_counts["train"], strict=True)
    if untrained := [name for name, count in training if not count]:
        log.warning("Classes with no training window cannot be learnt: %s.", some_of(untrained))
    if "test" in dataset.splits:
        testing = zip(dataset.classes, dataset.class_counts["test"], strict=True)
        if untested := [name for name, count in testing if not count]:
            log.warning(
                "The test split has no window of %s, so its score leaves them out.", some_of(untested)
            )
    if empty := [split for split in division.window_shares if split not in dataset.splits]:
        log.warning("There is too little to hold any windows out for %s.", " or ".join(empty))
