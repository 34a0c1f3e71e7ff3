import csv
import gzip
import io
import json
import pickle
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image
from support import records
from support.records import CLASSES, compress, pictures, write_examples
from tfrecord import TFRecordWriter, tfrecord_loader

import howdah
from howdah import HowdahError
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.datasets.shards import load_shard
from howdah.lib.images import limits
from howdah.lib.images.sources import listed, read_files, source_fingerprint
from howdah.lib.records import cifar, idx, parquet
from howdah.lib.records.options import ColumnOptions
from howdah.lib.storage import Location

SMALL, SQUARE, GREY = pictures(), pictures((32, 32, 3)), pictures((5, 7))
FORMATS = {
    records.write_tfds: SMALL,
    records.write_slim: SMALL,
    records.write_raw_gzipped_tfrecords: SMALL,
    records.write_hugging_face: SMALL,
    records.write_spark_images: SMALL,
    records.write_plain_parquet: SMALL,
    records.write_csv: SMALL,
    records.write_cifar10: SQUARE,
    records.write_cifar100: SQUARE,
}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(cifar, "BLOCK_RECORDS", 5)
    monkeypatch.setattr(idx, "BLOCK_BYTES", 200)
    monkeypatch.setattr(parquet, "BATCH_ROWS", 5)


@pytest.fixture
def raw(tmp_path):
    return tmp_path / "raw, 100% 石\t#1"


def pack(source, destination, **options):
    howdah.pack_images(source, destination, **{"runner": "inline"} | options)
    return Dataset.open(Location.parse(destination))


def contents(dataset):
    return sorted(
        (split, dataset.classes[label], pixels.tobytes())
        for split, shards in dataset.splits.items()
        for shard in (load_shard(dataset, each) for each in shards)
        for label, pixels in zip(shard.labels, shard.pixels(np.arange(len(shard.labels))), strict=True)
    )


def expected(some, classes=CLASSES):
    return sorted((each.split, classes[each.label], each.pixels.tobytes()) for each in some)


def read(source, **columns):
    """Each record's (split, label, pixels or reason), by Pillow, in the order listed."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        listed(Location.parse(source), Location.parse(scratch), ColumnOptions(**columns)) as listing,
    ):
        files = list(listing)
        return [
            (
                file.split,
                file.label,
                Image.open(io.BytesIO(data)).tobytes() if isinstance(data, bytes) else str(data),
            )
            for file, data in zip(files, read_files(listing.container, files), strict=True)
        ]


def write_table(file, **columns):
    pq.write_table(pa.table(columns), file)
    return file


@pytest.mark.parametrize("write", FORMATS)
def test_every_format_packs_into_the_same_pixels_labels_and_splits(write, raw, tmp_path):
    dataset = pack(write(raw, FORMATS[write]), tmp_path / "packed")
    assert (contents(dataset), dataset.skipped) == (expected(FORMATS[write]), 0)
    assert {path.name for path in tmp_path.iterdir()} == {raw.name, "packed"}


@pytest.mark.parametrize("archive", ["tar", "gztar", "zip"])
@pytest.mark.parametrize("write", [each for each in FORMATS if each != records.write_csv])
def test_records_are_read_inside_archives(write, archive, tmp_path):
    write(tmp_path / "top" / "wrapper", FORMATS[write])
    found = read(shutil.make_archive(tmp_path / "archive", archive, tmp_path / "top"))
    assert sorted(found) == expected(FORMATS[write])


def test_idx_is_read_plain_gzipped_and_as_both_at_once(raw, tmp_path):
    plain = records.write_idx(raw, GREY)
    gzipped = shutil.copytree(plain, tmp_path / "gzipped")
    for file in list(gzipped.iterdir()):
        compress(file)
    assert contents(pack(plain, tmp_path / "packed")) == sorted(read(gzipped)) == expected(GREY, "012")
    assert sorted(read(gzipped / "t10k-images-idx3-ubyte.gz")) == expected(GREY[12:], "012")
    shutil.copytree(gzipped, plain, dirs_exist_ok=True)
    assert sorted(read(plain)) == expected(GREY, "012")


def test_emnist_is_turned_upright_and_named_by_its_mapping(raw):
    records.write_idx(raw, [each._replace(pixels=each.pixels.T) for each in GREY], "emnist-letters-", "test")
    (raw / "emnist-letters-mapping.txt").write_text("0 65 97\n1 66 98\n2 67 99\n")
    assert sorted(read(raw)) == expected(GREY, "ABC")
    records.write_idx(raw, GREY, "emnist-digits-", "test")
    with pytest.raises(HowdahError, match=r"several sets.*emnist-digits"):
        read(raw)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("train-images-idx3-ubyte", lambda data: data[:-1], "cut short"),
        ("train-images-idx3-ubyte", lambda data: data + b"\0", "longer than its header"),
        ("train-images-idx3-ubyte", lambda data: data[:8] + b"\xff" * 8 + data[16:], "claims images of"),
        ("train-images-idx3-ubyte", lambda data: b"\0\0\x0d" + data[3:], "not an IDX file of unsigned bytes"),
        (
            "train-images-idx3-ubyte",
            lambda data: gzip.compress(data)[:-8] + bytes(8),
            "gzip stream is damaged",
        ),
        (
            "train-labels-idx1-ubyte",
            lambda data: data[:4] + b"\xff" * 4,
            "4,294,967,295 labels for 12 images",
        ),
        ("train-labels-idx1-ubyte", lambda data: b"", "cut short"),
    ],
)
def test_damaged_idx_is_refused(raw, name, change, message):
    file = records.write_idx(raw, GREY) / name
    file.write_bytes(change(file.read_bytes()))
    with pytest.raises(HowdahError, match=f"{name}.*{message}"):
        read(raw)


def test_cifar_100_has_coarse_labels_too(raw):
    found = read(records.write_cifar100(raw, SQUARE), label_column="coarse_label")
    assert sorted(found) == expected(SQUARE, ["even", "odd", "even"])


def test_damaged_cifar_is_counted_or_refused(raw):
    batch = records.write_cifar10(raw, SQUARE) / "test_batch.bin"
    batch.write_bytes(b"\x09" + batch.read_bytes()[1:])
    assert [row[1:] for row in read(batch)[:2]] == [
        (None, "its label, 9, is not among the 3 classes"),
        (CLASSES[1], SQUARE[13].pixels.tobytes()),
    ]
    batch.write_bytes(batch.read_bytes()[:-1])
    with pytest.raises(HowdahError, match=r"test_batch\.bin is cut short"):
        read(raw)


@pytest.mark.parametrize("names", [("data_batch_1", "test_batch", "batches.meta"), ("train", "test", "meta")])
def test_pickled_cifar_is_refused_with_the_way_out(raw, tmp_path, names):
    raw.mkdir()
    for name in names:
        (raw / name).write_bytes(pickle.dumps({"data": b""}, 2))
    for source in raw, raw / names[0], shutil.make_archive(tmp_path / "python", "gztar", raw):
        with pytest.raises(HowdahError, match=r"never unpickles.*cifar-10-binary"):
            read(source)


def test_any_damage_to_a_tfrecord_is_refused_or_costs_just_its_record(tmp_path):
    file = write_examples(
        tmp_path / "a.tfrecord", ({"image": each.png, "label": each.label} for each in SMALL[:3])
    )
    data, whole = file.read_bytes(), read(file)
    size = len(data) // 3

    @settings(max_examples=60)
    @given(st.integers(0, len(data) - 1), st.integers(0, 7))
    def check(place, bit):
        file.write_bytes(data[:place] + bytes([data[place] ^ 1 << bit]) + data[place + 1 :])
        if place % size < 12:
            with pytest.raises(HowdahError, match=f"damaged at byte {place - place % size}"):
                read(file)
        else:
            lost = (None, None, "the record fails its checksum")
            assert read(file) == [lost if row == place // size else each for row, each in enumerate(whole)]
        if place % size:
            file.write_bytes(data[:place])
            with pytest.raises(HowdahError, match="cut short"):
                read(file)

    check()


def test_absurd_lengths_and_expansions_are_refused(tmp_path, monkeypatch):
    length = struct.pack("<Q", 2**60)
    (tmp_path / "huge").write_bytes(length + TFRecordWriter.masked_crc(length))
    with pytest.raises(HowdahError, match="claims a record of more than 256 MB"):
        read(tmp_path / "huge")
    monkeypatch.setattr(limits, "FREE_EXPANSION_BYTES", 1000)
    bomb = write_examples(tmp_path / "bomb", [{"image": bytes(1 << 20)}])
    bomb.write_bytes(gzip.compress(bomb.read_bytes()))
    pq.write_table(pa.table({"image": [bytes(1 << 20)]}), tmp_path / "table", compression="zstd")
    for source in bomb, tmp_path / "table":
        with pytest.raises(HowdahError, match="more than 200 times its size"):
            read(source)


def test_odd_records_are_counted_with_their_reasons(raw, tmp_path):
    image = SMALL[0].png
    odd = [{"image": image}, {"label": 1}, {"image": image, "label": [0, 1]}, {"image": image, "label": 7}]
    odd += [{"image": image, "label": -1}, {"image": b"text", "label": 0}]
    write_examples(records.write_tfds(raw, SMALL) / "more-train", odd)
    write_examples(raw / "extra", [{"image": image, "label": 0}])
    assert contents(pack(raw, tmp_path / "packed")) == expected(SMALL)
    lines = (tmp_path / "packed" / "skipped.jsonl").read_text().splitlines()
    assert {each["path"]: each["reason"][:16] for each in map(json.loads, lines)} == {
        "extra#0": "it has no label,",
        "more-train#0": "it has no label,",
        "more-train#1": "the record holds",
        "more-train#2": "it has several l",
        "more-train#3": "its label, 7, is",
        "more-train#4": "it has no label,",
        "more-train#5": "not a JPEG, PNG,",
    }


def test_bytes_are_pixels_only_where_their_shape_says_so(tmp_path):
    layers, image = pictures((5, 7, 4))[0].pixels, SMALL[0].png
    cases = [
        {"image_raw": layers.tobytes(), "height": 5, "width": 7, "depth": 4},
        {"image_raw": image, "height": 1, "width": len(image)},
    ]
    found = read(write_examples(tmp_path / "a", cases))
    assert [row[2] for row in found] == [layers.tobytes(), SMALL[0].pixels.tobytes()]
    floats = ({"image_raw": bytes(4 * 35), "height": 5, "width": 7, "label": label} for label in (0, 1))
    with pytest.raises(HowdahError, match="None of the 2 files tried"):
        pack(write_examples(tmp_path / "b", floats), tmp_path / "packed")


@pytest.mark.parametrize("form", ["tfrecord", "parquet"])
def test_ambiguous_columns_must_be_named(tmp_path, form):
    row = {"image": SMALL[0].png, "img": SMALL[1].png, "fine_label": 5, "coarse_label": 6, "fold": b"valid"}
    file = tmp_path / "a"
    write_examples(file, [row]) if form == "tfrecord" else pq.write_table(pa.Table.from_pylist([row]), file)
    with pytest.raises(HowdahError, match=r"several columns.*'image', 'img' with --image-column"):
        read(file)
    with pytest.raises(HowdahError, match="'coarse_label', 'fine_label' with --label-column"):
        read(file, image_column="img")
    with pytest.raises(HowdahError, match="has no column 'fine'"):
        read(file, image_column="img", label_column="fine")
    found = read(file, image_column="img", label_column="coarse_label", split_column="fold")
    assert found == [("validation", "6", SMALL[1].pixels.tobytes())]


def test_sparks_binary_files_can_be_labelled_by_their_folders(tmp_path):
    paths = [f"hdfs://name:8020/raw/{CLASSES[each.label]}/1.png" for each in SMALL]
    file = write_table(tmp_path / "a", path=paths, length=[1] * 18, content=[each.png for each in SMALL])
    with pytest.raises(HowdahError, match=r"no labelled images.*--label-column"):
        pack(file, tmp_path / "packed")
    assert read(file, label_column="path") == [
        (None, CLASSES[each.label], each.pixels.tobytes()) for each in SMALL
    ]


def test_parquet_gaps_and_damage(raw, tmp_path):
    images = [{"bytes": SMALL[0].png}, {"bytes": SMALL[0].png}, {"bytes": None}, None]
    found = read(write_table(tmp_path / "a", image=images, label=[1.0, float("nan"), 2.0, None]))
    assert [row[1] for row in found] == ["1", None, "2", None]
    assert [row[2] for row in found[2:]] == ["the record holds no image"] * 2
    file = records.write_plain_parquet(raw, SMALL)
    data = file.read_bytes()
    for damaged in data[:-20], data[:500] + bytes([data[500] ^ 1]) + data[501:]:
        file.write_bytes(damaged)
        with pytest.raises(HowdahError, match="table is cut short, damaged"):
            read(file)


@pytest.mark.parametrize("header", [("path", "label", "split"), ("Bild", "Art", "Teil"), None])
def test_a_csv_of_a_folders_files_packs_as_the_folder_does(raw, tmp_path, header):
    listed_in = records.write_csv(raw, SMALL, header=header)
    assert pack(listed_in, tmp_path / "a").digest == pack(raw, tmp_path / "b").digest


def test_a_csvs_paths_may_be_absolute_or_from_windows_or_missing(raw):
    file = records.write_csv(raw, SMALL)
    first = Path("train", "zebra", "0.png")
    paths = [raw / first, r".\train\zebra\0.png", f"../{raw.name}/{first}", f"file://{raw / first}"]
    paths += ["gone.png", "train", "", "webhdfs://127.0.0.1:1/a.png"]
    with file.open("w", newline="") as text:
        csv.writer(text).writerows([*([path, 3] for path in paths), ["a.png", 1, 2, 3]])
    assert [row[2] for row in read(file)][:-1] == [
        *[SMALL[0].pixels.tobytes()] * 4,
        "no such file",
        "a folder",
        "the row has no path",
        "not on the CSV's own store, file://",
    ]
    assert read(file)[-1][2].startswith("a row: 'a.png, 1, 2, 3'")
    file.write_text("gone.png,a\nlost.png,b\n")
    with pytest.raises(HowdahError, match=r"None of the files.*'gone\.png'"):
        read(file)
    file.write_bytes(b"path,label\n\0")
    with pytest.raises(HowdahError, match="not plain text; save it as a UTF-8 CSV"):
        read(file)


def test_a_csvs_unclear_columns_must_be_named(raw):
    file = records.write_csv(raw, SMALL)
    file.write_text("train/zebra/0.png,7,x\n")
    assert [read(file)[0][1], read(file, label_column="3")[0][1]] == [None, "x"]
    file.write_text("photo,mask,label\ntrain/zebra/0.png,train/zebra/3.png,x\n")
    with pytest.raises(HowdahError, match="several columns of paths"):
        read(file)
    assert read(file, image_column="mask") == [(None, "x", SMALL[3].pixels.tobytes())]


@pytest.mark.parametrize(
    ("header", "rows", "splits"),
    [
        ("path,label,set", ["{},a,train", "{},a,test", "{},a,unused"], ["train", "test", None]),
        ("path,label,is_valid", ["{},a,False", "{},a,False", "{},a,True"], ["train", "train", "validation"]),
        ("path,label,is_valid", ["{},a,True", "{},a,True", "{},a,False"], [None] * 3),
        (",path,breed", ["0,{},a", "1,{},a"], [None] * 2),
        ("path,x,y,class", ["{},1,2,a"], [None]),
    ],
)
def test_a_csvs_other_columns_are_understood(raw, header, rows, splits):
    file = records.write_csv(raw, SMALL)
    file.write_text("\n".join([header, *(row.format("train/zebra/0.png") for row in rows), ""]))
    found = read(file)
    assert [row[0] for row in found] == splits
    assert found[0][1] == "a"


def test_a_csvs_files_may_lie_in_a_folder_of_its_name(raw):
    records.write_files(raw, SMALL)
    (raw / "train.csv").write_text("image,label\nzebra/0.png,a\n")
    assert read(raw / "train.csv") == [("train", "a", SMALL[0].pixels.tobytes())]


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("eval.tfrecord", "validation"),
        ("train_val.tfrecord", "train"),
        ("covid_test-train.tfrecord-00000-of-00001", "train"),
        ("train-test/a.tfrecord", None),
    ],
)
def test_a_files_name_gives_its_split(raw, name, split):
    (raw / name).parent.mkdir(parents=True)
    write_examples(raw / name, [{"image": SMALL[0].png, "label": 1}])
    assert read(raw)[0][0] == split


def test_stray_tables_leave_a_folder_of_images_as_it_was(raw, tmp_path):
    before = pack(records.write_files(raw, SMALL), tmp_path / "before")
    (raw / "labels.csv").write_text("path,label\ntrain/zebra/0.png,other\n")
    write_table(raw / "a.parquet", image=[SMALL[0].png], label=[1])
    write_examples(raw / "train" / "zebra" / "a.tfrecord", [{"image": SMALL[0].png, "label": 1}])
    after = pack(raw, tmp_path / "after")
    assert (after.digest, after.skipped) == (before.digest, 3)
    with pytest.raises(HowdahError, match="has no columns for --label-column"):
        read(raw, label_column="label")


def test_two_formats_in_a_folder_are_refused(raw):
    with pytest.raises(HowdahError, match="mixes formats"):
        read(records.write_idx(records.write_tfds(raw, SMALL), GREY))


@pytest.mark.parametrize("write", FORMATS)
def test_fingerprints_follow_labels_and_pixels_but_not_the_place(write, tmp_path):
    some = FORMATS[write]
    swapped = [each._replace(label=(each.label + 1) % 3) for each in some]
    inverted = [each._replace(pixels=~each.pixels) for each in some]
    cases = {"same": (some,), "labels": (swapped,), "pixels": (inverted,), "names": (some, CLASSES[::-1])}
    sources = [write(tmp_path / name, *case) for name, case in cases.items()]
    shutil.copytree(tmp_path / "same", tmp_path / "moved")
    moved = tmp_path / "moved" / sources[0].relative_to(tmp_path / "same")
    *prints, again = (source_fingerprint(Location.parse(each)) for each in [*sources, moved])
    assert len(set(prints)) == 4
    assert again == prints[0]


def test_one_idx_files_fingerprint_covers_its_labels(raw):
    images = Location.parse(records.write_idx(raw, GREY) / "train-images-idx3-ubyte")
    before = source_fingerprint(images)
    records.write_idx(raw, [each._replace(label=0) for each in GREY])
    assert source_fingerprint(images) != before


def exported(folder):
    """(split, class, pixels) of each record, by another library's reader and Pillow."""
    for file in folder.glob("*.tfrecord"):
        for record in tfrecord_loader(str(file), None):
            text, image = (
                bytes(record["image/class/text"]).decode(),
                Image.open(io.BytesIO(record["image/encoded"])),
            )
            assert sorted(CLASSES)[record["image/class/label"][0]] == text
            shape = [record[f"image/{name}"][0] for name in ("height", "width", "channels")]
            assert [image.height, image.width, len(image.getbands())] == shape
            yield file.name.partition("-")[0], text, image.tobytes()


@pytest.mark.parametrize("some", [SMALL, GREY], ids=["colour", "grey"])
def test_tfrecords_are_written_that_others_read_and_that_pack_back(some, raw, tmp_path):
    dataset = pack(records.write_files(raw, some), tmp_path / "packed")
    howdah.pack_images(dataset.location, tmp_path / "out", format="tfrecord", runner="inline")
    assert sorted(exported(tmp_path / "out")) == expected(some)
    assert pack(tmp_path / "out", tmp_path / "back").digest == dataset.digest
    data = (tmp_path / "out" / "test-00000-of-00001.tfrecord").read_bytes()
    end = 12 + int.from_bytes(data[:8], "little")
    assert data[8:12] + data[end : end + 4] == b"".join(
        map(TFRecordWriter.masked_crc, (data[:8], data[12:end]))
    )
    with pytest.raises(HowdahError, match="packed already, so --size"):
        howdah.pack_images(dataset.location, tmp_path / "other", format="tfrecord", size=3)


def test_large_images_are_written_upright_and_at_the_prepared_size(raw, tmp_path):
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    forms = [
        ("jpg", 112, {}),
        ("jpg", 112, {"exif": turned}),
        ("jpg", 120, {}),
        ("webp", 112, {}),
        ("png", 112, {}),
    ]
    for row, (suffix, side, keywords) in enumerate(forms):
        (raw / CLASSES[row % 3]).mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(SMALL[row].pixels).resize((side, side))
        image.save(raw / CLASSES[row % 3] / f"{row}.{suffix}", **keywords)
    (raw / "notes.txt").write_text("Not an image.")
    howdah.pack_images(raw, tmp_path / "out", format="tfrecord", size=112, runner="inline")
    assert sorted(exported(tmp_path / "out")) == contents(pack(raw, tmp_path / "packed", size=112))
    assert "notes.txt" in (tmp_path / "out" / "skipped.jsonl").read_text()


def test_the_command_converts_with_the_local_runner(raw, tmp_path):
    source = records.write_cifar100(raw, SQUARE)
    arguments = [
        "pack",
        "images",
        source,
        tmp_path / "out",
        "--format",
        "tfrecord",
        "--label-column",
        "fine_label",
    ]
    printed = subprocess.check_output([sys.executable, "-m", "howdah", *arguments, "--json"])
    assert json.loads(printed)["splits"] == {"train": 12, "test": 6}
    assert sorted(exported(tmp_path / "out")) == expected(SQUARE)
    assert {path.name for path in tmp_path.iterdir()} == {raw.name, "out"}


def test_train_evaluate_and_predict_take_records(tmp_path):
    some = pictures((8, 8, 3))
    rows = [{"image": each.png, "kind": CLASSES[each.label], "split": each.split} for each in some]
    pq.write_table(pa.Table.from_pylist(rows), table := tmp_path / "table")
    run, options = tmp_path / "run", {"runner": "inline", "threads": 1}
    training = {"epochs": 1, "precision": "float32", "label_column": "kind"} | options
    howdah.train(table, run, **training)
    with pytest.raises(HowdahError, match="began with --label-column kind"):
        howdah.train(table, run, **training | {"label_column": "split"})
    by_folder = howdah.evaluate(run, records.write_files(tmp_path / "files", some), **options)
    assert howdah.evaluate(run, table, label_column="kind", **options).confusion == by_folder.confusion
    howdah.predict(run, table, tmp_path / "answers", **options)
    assert pq.read_table(tmp_path / "answers")["path"].to_pylist() == [f"table#{row}" for row in range(18)]


def upload(source, folder):
    for file in filter(Path.is_file, source.rglob("*")):
        target = folder / str(file.relative_to(source))
        target.parent.make_folder()
        target.write(file.read_bytes(), durable=False)
    return folder


def test_records_on_hdfs_and_yarn(raw, tmp_path, hdfs_folder):
    for write, some in FORMATS.items():
        source = write(local := raw / write.__name__, some)
        remote = upload(local, hdfs_folder / raw.name / local.name)
        assert sorted(read(remote if source == local else remote / source.name)) == expected(some)
    source = hdfs_folder / raw.name / "write_hugging_face"
    howdah.pack_images(source, hdfs_folder / "out", format="tfrecord", runner="hadoop", workers=1)
    inline = pack(raw / "write_hugging_face", tmp_path / "inline")
    assert pack(hdfs_folder / "out", hdfs_folder / "back").digest == inline.digest
