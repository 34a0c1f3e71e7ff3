"""`predict` and `evaluate` with a model of activities."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from sklearn.metrics import accuracy_score, f1_score
from support.activity import ACTIVITIES, log_rows, motion, write_csv, write_wisdm
from support.activity_models import small_activity_model
from support.models import small_model

import howdah
from howdah.cli.main import main
from howdah.lib.activity.preparation import WindowPreparation
from howdah.lib.activity.timeline import ANSWER, timeline_rows
from howdah.lib.errors import HowdahError
from howdah.lib.storage import Location

MODEL = small_activity_model(ACTIVITIES)
ROWS = log_rows([10, 2, 3], seconds=20)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scoring")
    MODEL.save(Location.parse(folder / "model"))
    howdah.pack_activity(write_wisdm(folder / "log.txt", ROWS), folder / "packed", test_people="3")
    return folder


@pytest.fixture(scope="module")
def expected(files):
    """The timeline and the truth, from the log as pandas reads it."""
    log = pd.read_csv(files / "log.txt", names=["person", "truth", "time", *"xyz"], comment=";")
    log = log.assign(start=log.time / 1e9).sort_values(["person", "start"])
    chances = MODEL.probabilities(np.ascontiguousarray(log[list("xyz")], np.float32).reshape(-1, 200, 3))
    answers = {"activity": np.array(ACTIVITIES)[chances.argmax(1)], "confidence": chances.max(1)}
    return log[::200].assign(**answers).reset_index(drop=True)


@pytest.mark.parametrize(
    ("data", "name", "options"),
    [
        ("log.txt", "timeline.csv", {}),
        ("log.txt", "timeline", {"runner": "local", "workers": 2}),
        ("packed", "timeline.csv", {"workers": 2}),
    ],
)
def test_a_timeline_has_each_window_in_order(files, expected, tmp_path, data, name, options):
    result = howdah.predict(files / "model", files / data, tmp_path / name, **options)
    timeline = (pd.read_csv if name.endswith(".csv") else pd.read_parquet)(tmp_path / name)
    assert list(timeline) == ["person", "start", "end", "activity", "confidence"]
    assert timeline.person.astype(int).tolist() == expected.person.tolist()
    assert timeline.start.tolist() == expected.start.tolist() == (timeline.end - 10).tolist()
    assert timeline.activity.tolist() == expected.activity.tolist()
    np.testing.assert_allclose(timeline.confidence, expected.confidence, rtol=1e-5)
    assert (result.records, result.counts) == (18, expected.activity.value_counts().to_dict())


def test_labels_do_not_move_the_windows_and_what_is_left_is_counted(files, tmp_path):
    log = write_wisdm(tmp_path / "log.txt", log_rows(1, seconds=15))
    shown = CliRunner().invoke(main, ["predict", str(files / "model"), str(log), str(tmp_path / "out.csv")])
    assert pd.read_csv(tmp_path / "out.csv").start.tolist() == [1000, 1010, 1020, 1030]
    assert "100 samples in no window" in shown.stdout


def test_a_csv_keeps_names_as_text_devices_apart_and_times_precise(files, tmp_path):
    times = np.arange(200) / 20
    log = pd.DataFrame(motion("Walking", times), columns=list("xyz")).assign(time=1700000000.123456 + times)
    owners = [("007", "watch"), ("007", "phone"), ("=1+1", "phone")]
    pd.concat(log.assign(user=who, device=what) for who, what in owners).to_csv(
        tmp_path / "log.csv", index=False
    )
    howdah.predict(files / "model", tmp_path / "log.csv", tmp_path / "out.csv")
    timeline = pd.read_csv(tmp_path / "out.csv", dtype=str)
    assert timeline.person.tolist() == ["007", "007", "'=1+1"]
    assert timeline.sensor.tolist() == ["log phone", "log watch", "log phone"]
    assert set(timeline.start) == {"1700000000.123456"}


def test_merging_joins_equal_neighbours_but_not_across_a_gap():
    answers = np.array([(0, 1, 0.5), (10, 1, 1), (20, 0, 0.5), (31, 0, 0.25), (5, 0, 1)], ANSWER)
    rows = timeline_rows("7", None, answers, ["sit", "walk"], WindowPreparation(), merge=True).to_pylist()
    assert [tuple(row.values())[1:] for row in rows] == [
        (0, 20, "walk", 0.75),
        (20, 30, "sit", 0.5),
        (31, 41, "sit", 0.25),
        (5, 15, "sit", 1),
    ]


@pytest.mark.parametrize(
    ("data", "options", "query"),
    [
        ("log.txt", {}, "person > 0"),
        ("log.txt", {"activities": "sitting,walking"}, "truth != 'Jogging'"),
        ("packed", {}, "person == 3"),
        ("packed", {"activities": "sitting,walking"}, "person == 3 and truth != 'Jogging'"),
    ],
)
def test_evaluate_agrees_with_scikit_learn(files, expected, data, options, query):
    result, own = howdah.evaluate(files / "model", files / data, **options), expected.query(query)
    assert result.records == len(own)
    assert result.accuracy == pytest.approx(accuracy_score(own.truth, own.activity))
    assert result.macro_f1 == pytest.approx(f1_score(own.truth, own.activity, average="macro"))


def test_evaluate_matches_labels_in_any_case_and_passes_over_the_unlabelled(files, tmp_path):
    rows = log_rows([1], ["Walking"], 10, label="WALKING") + log_rows([2], ["Stairs"], 10)
    log = write_csv(tmp_path / "log.csv", rows + log_rows([3], ["Sitting"], 20, label="null"))
    result = howdah.evaluate(files / "model", log)
    assert (list(result.confusion), result.unknown_classes) == (["Stairs", "Walking"], ("Stairs",))
    assert (result.records, result.unlabelled) == (2, 2)


def test_what_cannot_be_scored_is_refused(files, tmp_path):
    model, log, out = files / "model", files / "log.txt", tmp_path / "out.csv"
    small_activity_model(ACTIVITIES, WindowPreparation(20, 5)).save(Location.parse(tmp_path / "short"))
    small_model().save(Location.parse(tmp_path / "images"))
    brief = write_wisdm(tmp_path / "brief.txt", log_rows(1, seconds=3))
    unlabelled = write_wisdm(tmp_path / "unlabelled.txt", log_rows(1, seconds=10, label="NoLabel"))
    for words, attempt in {
        "gives no window: each needs 10 s": lambda: howdah.predict(model, brief, out),
        "has a label to score against": lambda: howdah.evaluate(model, unlabelled),
        "10 s at 20 Hz, but the model takes 5 s": lambda: howdah.evaluate(
            tmp_path / "short", files / "packed"
        ),
        "packed already, so --unit": lambda: howdah.evaluate(model, files / "packed", unit="g"),
        "has no test split": lambda: howdah.evaluate(model, log, split="test"),
        "--keep is not for": lambda: howdah.predict(model, log, out, keep="x"),
        "--merge is for a model of activities": lambda: howdah.predict(
            tmp_path / "images", log, out, merge=True
        ),
    }.items():
        with pytest.raises(HowdahError, match=words):
            attempt()
    assert not out.exists()


def test_each_kind_of_model_imports_only_its_own(files, tmp_path):
    script = """
import sys, howdah.drivers.evaluate, howdah.drivers.scoring_tables
assert "howdah.lib.activity.windowing" not in sys.modules
howdah.predict(*sys.argv[1:])
assert not {"torch", "pandas", "scipy", "numba"} & set(sys.modules), sorted(sys.modules)
"""
    subprocess.run(
        [sys.executable, "-c", script, files / "model", files / "log.txt", tmp_path / "out"], check=True
    )
