"""What one would write with Spark's `binaryFile` reader and a Pillow UDF in place of `howdah pack images`.

    python benchmarks/pack_images_peer.py FOLDER DESTINATION SIDE CORES

It is told the size. It writes each file's path, class and padded square as Parquet, and does not shuffle,
split, look for duplicates or sum the channels.
"""

import io
import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
from PIL import Image, ImageOps
from pyspark.sql import SparkSession

MOST_RAW_SIDE = 104  # larger images stay compressed, as in howdah


def prepared(content: bytes, side: int) -> bytes:
    image = Image.open(io.BytesIO(content))
    scale = 2 * side / max(image.size)
    image.draft("RGB", (round(image.width * scale), round(image.height * scale)))
    ImageOps.exif_transpose(image, in_place=True)
    square = image.convert("RGB")
    if square.size != (side, side):
        square = ImageOps.pad(square, (side, side), Image.Resampling.BILINEAR)
    if side <= MOST_RAW_SIDE:
        return square.tobytes()
    square.save(file := io.BytesIO(), "JPEG", quality=95, subsampling="4:4:4")
    return file.getvalue()


def rows(batches: Iterator[pa.RecordBatch], side: int) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        paths = batch["path"].to_pylist()
        images = [prepared(content.as_py(), side) for content in batch["content"]]
        yield pa.record_batch(
            {"path": paths, "label": [path.split("/")[-2] for path in paths], "image": images}
        )


def main(folder: str, destination: str, side: str, cores: str) -> None:
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1", OPENBLAS_NUM_THREADS="1")
    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.memory": "2g",
        # By default each file counts as 4 MB, which makes a task of every 32 small ones.
        "spark.sql.files.openCostInBytes": "4096",
        "spark.sql.files.maxPartitionBytes": "2g",
        "spark.sql.execution.arrow.maxBytesPerBatch": "16m",
        "spark.sql.parquet.compression.codec": "none",
        # Otherwise a job of its own lists the folders, and each file's blocks are looked up.
        "spark.sql.sources.parallelPartitionDiscovery.threshold": "100000",
        "spark.sql.sources.ignoreDataLocality": "true",
    }
    spark = SparkSession.builder.master(f"local[{cores}]").config(map=settings).getOrCreate()
    files = (
        spark.read.format("binaryFile")
        .option("recursiveFileLookup", "true")
        .load(str(Path(folder).resolve()))
    )
    packed = files.select("path", "content").mapInArrow(
        partial(rows, side=int(side)), "path string, label string, image binary"
    )
    packed.write.parquet(destination)
    spark.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
