"""What every howdah job shares: its settings, its protocols, its reports and its runners."""

import json
import os
import sys
from argparse import BooleanOptionalAction
from functools import cached_property, partial
from importlib import import_module
from typing import Any
from urllib.parse import unquote

from mrjob.job import MRJob
from mrjob.protocol import StandardJSONProtocol, StandardJSONValueProtocol

from howdah.jobs.runners.workspace import TaskReporter, Workspace
from howdah.lib.errors import HowdahError
from howdah.lib.storage import Location

IMAGE_PLUGINS = ("PIL.JpegImagePlugin", "PIL.PngImagePlugin")  # for `PRELOAD`
_RUNNERS = {
    "inline": "InlineRunner",
    "local": "LocalRunner",
    "hadoop": "HadoopRunner",
    "spark": "SparkRunner",
}
_unquote = partial(unquote, errors="surrogateescape")


class HowdahJob(MRJob):
    """One step of map, and perhaps reduce. An input line is a JSON value; the rest is JSON (key, value)."""

    INPUT_PROTOCOL = StandardJSONValueProtocol
    INTERNAL_PROTOCOL = OUTPUT_PROTOCOL = StandardJSONProtocol

    # Heavy modules that tasks import. Importing them must start no thread and open no connection.
    PRELOAD: tuple[str, ...] = ()

    _reporter: TaskReporter | None = None

    def configure_args(self) -> None:
        super().configure_args()
        add = self.arg_parser.add_argument
        add("--settings", type=json.loads, default={}, help="The job's settings, as a JSON object.")
        add("--reducers", type=int, default=1, help="How many reduce tasks to run.")
        add("--threads", type=int, default=1, help="Threads for each task.")
        add("--memory-mb", type=int, default=1024, help="Memory for each task's Python, on Hadoop.")
        add("--python", help="The nodes' Python, or `ship` to send this one.")
        add("--queue", help="The YARN queue.")
        add(
            "--short", action=BooleanOptionalAction, help="Have Hadoop poll often. Default: if tasks are few."
        )
        add("--workspace", type=_unquote, help="Set by the runner: where a task finds its settings.")

    @cached_property
    def settings(self) -> dict[str, Any]:
        if self.options.workspace:
            return self._workspace().settings.read_json()
        return self.options.settings

    def place(self, setting: str) -> Location:
        return Location.parse(self.settings[setting])

    def advance(self, units: int = 1) -> None:
        """Count work as done, for the driver's progress bar. Never waits for the store."""
        if self._reporter:
            self._reporter.advance(units)

    def run_task(self, number: int) -> None:
        """Run the mapper or reducer that the arguments name, and report on it to the driver."""
        if not self.options.workspace:
            return super().execute()
        name = f"{'reduce' if self.options.run_reducer else 'map'} task {number}"
        with TaskReporter(self._workspace(), name, lambda: self.set_status("running")) as self._reporter:
            super().execute()
            self.stdout.flush()
        return None

    def execute(self) -> None:
        try:
            if self.is_task():
                self._keep_stdout_for_records()
                self.run_task(int(os.environ.get("mapreduce_task_partition", 0)))  # noqa: SIM112
            else:
                self.run_job()
        except HowdahError as error:
            sys.exit(f"Error: {error}")

    @classmethod
    def module_name(cls) -> str:
        """The name by which a task's process imports this job."""
        if cls.__module__ != "__main__":
            return cls.__module__
        if spec := sys.modules["__main__"].__spec__:
            return spec.name
        raise HowdahError(f"Tasks cannot import {cls.__name__} from a script; run it with `python -m`.")

    def _workspace(self) -> Workspace:
        return Workspace(Location.parse(self.options.workspace))

    def _keep_stdout_for_records(self) -> None:
        """Send whatever else prints to standard error, or Streaming would take it for a record."""
        if self._stdout is None:  # type: ignore[has-type]
            self._stdout = os.fdopen(os.dup(1), "wb")
            os.dup2(2, 1)

    def _runner_class(self) -> type:
        alias = self.options.runner or "inline"
        if alias not in _RUNNERS:
            raise HowdahError(f"--runner must be one of {', '.join(_RUNNERS)}, not {alias!r}.")
        return getattr(import_module(f"howdah.jobs.runners.{alias}"), _RUNNERS[alias])

    def _runner_kwargs(self) -> dict[str, Any]:
        keywords = super()._runner_kwargs()
        keywords.pop("mrjob_cls", None)
        # Tasks import the job from the installed package, so there is no script to ship.
        return keywords | {"job": self, "mr_job_script": None}
