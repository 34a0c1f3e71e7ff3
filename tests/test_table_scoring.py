"""`evaluate` and `predict` on tables, against plain NumPy and scikit-learn."""

import csv
import json
import subprocess
import sys
from collections import Counter
from datetime import date, timedelta
from functools import reduce
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics as sklearn
from support.images import write_image_folder
from support.models import small_model
from support.tables import write_csv

import howdah
from howdah.cli.main import main
from howdah.drivers import scoring
from howdah.lib.dense.model import TableModel
from howdah.lib.dense.net import DenseNet
from howdah.lib.errors import HowdahError
from howdah.lib.scoring import table_inputs
from howdah.lib.scoring.metrics import Residuals
from howdah.lib.storage import Location
from howdah.lib.tables.columns import CATEGORY, NUMBER, TIME, Column, Reading
from howdah.lib.tables.preparation import TablePreparation

CLASSES = ("low", "-1", "High")  # out of order, so that matching by number would show
COLOURS = ("blue", "red")
FIRST_DAY = date(2024, 1, 1)
FIRST_SECOND = (FIRST_DAY - date(1970, 1, 1)).days * 86_400
NAMES = ("size", "weight", "colour", "day")
_numbers = count()


def save_model(path, classes=(), names=NAMES, target="y"):
    number = Reading(NUMBER, "point")
    columns = (
        Column(names[0], number, 5.0, 2.0),
        Column(names[1], number, 1000.0, 300.0),
        Column(names[2], Reading(CATEGORY), categories=COLOURS),
        Column(names[3], Reading(TIME, "day-first"), float(FIRST_SECOND), 100 * 86_400.0),
    )
    goal = Column(target, Reading(CATEGORY)) if classes else Column(target, number, 70.0, 9.0)
    net = DenseNet((6, 40, 17, len(classes) or 1), "tanh")
    weights = np.random.default_rng(3).normal(0, 0.4, net.size)
    preparation = TablePreparation(columns, goal, classes, source_columns=tuple(sorted([*names, target])))
    TableModel(net, weights, preparation).save(Location.parse(path))
    return path


def plain_answers(model, table):
    """What a user gets from the file's tensors, with no howdah code."""
    tensors = safetensors.numpy.load_file(model)
    values = np.array(
        [
            [
                0 if size is None else (size - 5) / 2,
                (weight - 1000) / 300,
                *(colour == each for each in COLOURS),
                colour not in COLOURS,
                (day - FIRST_DAY).days / 100,
            ]
            for size, weight, colour, day in zip(*(table[name] for name in NAMES), strict=True)
        ]
    )
    for layer in (1, 2, 3):
        values = values if layer == 1 else np.tanh(values)
        values = values @ tensors[f"dense{layer}.weight"].T + tensors[f"dense{layer}.bias"]
    if values.shape[1] == 1:
        return values[:, 0] * 9 + 70
    return np.exp(values) / np.exp(values).sum(axis=1, keepdims=True)


def new_table(rows=60, classes=()):
    random = np.random.default_rng(rows)
    return {
        "id": [f"{number:05}" for number in range(rows)],
        "size": random.normal(5, 2, rows).round(2).tolist(),
        "weight": random.normal(1000, 300, rows).round().tolist(),
        "colour": random.choice(COLOURS, rows).tolist(),
        "day": [FIRST_DAY + timedelta(days) for days in random.integers(0, 300, rows).tolist()],
        "y": (random.choice(classes, rows) if classes else random.normal(70, 9, rows).round(1)).tolist(),
    }


@pytest.fixture(scope="module")
def regressor(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("models") / "a, b\t%20#象")


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("models") / "classifier", CLASSES)


@pytest.fixture
def saved(tmp_path):
    return lambda table, **dialect: write_csv(tmp_path / f"table {next(_numbers)}.csv", table, **dialect)


@pytest.fixture
def predicted(tmp_path):
    """The result, and the predictions by column."""

    def predict(model, data, **options):
        result = howdah.predict(model, data, out := tmp_path / f"out{next(_numbers)}", **options)
        return result, pa.concat_tables(
            pq.ParquetFile(part).read() for part in sorted(out.iterdir())
        ).to_pydict()

    return predict


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(table_inputs, "LEAST_PART_BYTES", 4000)
    monkeypatch.setattr(scoring, "LEAST_SECONDS_PER_TASK", dict.fromkeys(("inline", "local", "hadoop"), 1e-9))


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@given(st.lists(st.lists(st.tuples(st.integers(-99, 99), st.integers(-99, 99)), max_size=5), min_size=1))
def test_residuals_add_up_to_the_figures_of_scikit_learn(groups):
    arrays = [1e9 + np.array(group, float).reshape(-1, 2) for group in [*groups, [(1, 2), (3, 5)]]]
    total = reduce(Residuals.plus, (Residuals.of(*each.T) for each in arrays))
    answers, truth = np.concatenate(arrays).T
    figures = sklearn.root_mean_squared_error, sklearn.mean_absolute_error, sklearn.r2_score
    assert (total.rmse, total.mae, total.r2) == pytest.approx(
        [each(truth, answers) for each in figures], abs=1e-4
    )
    assert Residuals.of(np.zeros(3), np.full(3, 0.1)).r2 is None


def test_values_and_their_errors_are_in_the_units_of_the_target(regressor, saved, predicted, small_parts):
    table = new_table(400)
    table["size"][7], table["y"][3], table["y"][300], table["y"][350] = None, None, "NA", "high"
    expected = plain_answers(regressor, table)
    result, out = predicted(regressor, saved(table))
    assert (list(out), out["row"], result.records) == (["row", "value", "error"], list(range(1, 401)), 400)
    np.testing.assert_allclose(out["value"], expected, rtol=1e-6)
    result = howdah.evaluate(regressor, saved(table))
    truth, answers = np.delete(table["y"], [3, 300, 350]).astype(float), np.delete(expected, [3, 300, 350])
    figures = sklearn.root_mean_squared_error, sklearn.mean_absolute_error, sklearn.r2_score
    assert (result.rmse, result.mae, result.r2) == pytest.approx([each(truth, answers) for each in figures])
    assert (result.records, result.skipped, result.without_target) == (397, 3, 2)
    assert result.skipped_rows == {351: "the column 'y' holds 'high', which is not a number"}


def test_classes_are_ranked_and_matched_by_name(classifier, saved, predicted, caplog):
    table = new_table(200, (*CLASSES, "zebra"))
    expected = plain_answers(classifier, table)
    answers = [CLASSES[best] for best in expected.argmax(1)]
    result, out = predicted(classifier, saved(table))
    assert (out["class"], result.counts) == (answers, Counter(answers))
    assert out["class_3"] == [CLASSES[worst] for worst in expected.argmin(1)]
    ranked = [out[f"probability{rank}"] for rank in ("_3", "_2", "")]
    np.testing.assert_allclose(np.transpose(ranked), np.sort(expected), atol=1e-6)
    respelt = [{"High": "HIGH", "-1": "-1.0"}.get(name, name) for name in table["y"]]
    result = howdah.evaluate(classifier, saved(table | {"y": respelt}))
    assert 0 < result.accuracy == pytest.approx(sklearn.accuracy_score(table["y"], answers))
    assert result.macro_f1 == pytest.approx(sklearn.f1_score(table["y"], answers, average="macro"))
    assert result.unknown_classes == ("zebra",)
    assert "'zebra'" in caplog.text


@pytest.mark.parametrize(
    ("targets", "message"),
    [(["cat"] * 1001, "knows only"), ([None] * 1001, "No row .* has a target"), (range(1001), "over 1,000")],
)
def test_evaluate_refuses_a_target_with_nothing_to_compare(classifier, saved, targets, message):
    with pytest.raises(HowdahError, match=message):
        howdah.evaluate(classifier, saved(new_table(1001) | {"y": targets}))


def test_a_table_that_is_saved_otherwise_gives_the_same_answers(regressor, saved, predicted, tmp_path):
    table = new_table()
    european = {
        "DAY": [f"{day:%d.%m.%Y}" for day in table["day"]],
        "Notes": ["a;b"] * 60,
        "Colour ": [colour.upper() for colour in table["colour"]],
        "WEIGHT": [f"{weight:,.0f}".replace(",", ".") for weight in table["weight"]],
        "Size": [str(size).replace(".", ",") for size in table["size"]],
    }
    american = table | {"day": [f"{day:%m/%d/%Y}" for day in table["day"]]}
    american["weight"] = [f"{weight:,.0f}" for weight in table["weight"]]
    pq.write_table(pa.table(table), tmp_path / "typed.parquet")
    _, expected = predicted(regressor, saved(table))
    for other in (saved(european, delimiter=";"), saved(american), tmp_path / "typed.parquet"):
        assert predicted(regressor, other)[1] == expected
    _, alone = predicted(regressor, saved({name: cells[41:42] for name, cells in table.items()}))
    assert alone["value"] == expected["value"][41:42]


@pytest.mark.parametrize(
    ("column", "cell", "separator", "option", "meant"),
    [
        ("day", "01/02/2024", ",", {"dates": "month-first"}, date(2024, 1, 2)),
        ("weight", "1.234", ";", {"decimal": "comma"}, 1234),
        ("weight", "1,234", ",", {"decimal": "comma"}, 1.234),
    ],
)
@pytest.mark.parametrize("rows", [1, 2500])
def test_a_cell_with_two_readings_is_never_guessed(
    regressor, saved, predicted, column, cell, separator, option, meant, rows
):
    table = {"size": [4] * rows, "weight": [900] * rows, "colour": ["red"] * rows, "day": [FIRST_DAY] * rows}
    source = saved(table | {column: [*table[column][1:], cell]}, delimiter=separator)
    with pytest.raises(
        HowdahError, match=f"'{cell}' in the column '{column}' .* give --{next(iter(option))}"
    ):
        predicted(regressor, source)
    expected = plain_answers(regressor, table | {column: [meant] * rows})[-1]
    assert predicted(regressor, source, **option)[1]["value"][-1] == pytest.approx(expected)


def test_later_rows_settle_the_order_of_dates(regressor, saved, predicted):
    table = new_table(2100) | {"day": [date(2024, 1, 2)] * 2099 + [date(2024, 1, 13)]}
    _, out = predicted(regressor, saved(table | {"day": [f"{day:%m/%d/%Y}" for day in table["day"]]}))
    np.testing.assert_allclose(out["value"], plain_answers(regressor, table), rtol=1e-6)


def test_bad_cells_and_lines_get_errors_and_new_categories_get_answers(regressor, saved, predicted, caplog):
    table = new_table(10)
    table["colour"][2] = table["colour"][4] = "green"
    expected = plain_answers(regressor, table)
    table["size"][5], table["day"][8] = "big", "soon"
    with (source := saved(table)).open("a") as file:
        file.write("the end\n")
    result, out = predicted(regressor, source, keep="id")
    assert (result.records, result.skipped, result.unseen) == (8, 3, {"colour": 2})
    assert out["row"] == list(range(1, 12))
    assert out["value"] == [None if row in (5, 8, 10) else pytest.approx(expected[row]) for row in range(11)]
    assert out["error"][5] == "the column 'size' holds 'big', which is not a number"
    assert ["'soon'" in out["error"][8], "'the end'" in out["error"][10]] == [True, True]
    assert all(text in caplog.text for text in ("row 6 (", "'the end'", "2 in 'colour'"))
    result = howdah.evaluate(regressor, source)
    assert (result.records, result.skipped, list(result.skipped_rows)) == (8, 3, [6, 9, 11])


def test_a_missing_column_is_named(regressor, saved, predicted):
    table = new_table()
    del table["y"]
    with pytest.raises(HowdahError, match="lacks the column 'y'"):
        howdah.evaluate(regressor, saved(table))
    del table["colour"]
    with pytest.raises(HowdahError, match="lacks the column 'colour'"):
        predicted(regressor, saved(table))


def test_a_table_without_a_header_may_leave_out_its_target(tmp_path, predicted):
    model, table = save_model(tmp_path / "model", names="1345", target="2"), new_table()

    def values(*names, **options):
        lines = (",".join(map(str, row)) for row in zip(*(table[name] for name in names), strict=True))
        (tmp_path / "bare").write_text("\n".join(lines))
        return predicted(model, tmp_path / "bare", **options)[1]["value"]

    expected = pytest.approx(plain_answers(model, table))
    assert values("size", "y", "weight", "colour", "day") == expected
    assert values(*NAMES) == expected
    with pytest.raises(HowdahError, match="add the target, column 2"):
        howdah.evaluate(model, tmp_path / "bare")
    for names in (NAMES[:3], [*NAMES, "y", "id"]):
        with pytest.raises(HowdahError, match=f"{len(names)} cells in a row, but the training table had 5"):
            values(*names)
    assert values(*NAMES, "id", columns="1,3,4,5,6") == expected


@pytest.mark.parametrize(
    ("names", "target", "line"),
    [
        ("5234", "1", "0,900,red,2024-03-04,"),
        ("5234", "1", ",900,red,2024-03-04,"),
        ("5234", "1", "900,red,2024-03-04,"),
        ("1234", "5", ",900,red,2024-03-04,0"),
        ("1234", "5", ",900,red,2024-03-04"),
    ],
)
def test_an_empty_cell_at_the_edge_moves_no_column(tmp_path, predicted, names, target, line):
    model = save_model(tmp_path / "model", names=names, target=target)
    (tmp_path / "bare").write_text(line)
    table = dict(zip(NAMES, ([None], [900], ["red"], [date(2024, 3, 4)]), strict=True))
    assert predicted(model, tmp_path / "bare")[1]["value"] == pytest.approx(plain_answers(model, table))


@settings(max_examples=15)
@given(odd=st.lists(st.tuples(st.integers(2, 250), st.sampled_from(["1", "1,2,3,4,5,6,7", ",,,,,", ","]))))
def test_predictions_line_up_with_the_rows(regressor, tmp_path_factory, odd):
    table, folder = new_table(250), tmp_path_factory.mktemp("ragged")
    lines = (source := write_csv(folder / "a.csv", table)).read_text().splitlines()
    rows = list(zip(lines, [None, *plain_answers(regressor, table)], strict=True))
    for place, line in odd:
        rows.insert(place, (line, None))
    source.write_text("\n".join(line for line, _ in rows))
    expected = [value and pytest.approx(value) for line, value in rows[1:] if line.strip(",")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(table_inputs, "LEAST_PART_BYTES", 4000)
        result = howdah.predict(regressor, source, folder / "out")
    out = pq.read_table(folder / "out").to_pydict()
    assert (out["row"], out["value"]) == (list(range(1, len(expected) + 1)), expected)
    assert [bool(error) for error in out["error"]] == [value is None for value in expected]
    assert (result.records, result.skipped) == (250, len(expected) - 250)
    assert result.empty_rows == len(rows) - 1 - len(expected)


def test_a_part_may_hold_only_empty_rows(classifier, saved, predicted, small_parts, caplog):
    source = saved(new_table(60, CLASSES))
    _, expected = predicted(classifier, source)
    lines = source.read_text().splitlines()
    source.write_text("\n".join([*lines[:30], *[",,,,,"] * 2000, *lines[30:]]))
    assert predicted(classifier, source)[1] == expected
    result = howdah.evaluate(classifier, source)
    assert (result.records, result.skipped, result.empty_rows) == (60, 0, 2000)
    assert "2,000 rows with no values" in caplog.text


def test_every_row_of_a_packed_table_is_answered(regressor, saved, predicted, tmp_path):
    table = new_table(100)
    expected = plain_answers(regressor, table | {"size": [None] * 3 + table["size"][3:]})
    table["size"][:3] = "big", "inf", "<LOD"
    packed = howdah.pack_table(saved(table), tmp_path / "packed", target="y").dataset
    result, out = predicted(regressor, packed)
    assert (result.records, result.skipped, result.filled) == (100, 0, {"size": 3})
    np.testing.assert_allclose(out["value"], expected[np.array(out["row"]) - 1], rtol=1e-6)
    result = howdah.evaluate(regressor, packed, split="train")
    assert (result.records, result.skipped) == (80, 0)


@pytest.mark.parametrize("target", [[], ["y"]])
def test_a_hive_table_gives_its_partitions_as_columns(tmp_path, predicted, target):
    model, table = save_model(tmp_path / "model", names=("2", "3", "colour", "4"), target="1"), new_table(8)
    table["colour"] = ["blue"] * 4 + ["red"] * 4
    rows = zip(*(table[name] for name in (*target, "size", "weight", "day")), strict=True)
    lines = ["\x01".join(map(str, row)) + "\n" for row in rows]
    for colour, own in (("blue", lines[:4]), ("red", lines[4:])):
        (folder := tmp_path / "hive" / f"colour={colour}").mkdir(parents=True)
        (folder / "000000_0").write_text("".join(own))
    _, out = predicted(model, tmp_path / "hive", keep="colour")
    assert (out["colour"], out["value"]) == (table["colour"], pytest.approx(plain_answers(model, table)))
    with pytest.raises(HowdahError, match="inside the table"):
        howdah.predict(model, tmp_path / "hive", tmp_path / "hive" / "out.csv")


def test_kept_columns_stay_as_they_were(classifier, saved, predicted, tmp_path):
    notes = ["=1+1", "-3.50", "+44 20", 'a,"b"\nc', "象", "'x", ""]
    table = new_table(7) | {"Class": notes, "source_class": notes, "=row": notes, "row": notes}
    source, keep = saved(table), ["id,class", "source_class", "=row", "row"]
    _, out = predicted(classifier, source, keep=keep)
    kept = ["id", "source_source_Class", "source_class", "=row", "source_row"]
    assert list(out)[:7] == ["row", *kept, "class"]
    assert [out[name] for name in kept] == [table["id"], *[notes] * 4]
    howdah.predict(classifier, source, tmp_path / "out.csv", keep=keep)
    rows = read_csv(tmp_path / "out.csv")
    assert [row["'=row"] for row in rows] == ["'=1+1", "-3.50", "'+44 20", 'a,"b"\nc', "象", "''x", ""]
    assert [row["id"] for row in rows] == table["id"]
    assert {rows[0][name] for name in ("class", "class_2", "class_3")} == set(CLASSES)
    with pytest.raises(HowdahError, match="no column 'absent' for --keep"):
        predicted(classifier, source, keep="absent")


def test_lists_are_kept_in_parquet_and_refused_elsewhere(regressor, predicted, tmp_path):
    table = new_table(3) | {"tags": [[1], [], None]}
    pq.write_table(pa.table(table), tmp_path / "typed")
    assert predicted(regressor, tmp_path / "typed", keep="tags")[1]["tags"] == table["tags"]
    with pytest.raises(HowdahError, match="write Parquet"):
        howdah.predict(regressor, tmp_path / "typed", tmp_path / "out.csv", keep="tags")
    pq.write_table(pa.table(table | {"size": table["tags"]}), tmp_path / "typed")
    with pytest.raises(HowdahError, match="'size' holds list"):
        predicted(regressor, tmp_path / "typed")


def test_a_table_that_was_packed_for_another_model_is_scored_by_split(regressor, saved, predicted, tmp_path):
    table = new_table(150) | {"day": [date(2024, 3, 4)] * 75 + [date(2024, 5, 6)] * 75}
    source = saved(table | {"day": [f"{day:%m/%d/%Y}" for day in table["day"]]})
    packed = howdah.pack_table(source, tmp_path / "packed", target="colour", dates="month-first")
    expected = plain_answers(regressor, table)
    assert predicted(regressor, packed.dataset)[0].records == 150
    _, out = predicted(regressor, packed.dataset, split="test", keep="id")
    rows = np.array(out["row"]) - 1
    assert (len(rows), out["id"]) == (packed.splits["test"], [table["id"][row] for row in rows])
    np.testing.assert_allclose(out["value"], expected[rows], rtol=1e-6)
    result = howdah.evaluate(regressor, packed.dataset)
    assert result.split == "test"
    assert result.mae == pytest.approx(np.abs(expected - table["y"])[rows].mean())
    with pytest.raises(HowdahError, match="has no test split"):
        howdah.evaluate(regressor, source, split="test")


def test_bytes_do_not_depend_on_the_runner_or_the_workers(regressor, saved, tmp_path, small_parts):
    source, outcomes = saved(new_table(400)), []
    for runner, workers in (("inline", 1), ("inline", 3), ("local", 2)):
        folder, options = tmp_path / f"{runner}{workers}", {"runner": runner, "workers": workers}
        howdah.predict(regressor, source, folder, **options)
        howdah.predict(regressor, source, folder / "all.csv", **(options | {"runner": "inline"}))
        rmse = howdah.evaluate(regressor, source, runner="inline", workers=workers).rmse
        outcomes.append((rmse, {path.name: path.read_bytes() for path in folder.iterdir()}))
    assert outcomes[0] == outcomes[1] == outcomes[2]
    assert len(outcomes[0][1]) > 4
    assert [row["row"] for row in read_csv(folder / "all.csv")] == [str(row) for row in range(1, 401)]


def test_the_wrong_kind_of_data_gets_one_sentence(regressor, saved, tmp_path):
    source, images, out = (
        saved(new_table()),
        write_image_folder(tmp_path / "images", per_class=2),
        tmp_path / "out",
    )
    small_model().save(Location.parse(model := tmp_path / "model"))
    packed = howdah.pack_table(source, tmp_path / "packed", target="y").dataset
    for data in (source, packed):
        for command, first in (("predict", [model]), ("convolve", [model]), ("screen", []), ("pdcnn", [])):
            with pytest.raises(HowdahError, match=r"is a table, but .* takes images"):
                getattr(howdah, command)(*first, data, out)
    for data in (images, images / "class0" / "000.png"):
        with pytest.raises(HowdahError, match="is not a table, but the model takes a table's rows"):
            howdah.predict(regressor, data, out)
    with pytest.raises(HowdahError, match="give one that takes images"):
        howdah.convolve(regressor, images, out)
    with pytest.raises(HowdahError, match="--keep is for a model of a table"):
        howdah.predict(model, images, out, keep="id")
    assert not out.exists()


def test_the_commands_print_a_line_or_json(regressor, classifier, saved, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(main, list(map(str, arguments))).stdout

    source = saved(new_table())
    assert f"RMSE {json.loads(run('evaluate', regressor, source, '--json'))['rmse']:.6g}," in run(
        "evaluate", regressor, source
    )
    assert "(rows: 60)" in run("evaluate", classifier, saved(new_table(60, CLASSES)))
    assert "60 values" in run("predict", regressor, source, tmp_path / "a.csv", "--keep", "id")


def test_the_command_tries_to_import_neither_pytorch_nor_pandas(classifier, saved, tmp_path):
    arguments = ["predict", classifier, saved(new_table()), tmp_path / "out.csv", "--keep", "id"]
    command = [sys.executable, "-X", "importtime", "-m", "howdah", *arguments]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stderr.splitlines()
    assert {line.split()[-1] for line in lines} & {"torch", "pandas", "numba", "pyarrow"} == {"pyarrow"}


def test_hadoop_gives_the_bytes_of_this_machine(regressor, saved, hdfs_folder, tmp_path, small_parts):
    source = saved(new_table(200))
    Location.parse(source).copy_to(data := hdfs_folder / "my table, 象.csv")
    howdah.predict(regressor, source, tmp_path / "here", keep="id")
    howdah.predict(regressor, data, hdfs_folder / "out", keep="id", runner="hadoop", workers=2)
    parts = {entry.name: (hdfs_folder / "out" / entry.name).read() for entry in (hdfs_folder / "out").list()}
    assert len(parts) > 1
    assert parts == {path.name: path.read_bytes() for path in (tmp_path / "here").iterdir()}


def test_titles_and_units_are_passed_over_and_reported(regressor, saved, predicted, caplog):
    header, rows = (clean := saved(new_table())).read_text().split("\n", 1)
    (titled := clean.with_name("titled.csv")).write_text(f"Harvest\n{header}\n-,cm,g,,,kg\n{rows}")
    for score in (
        lambda data: predicted(regressor, data)[1],
        lambda data: howdah.evaluate(regressor, data).rmse,
    ):
        caplog.clear()
        assert score(titled) == score(clean)
        assert "Passed over 1 row above the table in 'titled.csv'" in caplog.text
        assert "1 row of units under the header in 'titled.csv': '-', 'cm', 'g'" in caplog.text
