"""From CIFAR-10's image files to a model past 89.72%, beside TorchDistributor with the same net and recipe.

    python benchmarks/time_to_accuracy.py CIFAR10 [--seeds 0 1 2] [--epochs 7] [--hdfs hdfs:///scratch]

Both have 2 workers, and start-up counts. With --hdfs, the first seed also runs on YARN, from a tar of the
files that is put there beforehand.
"""

import argparse
import json
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from measuring import measure

from howdah.lib.storage import Location

TARGET = 0.8972


def report(name: str, accuracy: float, seconds: float, peer_seconds: float, more: str = "") -> None:
    reached = "" if accuracy >= TARGET else ", BELOW the target"
    print(
        f"{name}: {accuracy:.2%}{reached} in {seconds:.0f} s, {peer_seconds / seconds:.2f}×{more}", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--epochs", type=float, default=7)
    parser.add_argument("--hdfs", type=Location.parse, help="A folder to make, and to remove afterwards.")
    parser.add_argument("--compile", action="store_true", help="Have the peer use torch.compile.")
    arguments = parser.parse_args()
    peer = [sys.executable, Path(__file__).with_name("time_to_accuracy_peer.py"), arguments.folder]
    for seed in arguments.seeds:
        started = time.perf_counter()
        words = [*peer, arguments.epochs, seed, *["compile"] * arguments.compile]
        printed = subprocess.check_output(list(map(str, words)), text=True)
        theirs = time.perf_counter() - started
        report(
            f"Seed {seed}, TorchDistributor", json.loads(printed.splitlines()[-1])["accuracy"], theirs, theirs
        )
        with tempfile.TemporaryDirectory() as scratch:
            places = {"local": (arguments.folder, Location.parse(scratch))}
            if (hdfs := arguments.hdfs) and seed == arguments.seeds[0]:
                hdfs.require_free()
                hdfs.make_folder()
                with (hdfs / "images.tar").writing() as file, tarfile.open(fileobj=file, mode="w|") as tar:
                    tar.add(arguments.folder, "images")
                places["hadoop"] = hdfs / "images.tar", hdfs
            for runner, (source, home) in places.items():
                options = "-r", runner, "--workers", 2, "--seed", seed, "--epochs", arguments.epochs
                ours = measure("train", source, home / "run", *options, seconds_between_readings=1)
                memory = f"; a task's peak is {ours.task_mb:.0f} MB" if ours.task_mb else ""
                report(
                    f"Seed {seed}, howdah -r {runner}", ours.result["accuracy"], ours.seconds, theirs, memory
                )
                if runner == "hadoop":
                    home.delete()


if __name__ == "__main__":
    main()
