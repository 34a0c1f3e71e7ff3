"""Each feature through each interface, on a small and a large input: seconds, and peak MB of one process.

    python benchmarks/interfaces.py DATA [--hdfs hdfs:///scratch] [--size small] [--way default]

`default` is the command line with no runner named. `python` is a new interpreter that calls the function.
Runs are short, since it is their overhead that differs. On YARN the inputs are local too, so the cluster
must be this machine, and its tasks' memory is not seen.
"""

import argparse
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
import requests
from serve import started

from howdah.lib.images.digits import write_digits
from howdah.lib.storage import Location

WAYS = ("default", "python", "inline", "local", "spark", "hadoop")
# The command, its inputs, and its options. {name} is an input, or what an earlier feature wrote.
FEATURES = {
    "images": ("pack images", "{photos}", {}),
    "screened": ("screen", "{images}", {}),
    "net": ("train", "{images}", {"epochs": 0.3, "workers": 2}),
    "evaluated": ("evaluate", "{net} {images}", {}),
    "answers": ("predict", "{net} {images}", {"split": "test"}),
    "embeddings": ("convolve", "{net} {images}", {"layer": "pool", "split": "test"}),
    "tuned": ("train", "{digits}", {"from_": "{net}", "epochs": 0.5}),
    "small": ("compress", "{net} {images}", {"epochs": 0.05, "max_drop": 100}),
    "accelerated": ("accel run", "{small} {images}", {"split": "test"}),
    "rows": ("pack table", "{table}", {"target": "pm2.5"}),
    "dense": ("train", "{rows}", {"epochs": 5}),
    "evolved": ("evolve", "{rows}", {"generations": 50}),
    "values": ("predict", "{dense} {table}", {}),
    "windows": ("pack activity", "{logs}", {}),
    "stack": ("pretrain", "{windows}", {}),
    "moves": ("train", "{windows}", {}),
    "timeline": ("predict", "{moves} {logs}", {}),
}
SERVED = {"net": "photo", "dense": "rows_file", "moves": "log"}
REQUESTS = 5


def make_inputs(data: Path, size: str, folder: Path) -> dict[str, Path]:
    """Small: 1,797 digits, 2,000 rows, 4 people. Large: CIFAR-10, 876,000 rows, 22 people."""
    write_digits(Location.parse(folder / "digits"))
    header, *rows = (data / "tables" / "beijing-pm25.csv").read_bytes().splitlines(keepends=True)
    (folder / "table.csv").write_bytes(b"".join([header, *(rows[:2000] if size == "small" else rows * 20)]))
    (folder / "some.csv").write_bytes(b"".join([header, *rows[: 100 if size == "small" else 20_000]]))
    logs = sorted((data / "wisdm-2019-phone").rglob("data_*"))
    (folder / "logs").mkdir()
    for log in logs[:4] if size == "small" else logs:
        shutil.copy(log, folder / "logs")
    (folder / "log.txt").write_bytes(
        b"".join(logs[0].read_bytes().splitlines(True)[: 1000 if size == "small" else None])
    )
    photos = folder / "digits" if size == "small" else data / "cifar10"
    return {
        "digits": folder / "digits",
        "photos": photos,
        "photo": next(photos.rglob("*.png")),
        "table": folder / "table.csv",
        "rows_file": folder / "some.csv",
        "logs": folder / "logs",
        "log": folder / "log.txt",
    }


def command_for(way: str, name: str, paths: list[str], options: dict[str, object]) -> list[str]:
    if way == "python":
        return [
            sys.executable,
            "-c",
            f"import howdah; howdah.{name.replace(' ', '_')}(*{paths}, **{options})",
        ]
    options = options | ({} if way == "default" else {"runner": way})
    flags = [f"--{key.strip('_').replace('_', '-')}={value}" for key, value in options.items()]
    return [sys.executable, "-m", "howdah", *name.split(), *paths, *flags]


def timed(command: list[str]) -> str:
    began, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile() as log, psutil.Popen(command, stdout=log, stderr=log) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max([peak, *(each.memory_info().rss for each in (process, *process.children(True)))])
            with suppress(psutil.TimeoutExpired):
                process.wait(0.1)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{command}\n{log.read().decode()}")
    return f"{time.perf_counter() - began:.1f} s, {peak / 1e6:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--size", nargs="+", choices=["small", "large"], default=["small", "large"])
    parser.add_argument("--way", nargs="+", choices=WAYS)
    parser.add_argument("--hdfs", help="Given, it adds the way `hadoop`.")
    arguments = parser.parse_args()
    ways = arguments.way or WAYS[: None if arguments.hdfs else -1]
    for size in arguments.size:
        print(f"\n| {size} | {' | '.join(ways)} |\n{'|---' * (len(ways) + 1)}|")
        with tempfile.TemporaryDirectory() as scratch:
            places = make_inputs(arguments.data, size, Path(scratch))
            for result, (name, inputs, options) in FEATURES.items():
                filled = {
                    key: value.format(**places) if type(value) is str else value
                    for key, value in options.items()
                }
                cells = []
                for way in ways:
                    places[result] = Path(scratch, f"{result}-{way}")
                    paths = [each.format(**places) for each in inputs.split()] + [str(places[result])] * (
                        name != "evaluate"
                    )
                    cells.append(timed(command_for(way, name, paths, filled)))
                print(f"| `{name}` → {result} | {' | '.join(cells)} |", flush=True)
            for model, file in SERVED.items():
                with started("-m", "howdah", "serve", places[model], "--port=0", "--json") as server:
                    print(f"`serve` of {model}, an uploaded file: {upload(server, places[file])}")


def upload(server, file: Path) -> str:
    answers = [
        requests.post(f"{server.url}/predict", files={"file": (file.name, file.read_bytes())})
        for _ in range(REQUESTS)
    ]
    assert all(each.ok for each in answers), answers[0].text
    seconds = min(each.elapsed.total_seconds() for each in answers)
    return f"{seconds * 1e3:.1f} ms, {server.process.memory_info().rss / 1e6:.0f} MB"


if __name__ == "__main__":
    main()
