"""The same labelled pictures in each format that howdah reads, written without any of howdah's code."""

import csv
import gzip
import io
import json
import struct
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image
from tfrecord import TFRecordWriter

CLASSES = ("zebra", "train", "猫 1%")  # not in sorted order, so that numbers and names cannot be confused


class Picture(NamedTuple):
    split: str
    label: int
    pixels: np.ndarray

    @property
    def png(self):
        file = io.BytesIO()
        Image.fromarray(self.pixels).save(file, "PNG")
        return file.getvalue()


def pictures(shape=(5, 7, 3), count=18):
    noise = np.random.default_rng(0).integers(0, 256, (count, *shape), np.uint8)
    return [
        Picture("test" if row >= count * 2 // 3 else "train", row % 3, each) for row, each in enumerate(noise)
    ]


def by_split(folder, pictures):
    folder.mkdir(parents=True, exist_ok=True)
    for split in sorted({each.split for each in pictures}):
        yield split, [each for each in pictures if each.split == split]


def compress(file):
    target = file.with_name(file.name + ".gz")
    target.write_bytes(gzip.compress(file.read_bytes(), 1))
    file.unlink()
    return target


def write_files(folder, pictures, classes=CLASSES):
    for row, each in enumerate(pictures):
        file = folder / each.split / classes[each.label] / f"{row}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(each.png)
    return folder


def write_csv(folder, pictures, classes=CLASSES, header=("path", "label", "split")):
    write_files(folder, pictures, classes)
    rows = [
        (f"{each.split}/{classes[each.label]}/{row}.png", classes[each.label], each.split)
        for row, each in enumerate(pictures)
    ]
    with (folder / "labels.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows] if header else rows)
    return folder / "labels.csv"


def write_examples(file, examples):
    writer = TFRecordWriter(str(file))
    kinds = {bytes: "byte", int: "int", list: "int", float: "float"}
    for example in examples:
        writer.write({name: (value, kinds[type(value)]) for name, value in example.items()})
    writer.close()
    return file


def write_tfds(folder, pictures, classes=CLASSES):
    for split, some in by_split(folder, pictures):
        examples = ({"id": b"x", "image": each.png, "label": each.label} for each in some)
        write_examples(folder / f"set-{split}.tfrecord-00000-of-00001", examples)
    (folder / "label.labels.txt").write_text("\n".join(classes) + "\n", "utf-8")
    (folder / "dataset_info.json").write_text("{}")
    return folder


def write_slim(folder, pictures, classes=CLASSES):
    for split, some in by_split(folder, pictures):
        examples = (
            {"image/encoded": each.png, "image/format": b"png", "image/class/label": each.label}
            | {"image/height": each.pixels.shape[0], "image/width": each.pixels.shape[1]}
            for each in some
        )
        write_examples(folder / f"{split}-00000-of-00001", examples)
    (folder / "labels.txt").write_text("".join(f"{n}:{name}\n" for n, name in enumerate(classes)), "utf-8")
    return folder


def write_raw_gzipped_tfrecords(folder, pictures, classes=CLASSES):
    for split, some in by_split(folder, pictures):
        examples = (
            {"image_raw": each.pixels.tobytes(), "label": classes[each.label].encode()}
            | {"height": each.pixels.shape[0], "width": each.pixels.shape[1]}
            for each in some
        )
        compress(write_examples(folder / split, examples))
    return folder


def write_hugging_face(folder, pictures, classes=CLASSES):
    features = {"img": {"_type": "Image"}, "label": {"names": classes, "_type": "ClassLabel"}}
    for split, some in by_split(folder / "data", pictures):
        table = pa.table(
            {
                "img": [{"bytes": each.png, "path": None} for each in some],
                "label": [each.label for each in some],
            },
            metadata={"huggingface": json.dumps({"info": {"features": features}})},
        )
        pq.write_table(table, folder / "data" / f"{split}-00000-of-00001.parquet", row_group_size=100)
    (folder / "README.md").write_text("A data set card.")
    return folder


def write_spark_images(folder, pictures, classes=CLASSES):
    for split, some in by_split(folder, pictures):
        images = [
            {
                "origin": f"file:///raw/{row}.png",
                "height": each.pixels.shape[0],
                "width": each.pixels.shape[1],
            }
            | {"nChannels": 3, "mode": 16, "data": each.pixels[..., ::-1].tobytes()}
            for row, each in enumerate(some)
        ]
        labels = [classes[each.label] for each in some]
        table = pa.table({"image": images, "label": labels, "split": [split] * len(some)})
        pq.write_to_dataset(table, folder, ["split", "label"])
    (folder / "_SUCCESS").touch()
    return folder


def write_plain_parquet(folder, pictures, classes=CLASSES):
    folder.mkdir(parents=True)
    rows = [{"photo": each.png, "class": classes[each.label], "split": each.split} for each in pictures]
    pq.write_table(pa.Table.from_pylist(rows), folder / "table", write_page_checksum=True)
    return folder / "table"


def write_cifar10(folder, pictures, classes=CLASSES):
    for split, some in by_split(folder, pictures):
        records = (bytes([each.label]) + each.pixels.transpose(2, 0, 1).tobytes() for each in some)
        (folder / ("test_batch.bin" if split == "test" else "data_batch_1.bin")).write_bytes(
            b"".join(records)
        )
    (folder / "batches.meta.txt").write_text("\n".join(classes) + "\n\n", "utf-8")
    (folder / "readme.html").write_text("<p>")
    return folder


def write_cifar100(folder, pictures, classes=CLASSES):
    for split, some in by_split(folder, pictures):
        records = (
            bytes([each.label % 2, each.label]) + each.pixels.transpose(2, 0, 1).tobytes() for each in some
        )
        (folder / f"{split}.bin").write_bytes(b"".join(records))
    (folder / "fine_label_names.txt").write_text("\n".join(classes) + "\n", "utf-8")
    (folder / "coarse_label_names.txt").write_text("even\nodd\n")
    return folder


def write_idx(folder, pictures, prefix="", test="t10k"):
    for split, some in by_split(folder, pictures):
        stem = prefix + (test if split == "test" else split)
        images, labels = np.stack([each.pixels for each in some]), bytes(each.label for each in some)
        (folder / f"{stem}-images-idx3-ubyte").write_bytes(
            struct.pack(">4I", 2051, *images.shape) + images.tobytes()
        )
        (folder / f"{stem}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 2049, len(some)) + labels)
    return folder
