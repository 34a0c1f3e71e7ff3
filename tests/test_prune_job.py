"""The pruning job alone, and inside `howdah train`."""

import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from support.training import checkpointed_round, command, wait_for

import howdah
from howdah.drivers.pruning import prune_model
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.execution import Execution
from howdah.lib.images.digits import write_digits
from howdah.lib.nets.model import Model
from howdah.lib.nets.weights import Layout
from howdah.lib.pruning.coupling import prunable_groups
from howdah.lib.pruning.options import PruneJobOptions, PruneOptions
from howdah.lib.pruning.ranking import least_needed
from howdah.lib.storage import Location
from howdah.lib.training.options import TrainOptions
from howdah.lib.training.plan import make_plan

# 22 steps of two workers in eleven rounds, of which two come before the cut.
OPTIONS = {"workers": 2, "threads": 1, "batch": 16, "epochs": 0.48, "steps_per_round": 2, "prune": 0.5}


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    folder = Location.parse(tmp_path_factory.mktemp("digits"))
    write_digits(folder / "raw")
    return howdah.pack_images(folder / "raw", folder / "packed", runner="inline").dataset


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return tmp_path_factory.mktemp("pruned") / "a run, 走\t%20#"


@pytest.fixture(scope="module")
def trained(digits, run):
    return howdah.train(digits, run, runner="inline", **OPTIONS)


def load(path):
    return Model.load(Location.parse(path))


def test_a_run_prunes_as_it_goes_and_counts_what_it_trained(digits, run, trained, tmp_path):
    whole, narrow = load(run / "unpruned").architecture, load(run).architecture
    assert trained.accuracy > 0.85
    assert trained.forward_flops == narrow.forward_flops <= whole.forward_flops / 2
    assert trained.unpruned_forward_flops == whole.forward_flops
    assert trained.flops == 2 * 16 * (4 * whole.training_flops + 18 * narrow.training_flops)
    metrics = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    assert [record["round"] for record in metrics] == list(range(1, 12))
    assert json.loads((run / "settings.json").read_text())["howdah_run"] == 2
    needs = howdah.train(digits, tmp_path / "run", dry_run=True, runner="inline", **OPTIONS)
    assert (needs.rounds, needs.flops) == (trained.rounds, trained.flops)
    assert sum(file.stat().st_size for file in run.rglob("*")) < needs.store_bytes
    for change in ({"prune": None}, {"prune": 0.3}, {"prune_by": "l1"}):
        with pytest.raises(howdah.HowdahError, match="began with --prune"):
            howdah.train(digits, run, **OPTIONS | change)


def test_a_job_for_each_round_gives_the_same_digest_under_one_bar(digits, trained, tmp_path, caplog):
    with caplog.at_level("INFO", "howdah"):
        assert (
            howdah.train(digits, tmp_path, runner="inline", rounds="jobs", **OPTIONS).digest == trained.digest
        )
    shown = [record.progress for record in caplog.records if hasattr(record, "progress")]
    bar = [(each.done, each.total) for each in shown if each.phase == "Training"]
    assert bar == sorted(bar)
    assert set(bar) == {(done, 11) for done in range(12)}
    assert all(each.phase == "Training" for each in shown[: len(bar)])


@pytest.mark.parametrize("done", range(3))
def test_a_run_stopped_around_the_cut_resumes(digits, run, trained, tmp_path, done):
    shutil.copytree(run / "unpruned", tmp_path / "unpruned")
    shutil.copy(run / "settings.json", tmp_path)
    for name in ("model.safetensors", "cut.safetensors")[done:]:
        (tmp_path / "unpruned" / name).rename(tmp_path / "unpruned" / f".howdah-{name}")
    assert howdah.train(digits, tmp_path, runner="inline", **OPTIONS).digest == trained.digest
    assert not list(tmp_path.rglob(".howdah*"))


def test_a_command_killed_after_the_cut_resumes(digits, trained, tmp_path):
    with subprocess.Popen(command("train", digits, tmp_path, checkpoint_seconds=0, **OPTIONS)) as driver:
        wait_for(lambda: checkpointed_round(Location.parse(tmp_path)) or driver.poll() is not None)
        driver.send_signal(signal.SIGKILL)
    assert driver.returncode == -signal.SIGKILL
    assert howdah.train(digits, tmp_path, runner="inline", **OPTIONS).digest == trained.digest


def test_only_the_default_epochs_grow_and_the_flops_do_not(digits):
    dataset = Dataset.open(Location.parse(digits))
    usual, pruned, named = (
        make_plan(
            TrainOptions(epochs=epochs, precision="float32"), dataset, 2, 1, 0, PruneOptions(prune=prune)
        )
        for epochs, prune in ((None, None), (None, 0.5), (3, 0.5))
    )
    assert (pruned.epochs, named.epochs) == (usual.epochs * 3 // 2, 3)
    more, less = (
        plan.flops(plan.stages(dataset, plan.foreseen_architecture(dataset))) for plan in (usual, pruned)
    )
    assert less < more


def test_what_cannot_be_pruned_is_refused_before_training(digits, tmp_path):
    for change, words in [({"prune": 0.99}, "prune at most"), ({"epochs": 0.01}, "more --epochs")]:
        with pytest.raises(howdah.HowdahError, match=words):
            howdah.train(digits, tmp_path / "run", runner="inline", **OPTIONS | change)
    assert not (tmp_path / "run").exists()


def test_alpha_too_low_to_remove_anything_says_so(digits, tmp_path, caplog):
    options = OPTIONS | {"prune": None, "alpha": 0.01, "epochs": 0.08}
    result = howdah.train(digits, tmp_path, runner="inline", **options)
    assert result.forward_flops == result.unpruned_forward_flops
    assert "raise it" in caplog.text


def test_an_average_planted_in_a_trained_layer_goes_first(run, trained):
    model = load(run)
    for group in list(prunable_groups(model.architecture))[1:]:  # the first has more kernels than dimensions
        kernels = Layout(model.architecture).views(model.weights)[f"{group}.weight"]
        original, kernels[11] = kernels[11].copy(), (kernels[3] + kernels[20]) / 2
        assert least_needed(model.architecture, model.weights, group, 1, "mdcv") == [11]
        kernels[11] = original


def test_the_job_alone_cuts_a_planted_duplicate_out_of_a_model_file(run, trained, tmp_path):
    model, source, target = load(run), tmp_path / "in, 走.safetensors", tmp_path / "out.safetensors"
    kernels = Layout(model.architecture).views(model.weights)["stage3.1.conv.weight"]
    kernels[40] = 5 * kernels[2]
    model.save(Location.parse(source))
    settings = json.dumps({"alpha": 0.8, "multiple": 1, "destination": str(target)})
    job = [sys.executable, "-m", "howdah.jobs.prune", "-r", "local", "--reducers=2", "--settings", settings]
    done = subprocess.run(job, input=json.dumps(str(source)), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    output = dict(map(json.loads, line.split("\t")) for line in done.stdout.splitlines())
    assert output["stage3.1.conv"]["removed"] == [40]
    pruned = load(target)
    after = Layout(pruned.architecture).views(pruned.weights)["stage3.1.conv.weight"]
    assert np.array_equal(after, np.delete(kernels, 40, 0))
    again = subprocess.run(job, input=json.dumps(str(source)), capture_output=True, text=True)
    assert (again.returncode, "exists already" in again.stderr) == (1, True)


def test_the_job_cuts_the_same_on_hadoop(run, trained, hdfs_folder):
    model, options = hdfs_folder / "model.safetensors", PruneJobOptions(prune=0.3)
    Location.parse(trained.model).copy_to(model)
    inline, hadoop = (
        prune_model(model, options, Execution(runner=runner), hdfs_folder, reducers=2)
        for runner in ("inline", "hadoop")
    )
    assert hadoop.checksum == inline.checksum
    assert hadoop.architecture.forward_flops <= 0.7 * trained.forward_flops
