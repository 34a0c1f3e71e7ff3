import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support.tables import packed, rows_of, shared_table, write_csv

import howdah
from howdah import HowdahError
from howdah.cli import pack
from howdah.drivers import pack_table_plan
from howdah.drivers.submission import runner_for_work
from howdah.lib.datasets.manifest import SPLITS, Dataset, dataset_kind
from howdah.lib.errors import DamagedFileError
from howdah.lib.execution import Execution
from howdah.lib.storage import Location
from howdah.lib.tables import packing
from howdah.lib.tables.dataset import load_rows
from howdah.lib.tables.splitting import permuted


def shops(rows):
    """Sorted by class, as real tables often are."""
    random = np.random.default_rng(0)
    return {
        "area": random.normal(80, 20, rows).round(1),
        "staff": [
            None if row % 7 == 3 else int(each) for row, each in enumerate(random.integers(1, 40, rows))
        ],
        "town": random.choice(["Oslo", "Bern", "Lyon"], rows),
        "owner": [f"owner {each}" for each in random.integers(0, 20, rows)],
        "opened": np.datetime64("2020-01-01") + random.integers(0, rows // 3, rows),
        "takings": random.gamma(2, 500, rows).round(2),
        "grade": np.repeat(["high", "low", "mid"], [rows // 10, rows // 2, rows - rows // 10 - rows // 2]),
    }


@pytest.fixture
def source(tmp_path):
    return write_csv(tmp_path / "shops, 100% 店.csv", shops(600))


def test_rows_are_what_scikit_learn_makes_from_the_training_rows(source):
    _, dataset = packed(source, target="takings", drop=["owner", "opened"])
    frame = pd.read_csv(source)
    training = frame.iloc[rows_of(dataset, "train")[0]]
    oracle = make_column_transformer(
        (make_pipeline(StandardScaler(), SimpleImputer()), ["area", "staff"]),
        (MissingIndicator(), ["staff"]),
        (OneHotEncoder(), ["town", "grade"]),
        sparse_threshold=0,
    ).fit(training)
    scaler = StandardScaler().fit(training[["takings"]])
    for split in SPLITS:
        places, inputs, targets = rows_of(dataset, split)
        unseen = [6, 10]
        assert not inputs[:, unseen].any()
        np.testing.assert_allclose(
            np.delete(inputs, unseen, 1), oracle.transform(frame.iloc[places]), atol=1e-6
        )
        np.testing.assert_allclose(
            targets, scaler.transform(frame.iloc[places][["takings"]])[:, 0], atol=1e-6
        )


def test_held_out_rows_have_no_say_in_the_preparation(source, tmp_path):
    _, dataset = packed(source, target="grade")
    columns = {name: list(cells) for name, cells in shops(600).items()}
    for place in [*rows_of(dataset, "test")[0], *rows_of(dataset, "validation")[0]]:
        columns["area"][place], columns["town"][place] = None if place % 2 else 900, "Graz"
    _, changed = packed(write_csv(tmp_path / "changed.csv", columns), target="grade")
    assert changed.preparation == dataset.preparation
    assert changed.digest != dataset.digest


def test_a_random_split_is_shuffled_and_keeps_each_class_in_proportion(source):
    _, dataset = packed(source, target="grade")
    assert dataset.class_counts == {"train": (48, 240, 192), "validation": (6, 30, 24), "test": (6, 30, 24)}
    splits = [rows_of(dataset, split) for split in SPLITS]
    assert sorted(np.concatenate([places for places, _, _ in splits])) == list(range(600))
    for places, _, targets in splits:
        assert [dataset.classes[int(each)] for each in targets] == list(shops(600)["grade"][places])
    assert abs(np.corrcoef(splits[0][0], np.arange(480))[0, 1]) < 0.15
    other = rows_of(packed(source, target="grade", seed=1)[1], "test")[0]
    assert len(set(other) & set(splits[2][0])) < 20


@settings(max_examples=40)
@given(st.integers(1, 3000), st.integers(0, 2**64 - 1))
def test_each_rank_has_one_place(size, salt):
    places = permuted(np.arange(size), np.full(size, size), np.full(size, salt, np.uint64))
    assert sorted(places) == list(range(size))


def test_groups_stay_whole(source):
    result, dataset = packed(source, target="grade", split_by_group="Owner")
    owners = [set(np.array(shops(600)["owner"])[rows_of(dataset, split)[0]]) for split in SPLITS]
    assert sum(map(len, owners)) == len(set.union(*owners)) == 20
    assert 450 < result.splits["train"] < 510
    assert result.left_out == {"owner": "the groups"}


def test_copies_of_a_row_stay_in_one_split(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(pack_table_plan, "LEAST_PIECE_BYTES", 1000)
    columns = {name: list(cells) * 4 for name, cells in shops(150).items()}
    source = write_csv(tmp_path / "a.csv", {"id": range(600), **columns})
    (result, dataset), (other, _) = (packed(source, target="grade", workers=each) for each in (1, 3))
    assert sum(len(set(rows_of(dataset, split)[0] % 150)) for split in SPLITS) == 150
    assert (list(result.splits.values()), result.digest) == ([480, 60, 60], other.digest)
    assert "About 75% of the rows repeat" in caplog.text


@pytest.mark.parametrize(("values", "is_warned"), [(2, False), (1000, True)])
def test_a_few_rows_over_and_over_are_split_at_random(tmp_path, caplog, values, is_warned):
    random = np.random.default_rng(0)
    cells = random.integers(values, size=(3, 10 if is_warned else 200))
    table = {f"x{number}": np.resize(each, 200) for number, each in enumerate(cells)}
    _, dataset = packed(write_csv(tmp_path / "a.csv", table | {"y": ["a", "b"] * 100}), target="y")
    assert dataset.class_counts["test"] == (10, 10)
    assert ("repeat too often" in caplog.text) == is_warned


def test_a_sparse_flag_is_named_with_the_way_to_keep_it(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(packing, "SAMPLE_ROWS", 50)
    source = write_csv(
        tmp_path / "a.csv", {"x": shops(600)["area"], "flag": [0] * 599 + [1], "y": [1, 2] * 300}
    )
    assert "constant in a sample" in packed(source, target="y")[0].left_out["flag"]
    assert "--as-number or --as-category keeps one" in caplog.text


def test_the_command_says_each_columns_kind(source, tmp_path):
    arguments = ["table", str(source), str(tmp_path / "new"), "--target", "grade"]
    shown = CliRunner().invoke(pack.command, arguments).output
    assert "  number: 'area', 'staff', 'takings'\n  category: 'town', 'owner'\n  time: 'opened'" in shown


def test_the_latest_rows_are_held_out(source):
    result, dataset = packed(source, target="grade", split_by_time="opened")
    train, validation, test = (shops(600)["opened"][rows_of(dataset, split)[0]] for split in SPLITS)
    assert train.max() < validation.min() <= validation.max() < test.min()
    assert list(result.splits.values()) == pytest.approx([480, 60, 60], abs=6)
    _, dataset = packed(source, target="takings", split_by_order=True)
    assert sorted(rows_of(dataset, "test")[0]) == list(range(540, 600))


@pytest.mark.parametrize(
    "split", [{}, {"split_by_order": True}, {"split_by_group": "owner"}, {"split_by_time": "opened"}]
)
def test_the_digest_does_not_depend_on_the_workers(source, monkeypatch, split):
    monkeypatch.setattr(pack_table_plan, "LEAST_PIECE_BYTES", 1000)
    monkeypatch.setattr(packing, "SHARD_ROWS", 100)
    monkeypatch.setattr(packing, "SAMPLE_ROWS", 200)
    one, three = (packed(source, target="grade", workers=workers, **split)[1] for workers in (1, 3))
    assert len(one.splits["train"]) == 5
    assert one.digest == three.digest
    for ours, theirs in zip(rows_of(one, "train"), rows_of(three, "train"), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_more_shards_than_buckets(tmp_path, monkeypatch):
    monkeypatch.setattr(packing, "SHARD_ROWS", 16)
    source = write_csv(tmp_path / "long.csv", {"x": np.arange(1400) * 2, "y": np.arange(1400) * 0.5})
    _, dataset = packed(source, target="y")
    assert len(dataset.splits["train"]) == 70
    assert sorted(np.concatenate([rows_of(dataset, split)[0] for split in SPLITS])) == list(range(1400))


def test_shards_keep_the_sources_own_cells(source):
    _, dataset = packed(source, target="grade", drop="owner")
    stored = pq.read_table(str(dataset.location / "test")).to_pandas().set_index("howdah_row")
    written = pd.read_csv(source, dtype=str, keep_default_na=False)
    assert stored[written.columns].to_numpy().tolist() == written.iloc[stored.index].to_numpy().tolist()


def test_what_is_skipped_is_counted_and_shown(tmp_path, caplog):
    lines = [f"{row * 3},{ {4: 'NA', 9: '', 15: 'oops'}.get(row, row / 4) }" for row in range(40)]
    (source := tmp_path / "a.csv").write_text("\n".join(["x,y", *lines, "Total,195"]))
    result, dataset = packed(source, target="y")
    assert (result.records, result.skipped, dataset.skipped, result.task) == (37, 4, 4, "regression")
    assert "Skipped 3 rows without a target: 'NA', '', 'oops'." in caplog.text
    assert "Skipped 1 line that did not fit the table: 'Total, 195'" in caplog.text


@pytest.mark.parametrize(
    ("values", "options", "classes", "skipped"),
    [
        (["10", "2", "2.0", "?"], {}, ("2", "10"), 10),
        (["10", "2", "3", "3"], {"task": "regression"}, (), 0),
        (["0.5", "1.5", "2.5", "2.5"], {}, (), 0),
        (["0.5", "1.5", "2.5", "2.5"], {"task": "classification"}, ("0.5", "1.5", "2.5"), 0),
        (["Cat", "Cat", " cat.", "dog"], {}, ("Cat", "dog"), 0),
        (["sit", "null", "None", "NA"], {}, ("None", "null", "sit"), 10),
        (["sit", "null", "run", "run"], {"missing": "null"}, ("run", "sit"), 10),
        (["sit", "NA", "run", ""], {"not_missing": "NA"}, ("NA", "run", "sit"), 10),
        (["EU", "NA", "AS", ""], {}, ("AS", "EU", "NA"), 10),
        (["true", "false", "null", "true"], {}, ("false", "true"), 10),
        (["1", "2", "-999", "3"], {"missing": -999}, ("1", "2", "3"), 10),
        (["1", "2", "-999.0", "3"], {"missing": -999}, ("1", "2", "3"), 10),
        (["0", "1", "2"] * 4 + ["3+"], {}, ("0", "1", "2", "3+"), 0),
        (["0", "1", "2"] * 4 + ["more"], {}, ("0", "1", "2", "more"), 0),
        (["0", "1"] * 60 + ["oops"], {}, ("0", "1"), 10),
        (["0", "1"] * 60 + ["oops"], {"task": "classification"}, ("0", "1", "oops"), 0),
        (["0.5", "1.5", "2.5"] * 4 + ["<0.1"], {}, (), 0),
        (["<=50", ">50"], {}, ("<=50", ">50"), 0),
        (["+1", "1", "-1", "01"], {}, ("-1", "1"), 0),
        (["0.5", "0.50", "1.5"], {}, ("0.5", "1.5"), 0),
        (["1.000", "1", "2"], {"decimal": "comma"}, ("1", "2", "1.000"), 0),
        (["3.1", "3.10"], {"as_category": "y"}, ("3.1", "3.10"), 0),
        (["AA", "Aa", "aa", "NA"], {"missing": "NA"}, ("AA", "Aa", "aa"), 10),
        (["A", "a", "b"], {"keep_case": "y"}, ("A", "a", "b"), 0),
    ],
)
def test_targets(tmp_path, values, options, classes, skipped):
    rows = 10 * len(values)
    result, _ = packed(
        write_csv(tmp_path / "a.csv", {"x": range(rows), "y": values * 10}), target="y", **options
    )
    assert (result.classes, result.skipped, result.records) == (classes, skipped, rows - skipped)


@pytest.mark.parametrize(("mean", "rows"), [(0.7, 600), (2, 1000), (6, 600)])
def test_counts_mean_regression(tmp_path, mean, rows):
    columns = {"x": range(rows), "y": np.random.default_rng(0).poisson(mean, rows)}
    assert packed(write_csv(tmp_path / "a.csv", columns), target="y")[0].task == "regression"


@pytest.mark.parametrize("typed", ["Sale Price", "sale_price", " SALEPRICE", "2", 2, "last", "-1"])
def test_names_match_as_people_type_them(tmp_path, typed):
    source = write_csv(tmp_path / "a.csv", {"x": [3, 1, 4, 1, 5], "Sale Price": [2.5, 7, 1, 8, 2]})
    assert packed(source, target=typed)[0].target == "Sale Price"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "with --target; its columns are 'area', 'staff'"),
        ({"target": "grad"}, "no column 'grad' for --target; its columns are 'area'"),
        ({"target": "grade", "drop": "area,size"}, "no column 'size' for --drop"),
        ({"target": "grade", "drop": "grade"}, "is the target"),
        ({"target": "grade", "drop": [1, 2, 3, 4, 5, 6]}, "No column can be an input"),
        ({"target": "grade", "task": "regression"}, "holds no numbers"),
        ({"target": "opened"}, "holds dates"),
        ({"target": "grade", "missing": ["low", "mid"]}, "only the value 'high'"),
        ({"target": "grade", "split_by_time": "town"}, "neither dates nor numbers"),
        ({"target": "grade", "split_by_time": "opened", "split_by_order": True}, "exclude each other"),
        ({"target": "grade", "size": 3}, "no option 'size'"),
    ],
)
def test_refusals_leave_nothing_behind(source, tmp_path, options, message):
    with pytest.raises(HowdahError, match=message):
        howdah.pack_table(source, tmp_path / "new", **options)
    assert list(tmp_path.iterdir()) == [source]


def test_a_packed_table_is_guarded(source):
    _, dataset = packed(source, target="grade")
    assert (dataset_kind(dataset.location), dataset_kind(dataset.location.parent)) == ("table", None)
    with pytest.raises(HowdahError, match="exists already"):
        howdah.pack_table(source, dataset.location, target="grade")
    with pytest.raises(HowdahError, match="give a data set of images"):
        Dataset.open(dataset.location)
    [shard] = dataset.splits["train"]
    file = dataset.location / shard.name
    start = pq.read_metadata(str(file)).row_group(0).column(8).data_page_offset
    content = bytearray(file.read())
    content[start + 2000] ^= 1
    file.delete()
    file.write(content)
    with pytest.raises(DamagedFileError):
        load_rows(dataset, shard)


def test_only_small_work_with_no_runner_named_stays_in_the_driver(tmp_path):
    here = Location.parse(tmp_path)
    cases = [(None, 0.1), (None, 60), ("local", 0.1)]
    chosen = [runner_for_work(Execution(runner=runner), seconds, here).runner for runner, seconds in cases]
    assert chosen == ["inline", "local", "local"]


@pytest.mark.parametrize(
    ("name", "target", "records", "classes", "columns"),
    [
        ("tables/lung-cancer.data", 1, 32, 3, {"number": 56}),
        ("tables/winequality-red.csv", "quality", 1599, 6, {"number": 11}),
        ("tables/adult.data", "last", 32561, 2, {"number": 6, "category": 8}),
        ("tables/beijing-pm25.csv", "pm2.5", 41757, 0, {"number": 10, "category": 1}),
        ("sensors/hhar-sample.csv", "gt", 7008, 7, {"number": 5}),
    ],
)
def test_real_tables(tmp_path, name, target, records, classes, columns):
    result = howdah.pack_table(shared_table(name), tmp_path / "packed", target=target)
    assert (result.records, len(result.classes), Counter(result.inputs.values())) == (
        records,
        classes,
        columns,
    )
    assert not result.unreadable
    assert min(result.splits.values()) == pytest.approx(
        records / 10, abs=5 if "wine" in name else 1
    )  # it has copies


def test_the_command_needs_neither_pandas_nor_pytorch(source, tmp_path):
    def command(name, *options):
        arguments = ["pack", "table", source, tmp_path / name, "--target", "grade", "--json", *options]
        command = [
            sys.executable,
            "-X",
            "importtime",
            "-m",
            "howdah",
            *arguments,
            "--drop",
            "1",
            "--drop",
            "owner",
        ]
        ended = subprocess.run(command, capture_output=True, text=True, check=True)
        assert not {"pandas", "torch"} & {line.rpartition(" ")[2] for line in ended.stderr.splitlines()}
        assert "Predicting 'grade' by classification" in ended.stderr
        return json.loads(ended.stdout)

    here, shared = command("here"), command("shared", "-r", "local", "--workers", "2")
    assert here["inputs"] == {"staff": "number", "town": "category", "opened": "time", "takings": "number"}
    assert here["digest"] == shared["digest"]


def test_hdfs_and_yarn_give_the_same_rows(tmp_path, hdfs_folder):
    folder = tmp_path / "table, 100% 店"
    for region in ("north", "south"):
        (part := folder / f"region={region}").mkdir(parents=True)
        (remote := hdfs_folder / folder.name / part.name).make_folder()
        (remote / "part-0.csv").write(write_csv(part / "part-0.csv", shops(300)).read_bytes(), durable=False)
    _, there = packed(hdfs_folder / folder.name, target="grade", runner="hadoop", workers=2)
    _, here = packed(folder, target="grade")
    assert there.digest == here.digest
    np.testing.assert_array_equal(rows_of(there, "train")[1], rows_of(here, "train")[1])
