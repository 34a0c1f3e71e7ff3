import json
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from support.images import write_image_folder
from support.tables import rows_of, shared_table, write_csv
from support.training import checkpointed_round, command, wait_for
from threadpoolctl import threadpool_limits

import howdah
from howdah.lib.dense.batches import TableBatches
from howdah.lib.dense.gradient import Backpropagation
from howdah.lib.dense.model import TableModel
from howdah.lib.dense.net import DenseNet
from howdah.lib.rounds import lease
from howdah.lib.rounds.algorithm import Assignment
from howdah.lib.rounds.checkpoints import NOTHING
from howdah.lib.storage import Location
from howdah.lib.tables import packing
from howdah.lib.tables.dataset import TableDataset
from howdah.lib.training.options import StepOptions
from howdah.lib.training.table_plan import make_table_plan
from howdah.mappers.train_table import TableTrainer

# Three rounds of three workers, with outer momentum: every part of the state is in play.
SHORT = {"workers": 3, "seed": 5, "batch": 8, "epochs": 1, "steps_per_round": 7, "hidden": "7,5"}
ROWS = 600


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """The price is far from linear in the other columns, and has noise of deviation 10."""
    random = np.random.default_rng(0)
    (x, y), shop = random.uniform(-2, 2, (2, ROWS)), random.choice(["north", "south"], ROWS)
    price = 1000 + 100 * x * y + 50 * (shop == "north") + random.normal(0, 10, ROWS)
    columns = {"x": x, "y": y, "shop": shop, "price": price.round(2)}
    return write_csv(tmp_path_factory.mktemp("raw") / "prices, и\t%20#.csv", columns)


@pytest.fixture(scope="module")
def packed(table):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packing, "SHARD_ROWS", 130)
        return howdah.pack_table(table, table.parent / "packed", target="price").dataset


@pytest.fixture(scope="module")
def short_run(packed, tmp_path_factory):
    run = tmp_path_factory.mktemp("run")
    return run, howdah.train(packed, run, runner="inline", **SHORT).digest


def test_a_table_in_and_a_model_out_without_pytorch(table, tmp_path):
    run = tmp_path / "my run, 走"
    _, *arguments = command("train", table, run, target="price")
    done = subprocess.run([sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert not {line.split("|")[-1].strip() for line in done.stderr.splitlines()} & {"torch", "pandas"}
    result, model = json.loads(done.stdout), TableModel.load(Location.parse(run))
    _, inputs, targets = rows_of(TableDataset.open(Location.parse(run / "data")), "test")
    errors = (model.net.outputs(model.weights, inputs)[:, 0] - targets) * model.preparation.target_deviation
    assert result["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)
    assert result["rmse"] < 25  # a line gets 130
    assert (result["kind"], result["accuracy"], result["records"]) == ("table", None, 480)
    settings = json.loads((run / "settings.json").read_text())
    assert (settings["howdah_run"], settings["command"]) == (2, "train")


@pytest.mark.parametrize(
    ("name", "target", "least"),
    [
        ("tables/adult.data", "last", 0.85),
        ("tables/winequality-red.csv", "quality", 0.55),
        ("tables/lung-cancer.data", 1, 0.3),
        ("sensors/hhar-sample.csv", "gt", 0.93),
    ],
)
def test_the_defaults_classify_real_tables(tmp_path, name, target, least):
    result = howdah.train(shared_table(name), tmp_path, target=target)
    assert result.accuracy >= least
    assert result.rmse is None


def test_the_defaults_beat_scikit_learns_error_on_beijing(tmp_path):
    assert (
        howdah.train(shared_table("tables/beijing-pm25.csv"), tmp_path, target="pm2.5", drop="No").rmse < 50
    )


def test_one_worker_is_pytorchs_adamw(packed, tmp_path):
    howdah.train(packed, tmp_path, hidden=6, activation="tanh", batch=48, epochs=1, steps_per_round=3)
    plan = json.loads((tmp_path / "settings.json").read_text())["plan"]
    model = TableModel.load(Location.parse(tmp_path))
    start = model.net.initial(np.random.default_rng(0))
    tensors = [torch.tensor(each, requires_grad=True) for layer in model.net.layers(start) for each in layer]
    optimizer = torch.optim.AdamW(tensors, weight_decay=plan["decay"])
    batches = TableBatches(TableDataset.open(Location.parse(packed)), 0, 1, 48)
    for step, fraction in enumerate([1 / 1.2, *np.linspace(0.9, 0.1, 9)]):
        x, y = map(torch.tensor, batches.get(0, step))
        optimizer.param_groups[0]["lr"] = plan["rate"] * fraction
        optimizer.zero_grad()
        outputs = torch.tanh(x @ tensors[0] + tensors[1]) @ tensors[2] + tensors[3]
        torch.nn.functional.mse_loss(outputs[:, 0], y).backward()
        optimizer.step()
    theirs = np.concatenate([each.detach().numpy().ravel() for each in tensors])
    assert np.linalg.norm(model.weights - theirs) < 1e-4 * np.linalg.norm(theirs - start)


def test_an_epoch_deals_every_row_once_however_it_is_asked_for(packed):
    dataset = TableDataset.open(Location.parse(packed))
    assert len(dataset.splits["train"]) > 3
    batches, (_, *rows) = TableBatches(dataset, 1, 3, 16), rows_of(dataset, "train")
    epochs = [
        np.vstack([np.column_stack(batch) for worker in range(3) for batch in batches.each(worker, steps)])
        for steps in (range(10), range(10, 20))
    ]
    assert sorted(epochs[0].tolist()) == sorted(epochs[1].tolist()) == sorted(np.column_stack(rows).tolist())
    assert epochs[0].tolist() != epochs[1].tolist()
    alone = TableBatches(dataset, 1, 3, 16).get(2, 13)
    np.testing.assert_array_equal(np.column_stack(alone), epochs[1][368:384])


def trainer_for(widths, **options):
    net = DenseNet(widths, "relu")
    trainer = TableTrainer(make_table_plan(StepOptions(**options), net, 1000, 1, 0), lambda *_: [])
    trainer.weights[:] = net.initial(np.random.default_rng(0))
    return trainer


@pytest.mark.parametrize(
    ("outputs", "law", "keeps_outlier"), [(1, "class", True), (1, "batch", False), (3, "class", False)]
)
def test_law_leaves_out_rows_that_are_not_finite_and_outliers_of_a_class(outputs, law, keeps_outlier):
    trainer = trainer_for((4, 9, outputs), law=law, tolerance=5 if law == "batch" else None)
    inputs, targets = np.random.default_rng(1).normal(0, 0.1, (200, 4)).astype("f"), np.zeros(200, "f")
    inputs[0], inputs[1] = np.nan, 40
    scores = trainer.plan.net.outputs(trainer.weights, inputs[1:2])[0]
    targets[:] = scores.argmin()
    targets[1] += scores[0] + 10 if outputs == 1 else 0
    with np.errstate(invalid="ignore"):
        gradient, _, _, kept = trainer.gradient(inputs, targets)
    assert kept.tolist() == [False, keeps_outlier] + [True] * 198
    _, wanted = Backpropagation(trainer.plan.net, trainer.weights).gradient(inputs[kept], targets[kept])
    np.testing.assert_allclose(gradient, wanted * kept.mean(), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("outputs", [1, 3])
def test_blas_threads_do_not_change_the_bytes(outputs):
    trainer, updates = trainer_for((301, 257, 129, outputs), batch=999, epochs=1, steps_per_round=2), set()
    batch = np.random.default_rng(0).standard_normal((999, 301), np.float32), np.zeros(999, np.float32)
    trainer.batches, start = lambda *_: [batch] * 2, trainer.weights[None].copy()
    for threads in (1, 2, 3):
        with threadpool_limits(threads):
            updates.add(trainer(Assignment(0, 0, start, NOTHING, lambda: None)).update.tobytes())
    assert len(updates) == 1


def test_no_worker_is_dropped_from_a_table_that_is_nearly_fitted(tmp_path):
    x = np.random.default_rng(0).normal(size=ROWS).round(3)
    table = write_csv(tmp_path / "line.csv", {"x": x, "y": 2 * x})
    assert howdah.train(table, tmp_path / "run", target="y", workers=3).dropped == []


def test_a_class_that_is_never_the_answer_is_named(tmp_path, caplog):
    random = np.random.default_rng(0)
    columns = {"x": random.normal(size=2000), "y": random.choice(["fair", "fraud"], 2000, p=[0.96, 0.04])}
    howdah.train(write_csv(tmp_path / "rare.csv", columns), tmp_path / "run", target="y")
    assert "never answers with the class 'fraud'" in caplog.text


def test_a_sick_worker_is_dropped_and_named(packed, tmp_path, monkeypatch):
    healthy = TableBatches.each

    def shuffled(self, worker, steps):
        return [(x, y[::-1] if worker == 2 else y) for x, y in healthy(self, worker, steps)]

    monkeypatch.setattr(TableBatches, "each", shuffled)
    result = howdah.train(packed, tmp_path, workers=4, epochs=100, steps_per_round=25)
    assert sum(drop["rounds"] for drop in result.dropped if drop["worker"] == 2) >= result.rounds - 1
    assert result.rmse < 25


@pytest.mark.parametrize(("runner", "rounds"), [(None, "jobs"), ("local", "resident"), ("local", "jobs")])
def test_the_digest_does_not_depend_on_the_runner(packed, short_run, tmp_path, runner, rounds):
    result = howdah.train(packed, tmp_path, runner=runner, rounds=rounds, threads=2, **SHORT)
    assert (result.digest, result.rounds) == (short_run[1], 3)


def test_the_digest_is_the_same_on_hadoop(table, hdfs_folder, tmp_path):
    data = howdah.pack_table(table, hdfs_folder / "data", target="price", runner="inline").dataset
    result = howdah.train(data, hdfs_folder / "a run, 走", runner="hadoop", **SHORT)
    inline = howdah.train(data, tmp_path, runner="inline", **SHORT)
    assert (result.digest, result.rmse) == (inline.digest, pytest.approx(inline.rmse))


def test_a_killed_driver_resumes_to_the_same_digest(packed, tmp_path, monkeypatch, caplog):
    run, options = tmp_path / "run", SHORT | {"epochs": 30}
    with subprocess.Popen(command("train", packed, run, rounds="jobs", **options)) as driver:
        wait_for(lambda: checkpointed_round(Location.parse(run)) >= 2 or driver.poll() is not None)
        driver.send_signal(signal.SIGKILL)
    assert not (run / "model.safetensors").exists()
    monkeypatch.setattr(lease, "EXPIRY_SECONDS", 0)
    with caplog.at_level("INFO", "howdah"):
        resumed = howdah.train(packed, run, **options | {"workers": None})
    assert "Resuming after round" in caplog.text
    assert resumed.digest == howdah.train(packed, tmp_path / "whole", **options).digest


def test_a_run_keeps_to_its_table_and_its_settings(table, tmp_path):
    source, run = shutil.copy(table, tmp_path / "t.csv"), tmp_path / "run"
    options = {"target": "price", "drop": ["shop"], "epochs": 1}
    first = howdah.train(source, run, **options)
    again = howdah.train(source, run, hidden=(32, 16), threads=2, net=None, **options)
    assert replace(again, seconds=0) == replace(first, seconds=0)
    assert howdah.train(run / "data", run, epochs=1).digest == first.digest
    for change, words in [
        ({"hidden": 8}, "--hidden 32,16, not --hidden 8"),
        ({"target": "x"}, "--target price, not --target x"),
        ({"drop": ["y"]}, "--drop shop, not --drop y"),
        ({"drop": None}, "--drop shop, not the default --drop"),
        ({"workers": 2}, "--workers 1, not --workers 2"),
    ]:
        with pytest.raises(howdah.HowdahError, match=words):
            howdah.train(source, run, **options | change)
    with pytest.raises(howdah.HowdahError, match="began on a table"):
        howdah.train(write_image_folder(tmp_path / "photos", per_class=2), run, epochs=1)
    source.write_text(source.read_text().replace("north", "North"))
    with pytest.raises(howdah.HowdahError, match="other data"):
        howdah.train(source, run, **options)


def test_options_of_the_other_kind_are_refused_by_name(table, packed, tmp_path):
    photos = write_image_folder(tmp_path / "photos", per_class=2)
    files = sorted(photos.glob("*/*.png"))
    listing = write_csv(tmp_path / "list.csv", {"path": files, "label": [each.parent.name for each in files]})
    for data, options, words in [
        (table, {}, "predict with --target; its columns are 'x'"),
        (table, {"target": "price", "prune": 0.3}, "--prune applies only to images"),
        (packed, {"net": "fast"}, "--net applies only to images"),
        (packed, {"target": "x"}, "packed already, so --target"),
        (packed, {"tolerance": 3}, "add --law batch"),
        (packed, {"hidden": "20000,20000"}, "narrower layers"),
        (photos, {"hidden": 8}, "--hidden applies only to a table"),
        (listing, {"target": "label"}, "--target applies only to a table.*--label-column"),
    ]:
        with pytest.raises(howdah.HowdahError, match=words):
            howdah.train(data, tmp_path / "run", **options)
        assert not (tmp_path / "run").exists()


def test_a_list_of_images_that_looks_like_a_table_is_still_images(tmp_path):
    files = sorted(write_image_folder(tmp_path / "photos", per_class=3).glob("*/*.png"))
    bare = [file.rename(file.with_suffix("")) for file in files]
    listing = write_csv(tmp_path / "list.csv", {"path": bare, "label": [each.parent.name for each in bare]})
    with pytest.raises(howdah.HowdahError, match="--hidden applies only to a table"):
        howdah.train(listing, tmp_path / "run", hidden=8)


def test_divergence_is_an_error_and_no_model(packed, tmp_path):
    with pytest.raises(howdah.HowdahError, match="lower --rate"):
        howdah.train(packed, tmp_path, rate=100)
    assert not (tmp_path / "model.safetensors").exists()


def test_a_dry_run_foresees_the_plan_and_writes_nothing(table, packed, short_run, tmp_path):
    planned = json.loads((short_run[0] / "settings.json").read_text())["plan"]
    for data, options in [(packed, {}), (table, {"target": "price"})]:
        needs = howdah.train(data, tmp_path / "run", dry_run=True, **SHORT, **options)
        assert (vars(needs.plan), needs.rounds) == (planned, 3)
    assert not list(tmp_path.iterdir())
