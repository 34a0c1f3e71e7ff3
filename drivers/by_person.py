"""Run a job over an accelerometer log, and tell the user what became of its samples."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any, Self

import numpy as np

from howdah.drivers.submission import JobRequest, Pairs, default_workers, run_job
from howdah.jobs.base import HowdahJob
from howdah.lib.activity.blocks import Block
from howdah.lib.activity.gathering import spellings
from howdah.lib.activity.preparation import WindowPreparation
from howdah.lib.activity.splitting import natural_order
from howdah.lib.activity.timeline import ANSWER
from howdah.lib.arrays import equal_ranges
from howdah.lib.errors import HowdahError
from howdah.lib.execution import Execution
from howdah.lib.logs.options import LogOptions
from howdah.lib.logs.sources import LogSource, Part
from howdah.lib.logs.tally import Tally
from howdah.lib.progress import log
from howdah.lib.storage import Location
from howdah.lib.tables.options import ReadingOptions
from howdah.lib.wording import counted, some_of

BYTES_A_SECOND = 120e6  # of text, roughly, on one core
BASE_MEMORY_MB, THREAD_MEMORY_MB = 768, 256
BUNDLE_BYTES = 4 << 20  # at least, so that small logs share a file of blocks
TASK_BYTES = 1 << 30  # bounds a reduce task's spill, and the work that a failure loses


class NoWindowsError(HowdahError):
    """Perhaps the source is no log at all."""


def open_log(location: Location, options: LogOptions, reading: ReadingOptions) -> LogSource:
    source = LogSource.open(location, options, reading)
    for note in source.notes:
        log.info("%s", note)
    if source.passed_over.total:
        log.warning("Passed over %s.", source.passed_over)
    return source


def log_settings(source: LogSource, preparation: WindowPreparation, **cutting: Any) -> dict[str, Any]:
    """Those of `ByPersonJob`, but for `work`."""
    partless = replace(source, parts=()).to_json()
    return {"source": partless, "preparation": preparation.to_json(), "cutting": cutting}


def bundles_of(source: LogSource) -> list[list[tuple[int, Part]]]:
    bundles, size = list[list[tuple[int, Part]]](), BUNDLE_BYTES
    for number, part in enumerate(source.parts):
        if size >= BUNDLE_BYTES:
            bundles.append([])
            size = 0
        bundles[-1].append((number, part))
        size += part["size"]
    return bundles


def run_by_person(
    job: type[HowdahJob],
    settings: dict[str, Any],
    inputs: Sequence[Any],
    size: int,
    execution: Execution,
    work: Location,
    phase: str,
) -> "Outcome":
    """`inputs` are bundles of a log, or shards, of `size` bytes in all."""
    tasks = max(execution.workers or default_workers(execution), ceil(size / TASK_BYTES))
    shares = [[inputs[each.start : each.stop]] for each in equal_ranges(len(inputs), min(len(inputs), tasks))]
    threads = execution.threads or 1
    memory_mb = BASE_MEMORY_MB + threads * THREAD_MEMORY_MB
    request = JobRequest(
        job, settings | {"work": str(work), "threads": threads}, shares, tasks, threads, memory_mb
    )
    progress = None if execution.runner == "inline" else (phase, len(inputs), "parts")
    return Outcome.of(run_job(request, execution, work, progress) if inputs else [])


@dataclass(frozen=True)
class Outcome:
    people: list[dict[str, Any]]  # what the reducers said of each, in order
    spills: list[dict[str, Any]]
    dropped: Tally  # lines and samples
    faults: dict[str, str]  # by reason, the first sensor that was unusable

    @classmethod
    def of(cls, output: Pairs) -> Self:
        values = defaultdict(list)
        for key, value in output:
            values[key].append(value)
        people = sorted(values["person"], key=lambda each: natural_order(each["person"]))
        dropped, lines = Tally(), [tally for _, tally in sorted(values["lines"])]
        for tally in lines + [each.get("dropped", {}) for each in people]:
            dropped.add(Tally.from_json(tally))
        faults = {why: fault for each in reversed(people) for why, fault in each.get("faults", {}).items()}
        return cls(people, values["spill"], dropped, faults)

    @property
    def names(self) -> dict[str, str]:
        """Every label in the log, by its case-folded form."""
        return spellings(name for each in self.people for name in each.get("names", ()))

    def no_windows(self, data: Location, preparation: WindowPreparation, remedy: str) -> NoWindowsError:
        if self.faults:
            return NoWindowsError(f"{data} gives no window. {next(iter(self.faults.values()))}")
        return NoWindowsError(
            f"{data} gives no window: each needs {preparation.seconds:g} s of samples with no gap. "
            f"Dropped: {'; '.join(self.dropped.lines()) or 'nothing, for it has no samples'}. "
            f"Check the times and --time-unit, or {remedy}. "
            "If the times are in another form, such as days, minutes or mm:ss, "
            "give --time-column none --log-rate HZ."
        )

    def timeline(self, work: Location) -> Iterator[tuple[str, str | None, np.ndarray]]:
        """A scoring job's answers, by person and sensor. Sensors are named only if someone has several."""
        names_sensors = any(len(each["blocks"]) > 1 for each in self.people)
        for each in self.people:
            for sensor, block in each["blocks"]:
                answers = np.frombuffer(Block(*block).read(work), ANSWER)
                yield each["person"], sensor if names_sensors else None, answers

    @property
    def has_answers(self) -> bool:
        return any(each["blocks"] for each in self.people)

    def report(self) -> None:
        report_spellings(each.get("written", ()) for each in self.people)
        if units := Counter(units for each in self.people for units in each.get("units", ())):
            found = (
                f"{name} ({count:,} of the people)" if len(units) > 1 else name
                for name, count in units.items()
            )
            log.info("Times and values are in %s.", "; ".join(found))
        if self.dropped.total:
            samples = counted(self.dropped.total, "sample")
            log.warning("No window holds %s: %s.", samples, "; ".join(self.dropped.lines()))
        for fault in self.faults.values():
            log.warning("%s", fault)


def report_spellings(people: Iterable[Sequence[str]]) -> None:
    """Each person is given as the ways in which they were written."""
    if joined := [" = ".join(written) for written in people if len(written) > 1]:
        log.warning(
            "Names that differ only in letter case are one person: %s. If they are not, rename them.",
            some_of(joined),
        )


def require_activities(wanted: Sequence[str], present: Collection[str], data: Location) -> None:
    folded = {name.casefold() for name in present}
    if unknown := [name for name in wanted if name.casefold() not in folded]:
        choice = f"choose among {some_of(list(present), 20)}" if present else "it has no labels"
        raise HowdahError(f"--activities names {some_of(unknown)}, which {data} lacks; {choice}.")
