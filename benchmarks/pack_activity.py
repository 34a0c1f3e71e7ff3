"""Time and peak memory of `howdah pack activity` on WISDM 2019 and on ten times its people, beside pandas.

    python benchmarks/pack_activity.py WISDM_FOLDER [--runner inline]

The peer (pack_activity_peer.py) groups and resamples with pandas, and writes the same columns. Both times
include starting Python, with bytecode cached as it is after `pip install`. Peaks are resident memory:
howdah's is that of its largest process, in a run of its own, since watching it would take from its cores.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import measure

PEER = Path(__file__).with_name("pack_activity_peer.py")


def copy_people(logs: list[Path], folder: Path, copies: int) -> None:
    folder.mkdir()
    for path in logs:
        text = path.read_bytes()
        for copy in range(1, copies + 1):
            (folder / f"{copy}{path.name}").write_bytes(re.sub(rb"(?m)^(?=\d)", b"%d" % copy, text))


def timed(arguments: list[str | Path], destination: Path) -> tuple[float, bytes]:
    started = time.perf_counter()
    output = subprocess.run([sys.executable, *arguments], capture_output=True, check=True).stdout
    seconds = time.perf_counter() - started
    shutil.rmtree(destination)
    return seconds, output


def compare(source: Path, runner: str | None) -> list[float]:
    """Windows, seconds and MB for howdah, and then for the peer."""
    destination = source.with_suffix(".packed")
    options = ["-r", runner] if runner else []
    command: list[str | Path] = ["pack", "activity", source, destination, *options]
    ours = measure(*command)
    shutil.rmtree(destination)
    seconds, _ = timed(["-m", "howdah", *command], destination)
    peer_seconds, output = timed([PEER, source, destination], destination)
    windows, peer_mb = map(float, output.split())
    return [
        ours.result["records"],
        seconds,
        max(ours.driver_mb, ours.task_mb),
        windows,
        peer_seconds,
        peer_mb,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("wisdm", type=Path)
    parser.add_argument("--runner")
    parser.add_argument("--copies", type=int, nargs="+", default=[1, 10], help="Of each person.")
    parser.add_argument("--repeats", type=int, default=3, help="The least of each figure is shown.")
    arguments = parser.parse_args()
    logs = sorted(arguments.wisdm.rglob("data_*_accel_phone.txt"))
    if not logs:
        sys.exit(f"{arguments.wisdm} has no data_*_accel_phone.txt; give the folder of WISDM 2019.")
    print("| People | howdah, windows | s | MB | pandas, windows | s | MB | Speed-up |\n" + "|---" * 8 + "|")
    for copies in arguments.copies:
        with tempfile.TemporaryDirectory() as scratch:
            os.environ |= {"PYTHONPYCACHEPREFIX": f"{scratch}/bytecode", "PYTHONDONTWRITEBYTECODE": ""}
            copy_people(logs, source := Path(scratch) / "logs", copies)
            runs = [compare(source, arguments.runner) for _ in range(arguments.repeats)]
        ours, peer = np.min(runs, axis=0).reshape(2, 3)
        cells = " | ".join(
            f"{windows:,.0f} | {seconds:.2f} | {mb:.0f}" for windows, seconds, mb in (ours, peer)
        )
        print(f"| {copies * len(logs)} | {cells} | {peer[1] / ours[1]:.2f}× |", flush=True)


if __name__ == "__main__":
    main()
