"""What earlier releases stored still opens. tests/formats/N was written by the first howdah of format N."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pyarrow.csv import read_csv
from support.images import write_image_folder
from support.models import plain_probabilities

import howdah
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.datasets.shards import load_shard
from howdah.lib.storage import Location

FIRST, SECOND, THIRD = (Path(__file__).parent / "formats" / version for version in "123")
RUN_SETTINGS = {"epochs": 2, "workers": 2, "threads": 1, "precision": "float32", "runner": "inline"}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """The pixels that the stored data set was packed from, by path."""
    folder = write_image_folder(tmp_path_factory.mktemp("formats") / "images", per_class=12, size=8)
    return {str(file.relative_to(folder)): np.array(Image.open(file)) for file in folder.glob("*/*.png")}


def test_a_data_set_of_format_1_opens_whole(originals):
    dataset = Dataset.open(Location.parse(FIRST / "data"))
    found = {}
    for shard in (load_shard(dataset, each) for shards in dataset.splits.values() for each in shards):
        found |= zip(shard.paths, shard.pixels(np.arange(len(shard.paths))), strict=True)
        assert [dataset.classes[label] for label in shard.labels] == [path[:6] for path in shard.paths]
    np.testing.assert_equal(found, originals)


def test_a_model_of_format_1_gives_its_answers(originals, tmp_path):
    howdah.predict(FIRST / "model.safetensors", FIRST / "data", tmp_path / "answers.csv", runner="inline")
    rows = [line.split(",") for line in (tmp_path / "answers.csv").read_text().splitlines()[1:]]
    expected = plain_probabilities(
        FIRST / "model.safetensors", [originals[row[0].strip('"')] for row in rows]
    )
    np.testing.assert_allclose([float(row[2]) for row in rows], expected.max(axis=1), atol=1e-5)


def test_a_run_of_format_1_resumes_to_the_model_of_a_new_one(tmp_path):
    begun = shutil.copytree(FIRST / "run", tmp_path / "begun")
    (begun / "result.json").unlink()
    resumed = howdah.train(FIRST / "data", begun, **RUN_SETTINGS)
    assert resumed.digest == howdah.train(FIRST / "data", tmp_path / "new", **RUN_SETTINGS).digest

    # The weights are too large to keep here, so the stored result goes beside these.
    shutil.copy(FIRST / "run" / "result.json", begun)
    stored = json.loads((begun / "result.json").read_text())
    shown = howdah.train(FIRST / "data", begun, **RUN_SETTINGS)
    assert {name: getattr(shown, name) for name in stored} == stored


def test_a_screened_set_and_model_of_format_2_give_the_answers_that_they_gave(tmp_path):
    howdah.predict(SECOND / "screened.safetensors", SECOND / "screened", tmp_path / "now.csv", split="test")
    now, then = (read_csv(file).to_pydict() for file in (tmp_path / "now.csv", SECOND / "screened-test.csv"))
    assert (now["path"], now["class"]) == (then["path"], then["class"])
    np.testing.assert_allclose(now["probability"], then["probability"], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "command", "options"),
    [
        ("evolved", "evolve", {"islands": 2, "generations": 20, "population": 4}),
        ("trained", "train", {"epochs": 50}),
    ],
)
def test_a_table_and_its_runs_of_format_2_give_the_results_that_they_gave(tmp_path, name, command, options):
    stored = json.loads((SECOND / name / "result.json").read_text())
    run = shutil.copytree(SECOND / name, tmp_path / name)
    for file in ("result.json", "model.safetensors"):  # as if killed after its last checkpoint
        (run / file).unlink()
    resumed = getattr(howdah, command)(SECOND / "table", run, hidden="4", **options)
    assert resumed.digest == stored["digest"]
    assert howdah.evaluate(SECOND / name, SECOND / "table").rmse == pytest.approx(stored["rmse"])


@pytest.mark.parametrize(
    ("name", "command", "options"),
    [("stack", "pretrain", {"hidden": "4,3", "most_rounds": 2}), ("activity", "train", {"hidden": "4"})],
)
def test_windows_and_their_runs_of_format_3_resume_to_their_models(tmp_path, name, command, options):
    stored = json.loads((THIRD / name / "result.json").read_text())
    run = shutil.copytree(THIRD / name, tmp_path / name)
    for file in (run / "result.json", run / "model.safetensors", *run.glob("stages/*/model.safetensors")):
        file.unlink()
    assert getattr(howdah, command)(THIRD / "windows", run, **options).digest == stored["digest"]


def test_a_model_of_activities_of_format_3_gives_the_answers_that_it_gave(tmp_path):
    howdah.predict(THIRD / "activity", THIRD / "windows", tmp_path / "now.csv")
    now, then = (read_csv(file).to_pydict() for file in (tmp_path / "now.csv", THIRD / "timeline.csv"))
    np.testing.assert_allclose(now.pop("confidence"), then.pop("confidence"), atol=1e-3)
    assert now == then
