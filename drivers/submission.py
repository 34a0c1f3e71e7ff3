"""Run a job on any runner: to its end, or in the background while the driver watches the store."""

import json
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import TYPE_CHECKING, Any

from howdah.jobs.runners.containers import Containers
from howdah.jobs.runners.tuning import MOST_TASKS_OF_A_SHORT_JOB
from howdah.jobs.runners.workspace import SECONDS_BETWEEN_REPORTS
from howdah.lib.cpu import usable_cores
from howdah.lib.errors import ClusterError, HowdahError, StoreUnavailableError
from howdah.lib.execution import Execution
from howdah.lib.gpu import YARN_GPUS
from howdah.lib.progress import report_progress
from howdah.lib.storage import Location

# mrjob is imported where it is used, since the smallest work is done without a job.
if TYPE_CHECKING:
    from howdah.jobs.base import HowdahJob
    from howdah.jobs.runners.base import HowdahRunner
    from howdah.jobs.runners.hadoop import HadoopRunner

Pairs = list[tuple[Any, Any]]

DEFAULT_TASKS_ON_A_SPARK_CLUSTER = 4
# Work of fewer seconds than this, on one core, gains nothing from the runner's tasks.
SECONDS_WORTH_SHARING = {"local": 1.0, "hadoop": 15.0}
# The application master has no GPU, so it must not run a task itself.
GPU_PROPERTIES = (f"{YARN_GPUS}=1", "mapreduce.job.ubertask.enable=false")


@dataclass(frozen=True)
class JobRequest:
    job: "type[HowdahJob]"
    settings: dict[str, Any]
    inputs: Sequence[Iterable[Any]]  # JSON values, one iterable for each map task
    reducers: int = 1
    threads: int = 1  # for each task
    memory_mb: int = 1024  # for each task
    # Whether Hadoop may poll fast, and run a lone map task in its application master.
    # By default it may for `run_job` with few tasks, and never for `submitted`.
    short: bool | None = None
    needs_gpu: bool = False  # one for each map task


class Submission:
    """A job that runs in a thread of the driver."""

    def __init__(self, runner: "HowdahRunner") -> None:
        self._runner = runner
        self._outcome: Pairs | BaseException = []
        # Not `Thread.join`, which takes the thread for finished once Ctrl-C has interrupted it.
        self._ended = threading.Event()
        threading.Thread(target=self._run, name="howdah job", daemon=True).start()

    @property
    def application_id(self) -> str | None:
        """YARN's name for the job, from the moment that it has one."""
        return self._runner.application_id

    @property
    def waiting_for(self) -> str | None:
        """Why the job has no container, once that has lasted some seconds."""
        return self._runner.waiting_for

    def done(self) -> bool:
        return self._ended.is_set()

    def result(self) -> Pairs:
        """Wait for the output. Raises `TaskError` if our Python raised, and `ClusterError` otherwise."""
        self._ended.wait()
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome

    def end(self) -> None:
        self._runner.stop()
        self._ended.wait()

    def _run(self) -> None:
        try:
            self._outcome = _output_of(self._runner)
        except StoreUnavailableError as error:
            self._outcome = ClusterError(str(error))
        except BaseException as error:
            self._outcome = error
        self._ended.set()


def resolve_runner(execution: Execution, *locations: Location) -> Execution:
    """Fill in the runner, and refuse one that cannot reach `locations`."""
    local = [location for location in locations if location.is_local]
    execution = replace(execution, runner=execution.runner or _usual_runner(locations))
    if local and not runs_on_this_machine(execution):
        raise HowdahError(
            f"Tasks on the cluster cannot reach {local[0]}, which is on this machine; "
            "use a path on HDFS, or run here with -r local."
        )
    return execution


def runner_for_work(execution: Execution, seconds: float, *locations: Location) -> Execution:
    """Like `resolve_runner`, but unless one was named, a small job runs in the driver's process.

    `seconds` is a rough estimate of the whole work on one core, made from sizes and never from a clock.
    """
    usual = _usual_runner(locations)
    if execution.runner is None and seconds < SECONDS_WORTH_SHARING[usual]:
        return replace(execution, runner="inline")
    return resolve_runner(execution, *locations)


def _usual_runner(locations: Sequence[Location]) -> str:
    return "local" if all(location.is_local for location in locations) else "hadoop"


def cores_for_tasks(execution: Execution) -> int | None:
    """None if a cluster deals out the cores, even a cluster that is only this machine."""
    if execution.runner == "spark":
        from howdah.jobs.runners.spark_master import configured_master, local_cores

        return local_cores(configured_master())
    return None if execution.runner == "hadoop" else usable_cores()


def runs_on_this_machine(execution: Execution) -> bool:
    if execution.runner != "hadoop":
        return cores_for_tasks(execution) is not None
    from howdah.jobs.runners.yarn import ResourceManager

    return ResourceManager.configured().is_on_loopback()


def default_workers(execution: Execution) -> int:
    """How many shares a data-parallel job should have, if the user did not say."""
    threads = execution.threads or 1
    if slots := task_slots(execution, threads):
        return slots
    if execution.runner == "spark":
        return DEFAULT_TASKS_ON_A_SPARK_CLUSTER
    from howdah.jobs.runners.yarn import ResourceManager

    return ResourceManager.configured().fair_task_count(threads)


def task_slots(execution: Execution, threads: int) -> int | None:
    """How many tasks can run at once; None on a cluster, where only its scheduler knows."""
    if (cores := cores_for_tasks(execution)) is None:
        return None
    return 1 if execution.runner == "inline" else max(1, cores // threads)


def tasks_for(workers: int, execution: Execution, threads: int) -> int:
    """One for each worker, but no more than can run at once."""
    return min(workers, task_slots(execution, threads) or workers)


def run_job(
    request: JobRequest,
    execution: Execution,
    scratch: Location,
    progress: tuple[str, int, str] | None = None,
) -> Pairs:
    """Return the job's output, in the order of its reducers or, without any, of its inputs.

    `scratch` is an existing folder, and is left as it was. `progress` is (phase, total, unit).
    """
    if request.short is None:
        request = replace(request, short=len(request.inputs) <= MOST_TASKS_OF_A_SHORT_JOB)
    with _staged(request, execution, scratch) as runner:
        if progress is None:
            return _output_of(runner)
        with _reporting_progress(runner, *progress):
            return _output_of(runner)


@contextmanager
def submitted(request: JobRequest, execution: Execution, scratch: Location) -> Iterator[Submission]:
    """Run the job in the background. Leaving the block ends it; an inline task is waited for."""
    with _staged(request, execution, scratch) as runner:
        submission = Submission(runner)
        try:
            yield submission
        except ClusterError:
            # The caller saw only that its tasks fell silent. The job may know why.
            submission.end()
            with suppress(ClusterError):
                submission.result()
            raise
        finally:
            submission.end()


def bytes_to_ship(request: JobRequest, execution: Execution) -> int:
    """What the job would add on HDFS, before replication, for a Python that is shipped and not there yet."""
    with hadoop_runner(request, execution) as runner:
        return runner.bytes_to_ship()


def cluster_scratch() -> Location:
    """The folder on HDFS for this user's scratch folders: mrjob's `hadoop_tmp_dir`."""
    from mrjob.conf import combine_paths, load_opts_from_mrjob_confs

    from howdah.jobs.runners.yarn import ResourceManager

    named = (options.get("hadoop_tmp_dir") for _, options in load_opts_from_mrjob_confs("hadoop"))
    return ResourceManager.configured().on_default_store(combine_paths("tmp/mrjob", *named))


def kill_application(application_id: str) -> None:
    from howdah.jobs.runners import base

    base.kill_application(application_id)


def container_sizes(request: JobRequest, execution: Execution) -> Containers:
    """What YARN would grant the job's tasks and its application master. The cluster is not contacted."""
    with hadoop_runner(request, execution) as runner:
        return runner.containers(len(request.inputs))


def hadoop_runner(request: JobRequest, execution: Execution) -> "HadoopRunner":
    """To ask about a job without running it."""
    return _job(request, replace(execution, runner="hadoop")).make_runner()


@contextmanager
def _staged(request: JobRequest, execution: Execution, scratch: Location) -> Iterator["HowdahRunner"]:
    with _job(request, resolve_runner(execution, scratch)).make_runner() as runner:
        runner.scratch = scratch
        runner.stage(map(_json_lines, request.inputs))
        yield runner


def _job(request: JobRequest, execution: Execution) -> "HowdahJob":
    arguments = [
        f"--runner={execution.runner}",
        f"--settings={json.dumps(request.settings)}",
        f"--reducers={request.reducers}",
        f"--threads={request.threads}",
        f"--memory-mb={execution.memory or request.memory_mb}",
        *([f"--python={execution.python}"] if execution.python else []),
        *([f"--queue={execution.queue}"] if execution.queue else []),
        *(
            [f"--jobconf={each}" for each in GPU_PROPERTIES]
            if request.needs_gpu and execution.runner == "hadoop"
            else []
        ),
        *(f"--jobconf={assignment}" for assignment in execution.properties),
        "--short" if request.short else "--no-short",
    ]
    return request.job(arguments).sandbox()


def _json_lines(values: Iterable[Any]) -> Iterator[bytes]:
    remaining = iter(values)
    while batch := [json.dumps(value) + "\n" for value in islice(remaining, 256)]:
        yield "".join(batch).encode()


def _output_of(runner: "HowdahRunner") -> Pairs:
    runner.run()
    return list(runner.job.parse_output(runner.cat_output()))


@contextmanager
def _reporting_progress(runner: "HowdahRunner", phase: str, total: int, unit: str) -> Iterator[None]:
    ended = threading.Event()

    def report() -> None:
        with suppress(OSError, HowdahError):  # the runner will notice a store that stays down
            report_progress(phase, runner.workspace.units_done(), total, unit)

    def watch() -> None:
        while not ended.wait(SECONDS_BETWEEN_REPORTS):
            report()

    report_progress(phase, 0, total, unit)
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        ended.set()
        watcher.join()
    report()
