"""An exported file, fed as its metadata says, answers as `howdah predict` does."""

import csv
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from click.testing import CliRunner
from PIL import Image
from support.activity_models import random_windows, small_activity_model
from support.images import write_image_folder
from support.models import small_model
from support.onnx_user import OnnxUser

import howdah
from howdah.cli.main import main
from howdah.lib.activity.dataset import ActivityDataset, load_windows
from howdah.lib.activity.features import WindowFeatures
from howdah.lib.activity.preparation import FEATURES, WindowPreparation
from howdah.lib.dense.model import TableModel
from howdah.lib.dense.net import DenseNet
from howdah.lib.errors import HowdahError
from howdah.lib.export.activity import features_of
from howdah.lib.export.graph import Graph
from howdah.lib.export.tensor import Tensor
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.integer import reference
from howdah.lib.integer.quantising import quantise
from howdah.lib.storage import Location
from howdah.lib.tables.cells import MISSING
from howdah.lib.tables.columns import Column, Reading
from howdah.lib.tables.preparation import TablePreparation

FIRST, SECOND, THIRD = (Path(__file__).parent / "formats" / version for version in "123")
STORED = [FIRST / "model.safetensors", SECOND / "trained", THIRD / "activity"]

# Each column, and cells that it is given in turn.
COLUMNS = {
    Column("shop", Reading("category"), categories=("north", "zürich east")): (
        ["North.", "ZÜRICH  east", "west", "", "n/a"]
    ),
    Column("size", Reading("number", "point", (*MISSING, "-999")), 5.0, 0.02, marks_gaps=True): (
        ["5.01", "", "-999.0", "1e9", "4.97", "-3", "none"]
    ),
    Column("day", Reading("time"), 1.7e9, 3e8, ("day", "week", "year"), marks_gaps=True): (
        ["2024-02-29 13:45:07", "1969-07-20 20:17:00", "", "2031-01-01 00:00:59"]
    ),
    Column("gene", Reading("category", keeps_case=True), categories=("AA", "", "Aa")): (
        ["AA", "Aa", "aa", "NA", "Aa", ""]
    ),
    Column("lead", Reading("number", "point"), 0.3, 2.0, marks_gaps=True, marks_bounds=True): (
        ["<0.1", "0.1", "3+", "?", "2.5"]
    ),
    Column("member", Reading("truth"), 0.4, 0.5): ["yes", "no", ""],
    Column("grade", Reading("category", "point"), categories=("1", "2.5")): ["1.0", "2.50", "3", ""],
}


def exported(model, folder):
    howdah.export(model, folder / "model.onnx")
    return OnnxUser(folder / "model.onnx")


def saved(model, folder):
    model.save(Location.parse(folder / "model.safetensors"))
    return folder


def predicted(model, data, folder):
    howdah.predict(model, data, folder / "answers.csv", runner="inline")
    with (folder / "answers.csv").open() as file:
        return list(csv.DictReader(file))


def written(rows, file):
    with file.open("w") as text:
        writer = csv.DictWriter(text, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return file


def assert_same_chances(user, outputs, answers):
    ranks = ["", "_2", "_3"][: len(user.about["classes"])]
    by_class = [{row[f"class{rank}"]: float(row[f"probability{rank}"]) for rank in ranks} for row in answers]
    expected = [[row[name] for name in user.about["classes"]] for row in by_class]
    assert np.ptp(expected, axis=0).max() > 1e-3
    np.testing.assert_allclose(outputs["probabilities"], expected, atol=2e-5)


def assert_same_for_images(model, images, folder):
    user, answers = exported(model, folder), predicted(model, images, folder)
    files = [images / row["path"] for row in answers]
    assert_same_chances(user, user.images(files), answers)
    assert user.images(files[:1])["probabilities"].shape == (1, 3)


@pytest.mark.parametrize("fit", ["pad", "crop", "stretch"])
def test_images_of_any_shape(tmp_path, fit):
    (images := tmp_path / "images").mkdir()
    for seed, shape in enumerate([(16, 16, 3), (41, 23, 3), (9, 50, 3), (20, 31)]):
        pixels = np.random.default_rng(seed).integers(0, 60 * seed + 70, shape, np.uint8)
        Image.fromarray(pixels).save(images / f"{seed}.png")
    model = replace(small_model(("b", "é", "a")), preparation=ImagePreparation(16, 16, 3, fit))
    assert_same_for_images(saved(model, tmp_path), images, tmp_path)


def test_an_int8_model_gives_the_integers_of_the_reference(tmp_path):
    files = sorted(write_image_folder(tmp_path / "images", per_class=2).glob("*/*"))
    pixels = np.stack([Image.open(file) for file in files])
    model = quantise(small_model(), [pixels])
    user = exported(saved(model, tmp_path), tmp_path)
    assert user.about["precision"] == "int8"
    for count in (1, len(files)):
        found = user.images(files[:count])["integers"]
        np.testing.assert_array_equal(found, reference.integers(model, pixels[:count]))


def test_the_stored_model_of_images(tmp_path):
    images = write_image_folder(tmp_path / "images", per_class=2, size=8)
    assert_same_for_images(FIRST / "model.safetensors", images, tmp_path)


@pytest.mark.parametrize(
    ("activation", "kinds"),
    [("tanh", "category number time truth"), ("relu", "category"), ("sigmoid", "time truth")],
)
def test_every_kind_of_column_and_cell(tmp_path, activation, kinds):
    columns = tuple(each for each in COLUMNS if each.reading.kind in kinds)
    preparation = TablePreparation(columns, Column("answer", Reading("category")), ("No", "Maybe", "Sure"))
    net = DenseNet((preparation.width, 32, 5, 3), activation)
    weights = np.random.default_rng(0).normal(0, 0.3, net.size)
    model = saved(TableModel(net, weights, preparation), tmp_path)
    rows = [{column.name: cells[row % len(cells)] for column, cells in COLUMNS.items()} for row in range(14)]

    user = exported(model, tmp_path)
    outputs = user.rows(rows)
    assert_same_chances(user, outputs, predicted(model, written(rows, tmp_path / "rows.csv"), tmp_path))
    if "category" in kinds:
        unseen = [[row["shop"] == "west", row["gene"] == "aa", row["grade"] == "3"] for row in rows]
        assert outputs["unseen"].tolist() == unseen


@pytest.mark.parametrize("name", ["trained", "evolved"])
def test_the_stored_regressions_answer_in_the_units_of_their_target(tmp_path, name):
    cells = [("4.5", "north", "2024-03-01"), ("", "South", "2024-11-17"), ("9", "east", "")]
    rows = [dict(zip(("size", "shop", "day"), each, strict=True)) for each in cells]
    answers = predicted(SECOND / name, written(rows, tmp_path / "rows.csv"), tmp_path)
    user = exported(SECOND / name, tmp_path)
    assert (user.about["target"], user.about["classes"]) == ("price", [])
    for count in (1, 3):
        expected = [float(row["value"]) for row in answers[:count]]
        np.testing.assert_allclose(user.rows(rows[:count])["value"], expected, rtol=1e-5)


@pytest.mark.parametrize("features", FEATURES)
@pytest.mark.parametrize(("rate", "seconds"), [(20, 10), (50, 2.56), (3.3, 10), (800, 0.04), (100, 81.91)])
def test_each_feature_of_a_window_of_any_length_and_rate(features, rate, seconds):
    preparation = WindowPreparation(rate, seconds)
    windows = random_windows(6, preparation, seed=1)
    windows[0] = 0
    wanted = WindowFeatures.fitted(features, preparation, windows[2:])
    graph = Graph("features")
    samples = Tensor.input(graph, "samples", np.float32, preparation.length, 3)
    features_of(samples, wanted).output("features", len(wanted.mean))
    [found] = onnxruntime.InferenceSession(graph.model().SerializeToString()).run(None, {"samples": windows})
    np.testing.assert_allclose(found, wanted.of(windows), atol=5e-3)


@pytest.mark.parametrize("features", ["stored", "spectrogram"])
def test_windows_of_a_log(tmp_path, features):
    dataset = ActivityDataset.open(Location.parse(THIRD / "windows"))
    model = THIRD / "activity"
    if features != "stored":
        model = saved(small_activity_model(preparation=dataset.preparation, features=features), tmp_path)
    answers = {
        (row["person"], float(row["start"])): row for row in predicted(model, dataset.location, tmp_path)
    }
    windows, user = load_windows(dataset, dataset.splits["train"][0]), exported(model, tmp_path)
    wanted = user.about["inputs"]["samples"]
    assert (wanted["length"], wanted["rate"]) == (windows.samples.shape[1], dataset.preparation.rate)

    expected = [answers[each] for each in zip(windows.people, windows.starts, strict=True)]
    for count in (1, len(expected)):
        chances = user.run(samples=windows.samples[:count])["probabilities"]
        names = [user.about["classes"][each] for each in chances.argmax(axis=1)]
        assert names == [row["activity"] for row in expected[:count]]
        confidences = [float(row["confidence"]) for row in expected[:count]]
        np.testing.assert_allclose(chances.max(axis=1), confidences, atol=1e-4)


def test_another_process_writes_the_same_bytes_without_pytorch(tmp_path):
    code = (
        "import sys, howdah\n"
        "for number, model in enumerate(sys.argv[1:]): howdah.export(model, f'{number}.onnx')\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, *STORED], cwd=tmp_path, check=True)
    for number, model in enumerate(STORED):
        howdah.export(model, again := tmp_path / "new" / f"{number}.onnx")
        assert again.read_bytes() == (tmp_path / again.name).read_bytes()


def test_the_command_reports_its_file_and_never_overwrites(tmp_path):
    file = tmp_path / "model.onnx"
    shown = json.loads(
        CliRunner().invoke(main, ["export", str(SECOND / "trained"), str(file), "--json"]).stdout
    )
    content, digest = file.read_bytes(), json.loads((SECOND / "trained/result.json").read_text())["digest"]
    assert (shown["model"], shown["bytes"], shown["digest"]) == (str(file), len(content), digest)
    assert (shown["inputs"], shown["outputs"]) == (["numbers", "categories"], ["value", "unseen"])

    refused = CliRunner().invoke(main, ["export", str(THIRD / "activity"), str(file)])
    assert (refused.exit_code, "exists already" in refused.stderr) == (1, True)
    assert (list(tmp_path.iterdir()), file.read_bytes()) == ([file], content)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (THIRD / "stack", "only pre-trained"),
        (SECOND / "screened.safetensors", "screened with --output (masked|tiles|edges)"),
        (THIRD / "timeline.csv", "not a howdah model"),
    ],
)
def test_what_cannot_be_exported_is_refused_and_leaves_nothing(tmp_path, model, words):
    with pytest.raises(HowdahError, match=words):
        howdah.export(model, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_a_model_too_large_for_one_file_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("howdah.drivers.export.MOST_MODEL_BYTES", 100)
    with pytest.raises(HowdahError, match="all that an ONNX file holds"):
        howdah.export(THIRD / "activity", tmp_path / "model.onnx")
