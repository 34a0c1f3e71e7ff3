"""The same jobs on Spark: mrjob builds the spark-submit command, and our harness runs the tasks."""

import json
import logging
import os
import re
import shlex
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from mrjob.conf import combine_jobconfs
from mrjob.parse import parse_mr_job_stderr
from mrjob.spark.runner import SparkMRJobRunner

from howdah.jobs.runners.base import HowdahRunner
from howdah.jobs.runners.spark_keeper import KeptSpark
from howdah.jobs.runners.spark_master import default_master, local_cores
from howdah.jobs.runners.threads import thread_variables
from howdah.jobs.runners.tuning import JVM_MB, QUICK_START
from howdah.jobs.runners.yarn import ResourceManager
from howdah.lib.errors import ClusterError, HowdahError, StoreUnavailableError
from howdah.lib.execution import SHIP
from howdah.lib.extras import install_command
from howdah.lib.hadoop_conf import site_properties
from howdah.lib.security.tickets import is_secured
from howdah.lib.storage import Location

log = logging.getLogger(__name__)

SECONDS_BETWEEN_CHECKS = 0.5
_SECONDS_BETWEEN_STOP_CHECKS = 0.05

_UNSUPPORTED_OPTIONS = ("setup", "upload_archives", "upload_dirs", "upload_files")
_ON_LOOPBACK = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
}
# From the most telling to the least. The group is what the user is shown.
_CAUSES = [
    re.compile(pattern)
    for pattern in (
        r"(Container killed .*memory.*)",
        r"(Cannot run program .*)",
        r"(No module named .*)",
        r"(\[PYTHON_VERSION_MISMATCH].*)",
        r"(Python worker exited unexpectedly)",
        r"UnsupportedClassVersionError: .*(compiled by a more recent version of the Java Runtime)",
        r"(?:Exception|Error): (.+)",
        r"^(\S.*)",
    )
]


class SparkRunner(HowdahRunner, SparkMRJobRunner):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)
        self._local_cores = local_cores(self._spark_master())
        self._totals: dict[str, dict[str, int]] = {}
        if not shutil.which(program := self.get_spark_submit_bin()[0]):
            if self._opts["spark_submit_bin"]:
                raise HowdahError(f"The command {program} was not found; check spark_submit_bin.")
            raise HowdahError(
                f"-r spark needs PySpark; install it with `{install_command('spark')}`, or set SPARK_HOME."
            )
        self._refuse_unsupported()

    def counters(self) -> list[dict[str, dict[str, int]]]:
        return [self._totals]

    def _refuse_unsupported(self) -> None:
        if self._spark_deploy_mode() != "client":
            raise HowdahError("howdah runs Spark in client mode; remove spark_deploy_mode from mrjob.conf.")
        if given := [name for name in _UNSUPPORTED_OPTIONS if self._opts[name]]:
            raise HowdahError(
                f"The spark runner does not take mrjob's {given[0]}; use -D spark.archives or -D spark.files."
            )
        if self.job.options.python == SHIP and not self._local_cores:
            raise HowdahError(f"The spark runner cannot {SHIP} Python; give --python the nodes' own.")
        if is_secured(site_properties()) and not self._local_cores:
            raise HowdahError("Spark's tasks get no HDFS token, so on a secured cluster use -r hadoop.")

    def _workspace_parent(self) -> Location:
        if named := self._opts["spark_tmp_dir"]:
            return Location.parse(named)
        if self.scratch and (self._local_cores or not self.scratch.is_local):
            return self.scratch
        if self._local_cores:
            return Location.parse(tempfile.gettempdir())
        return ResourceManager(site_properties()).on_default_store("tmp/mrjob")

    def _run_tasks(self) -> None:
        self.workspace.output.make_folder()
        self._raise_if_stopped()
        spark = KeptSpark(self._args_for_spark_step(0), self._submit_environment(), self.workspace.folder)
        try:
            status = self._watch(spark)
        finally:
            lines = spark.end()
            log.debug("%s", "\n".join(lines))
        if status != 0:
            self.workspace.raise_reported_failure()
            raise self._explain_failure(lines, status)
        for entry in self.workspace.reports.list():
            if entry.name.startswith("counters-"):
                parse_mr_job_stderr((self.workspace.reports / entry.name).read(), self._totals)

    def _watch(self, spark: KeptSpark) -> int:
        checked = time.monotonic()
        while (status := spark.wait(_SECONDS_BETWEEN_STOP_CHECKS)) is None:
            self._raise_if_stopped()
            if time.monotonic() - checked >= SECONDS_BETWEEN_CHECKS:
                with suppress(StoreUnavailableError):  # the tasks fail too, if it stays down
                    self.workspace.raise_reported_failure()
                checked = time.monotonic()
        return status

    def _explain_failure(self, lines: list[str], status: int) -> ClusterError:
        causes = (found[1] for pattern in _CAUSES for line in lines if (found := pattern.search(line)))
        cause = next(causes, f"status {status}")[:500].rstrip(".")
        return ClusterError(
            f"Spark could not finish the job: {cause}; check the master, {self._spark_master()}, and that "
            f"its executors can run howdah with {shlex.join(self._task_python_bin())} and enough memory."
        )

    def _submit_environment(self) -> dict[str, str]:
        environment = dict(os.environ)
        # The harness's own folder must not be on the import path.
        environment |= {"PYTHONSAFEPATH": "1", "PYSPARK_DRIVER_PYTHON": sys.executable}
        environment["SPARK_SUBMIT_OPTS"] = f"{QUICK_START} {environment.get('SPARK_SUBMIT_OPTS', '')}"
        if self._local_cores:
            environment["SPARK_LOCAL_IP"] = "127.0.0.1"
        return environment | self._spark_cmdenv(0)

    def _jobconf_for_step(self, step_num: int) -> dict[str, str]:
        theirs = {
            name if name.startswith("spark.") else f"spark.hadoop.{name}": value
            for name, value in super()._jobconf_for_step(step_num).items()
        }
        ours = {
            "spark.app.name": self._label(),
            "spark.pyspark.driver.python": sys.executable,
            "spark.pyspark.python": self._task_python_bin()[0],
            "spark.ui.showConsoleProgress": "false",
        }
        return combine_jobconfs(ours, self._resources(), theirs)

    def _resources(self) -> dict[str, object]:
        options = self.job.options
        if self._local_cores:  # Spark refuses a task that is wider than the machine
            return {**_ON_LOOPBACK, "spark.task.cpus": min(options.threads, self._local_cores)}
        return {
            "spark.task.cpus": options.threads,
            "spark.executor.cores": options.threads,
            "spark.executor.instances": max(len(self._input_files or ()), self._reducers()),
            # Not spark.executor.pyspark.memory, which limits address space, and PyTorch maps a lot of it.
            "spark.executor.memoryOverhead": options.memory_mb + JVM_MB,
            **({"spark.yarn.queue": options.queue} if options.queue else {}),
        }

    def _cmdenv(self) -> dict[str, str]:
        variables = thread_variables(self.job.options.threads)
        if not self._local_cores:
            variables["XDG_CACHE_HOME"] = "cache"  # as on Hadoop, HOME may not be writable
        elif self._task_python_bin() == [sys.executable]:  # tasks import what the driver would
            variables["PYTHONPATH"] = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
        return variables | super()._cmdenv()

    def _spark_script_args(self, step_num: int, last_step_num: int | None = None) -> list[str]:
        step = {
            "module": self.job.module_name(),
            "job": type(self.job).__name__,
            "arguments": {
                "map": self._args_for_task(0, "mapper"),
                "reduce": self._args_for_task(0, "reducer"),
            },
            "folder": quote(str(self.workspace.folder), errors="surrogateescape"),
            "maps": len(self._input_files or ()),
            "reducers": self._reducers(),
            "threads": self.job.options.threads,
        }
        return [json.dumps(step)]

    def _spark_harness_path(self) -> str:
        return str(Path(__file__).with_name("spark_harness.py"))

    def _spark_master(self) -> str:
        return self._opts["spark_master"] or default_master()

    def _task_python_bin(self) -> list[str]:
        named = self.job.options.python
        return [named] if named and named != SHIP else super()._task_python_bin()

    def _default_python_bin(self, local: bool = False) -> list[str]:
        return [sys.executable]

    def _py_files(self) -> list[str]:
        """Tasks import the job, and mrjob, from where howdah is installed."""
        return list(self._opts["py_files"])

    def _spark_upload_args(self) -> list[str]:
        return []

    def _pick_spark_tmp_dir(self) -> str:
        """Never made: everything is in the workspace."""
        return tempfile.gettempdir()
