"""`howdah convolve` on VGG16 at 224×224, from JPEG files to Parquet, against a channels-last PyTorch loop.

    python benchmarks/convolve.py [--images 400] [--layer pool]

Both are whole commands, start-up included, in float32 on the same cores, and their outputs are compared.
The peer (convolve_peer.py) gets its quickest batch size, found beforehand, and howdah's malloc settings.
Kernels are compiled beforehand, as they are for any command but a machine's first.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from measuring import measure
from PIL import Image

from howdah.lib.cpu import usable_cores
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.nets.catalogue import build_architecture
from howdah.lib.nets.model import Model
from howdah.lib.nets.weights import Layout
from howdah.lib.storage import Location

SIDE = 224
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1)}


def write_inputs(model: Path, images: Path, count: int) -> None:
    net, preparation = build_architecture("vgg16", (SIDE, SIDE, 3), 2), ImagePreparation(SIDE, SIDE, 3, "pad")
    weights = Layout(net).initial(0)
    Model(net, weights, ("a", "b"), preparation, (128,) * 3, (60,) * 3).save(Location.parse(model))
    random = np.random.default_rng(0)
    for number in range(count):
        file = images / "ab"[number % 2] / f"{number:06}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        blobs = Image.fromarray(random.integers(0, 256, (SIDE // 4, SIDE // 4, 3), np.uint8))
        blobs.resize((SIDE, SIDE)).save(file, quality=90)


def run_peer(*arguments: object) -> tuple[str, float]:
    command = [sys.executable, str(Path(__file__).with_name("convolve_peer.py")), *map(str, arguments)]
    started = time.perf_counter()
    printed = subprocess.check_output(command, text=True, env=os.environ | KEEP_FREED_MEMORY)
    return printed.strip(), time.perf_counter() - started


def largest_difference(ours: Path, theirs: Path) -> float:
    """As a share of the largest value."""
    tables = pq.read_table(ours), pq.read_table(theirs)
    if tables[0].drop_columns("features") != tables[1].drop_columns("features"):
        sys.exit("The two wrote different rows.")
    a, b = (table["features"].combine_chunks().flatten().to_numpy() for table in tables)
    return float(np.abs(a - b).max() / np.abs(b).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", type=int, default=400)
    parser.add_argument("--layer", default="pool", help="`pool`, or one of `features.N`.")
    parser.add_argument("--workers", type=int, default=usable_cores())
    parser.add_argument("--repeats", type=int, default=2, help="The fastest run is shown.")
    arguments = parser.parse_args()
    options = "--layer", arguments.layer, "--workers", arguments.workers
    with tempfile.TemporaryDirectory() as scratch:
        model, images, ours, theirs = (Path(scratch, name) for name in ("model", "images", "ours", "theirs"))
        write_inputs(model, images, arguments.images)
        measure("convolve", model, images / "a" / "000000.jpg", Path(scratch, "warm"), *options)
        batch, _ = run_peer(model, images, theirs, *options)
        runs, peer_seconds = [], float("inf")
        for _ in range(arguments.repeats):
            for output in (ours, theirs):
                shutil.rmtree(output, ignore_errors=True)
            runs.append(measure("convolve", model, images, ours, *options))
            peer_seconds = min(peer_seconds, run_peer(model, images, theirs, *options, "--batch", batch)[1])
        best, difference = min(runs, key=lambda run: run.seconds), largest_difference(ours, theirs)
    print(
        "| Layer | Images | Cores | howdah, s | PyTorch, s | Its batch | Speed-up | Difference | Task, MB |"
    )
    print("|---|---|---|---|---|---|---|---|---|")
    print(
        f"| {arguments.layer} | {arguments.images:,} | {arguments.workers} | {best.seconds:.1f} "
        f"| {peer_seconds:.1f} | {batch} | {peer_seconds / best.seconds:.2f}× | {difference:.0e} "
        f"| {best.task_mb:.0f} |"
    )


if __name__ == "__main__":
    main()
