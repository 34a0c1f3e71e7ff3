"""Time and peak memory of `howdah pack images`, on a tenth of a source and on the whole.

    python benchmarks/pack_images.py FOLDER [--forms folder,tar,gztar,zip]

Prints a Markdown table. Peaks are resident memory, read every 20 ms; the tasks' is that of the largest.

    python benchmarks/pack_images.py FOLDER --spark

Packs the whole folder beside Spark's `binaryFile` reader with a Pillow UDF, on the same cores, start-up
included. Peaks are then of all a side's processes at once. large_photos.py makes a folder of large JPEGs.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
from measuring import Measurement, measure
from process_tree import Usage, watch, with_bytecode

from howdah.lib.cpu import usable_cores
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.storage import Location

PEER = Path(__file__).with_name("pack_images_peer.py")


def pack(source: Path, destination: Path) -> Measurement:
    measurement = measure("pack", "images", source, destination, "-r", "local")
    shutil.rmtree(destination)
    return measurement


def copy_a_tenth(source: Path, target: Path) -> Path:
    for file in sorted(file for file in source.rglob("*") if file.is_file())[::10]:
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    return target


def in_form(folder: Path, form: str, scratch: Path) -> Path:
    return folder if form == "folder" else Path(shutil.make_archive(str(scratch / "source"), form, folder))


def compare_forms(whole: Path, forms: list[str], repeats: int, scratch: Path) -> None:
    print("| Source | Images | Seconds | Images/s | Driver, MB | Task, MB |\n|---|---|---|---|---|---|")
    folders = copy_a_tenth(whole, scratch / "tenth"), whole
    for form in forms:
        for folder in folders:
            source = in_form(folder, form, scratch)
            best = min(
                (pack(source, scratch / "packed") for _ in range(repeats)), key=lambda run: run.seconds
            )
            records = best.result["records"]
            print(
                f"| {form} | {records:,} | {best.seconds:.1f} | {records / best.seconds:,.0f} "
                f"| {best.driver_mb:.0f} | {best.task_mb:.0f} |",
                flush=True,
            )


def run_both(folder: Path, scratch: Path) -> tuple[int, dict[str, Usage]]:
    """Spark is told the size that howdah chose, and must write as many images."""
    ours, theirs, environment = scratch / "ours", scratch / "theirs", with_bytecode(scratch)
    usages = {
        "howdah": watch([sys.executable, "-m", "howdah", "pack", "images", folder, ours], environment, 0.25)
    }
    dataset = Dataset.open(Location.parse(ours))
    peer = sys.executable, PEER, folder, theirs, dataset.preparation.width, usable_cores()
    usages["Spark"] = watch(peer, environment, 0.25)
    images = sum(map(dataset.rows, dataset.splits))
    if (written := pq.read_table(theirs, columns=["label"]).num_rows) != images:
        sys.exit(f"howdah wrote {images:,} images, and Spark {written:,}.")
    shutil.rmtree(ours)
    shutil.rmtree(theirs)
    return images, usages


def compare_with_spark(folder: Path, repeats: int, scratch: Path) -> None:
    runs = [run_both(folder, scratch) for _ in range(repeats)]
    images, best = runs[0][0], {side: min(usages[side] for _, usages in runs) for side in runs[0][1]}
    print("| Packed by | Images | Seconds | Images/s | Peak, MB | Times Spark's speed |\n" + "|---" * 6 + "|")
    for side, usage in best.items():
        print(
            f"| {side} | {images:,} | {usage.seconds:.1f} | {images / usage.seconds:,.0f} "
            f"| {usage.peak_mb:,.0f} | {best['Spark'].seconds / usage.seconds:.1f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--forms", default="folder")
    parser.add_argument("--spark", action="store_true")
    parser.add_argument("--repeats", type=int, default=3, help="The fastest run is shown.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.spark:
            compare_with_spark(arguments.folder, arguments.repeats, Path(scratch))
        else:
            compare_forms(arguments.folder, arguments.forms.split(","), arguments.repeats, Path(scratch))


if __name__ == "__main__":
    main()
