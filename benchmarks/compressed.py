"""How fast a compressed model is: for one frame in ONNX Runtime, and over JPEG files beside PySpark.

    python benchmarks/compressed.py INT8 ITS_FLOAT VGG16 FOLDER

The first three are models or runs. FOLDER holds only JPEG files. All are predicted, start-up included, by
`howdah predict` with the first two, and by PySpark's `predict_batch_udf` with the second, on the same cores.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.parquet as pq
from measuring import measure

from howdah.lib.cpu import usable_cores
from howdah.lib.export.images import image_graph
from howdah.lib.integer.engine import seconds_an_image
from howdah.lib.integer.model import ImageModel, load_image_model
from howdah.lib.storage import Location

PEER = Path(__file__).with_name("compressed_peer.py")


def compare_frames(models: dict[str, ImageModel]) -> None:
    seconds = {name: seconds_an_image(model) for name, model in models.items()}
    print("One frame on one thread of ONNX Runtime")
    for name, each in seconds.items():
        work = models[name].architecture.forward_flops
        print(f"  {name:10} {work / 1e9:6.2f} GOP {each * 1e3:8.2f} ms {each / seconds['int8']:6.1f}× int8's")


def howdah_seconds(model: str, folder: Path, output: Path) -> float:
    started = time.perf_counter()
    measure("predict", model, folder, output, seconds_between_readings=10)
    return time.perf_counter() - started


def spark_seconds(model: ImageModel, folder: Path, output: Path, batch: int) -> float:
    """It gets the model in ONNX, since Runtime is faster on a CPU than PyTorch, and starts far sooner."""
    exported = output.with_suffix(".onnx")
    exported.write_bytes(image_graph(model).SerializeToString())
    arguments = exported, folder, output, model.preparation.fit, usable_cores(), batch
    environment = os.environ | {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    started = time.perf_counter()
    run = subprocess.run([sys.executable, PEER, *map(str, arguments)], env=environment, capture_output=True)
    if run.returncode:
        sys.exit(run.stderr.decode())
    return time.perf_counter() - started


def agreement(model: ImageModel, ours: Path, theirs: Path) -> float:
    """The share of files that got the same class, to show that both did the same work."""
    own, peer = (pq.read_table(each).sort_by("path")["class"].to_pylist() for each in (ours, theirs))
    return sum(name == model.classes[number] for name, number in zip(own, peer, strict=True)) / len(own)


def compare_files(arguments: argparse.Namespace, model: ImageModel, scratch: Path) -> None:
    folder, seconds = arguments.folder.resolve(), dict[str, float]()
    for repeat in range(arguments.repeats):
        out = {name: scratch / f"{name}{repeat}" for name in ("PySpark", "float", "int8")}
        timings = {
            "PySpark": spark_seconds(model, folder, out["PySpark"], arguments.batch),
            "float": howdah_seconds(arguments.its_float, folder, out["float"]),
            "int8": howdah_seconds(arguments.int8, folder, out["int8"]),
        }
        seconds = {name: min(each, seconds.get(name, each)) for name, each in timings.items()}
    files = pq.read_table(out["PySpark"]).num_rows
    print(f"{files:,} files on {usable_cores()} cores, the best of {arguments.repeats}")
    for name, each in seconds.items():
        line = f"  {name:8} {each:7.2f} s {files / each:7.1f} a second"
        if name != "PySpark":
            same = agreement(model, out[name], out["PySpark"])
            line += f" {seconds['PySpark'] / each:5.1f}× PySpark, with its class for {same:.1%}"
        print(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("int8", "its_float", "vgg16"):
        parser.add_argument(name)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--batch", type=int, default=2, help="PySpark's; small ones stay in the cache")
    arguments = parser.parse_args()
    paths = {"int8": arguments.int8, "its float": arguments.its_float, "VGG16": arguments.vgg16}
    models = {name: load_image_model(Location.parse(path)) for name, path in paths.items()}
    compare_frames(models)
    with tempfile.TemporaryDirectory() as scratch:
        compare_files(arguments, models["its float"], Path(scratch))


if __name__ == "__main__":
    main()
