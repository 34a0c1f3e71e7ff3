import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from PIL import Image
from support.images import write_image_folder
from support.models import small_model

import howdah
from howdah.cli.main import main
from howdah.lib.compression.holding_out import write_with_validation
from howdah.lib.compression.norms import with_norms
from howdah.lib.compression.options import CompressOptions
from howdah.lib.compression.refitting import cut_and_refit
from howdah.lib.compression.search import Candidate, Cut, fault_of, gentler_cut, halves_on, smallest
from howdah.lib.compression.teaching import TaughtBatches, write_lessons
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.datasets.shards import load_shard
from howdah.lib.errors import HowdahError
from howdah.lib.nets.catalogue import Builder
from howdah.lib.nets.model import Model
from howdah.lib.nets.network import Network
from howdah.lib.nets.weights import Layout
from howdah.lib.pruning.cutting import cut
from howdah.lib.scoring.classifier import Classifier
from howdah.lib.storage import Location
from howdah.lib.training.plan import Plan

ALIKE = {"workers": 2, "threads": 1, "precision": "float32"}
SHORT = ALIKE | {"epochs": 3, "steps_per_round": 3, "max_drop": 20, "distil": 0.5, "runner": "inline"}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compress")
    images = write_image_folder(folder / "images", per_class=40, size=8)
    howdah.train(images, folder / "run", epochs=6, steps_per_round=3, runner="inline", **ALIKE)
    return folder / "run"


@pytest.fixture(scope="module")
def compressed(trained):
    return howdah.compress(trained, trained / "data", trained.parent / "small", **SHORT)


def test_the_result_is_the_smallest_candidate_within_the_drop(trained, compressed):
    original, *steps = compressed.candidates
    assert [step["widths"][::2] for step in steps[:4]] == [
        [64, 128, 256],
        [32, 64, 128],
        [32, 32, 64],
        [32] * 3,
    ]
    assert compressed.bytes == min(each["bytes"] for each in steps if each["fault"] is None)
    small = trained.parent / "small"
    sizes = [(run / "model.safetensors").stat().st_size for run in (small, trained)]
    assert compressed.size_ratio == sizes[0] / sizes[1] < 0.03
    assert howdah.evaluate(small, trained / "data", split="validation").accuracy >= original["accuracy"] - 0.2
    assert compressed.accuracy == howdah.evaluate(small, trained / "data").accuracy > 0.7
    assert Image.open(small / "trade-offs.png").size == (1200, 400)


def test_a_run_resumes_to_the_same_bytes_on_the_command_line(trained, compressed, tmp_path):
    run = shutil.copytree(trained.parent / "small", tmp_path / "run")
    shutil.rmtree(run / "stages" / "step3")
    for file in (*run.glob("[fmrt]*"), *run.glob("stages/step2/[imr]*")):
        file.unlink()
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in SHORT.items()]
    shown = CliRunner().invoke(main, ["compress", str(trained), str(trained / "data"), str(run), *flags])
    assert f"{compressed.size_ratio:.2%} of the bytes" in shown.stdout
    assert json.loads((run / "result.json").read_text())["digest"] == compressed.digest


def test_other_models_settings_and_data_are_refused(trained, compressed, tmp_path):
    data, run, model = trained / "data", trained.parent / "small", Model.load(Location.parse(trained))
    replace(model, weights=model.weights / 2).save(Location.parse(tmp_path / "other"))
    with pytest.raises(HowdahError, match="began on another model"):
        howdah.compress(tmp_path / "other", data, run, **SHORT)
    with pytest.raises(HowdahError, match="began with --max-drop 20"):
        howdah.compress(trained, data, run, **SHORT | {"max_drop": 1})
    with pytest.raises(HowdahError, match="int8"):
        howdah.compress(run, data, tmp_path / "again")
    for name, other, cause in (
        ("a", small_model(("x", "y")), "trained on"),
        ("b", small_model(), "not sized"),
    ):
        other.save(Location.parse(tmp_path / name))
        with pytest.raises(HowdahError, match=cause):
            howdah.compress(tmp_path / name, data, tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_a_source_is_never_split_anew_for_the_model_that_learnt_it(trained, tmp_path):
    images = trained.parent / "images"
    with pytest.raises(HowdahError, match="give --seed 0"):
        howdah.compress(trained, images, tmp_path / "run", seed=1)
    with pytest.raises(HowdahError, match="give --seed 0"):
        howdah.train(images, tmp_path / "run", from_=trained / "model.safetensors", seed=1)


def test_the_original_is_kept_when_every_cut_of_a_raw_source_fails(trained, tmp_path, monkeypatch, caplog):
    faults = iter([None, *["too weak"] * 4])
    monkeypatch.setattr("howdah.drivers.compression_steps.fault_of", lambda *_: next(faults))
    result = howdah.compress(
        trained, trained.parent / "images", tmp_path, **SHORT | {"epochs": 0.3, "distil": 0}
    )
    assert (result.chosen, result.size_ratio) == ("original", 1)
    assert result.digest == Model.load(Location.parse(trained)).digest
    assert [step["widths"][-1] for step in result.candidates] == [256, 256, 128, 64, 192]
    assert "may not be the data set" not in caplog.text


def test_without_a_validation_split_a_tenth_of_training_judges(trained, tmp_path):
    whole = Dataset.open(Location.parse(shutil.copytree(trained / "data", tmp_path / "data")))
    (tmp_path / "data" / "howdah-dataset.json").unlink()
    replace(whole, splits={name: whole.splits[name] for name in ("train", "test")}).write_manifest()
    write_with_validation(whole, Location.parse(tmp_path / "split"))
    split = Dataset.open(Location.parse(tmp_path / "split"))
    assert split.class_counts == {"train": (29,) * 3, "validation": (3,) * 3}

    def images(dataset, *names):
        shards = [load_shard(dataset, shard) for name in names for shard in dataset.splits[name]]
        return sorted(
            row for s in shards for row in zip(s.paths, s.labels, map(bytes, s.images), strict=True)
        )

    assert images(split, "train", "validation") == images(whole, "train")
    result = howdah.compress(trained, tmp_path / "data", tmp_path / "run", **SHORT | {"multiple": 256})
    judged = json.loads((tmp_path / "run/stages/step0/result.json").read_text())["confusion"]
    assert (result.split, [sum(row.values()) for row in judged.values()]) == ("test", [3] * 3)


def test_a_rare_class_is_guarded_though_accuracy_rises():
    before = {"common": {"common": 180, "rare": 10}, "rare": {"rare": 10}}
    after = {"common": {"common": 190}, "rare": {"rare": 9, "common": 1}}
    assert fault_of(before, after, CompressOptions()) == "the recall of 'rare' falls by 10.0 points"
    assert fault_of(before, after, CompressOptions(max_class_drop=10)) is None
    assert fault_of(after, before, CompressOptions(max_drop=4.4)) == "accuracy falls by 4.5 points"
    assert fault_of(after, before, CompressOptions(max_drop=4.5)) is None


@pytest.mark.parametrize(
    ("passes", "goes_on", "parent"),
    [
        ("+", True, None),
        ("-", True, None),
        ("+-", True, 0),
        ("--+", True, None),
        ("++--", False, 1),
        ("---", False, 0),
    ],
)
def test_the_search_forgives_one_failure_and_then_tries_a_gentler_cut(passes, goes_on, parent):
    steps = [
        Candidate(str(n), [], 9 - n, 0, 0, 0, {}, None if c == "+" else "bad") for n, c in enumerate(passes)
    ]
    assert (halves_on(steps), gentler_cut(steps)) == (goes_on, None if parent is None else Cut(parent, 0.7))
    if "+" in passes:
        assert smallest(steps).name == str(passes.rindex("+"))


def test_new_norms_keep_the_answers_and_match_the_images():
    net = Builder((16, 16, 3))
    for number, width in enumerate((5, 7, 6)):
        net.conv(f"conv{number}", width, bias=True)
        net.add(f"relu{number}", "relu")
        if number:
            net.halve(f"pool{number}")
    net.add("pool", "global_mean_pool")
    net.add("head", "dense", width=3, bias=True)
    random = np.random.default_rng(0)
    weights = random.normal(0, 0.2, Layout(net.finish()).size).astype(np.float32)
    Layout(net.finish()).views(weights)["conv1.weight"][2] = 0  # a channel that never varies
    model = replace(small_model(), architecture=net.finish(), weights=weights)
    pixels = random.integers(256, size=(40, 16, 16, 3), dtype=np.uint8)
    normed = with_norms(model, [pixels[:15], pixels[15:]])
    expected = Classifier(model).probabilities(pixels)
    np.testing.assert_allclose(Classifier(normed).probabilities(pixels), expected, atol=1e-5)

    tensors = {
        name: torch.tensor(view) for name, view in Layout(normed.architecture).views(normed.weights).items()
    }
    images = torch.tensor((pixels - np.array(model.mean)) / np.array(model.deviation)).float()
    by_the_batch = Network(normed.architecture, tensors, "float32", tuned=False)(images, training=True)
    np.testing.assert_allclose(by_the_batch.softmax(1), expected, atol=1e-3)


def test_each_image_is_taught_its_own_answer(trained, tmp_path):
    dataset, teacher = Dataset.open(Location.parse(trained / "data")), small_model(size=8)
    teacher.save(Location.parse(tmp_path / "teacher"))
    howdah.predict(
        tmp_path / "teacher", trained / "data", tmp_path / "answers", split="train", runner="inline"
    )
    write_lessons(Location.parse(tmp_path / "answers"), dataset, Location.parse(tmp_path))
    plan = Plan(**json.loads((trained / "settings.json").read_text())["plan"] | {"augment": "none"})
    unscaled = replace(dataset, mean=(0, 0, 0), deviation=(1, 1, 1))
    images, targets = TaughtBatches(unscaled, plan, Location.parse(tmp_path), 0.25).get(1, 2)
    labels = targets - 0.25 * Classifier(teacher).probabilities(images.astype(np.uint8))
    np.testing.assert_allclose(np.sort(labels), [[0, 0, 0.75]] * plan.batch, atol=1e-6)


def test_a_refit_restores_what_the_removed_channels_only_repeated():
    net = Builder((12, 10, 3))
    for number, (width, stride) in enumerate(((6, 1), (5, 2))):
        net.conv(f"conv{number}", width, stride=stride)
        net.add(f"norm{number}", "norm")
        net.add(f"relu{number}", "relu")
    net.add("pool", "global_mean_pool")
    net.add("head", "dense", width=3, bias=True)
    layout = Layout(net.finish())
    tensors = layout.views(weights := layout.initial(0))
    tensors["conv0.weight"][[1, 4]] = 2 * tensors["conv0.weight"][[0, 5]]
    tensors["head.weight"] *= 100
    wide = replace(small_model(), architecture=net.finish(), weights=weights)
    seen, new = np.random.default_rng(0).integers(256, size=(2, 60, 12, 10, 3), dtype=np.uint8)
    removed = {"conv0": [1, 4]}
    architecture, plainly = cut(wide.architecture, weights, removed)
    expected, refitted, unfitted = (
        Classifier(each).probabilities(new)
        for each in (
            wide,
            cut_and_refit(wide, removed, seen),
            replace(wide, architecture=architecture, weights=plainly),
        )
    )
    assert np.abs(refitted - expected).max() < np.abs(unfitted - expected).max() / 20
