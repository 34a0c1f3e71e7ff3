"""Time and peak memory of `howdah pack images` on the same pictures in each format.

    python benchmarks/sources.py FOLDER [--images 20000]

FOLDER has a folder for each class, of 32×32 colour images: CIFAR-10's train/, say. IDX holds only grey, so it
gets the green channel. Needs the `test` extra, whose writers make the sources. Prints a Markdown table.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import Measurement, measure
from PIL import Image

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support import records

WRITERS = {
    "CSV of paths": records.write_csv,
    "TFRecord of PNGs": records.write_tfds,
    "TFRecord of pixels, gzip": records.write_raw_gzipped_tfrecords,
    "Parquet, Hugging Face": records.write_hugging_face,
    "Parquet, Spark's images": records.write_spark_images,
    "CIFAR batches": records.write_cifar10,
}


def load(folder: Path, count: int) -> tuple[list[records.Picture], list[str]]:
    files = sorted(folder.glob("*/*"))
    files, classes = files[:: max(1, len(files) // count)], sorted({file.parent.name for file in files})
    pictures = [
        records.Picture(
            "train" if row % 6 else "test", classes.index(file.parent.name), np.asarray(Image.open(file))
        )
        for row, file in enumerate(files)
    ]
    return pictures, classes


def make_sources(scratch: Path, pictures: list[records.Picture], classes: list[str]) -> dict[str, Path]:
    made = {name: write(scratch / write.__name__, pictures, classes) for name, write in WRITERS.items()}
    grey = [each._replace(pixels=each.pixels[..., 1]) for each in pictures]
    return {
        "Folder of PNGs": made["CSV of paths"].parent,
        **made,
        "IDX (grey)": records.write_idx(scratch / "idx", grey),
    }


def pack(source: Path, destination: Path, *options: str) -> Measurement:
    shutil.rmtree(destination, ignore_errors=True)
    return measure("pack", "images", source, destination, "-r", "local", *options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=20_000)
    parser.add_argument("--repeats", type=int, default=3, help="The fastest run is shown.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        sources = make_sources(scratch, *load(arguments.folder, arguments.images))
        runs: dict[str, list[Measurement]] = {}
        for _ in range(arguments.repeats):
            for form, source in reversed(sources.items()):
                runs.setdefault(form, []).append(pack(source, scratch / "packed"))
            writing = pack(scratch / "packed", scratch / "records", "--format", "tfrecord")
            runs.setdefault("Data set, written as TFRecords", []).append(writing)
    best = {form: min(each, key=lambda run: run.seconds) for form, each in runs.items()}
    print("| Source | Images | Seconds | Images/s | Against the folder | Driver, MB | Task, MB |")
    print("|---|---|---|---|---|---|---|")
    for form, run in reversed(best.items()):
        count, ratio = run.result["records"], best["Folder of PNGs"].seconds / run.seconds
        print(
            f"| {form} | {count:,} | {run.seconds:.1f} | {count / run.seconds:,.0f} | {ratio:.2f}× "
            f"| {run.driver_mb:.0f} | {run.task_mb:.0f} |"
        )


if __name__ == "__main__":
    main()
