"""Run any command, ours or a peer's, and watch the time and memory of all its processes."""

import os
import resource
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float  # of the processes that were waited for
    peak_mb: float  # of all at once, with shared pages counted once


def with_bytecode(scratch: Path) -> dict[str, str]:
    """An environment in which Python compiles a module only once, as after `pip install`."""
    kept = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return {"PYTHONPYCACHEPREFIX": str(scratch / "bytecode")} | kept


def watch(
    command: Sequence[object], environment: Mapping[str, str], seconds_between_readings: float | None = None
) -> Usage:
    """Memory is read only if asked for: each reading takes a little of a core."""
    ended, peaks = threading.Event(), [0]

    def read_memory() -> None:
        while not ended.wait(seconds_between_readings):
            with suppress(psutil.Error):
                peaks.append(sum(map(_memory, [process, *process.children(recursive=True)])))

    with tempfile.TemporaryFile() as log:
        started, cpu_before = time.perf_counter(), _cpu_of_children()
        process = psutil.Popen(list(map(str, command)), env=environment, stdout=log, stderr=subprocess.STDOUT)
        threading.Thread(target=read_memory, daemon=True).start()
        _, status = os.waitpid(process.pid, 0)  # psutil's `wait` polls
        seconds = time.perf_counter() - started
        ended.set()
        if status:
            log.seek(0)
            sys.exit(log.read().decode())
    return Usage(seconds, _cpu_of_children() - cpu_before, max(peaks) / 1e6)


def _memory(process: psutil.Process) -> int:
    return process.memory_full_info().pss


def _cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
