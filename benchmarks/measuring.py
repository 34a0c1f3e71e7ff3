"""Run a howdah command, and watch its time and memory."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import Any, NamedTuple

import psutil


class Measurement(NamedTuple):
    result: dict[str, Any]
    seconds: float
    driver_mb: float
    task_mb: float  # of the largest


def measure(*arguments: object, seconds_between_readings: float = 0.02) -> Measurement:
    """Peaks are resident memory. Tasks are seen on the local runner only.

    Each reading takes a little of a core, which a command that fills them all will miss.
    """
    command = [sys.executable, "-m", "howdah", *map(str, arguments), "--json"]
    started, driver_peak, task_peak = time.perf_counter(), 0, 0
    with tempfile.TemporaryFile() as log, psutil.Popen(command, stdout=subprocess.PIPE, stderr=log) as driver:
        while driver.poll() is None:
            with suppress(psutil.Error):
                driver_peak = max(driver_peak, driver.memory_info().rss)
                # Tasks are the children of the driver's fork server.
                tasks = [task for server in driver.children() for task in server.children()]
                task_peak = max([task_peak, *(task.memory_info().rss for task in tasks)])
            with suppress(psutil.TimeoutExpired):
                driver.wait(seconds_between_readings)
        seconds = time.perf_counter() - started
        if driver.returncode:
            log.seek(0)
            sys.exit(log.read().decode())
        return Measurement(json.load(driver.stdout), seconds, driver_peak / 1e6, task_peak / 1e6)
