"""`evaluate` and `predict`, against plain PyTorch and scikit-learn."""

import csv
import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn import metrics as sklearn
from support.images import write_image_folder
from support.models import plain_probabilities, small_model

import howdah
from howdah.cli.main import main
from howdah.drivers import scoring, scoring_images
from howdah.lib.errors import HowdahError
from howdah.lib.integer.quantising import quantise
from howdah.lib.nets.catalogue import NETS, build_architecture
from howdah.lib.scoring import batching, metrics, predictions
from howdah.lib.skipped import Skipped
from howdah.lib.storage import Location

CLASSES = ("class2", "class0", "class1")  # out of order, so that matching by number would show


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "a, b\t%20#象.safetensors"
    small_model(CLASSES, seed=181).save(Location.parse(path))  # right on some images, and wrong on others
    return path


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return write_image_folder(tmp_path_factory.mktemp("images") / "my photos, 象", per_class=190)


@pytest.fixture(scope="module")
def packed(images):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("howdah.drivers.pack_images.SHARD_BYTES", 250_000)
        howdah.pack_images(images, images.with_name("packed"), runner="inline")
    return images.with_name("packed")


@pytest.fixture
def few(tmp_path):
    return write_image_folder(tmp_path / "few", per_class=4)


@pytest.fixture
def eager_tasks(monkeypatch):
    """Give every worker a task, however small the input."""
    monkeypatch.setattr(scoring, "LEAST_SECONDS_PER_TASK", dict.fromkeys(("inline", "local", "hadoop"), 1e-9))


@pytest.fixture(params=["NumPy", "PyTorch"])
def each_engine(request, monkeypatch):
    if request.param == "PyTorch":
        monkeypatch.setattr(scoring_images, "MOST_SECONDS_OF_A_SMALL_JOB", 0)


def pngs(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.png"))


def expected(model, folder, paths):
    return plain_probabilities(model, [Image.open(folder / path) for path in paths])


def check_evaluation(result, model, folder, paths):
    truth = [path.split("/")[-2] for path in paths]
    answers = [CLASSES[best] for best in expected(model, folder, paths).argmax(1)]
    assert result.records == len(paths)
    assert result.accuracy == pytest.approx(sklearn.accuracy_score(truth, answers))
    assert result.macro_f1 == pytest.approx(sklearn.f1_score(truth, answers, average="macro"))
    counted = {(name, other): n for name, row in result.confusion.items() for other, n in row.items()}
    assert counted == Counter(zip(truth, answers, strict=True))


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@given(st.lists(st.tuples(st.sampled_from("abcd"), st.sampled_from("bcde")), min_size=1))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_metrics_match_scikit_learn(pairs):
    truth, answers = zip(*pairs, strict=True)
    names = sorted(set(truth))
    confusion = {name: Counter(answer for true, answer in pairs if true == name) for name in names}
    assert metrics.accuracy(confusion) == pytest.approx(sklearn.accuracy_score(truth, answers))
    assert metrics.macro_f1(confusion) == pytest.approx(sklearn.f1_score(truth, answers, average="macro"))
    recall = sklearn.recall_score(truth, answers, labels=names, average=None)
    assert metrics.recall(confusion) == pytest.approx(dict(zip(names, recall, strict=True)))


@given(st.integers(1, 2000), st.integers(1, 64), st.integers(1, 40))
def test_shares_cover_every_row_once_and_never_cut_a_batch(length, step, tasks):
    shares = batching.divide(length, step, tasks)
    assert [row for share in shares for row in share] == list(range(length))
    assert len(shares) <= tasks
    assert all(share and share.start % step == 0 for share in shares)


@pytest.mark.parametrize("net", NETS)
def test_batches_shrink_as_images_grow(net):
    sizes = [batching.batch_size(build_architecture(net, (side, side, 3), 10)) for side in (8, 32, 1024)]
    assert sizes[0] > sizes[1] > sizes[2] == 1
    assert all(batching.MOST_IMAGES % size == 0 for size in sizes)


def test_all_skipped_files_are_counted_and_the_first_hundred_named():
    skipped = Skipped.joined((1, [[f"{number:03}", "bad"]]) for number in reversed(range(250)))
    assert skipped == (250, [(f"{number:03}", "bad") for number in range(100)])


def test_an_unsplit_source_is_scored_whole(model, images, eager_tasks, each_engine):
    result = howdah.evaluate(model, images, runner="inline", workers=3)
    check_evaluation(result, model, images, pngs(images))
    assert (result.split, result.skipped) == (None, 0)
    assert 0 < result.accuracy < 1
    assert len({answer for row in result.confusion.values() for answer in row}) == 3


@pytest.mark.parametrize("split", [None, "train"])
def test_a_packed_set_is_scored_on_one_split(model, images, packed, split, eager_tasks):
    result = howdah.evaluate(model, packed, split=split, runner="inline", workers=3)
    assert result.split == (split or "test")
    check_evaluation(result, model, images, pq.read_table(packed / result.split)["path"].to_pylist())


def test_a_source_with_splits_is_never_scored_on_training_images_unasked(model, tmp_path, caplog):
    for number, name in enumerate(("train", "val", "test"), 1):
        write_image_folder(tmp_path / name, per_class=number, seed=number)
    check_evaluation(
        howdah.evaluate(model, tmp_path, runner="inline"), model, tmp_path / "test", pngs(tmp_path / "test")
    )
    shutil.rmtree(tmp_path / "test")
    result = howdah.evaluate(model, tmp_path, runner="inline")
    assert (result.split, result.records) == ("validation", 6)
    assert "validation split is scored" in caplog.text
    with pytest.raises(HowdahError, match="has no test split"):
        howdah.evaluate(model, tmp_path, split="test", runner="inline")
    shutil.move(tmp_path / "val" / "class0", tmp_path / "test")
    shutil.rmtree(tmp_path / "val")
    with pytest.raises(HowdahError, match="give --split train"):
        howdah.evaluate(model, tmp_path, runner="inline")
    assert howdah.predict(model, tmp_path, tmp_path / "out.csv", split="test", runner="inline").records == 2


def test_a_class_that_the_model_lacks_counts_as_wrong(model, few, caplog):
    (few / "class1").rename(few / "zebra")
    result = howdah.evaluate(model, few, runner="inline")
    check_evaluation(result, model, few, pngs(few))
    assert (result.unknown_classes, result.recall["zebra"]) == (("zebra",), 0)
    assert "'zebra'" in caplog.text


def test_evaluate_refuses_data_with_nothing_to_compare(model, few):
    with pytest.raises(HowdahError, match="no class folders"):
        howdah.evaluate(model, few / "class0", runner="inline")
    for folder in list(few.iterdir()):
        folder.rename(folder.with_name(folder.name.upper()))
    with pytest.raises(HowdahError, match=r"'CLASS0'.* knows only .*'class0'"):
        howdah.evaluate(model, few, runner="inline")


def test_unreadable_and_unlabelled_files_are_counted_and_named(model, few, caplog):
    good = pngs(few)
    (few / "class0" / "cut.png").write_bytes((few / good[0]).read_bytes()[:99])
    shutil.copy(few / good[0], few / "loose.png")
    result = howdah.evaluate(model, few, runner="inline")
    check_evaluation(result, model, few, good)
    assert (result.skipped, list(result.skipped_files)) == (2, ["class0/cut.png", "loose.png"])
    assert "cut.png" in caplog.text
    for path in good:
        (few / path).write_bytes(b"junk")
    with pytest.raises(HowdahError, match="No labelled image"):
        howdah.evaluate(model, few, runner="inline")


@pytest.mark.parametrize("packing", [{"size": 12}, {"grey": True}, {"fit": "crop"}])
def test_a_set_packed_otherwise_than_the_model_is_refused(model, few, tmp_path, packing):
    howdah.pack_images(few, tmp_path / "packed", runner="inline", **packing)
    with pytest.raises(HowdahError, match="the model takes 16×16 colour"):
        howdah.evaluate(model, tmp_path / "packed", runner="inline")


def test_predictions_match_plain_pytorch(model, images, tmp_path, eager_tasks, each_engine, monkeypatch):
    monkeypatch.setattr(predictions, "ROW_GROUP_ROWS", 100)
    result = howdah.predict(model, images, tmp_path / "out", runner="inline", workers=2)
    rows = pq.read_table(tmp_path / "out").to_pylist()
    assert names_in(tmp_path / "out") == ["part-00000.parquet", "part-00001.parquet"]
    assert [row["path"] for row in rows] == pngs(images)
    for row, probabilities in zip(rows, expected(model, images, pngs(images)), strict=True):
        ranked = [(row[f"class{rank}"], row[f"probability{rank}"]) for rank in ("", "_2", "_3")]
        assert dict(ranked) == pytest.approx(dict(zip(CLASSES, probabilities, strict=True)), abs=1e-5)
        assert ranked[0][1] >= ranked[1][1] >= ranked[2][1]
    assert (result.records, result.counts) == (570, Counter(row["class"] for row in rows))
    assert names_in(tmp_path) == ["out"]


@pytest.mark.parametrize("source", ["images", "packed"])
def test_rows_do_not_depend_on_the_runner_or_the_workers(
    model, source, tmp_path, eager_tasks, each_engine, request
):
    for runner, workers in (("inline", 1), (None, None), ("inline", 7), ("local", 2)):
        out = tmp_path / f"{runner}{workers}.csv"
        howdah.predict(model, request.getfixturevalue(source), out, runner=runner, workers=workers)
        assert out.read_bytes() == (tmp_path / "inline1.csv").read_bytes()
    assert sorted(row["path"] for row in read_csv(out)) == pngs(request.getfixturevalue("images"))


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_gives_the_rows_of_its_folder(model, few, tmp_path, kind):
    archive = shutil.make_archive(tmp_path / "archive", kind, few.parent, few.name)
    howdah.predict(model, few, tmp_path / "folder.csv", runner="inline")
    howdah.predict(model, archive, tmp_path / "archive.csv", runner="inline")
    wrapped = [row | {"path": f"few/{row['path']}"} for row in read_csv(tmp_path / "folder.csv")]
    assert read_csv(tmp_path / "archive.csv") == wrapped


def test_a_small_input_gets_one_task(model, images, tmp_path):
    howdah.predict(model, images, tmp_path / "out", runner="inline", workers=50)
    assert names_in(tmp_path / "out") == ["part-00000.parquet"]


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_one_image_pays_for_no_heavy_import(few, tmp_path, precision):
    model = small_model()
    if precision == "int8":
        model = quantise(model, [np.random.default_rng(0).integers(256, size=(4, 16, 16, 3), dtype=np.uint8)])
    model.save(Location.parse(tmp_path / "model"))
    arguments = "predict", tmp_path / "model", few / "class0" / "000.png", tmp_path / "out.csv"
    run = subprocess.run(
        [sys.executable, "-Ximporttime", "-m", "howdah", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    heavy = {
        "torch",
        "numba",
        "onnx",
        "mrjob",
        "pandas",
        "psutil",
        "tqdm",
        "pyarrow.compute",
        "pyarrow.parquet",
    }
    assert "numpy" in imported
    assert not imported & heavy


def test_work_without_a_job_reports_what_a_job_does(model, few, tmp_path):
    (few / "class0" / "001.png").write_bytes(b"junk")
    for number, data in enumerate((few, few / "class0" / "001.png")):
        outs = tmp_path / f"here{number}.csv", tmp_path / f"job{number}.csv"
        here, job = (
            howdah.predict(model, data, outs[0]),
            howdah.predict(model, data, outs[1], runner="inline"),
        )
        assert (here.records, here.skipped, here.counts) == (job.records, 1, job.counts)
        assert outs[0].read_bytes() == outs[1].read_bytes()


def test_one_image_of_another_size_gets_the_five_likeliest_classes(tmp_path):
    small_model(tuple("abcdefg")).save(Location.parse(tmp_path / "model"))
    Image.new("L", (50, 50), 200).save(tmp_path / "one.bmp")
    howdah.predict(tmp_path / "model", tmp_path / "one.bmp", tmp_path / "new" / "out.CSV", runner="inline")
    [row] = read_csv(tmp_path / "new" / "out.CSV")
    [probabilities] = plain_probabilities(tmp_path / "model", np.full((1, 16, 16, 3), 200))
    ranked = [value for name, value in row.items() if name.startswith("class")]
    assert (row["path"], ranked) == ("one.bmp", ["abcdefg"[each] for each in np.argsort(-probabilities)[:5]])


def test_an_unreadable_input_gets_a_row_with_its_error(model, few, tmp_path):
    (few / "class0" / "001.png").write_bytes(b"junk")
    result = howdah.predict(model, few / "class0", tmp_path / "out", runner="inline")
    rows = pq.read_table(tmp_path / "out").to_pylist()
    assert (result.records, result.skipped) == (3, 1)
    assert [(bool(row["class"]), bool(row["error"])) for row in rows] == [(1, 0), (0, 1), (1, 0), (1, 0)]
    good = [row for row in rows if row["class"]]
    best = expected(model, few / "class0", [row["path"] for row in good]).max(1)
    assert [row["probability"] for row in good] == pytest.approx(best, abs=1e-5)
    alone = howdah.predict(model, few / "class0" / "001.png", tmp_path / "alone.csv", runner="inline")
    assert (alone.records, alone.skipped) == (0, 1)


def test_names_stay_text_in_a_spreadsheet_and_exact_in_parquet(tmp_path):
    risky = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\r=1", "'quoted", "＝1"]
    plain = ['a,"b"\n=c', "a=b", "e\u0301 象 %20#"]
    small_model(("=cmd|x", "-2")).save(Location.parse(tmp_path / "model"))
    (tmp_path / "in").mkdir()
    for name in [*risky, *plain, os.fsdecode(b"latin\xe9")]:
        Image.new("RGB", (16, 16)).save(tmp_path / "in" / name, "PNG")
    for out in ("out", "out.csv"):
        howdah.predict(tmp_path / "model", tmp_path / "in", tmp_path / out, runner="inline")
    assert set(pq.read_table(tmp_path / "out")["path"].to_pylist()) == {*risky, *plain, r"latin\xe9"}
    howdah.predict(tmp_path / "model", tmp_path / "in", tmp_path / "no job.csv")
    assert (tmp_path / "no job.csv").read_bytes() == (tmp_path / "out.csv").read_bytes()
    rows = read_csv(tmp_path / "out.csv")
    assert {row["path"] for row in rows} == {*(f"'{name}" for name in risky), *plain, r"latin\xe9"}
    assert {rows[0]["class"], rows[0]["class_2"]} == {"'=cmd|x", "'-2"}


@pytest.mark.parametrize("name", ["out", "out.csv"])
def test_output_is_never_overwritten_even_if_it_appears_during_the_job(model, few, name, monkeypatch):
    out, run_job = few.with_name(name), scoring.run_job

    def racing(*arguments):
        out.write_text("mine")
        return run_job(*arguments)

    monkeypatch.setattr(scoring, "run_job", racing)
    with pytest.raises(FileExistsError):
        howdah.predict(model, few, out, runner="inline")
    with pytest.raises(HowdahError, match="exists already"):
        howdah.predict(model, few, out, runner="inline")
    assert (out.read_text(), names_in(few.parent)) == ("mine", ["few", name])


def test_a_second_attempt_at_every_task_adds_no_rows(model, few, tmp_path, monkeypatch):
    run_job = scoring.run_job

    def twice(request, *arguments):
        request = replace(request, inputs=[list(share) for share in request.inputs])
        run_job(request, *arguments)
        return run_job(request, *arguments)

    monkeypatch.setattr(scoring, "run_job", twice)
    howdah.predict(model, few, tmp_path / "out", runner="inline")
    assert pq.read_table(tmp_path / "out")["path"].to_pylist() == pngs(few)


def test_a_model_that_overflows_fails_and_leaves_nothing(few, tmp_path, each_engine):
    replace(small_model(), weights=small_model().weights * np.float32(1e30)).save(
        Location.parse(tmp_path / "model")
    )
    with pytest.raises(HowdahError, match="not finite"):
        howdah.predict(tmp_path / "model", few, tmp_path / "out", runner="inline")
    with pytest.raises(HowdahError, match="not finite"):
        howdah.predict(tmp_path / "model", few, tmp_path / "out.csv")
    assert names_in(tmp_path) == ["few", "model"]


def test_the_commands_print_a_table_json_or_one_sentence(model, few, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(main, [*map(str, arguments), "-r", "inline"])

    printed = json.loads(run("evaluate", model, few, "--json").stdout)
    assert printed["confusion"] == howdah.evaluate(model, few, runner="inline").confusion
    assert f"Accuracy {printed['accuracy']:.2%}" in run("evaluate", model, few).stdout
    assert json.loads(run("predict", model, few, tmp_path / "a.csv", "--json").stdout)["records"] == 12
    assert f"Wrote {tmp_path / 'b'}" in run("predict", model, few, tmp_path / "b").stdout
    failed = run("evaluate", model, tmp_path / "absent")
    assert (failed.exit_code, failed.stderr.count("\n")) == (1, 1)


def test_hadoop_gives_the_answers_of_this_machine(model, images, hdfs_folder, tmp_path, eager_tasks):
    archive = shutil.make_archive(tmp_path / "images", "tar", images)
    (data := hdfs_folder / "my photos, 象.tar").write(Location.parse(archive).read())
    check_evaluation(howdah.evaluate(model, data, runner="hadoop", workers=2), model, images, pngs(images))
    howdah.predict(model, archive, tmp_path / "here", runner="inline", workers=1)
    howdah.predict(model, data, hdfs_folder / "out", runner="hadoop", workers=2)
    rows = []
    for number in range(2):
        with (hdfs_folder / "out" / f"part-0000{number}.parquet").open() as file:
            rows += pq.read_table(file).to_pylist()
    assert rows == pq.read_table(tmp_path / "here").to_pylist()
    assert sorted(entry.name for entry in hdfs_folder.list()) == [data.name, "out"]


def test_predictions_come_from_the_cluster_to_this_machine(model, few, hdfs_folder, tmp_path):
    (hdfs_folder / "one.png").write((few / "class0" / "000.png").read_bytes())
    howdah.predict(model, hdfs_folder, tmp_path / "out", runner="hadoop")
    [row] = pq.read_table(tmp_path / "out").to_pylist()
    assert row["probability"] == pytest.approx(expected(model, few, ["class0/000.png"]).max(), abs=1e-5)
