"""Training on a GPU. Those tests that need one skip without it, in CI too."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import howdah
from howdah.drivers.devices import choose_device
from howdah.drivers.submission import JobRequest, _job
from howdah.jobs.train import TrainJob
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.execution import Execution
from howdah.lib.gpu import YARN_GPUS, local_gpus
from howdah.lib.images.digits import write_digits
from howdah.lib.storage import Location
from howdah.lib.training.batches import Batches
from howdah.lib.training.options import TrainOptions
from howdah.lib.training.plan import make_plan
from howdah.mappers.train import Trainer

with_gpu = pytest.mark.skipif(not local_gpus().number, reason="needs a GPU")
without_gpu = pytest.mark.skipif(bool(local_gpus().number), reason="needs a machine with no GPU")


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    folder = Location.parse(tmp_path_factory.mktemp("digits"))
    write_digits(folder / "images")
    howdah.pack_images(folder / "images", folder / "packed", size=16, grey=False)
    return Dataset.open(folder / "packed")


@pytest.fixture
def gpu_or_stand_in(monkeypatch):
    """Without a GPU, the same code runs on the CPU. That checks its arithmetic, but not its transfers."""
    if not local_gpus().number:
        for home in ("lib.training.device", "mappers.train"):
            monkeypatch.setattr(f"howdah.{home}.claim_device", lambda *_: torch.device("cpu"))
        monkeypatch.setattr("torch.cuda.get_device_properties", lambda _: SimpleNamespace(total_memory=2**30))


def plan_of(run):
    return json.loads((run / "settings.json").read_text())["plan"]


@pytest.mark.parametrize("room", [0.4, 0])
def test_batches_on_the_gpu_are_those_of_the_cpu(gpu_or_stand_in, digits, room, monkeypatch):
    monkeypatch.setattr("howdah.lib.training.device.SHARE_FOR_IMAGES", room)
    plan = make_plan(TrainOptions(augment="mirror", precision="float32", epochs=100), digits, 2, 1, 0)
    here, there = Batches(digits, plan), Batches(digits, replace(plan, device="cuda"))
    for step in range(0, 60, 3):
        (images, labels), (sent, same) = here.get(1, step), there.get(1, step)
        assert sent.is_cuda == bool(local_gpus().number) and (labels == same).all()
        np.testing.assert_allclose(sent.cpu(), images, atol=1e-5)


@pytest.mark.parametrize(("net", "optimizer"), [("fast", "muon"), ("resnet18", "sgd")])
def test_a_step_on_the_gpu_is_that_of_the_cpu(gpu_or_stand_in, digits, net, optimizer):
    plan = make_plan(TrainOptions(net=net, optimizer=optimizer, precision="float32"), digits, 1, 1, 0)
    updates = []
    for device in ("cpu", "cuda"):
        trainer = Trainer(digits, replace(plan, device=device), plan.first_stage(digits))
        trainer.load(start := trainer.layout.initial(0))
        trainer.step(*trainer.batches.get(0, 0), 5)
        updates.append(trainer.weights.numpy(force=True) - start)
    for part in np.split(np.array(updates), [trainer.layout.kernels, trainer.layout.learnt], axis=1):
        assert np.linalg.norm(part[0] - part[1]) <= 0.05 * np.linalg.norm(part[0])


@with_gpu
def test_the_gpu_is_chosen_learns_and_repeats_on_every_runner(digits, tmp_path):
    ways = {"a": {"runner": "inline"}, "b": {"runner": "local"}, "c": {"runner": "inline", "rounds": "jobs"}}
    results = [
        howdah.train(digits.location, tmp_path / name, epochs=4, workers=2, **ways[name]) for name in ways
    ]
    assert plan_of(tmp_path / "a")["device"] == "cuda" and results[0].accuracy > 0.95
    assert len({each.digest for each in results}) == 1
    with pytest.raises(howdah.HowdahError, match="began with --device cuda, not --device cpu"):
        howdah.train(digits.location, tmp_path / "a", epochs=4, device="cpu")


@with_gpu
def test_pruning_fine_tuning_and_compression_train_on_the_gpu(digits, tmp_path):
    pruned = howdah.train(digits.location, tmp_path / "pruned", epochs=4, prune=0.3)
    tuned = howdah.train(digits.location, tmp_path / "tuned", from_=tmp_path / "pruned", epochs=1)
    small = howdah.compress(tmp_path / "pruned", digits.location, tmp_path / "small", max_drop=5, distil=0.5)
    assert min(pruned.accuracy, tuned.accuracy, small.accuracy) > 0.9
    assert {plan_of(tmp_path / name)["device"] for name in ("pruned", "tuned", "small")} == {"cuda"}


@without_gpu
def test_without_a_gpu_cuda_is_refused_and_the_cpu_may_be_named_later(digits, tmp_path):
    with pytest.raises(howdah.HowdahError, match="finds no GPU on this machine"):
        howdah.train(digits.location, tmp_path / "run", device="cuda")
    assert not list(tmp_path.iterdir())
    options = {"epochs": 0.05, "runner": "inline"}
    first = howdah.train(digits.location, tmp_path / "run", **options)
    assert howdah.train(digits.location, tmp_path / "run", device="cpu", **options).digest == first.digest


@pytest.mark.hadoop
def test_a_clusters_gpus_are_taken_only_when_asked_for_and_must_exist(cluster):
    plain = Execution(runner="hadoop")
    assert choose_device(None, plain) == "cpu"
    for asked, execution in [("cuda", plain), (None, replace(plain, properties={YARN_GPUS: 1}))]:
        with pytest.raises(howdah.HowdahError, match="No node of this cluster offers"):
            choose_device(asked, execution)
    asked = _job(JobRequest(TrainJob, {}, [], needs_gpu=True), plain).options.jobconf
    assert asked == {YARN_GPUS: "1", "mapreduce.job.ubertask.enable": "false"}
