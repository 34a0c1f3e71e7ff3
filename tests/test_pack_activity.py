"""`howdah pack activity`, with its shards read back by pandas."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from support.activity import ACTIVITIES, log_rows, motion, write_csv, write_wisdm

import howdah
from howdah.cli.main import main
from howdah.drivers import by_person
from howdah.lib.activity import gathering, packing
from howdah.lib.activity.dataset import ActivityDataset, load_inputs
from howdah.lib.activity.spectrogram import spectrograms
from howdah.lib.errors import HowdahError
from howdah.lib.storage import Location


@pytest.fixture
def pack(tmp_path):
    """`pack(rows or a path, **options)` gives the result, and every window with its split and activity."""

    def run(source, **options):
        number = len(list(tmp_path.iterdir()))
        if isinstance(source, list):
            source = write_wisdm(tmp_path / f"log{number}.txt", source)
        result = howdah.pack_activity(source, folder := tmp_path / f"packed{number}", **options)
        windows = pd.concat([pd.read_parquet(folder / each).assign(split=each) for each in result.splits])
        names = [(*result.classes, None)[label] for label in windows.label]
        return result, windows.assign(activity=names).reset_index(drop=True)

    return run


def people_in(windows):
    return {split: set(own.person) for split, own in windows.groupby("split")}


def test_windows_keep_their_person_time_and_label(pack, monkeypatch):
    monkeypatch.setattr(packing, "SHARD_BYTES", 110_000)
    result, windows = pack(log_rows(10, seconds=32))
    assert (result.classes, result.splits) == (ACTIVITIES, {"train": 72, "validation": 9, "test": 9})
    assert result.dropped == {"left over after a stretch's last window": 30 * 40}
    assert people_in(windows) == {split: set(names) for split, names in result.people.items()}
    assert sum(map(len, result.people.values())) == 10
    for each in windows.itertuples():
        assert each.activity == ACTIVITIES[int(each.start - 1000) // 32]
        expected = motion(each.activity, each.start + np.arange(200) / 20, int(each.person))
        np.testing.assert_allclose(np.frombuffer(each.samples, "<f4").reshape(200, 3), expected, atol=1e-4)

    dataset = ActivityDataset.open(Location.parse(result.dataset))
    assert [shard.rows for shard in dataset.splits["train"]] == [18] * 4
    assert dataset.class_counts["train"] == (24, 24, 24)
    assert windows.person[:18].nunique() > 4 and windows.activity[:18].nunique() == 3
    samples, labels = load_inputs(dataset, dataset.splits["train"][0], "samples")
    assert labels.tolist() == windows.label[:18].tolist()
    stored, _ = load_inputs(dataset, dataset.splits["train"][0], "spectrogram")
    np.testing.assert_array_equal(stored, spectrograms(samples))


def test_the_digest_depends_on_the_seed_but_not_on_how_the_work_is_divided(pack, tmp_path, monkeypatch):
    rows = log_rows(4, seconds=20)
    whole, _ = pack(rows, threads=1)
    (folder := tmp_path / "logs").mkdir()
    by_time = sorted(rows, key=lambda row: row[2])
    for number in range(3):
        write_wisdm(folder / f"part-0000{number}", by_time[number * 1700 : (number + 1) * 1700])
    monkeypatch.setattr(by_person, "BUNDLE_BYTES", 1)
    assert pack(folder, runner="local", workers=3)[0].digest == whole.digest
    assert pack(folder, threads=3)[0].digest == whole.digest
    assert pack(rows, seed=1)[0].digest != whole.digest


@pytest.mark.parametrize("overlap", [0, 0.5])
def test_a_long_log_loses_no_window_between_batches(pack, monkeypatch, overlap):
    rows = log_rows(1, seconds=104)
    options = {"test_share": 0, "validation_share": 0, "overlap": overlap}
    whole, _ = pack(rows, **options)
    monkeypatch.setattr(gathering, "ROWS_AT_ONCE", 1111)
    batched, _ = pack(rows, **options)
    assert (batched.digest, batched.dropped) == (whole.digest, whole.dropped)


def test_only_people_in_training_give_unlabelled_windows(pack, caplog):
    rows = log_rows(4, seconds=10) + log_rows([9], seconds=10, label="NoLabel")
    rows += [(who, "NoLabel", time + 500, *xyz) for who, _, time, *xyz in log_rows(4, ["Walking"], 10)]
    result, windows = pack(rows, test_people=[2])
    people = people_in(windows)
    assert people["test"] == {"2"} and len(people["train"]) == 2
    assert people["unlabelled"] == people["train"] | {"9"}
    assert set(windows[windows.split == "unlabelled"].label) == {-1}
    assert result.withheld == 2 and "2 unlabelled windows" in caplog.text


def test_a_log_without_labels_is_all_unlabelled(pack):
    result, _ = pack(log_rows(3, seconds=10, label="NoLabel"))
    assert (result.classes, result.splits) == ((), {"unlabelled": 9})


def test_whoever_alone_shows_an_activity_stays_in_training(pack):
    rows = log_rows(2, ["Walking"], 10) + log_rows([3], ["Stairs"], 10) + log_rows([4, 5], ["Sitting"], 10)
    for seed in range(4):
        result, windows = pack(rows, seed=seed)
        assert sorted(windows[windows.split == "train"].activity) == ["Sitting", "Stairs", "Walking"]
        assert result.splits == {"train": 3, "validation": 1, "test": 1}


@pytest.mark.parametrize(("people", "shared"), [(1, "test and validation"), (2, "validation")])
def test_too_few_people_share_their_windows_and_say_so(pack, caplog, people, shared):
    _, windows = pack(log_rows(people, seconds=40), overlap=0.5)
    assert f"the windows for {shared} come from training's people" in caplog.text
    counts = windows.groupby(["split", "activity"]).size()
    assert counts["validation"].tolist() == [1] * 3 and counts["train"].tolist() == [people + 1] * 3
    assert (people_in(windows)["test"] == people_in(windows)["train"]) == (people == 1)


def test_a_split_by_window_takes_its_share_of_each_class(pack):
    _, windows = pack(log_rows(5, seconds=40), split_by="window", test_share=0.25)
    table = pd.crosstab(windows.split, windows.activity)
    assert table.loc[["train", "validation", "test"]].to_numpy().tolist() == [[13] * 3, [2] * 3, [5] * 3]
    assert not windows.duplicated(["person", "start"]).any()


def test_only_training_windows_overlap(pack):
    result, _ = pack(log_rows(3, seconds=20), overlap=0.75)
    assert result.splits == {"train": 15, "validation": 6, "test": 6}


def test_letter_case_makes_no_class_and_activities_can_be_chosen(pack):
    rows = log_rows(3, seconds=10)
    rows = [
        (who, what.upper() if n % 7 or who == 2 else what, *rest) for n, (who, what, *rest) in enumerate(rows)
    ]
    result, _ = pack(rows, activities="walking,JOGGING")
    assert (result.classes, result.records) == (("Jogging", "Walking"), 6)
    assert result.dropped == {"of other activities": 600}


def test_letter_case_and_padding_make_no_person(pack, tmp_path, monkeypatch, caplog):
    rows = [(("Ann", "bo", "Cy")[who - 1], *rest) for who, *rest in log_rows(3, seconds=10)]
    clean, _ = pack(rows, test_people="Ann")
    assert "one person" not in caplog.text
    ways = ["ANN", " ann ", "Ann"]
    rows = [(ways[n % (2 + n // 300)] if who == "Ann" else who, *rest) for n, (who, *rest) in enumerate(rows)]
    (folder := tmp_path / "logs").mkdir()
    write_wisdm(folder / "part-0", rows[:300])
    write_wisdm(folder / "part-1", rows[300:])
    monkeypatch.setattr(by_person, "BUNDLE_BYTES", 1)
    result, _ = pack(folder, test_people="aNN", workers=2)
    assert (result.digest, result.people["test"]) == (clean.digest, ["Ann"])
    assert "are one person: 'ANN = Ann = ann'" in caplog.text
    counted = {"time_column": "none", "log_rate": 20, "test_people": "ann"}
    assert pack(folder, **counted)[0].people == clean.people
    tidy = [(who.strip().capitalize() if who in ways else who, *rest) for who, *rest in rows]
    assert pack(rows, **counted)[0].digest == pack(tidy, **counted)[0].digest


def test_one_unusable_person_is_reported_and_the_rest_are_packed(pack, caplog):
    result, _ = pack(log_rows(3, seconds=10) + log_rows([4], seconds=30, rate=2))
    assert (result.records, result.dropped) == (9, {"sampled too slowly": 180})
    assert "For person 4 in log0: The samples come at 2 Hz" in caplog.text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"activities": "Swimming"}, "'Swimming'.*choose among 'Jogging'"),
        ({"test_people": "7"}, "'7', with no window"),
        ({"test_people": "1,2"}, "no labelled person to train on"),
        ({"window_seconds": 60}, "each needs 60 s.*1,200 in stretches shorter"),
        ({"window_seconds": 1}, "from 32 to"),
        ({"window_rate": 100}, "need at least 40 Hz"),
        ({"split_by": "window", "overlap": 0.5}, "--overlap needs a split by person"),
        ({"overlap": 0.3}, "such as 0.5"),
        ({"test_share": 0.5, "validation_share": 0.5}, "nothing to train on"),
    ],
)
def test_what_cannot_be_done_is_refused_and_leaves_nothing(pack, tmp_path, options, words):
    with pytest.raises(HowdahError, match=words):
        pack(log_rows(2, seconds=10), **options)
    assert [each.name for each in tmp_path.iterdir()] == ["log0.txt"]


def test_the_command_packs_a_csv_in_g_and_milliseconds(tmp_path):
    log = write_csv(tmp_path / "log.csv", log_rows(3, seconds=10, rate=50), ticks=1000, gravity=1)
    words = ["pack", "activity", str(log), str(tmp_path / "packed"), "--window-seconds", "5", "--json"]
    result = json.loads(CliRunner().invoke(main, [*words, "--test-people", "3"]).stdout)
    assert (result["records"], result["people"]["test"]) == (18, ["3"])
    first = pd.read_parquet(tmp_path / "packed" / "test").set_index("start").samples[1005.0]
    expected = motion("Jogging", 1005 + np.arange(100) / 20, 3)
    np.testing.assert_allclose(np.frombuffer(first, "<f4").reshape(100, 3)[:90], expected[:90], atol=0.05)


def test_mrjob_starts_without_setuptools_and_finds_it_when_needed():
    program = (
        "import gc, sys\n"
        "from howdah.lib.quick_start import quick_imports\n"
        "with quick_imports(): import howdah.drivers.pack_activity\n"
        "assert gc.isenabled() and not {'setuptools', 'distutils', 'urllib.request'} & set(sys.modules)\n"
        "from mrjob import compat, parse, util\n"
        "assert compat.version_gte('3.10', '3.9') and util.which('sh')\n"
        "assert compat.map_version('3.4', {'2': 'old', '3': 'new'}) == 'new'\n"
        "assert parse.to_uri('/a b') == 'file:///a%20b'"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
