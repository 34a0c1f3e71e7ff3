"""Do int8 graphs give the reference's integers on a CPU without VNNI? Valgrind's CPU has only AVX2.

    python benchmarks/without_vnni.py [MODEL ...]

Random nets, and any int8 models given, run in ONNX Runtime with default options. So do the same random nets
with weights over the whole range of int8. Those must go wrong, or else the CPU was no test.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from howdah.lib.images.decoding import Pixels
from howdah.lib.integer.model import IntegerModel
from howdah.lib.storage import Location

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.integer_nets import cases, random_model, with_weights_doubled

COUNT_ERRORS = """
import pathlib, sys, numpy, onnxruntime
for folder in map(pathlib.Path, sys.argv[1:]):
    wrong = 0
    for graph in folder.glob("*.onnx"):
        case = numpy.load(graph.with_suffix(".npz"))
        (found,) = onnxruntime.InferenceSession(graph).run(["integers"], {"pixels": case["pixels"]})
        wrong += (found != case["expected"]).sum()
    print(wrong)
"""


def write_cases(folder: Path, models: Iterable[tuple[IntegerModel, Pixels]]) -> int:
    """Returns how many integers they have."""
    folder.mkdir()
    total = 0
    every = ((*case, pixels) for model, pixels in models for case in cases(model, pixels))
    for number, (graph, expected, pixels) in enumerate(every):
        (folder / f"{number}.onnx").write_bytes(graph.SerializeToString())
        np.savez(folder / f"{number}.npz", pixels=pixels, expected=expected)
        total += expected.size
    return total


def with_noise(path: str) -> tuple[IntegerModel, Pixels]:
    model = IntegerModel.load(Location.parse(path))
    return model, np.random.default_rng(0).integers(
        256, size=(1, *model.architecture.input_shape), dtype="u1"
    )


def count_errors(folders: list[Path], *wrapper: str) -> list[int]:
    command = [*wrapper, sys.executable, "-c", COUNT_ERRORS, *map(str, folders)]
    output = subprocess.check_output(command, env=os.environ | {"ORT_DISABLE_TELEMETRY": "1"})
    return list(map(int, output.split()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", metavar="model")
    parser.add_argument("--nets", type=int, default=100, help="how many random ones")
    arguments = parser.parse_args()
    if not shutil.which("valgrind"):
        sys.exit("This needs valgrind: apt-get install valgrind.")
    nets = [random_model(seed) for seed in range(arguments.nets)]
    groups = {
        "howdah": [*nets, *map(with_noise, arguments.models)],
        "full range": [(with_weights_doubled(model), pixels) for model, pixels in nets],
    }
    with tempfile.TemporaryDirectory() as parent:
        folders = [Path(parent, name) for name in groups]
        totals = list(map(write_cases, folders, groups.values()))
        native, emulated = count_errors(folders), count_errors(folders, "valgrind", "--tool=none", "--quiet")
    for name, total, here, there in zip(groups, totals, native, emulated, strict=True):
        print(f"{name:10}  {total:,} integers: {here:,} wrong on this CPU, {there:,} without VNNI")
    sys.exit(bool(native[0] or emulated[0] or not emulated[1]))


if __name__ == "__main__":
    main()
