import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from PIL import Image
from support.images import write_image_folder

from howdah import HowdahError, pack_images
from howdah.cli.main import main
from howdah.drivers import pack_images as driver
from howdah.jobs.runners.machine import Task
from howdah.lib.datasets.manifest import MANIFEST_FILE, Dataset
from howdah.lib.datasets.shards import load_shard
from howdah.lib.errors import DamagedFileError
from howdah.lib.images import sources
from howdah.lib.images.decoding import load_image
from howdah.lib.storage import Location


@pytest.fixture(autouse=True)
def small_batches_and_shards(monkeypatch):
    monkeypatch.setattr(sources, "BATCH_FILES", 16)
    monkeypatch.setattr(driver, "SHARD_BYTES", 30_000)


@pytest.fixture
def source(tmp_path):
    return write_image_folder(tmp_path / "raw, 100% 石\t#1")


def pack(source, name="packed", **options):
    destination = Location.parse(source).parent / name
    pack_images(source, destination, **{"runner": "inline"} | options)
    return Dataset.open(destination)


def rows_of(dataset):
    """(split, path, class, pixels) of every row, in order."""
    return [
        (split, path, dataset.classes[label], pixels)
        for split, shards in dataset.splits.items()
        for shard in (load_shard(dataset, each) for each in shards)
        for path, label, pixels in zip(
            shard.paths, shard.labels, shard.pixels(np.arange(len(shard.labels))), strict=True
        )
    ]


def order_of(dataset):
    return [row[:3] for row in rows_of(dataset)]


def write_pictures(folder, sizes, suffix="png", mode="RGB"):
    random = np.random.default_rng(0)
    for number, size in enumerate(sizes):
        (folder / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(random.integers(0, 256, (4, 4, 3), np.uint8)).convert(mode).resize(size)
        image.convert("RGB").save(folder / "ab"[number % 2] / f"{number}.{suffix}")
    return folder


def test_every_image_arrives_once_with_its_class_and_pixels(source):
    dataset = pack(source, workers=3)
    rows = rows_of(dataset)
    assert sorted(path for _, path, _, _ in rows) == sorted(
        str(f.relative_to(source)) for f in source.glob("*/*")
    )
    for _, path, name, pixels in rows:
        assert path.startswith(name + "/")
        np.testing.assert_array_equal(pixels, Image.open(source / path))
    assert dataset.class_counts == {"train": (32,) * 3, "validation": (4,) * 3, "test": (4,) * 3}
    assert [shard.rows for shard in dataset.splits["train"]] == [32] * 3
    assert all(set(load_shard(dataset, shard).labels) == {0, 1, 2} for shard in dataset.splits["train"])
    training = np.stack([pixels for split, _, _, pixels in rows if split == "train"])
    np.testing.assert_allclose(dataset.mean, training.mean(axis=(0, 1, 2)))
    np.testing.assert_allclose(dataset.deviation, training.std(axis=(0, 1, 2)))
    assert {entry.name for entry in dataset.location.list()} == {MANIFEST_FILE, "train", "validation", "test"}


def test_a_split_is_a_plain_parquet_table(source):
    table = pq.read_table(pack(source).location.path + "/train").to_pylist()
    assert len(table) == 96
    for row in table:
        assert row["path"][:6] == row["class_name"] == f"class{row['label']}"
        assert row["image"] == Image.open(source / row["path"]).tobytes()


def test_rows_depend_only_on_the_files_and_the_seed(source, tmp_path):
    first = pack(source)
    others = [pack(source, "wide", workers=5), pack(source, "local", runner="local", workers=2)]
    for format in "tar", "gztar", "zip":
        archive = shutil.make_archive(tmp_path / "archive", format, tmp_path, source.name)
        others.append(pack(archive, format, workers=2))
    for other in others:
        assert (other.digest, other.splits, order_of(other)) == (first.digest, first.splits, order_of(first))
    reseeded = pack(source, "reseeded", seed=1)
    assert reseeded.digest != first.digest
    assert set(order_of(reseeded)) != set(order_of(first))
    Image.new("RGB", (16, 16)).save(source / "class0/000.png")
    assert pack(source, "changed").digest != first.digest


def test_tasks_that_run_twice_do_no_harm(source, monkeypatch):
    (source / "class0/bad.png").write_bytes(b"bad")
    once, run = pack(source, workers=2), Task.run
    monkeypatch.setattr(Task, "run", lambda *arguments: [run(*arguments) for _ in range(2)])
    twice = pack(source, "twice", workers=2)
    assert (twice.digest, twice.skipped, order_of(twice)) == (once.digest, 1, order_of(once))


def test_own_splits_are_kept(tmp_path, caplog):
    write_image_folder(tmp_path / "raw/Train", classes=2, per_class=5)
    write_image_folder(tmp_path / "raw/val", classes=3, per_class=2, seed=1)
    dataset = pack(tmp_path / "raw")
    assert dataset.class_counts == {"train": (5, 5, 0), "validation": (2, 2, 2)}
    assert all(path.startswith("Train") == (split == "train") for split, path, _ in order_of(dataset))
    assert "cannot be learnt: 'class2'" in caplog.text


def test_splits_are_made_when_the_test_folder_has_no_classes(tmp_path):
    write_image_folder(tmp_path / "raw/train", classes=2, per_class=10)
    shutil.copytree(tmp_path / "raw/train/class0", tmp_path / "raw/test")
    dataset = pack(tmp_path / "raw")
    assert (dataset.rows("train"), dataset.rows("test"), dataset.skipped) == (16, 2, 10)


def test_a_picture_saved_twice_stays_in_one_split(source):
    for file in list(source.glob("*/*")):
        Image.open(file).save(file.with_suffix(".BMP"))
    assert len({(split, path[:-4]) for split, path, _ in order_of(pack(source))}) == 120


def test_what_is_skipped_is_counted_and_named(source, caplog):
    (source / "broken").mkdir()
    bad = {"broken/1.png": b"<html>", "class1/empty.png": b"", "class1/notes.txt": b"hello"}
    good = (source / "class0/000.png").read_bytes()
    bad |= {"class0/cut.png": good[:200], "loose.png": good}
    for path, data in bad.items():
        (source / path).write_bytes(data)
    dataset = pack(source, workers=2)
    named = [json.loads(line)["path"] for line in (dataset.location / "skipped.jsonl").read().splitlines()]
    assert (sorted(named), dataset.skipped) == (sorted(bad), 5)
    assert all(path in caplog.text for path in bad)
    assert dataset.classes == ("class0", "class1", "class2")
    assert [name for _, path, name in order_of(dataset) if path.startswith(name)].count("class0") == 40


@pytest.mark.parametrize(
    ("sizes", "mode", "options", "shape"),
    [
        ([(30, 20)] * 19 + [(300, 300)], "RGB", {}, (20, 30, 3)),
        ([(30, 20)] * 4, "L", {}, (20, 30, 1)),
        ([(30, 20)] * 4, "L", {"grey": False, "size": 8}, (8, 8, 3)),
        ([(10, 10), (80, 20), (50, 50)], "RGB", {"grey": True}, (40, 40, 1)),
        ([(400, 300)] * 2, "RGB", {}, (224, 224, 3)),
    ],
)
def test_size_and_channels_follow_the_images(tmp_path, sizes, mode, options, shape):
    assert pack(write_pictures(tmp_path / "raw", sizes, mode=mode), **options).preparation.shape == shape


@pytest.mark.parametrize(("suffix", "side", "error"), [("jpg", 128, 0), ("png", 300, 0), ("jpg", 600, 1)])
def test_photos_stay_compressed_and_close_to_their_source(tmp_path, suffix, side, error):
    source = write_pictures(tmp_path / "raw", [(side, side - 9)] * 4, suffix)
    dataset = pack(source, size=128)
    for _, path, _, pixels in rows_of(dataset):
        expected = load_image((source / path).read_bytes(), dataset.preparation)
        assert np.abs(pixels - expected.astype(int)).mean() <= error
    for row in pq.read_table(dataset.location.path + "/train").to_pylist():
        assert len(row["image"]) < 128 * 128 * 2
        assert (row["image"] == (source / row["path"]).read_bytes()) == (side == 128)


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        ([], "does not exist"),
        ([".DS_Store"], "holds no files"),
        (["1.png"], "no class folders"),
        (["a/1.png"], "only one class, 'a'"),
        (["a/1.png", "b/1.bad"], "only one class, 'a'"),
        (["a/1.bad", "b/1.bad"], "None of the 2 files"),
        (["val/a/1.png", "test/b/1.png"], "no classes under train"),
        (["train/a/1.bad", "test/a/1.png", "test/b/1.png"], "None of the training images"),
    ],
)
def test_a_bad_source_gives_one_sentence_and_leaves_nothing(tmp_path, paths, message):
    for path in (tmp_path / "raw" / each for each in paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (4, 4)).save(path) if path.suffix == ".png" else path.write_bytes(b"?")
    result = CliRunner().invoke(
        main, ["pack", "images", f"{tmp_path}/raw", f"{tmp_path}/out", "-r", "inline"]
    )
    assert result.exit_code == 1
    assert message in result.stderr.splitlines()[-1]
    assert {path.name for path in tmp_path.iterdir()} <= {"raw"}


@pytest.mark.parametrize("bits", [12, 16])
def test_images_that_fill_only_their_low_bits_get_a_warning(source, caplog, bits):
    for file in source.glob("*/*"):
        Image.fromarray(np.asarray(Image.open(file).convert("L"), np.uint16) << bits - 8).save(file)
    pack(source)
    assert ("nearly black" in caplog.text) == (bits == 12)


def test_a_lone_file_is_not_a_source(source):
    with pytest.raises(HowdahError, match="not a folder, a tar or a zip"):
        pack(source / "class0/000.png")


def test_the_command_prints_json_and_never_overwrites(source, tmp_path):
    arguments = [
        "pack",
        "images",
        str(source),
        f"{tmp_path}/new/out",
        "-r",
        "inline",
        "--size",
        "8",
        "--json",
    ]
    printed = json.loads(CliRunner().invoke(main, arguments).stdout)
    assert (printed["records"], printed["skipped"], printed["preparation"]["width"]) == (120, 0, 8)
    assert "exists already" in CliRunner().invoke(main, [*arguments, "--seed", "1"]).stderr
    assert Dataset.open(Location.parse(tmp_path / "new/out")).digest == printed["digest"]


def test_an_interruption_leaves_nothing(source, tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Dataset, "write_manifest", interrupt)
    with pytest.raises(KeyboardInterrupt):
        pack(source)
    assert list(tmp_path.iterdir()) == [source]


def test_damage_and_newer_versions_are_named(source, tmp_path):
    dataset = pack(source)
    shard = dataset.splits["train"][0]
    file, manifest = tmp_path / "packed" / shard.name, tmp_path / "packed" / MANIFEST_FILE
    data = file.read_bytes()
    for damaged in data[:-100], data[:9000] + bytes([data[9000] ^ 1]) + data[9001:]:
        file.write_bytes(damaged)
        with pytest.raises(DamagedFileError, match="part-00000"):
            load_shard(dataset, shard)
    for text, message in ('{"version": 4}', "newer howdah"), ('{"vers', "damaged"):
        manifest.write_text(text)
        with pytest.raises(HowdahError, match=message):
            Dataset.open(dataset.location)


def test_hdfs_and_yarn_give_the_same_rows(source, tmp_path, hdfs_folder):
    for file in source.glob("*/*"):
        target = hdfs_folder / "raw, 100% 石" / str(file.relative_to(source))
        target.parent.make_folder()
        target.write(file.read_bytes(), durable=False)
    packed = [pack(hdfs_folder / "raw, 100% 石", runner="hadoop", workers=2)]
    for format in "gztar", "zip":
        with open(shutil.make_archive(tmp_path / "archive", format, source), "rb") as archive:  # noqa: PTH123
            (hdfs_folder / format).write(archive.read())
        packed.append(pack(hdfs_folder / format, f"from-{format}"))
    expected = pack(source)
    for dataset in packed:
        assert (dataset.digest, order_of(dataset)) == (expected.digest, order_of(expected))
