import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow.csv import read_csv
from scipy.spatial.transform import Rotation
from support.activity import log_rows, write_csv, write_wisdm
from support.activity_models import USUAL, random_windows, small_activity_model
from support.images import write_image_folder

import howdah
from howdah.cli.main import main
from howdah.drivers.train_kind import _raw_kind
from howdah.lib.activity import motion
from howdah.lib.activity.dataset import ActivityDataset
from howdah.lib.activity.feeding import denoising_batches
from howdah.lib.activity.model import ActivityModel
from howdah.lib.activity.plan import PretrainPlan
from howdah.lib.activity.preparation import FEATURES, WindowPreparation
from howdah.lib.dense.losses import losses_and_slopes
from howdah.lib.errors import DamagedFileError, HowdahError
from howdah.lib.storage import Location

SHORT = {"hidden": "16,8", "workers": 3, "steps_per_round": 4, "batch": 8}
STACK = SHORT | {"most_rounds": 3}
TUNING = {"workers": 2, "epochs": 4, "batch": 8, "steps_per_round": 5}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    rows = log_rows(6, seconds=40) + log_rows([7, 8], seconds=40, label="NoLabel")
    return write_wisdm(tmp_path_factory.mktemp("activity") / "log.txt", rows)


@pytest.fixture(scope="module")
def packed(log):
    return howdah.pack_activity(log, log.parent / "packed").dataset


@pytest.fixture(scope="module")
def stack(packed, log):
    return howdah.pretrain(packed, log.parent / "stack", runner="inline", **STACK)


def loaded(path):
    return ActivityModel.load(Location.parse(path), needs_classes=False)


def test_a_raw_log_trains_a_model_that_knows_a_new_person_at_another_rate(log, tmp_path):
    shown = CliRunner().invoke(main, ["train", str(log), str(tmp_path / "run"), "--json"])
    assert json.loads(shown.stdout)["accuracy"] == 1
    new = write_csv(tmp_path / "new.csv", log_rows([99], rate=50), ticks=1e3, gravity=1)
    howdah.predict(tmp_path / "run", new, tmp_path / "timeline.csv")
    answers = read_csv(tmp_path / "timeline.csv")["activity"].to_pylist()
    assert answers == 3 * ["Jogging"] + 3 * ["Sitting"] + 3 * ["Walking"]


def test_the_defaults_err_on_a_twentieth_of_unseen_peoples_windows_at_most(shared_data, tmp_path):
    logs = shared_data("wisdm-2019-phone")
    people, wrong, windows = sorted(file.name[5:9] for file in logs.rglob("data_*.txt")), 0, 0
    for fold in range(5):
        options = {"activities": "A,B,C,D,E", "test_people": people[fold::5], "validation_share": 0}
        data = howdah.pack_activity(logs, tmp_path / f"data{fold}", **options)
        wrong += data.splits["test"] * (1 - howdah.train(data.dataset, tmp_path / f"run{fold}").accuracy)
        windows += data.splits["test"]
    assert wrong / windows <= 0.05


def test_all_but_the_last_statistics_ignore_how_the_phone_lies():
    samples = random_windows(40)
    turned = (samples @ Rotation.random(40, rng=0).as_matrix()).astype(np.float32)
    before, after = (motion.motion_statistics(each, USUAL) for each in (samples, turned))
    np.testing.assert_allclose(after[:, :-9], before[:, :-9], atol=5e-3)
    assert (np.abs(after - before)[:, -9:].max(axis=0) > 0.1).all()


def test_the_statistics_of_a_bounce_are_those_of_a_sine():
    samples = np.zeros((1, 200, 3), np.float32)
    samples[0, :, 1] = 9.80665 + 3 * np.sin(2 * np.pi * 1.9 * np.arange(200) / 20)
    (found,) = motion.motion_statistics(samples, USUAL)
    assert found[2:9].argmax() == 2  # the band of 1.9 to 2.5 Hz
    assert found[44:51].min() > 0.5  # the vertical share of each band
    sine = np.sin(np.pi * (np.array(motion.QUANTILES) - 0.5))
    np.testing.assert_allclose(found[79:86], np.sqrt(2) * sine, atol=0.05)
    np.testing.assert_allclose(found[98:105], np.tanh(0.3 * sine), atol=0.01)
    np.testing.assert_allclose(found[-6:], [-2, 4, -2, 0, 0.5, 0], atol=1e-4)


@settings(max_examples=25)
@given(st.sampled_from(FEATURES), st.integers(32, 700), st.sampled_from([1, 12.5, 20, 50, 1000]), st.data())
def test_a_windows_answer_is_finite_and_ignores_its_batch(features, length, rate, data):
    preparation = WindowPreparation(rate, length / rate)
    samples = random_windows(data.draw(st.integers(3, 70)), preparation)
    samples[0], samples[1] = 0, samples[1] * 1e7
    model = small_activity_model(preparation=preparation, features=features)
    together = model.probabilities(np.asfortranarray(samples))
    np.testing.assert_allclose(together.sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_array_equal(together, [model.probabilities(each[None])[0] for each in samples])


def test_smoothed_losses_are_pytorchs():
    outputs, labels = (
        torch.randn(7, 3, generator=torch.manual_seed(0), requires_grad=True),
        torch.arange(7) % 3,
    )
    theirs = torch.nn.functional.cross_entropy(outputs, labels, reduction="none", label_smoothing=0.2)
    theirs.sum().backward()
    losses, slopes = losses_and_slopes(outputs.detach().numpy(), labels.float().numpy(), 0.2)
    np.testing.assert_allclose(losses, theirs.detach(), atol=1e-6)
    np.testing.assert_allclose(slopes, outputs.grad, atol=1e-6)


def test_a_layer_is_the_average_of_autoencoders_that_pytorch_trains(packed, stack):
    run = Location.parse(stack.model).parent
    plan = PretrainPlan(**(run / "settings.json").read_json()["plan"])
    below, net = loaded(run / "stages" / "layer1"), plan.of_layer(1).net
    batches = denoising_batches(ActivityDataset.open(Location.parse(packed)), below, plan, 1)
    start = [each for layer in net.layers(net.initial(np.random.default_rng([0, 1]))) for each in layer]
    copies = [[torch.tensor(each, requires_grad=True) for each in start] for _ in range(3)]
    optimizers = [torch.optim.Adam(each) for each in copies]
    for round_ in range(stack.layers[1]["rounds"]):
        steps = range(4 * round_, 4 * round_ + 4)
        for worker, ((w, b, v, c), optimizer) in enumerate(zip(copies, optimizers, strict=True)):
            for step, (holed, whole) in zip(steps, batches(worker, steps), strict=True):
                assert np.isclose(holed, whole / 0.75)[holed != 0].all()
                assert 0 < ((holed == 0) & (whole != 0)).sum() < (whole != 0).sum() / 2
                optimizer.param_groups[0]["lr"] = plan.rate / (1 + step / 4)
                optimizer.zero_grad()
                (
                    (torch.tensor(holed) @ w + b).relu() @ v + c - torch.tensor(whole)
                ).square().mean().backward()
                optimizer.step()
        for same in zip(*copies, strict=True):
            mean = torch.stack(same).mean(0).detach()
            for each in same:
                each.data.copy_(mean)
    final = loaded(run)
    first, second = final.net.layers(final.weights)
    np.testing.assert_array_equal(first[0], below.net.layers(below.weights)[0][0])
    np.testing.assert_allclose(second[0], copies[0][0].detach(), atol=1e-5)
    assert np.abs(second[0] - start[0]).max() > 1e-2


def test_pretraining_takes_unlabelled_windows_and_stops_when_it_converges(packed, tmp_path):
    result = howdah.pretrain(packed, tmp_path, hidden=8, steps_per_round=30, least_gain=0.05)
    dataset = ActivityDataset.open(Location.parse(packed))
    assert result.records == dataset.rows("train") + 24
    losses = np.array([json.loads(line)["loss"] for line in (tmp_path / "metrics.jsonl").open()])
    gains = 1 - losses[1:] / losses[:-1]
    assert gains[:-1].min() >= 0.05 > gains[-1]
    assert result.layers == [{"width": 8, "rounds": len(losses), "loss": losses[-1], "converged": True}]


def test_a_stack_is_the_same_by_jobs_and_after_a_kill_between_layers(packed, stack, tmp_path):
    run = shutil.copytree(str(Location.parse(stack.model).parent), tmp_path / "run")
    shutil.rmtree(run / "stages" / "layer2")
    for name in ("result.json", "model.safetensors", "metrics.jsonl"):
        (run / name).unlink()
    assert howdah.pretrain(packed, run, runner="inline", rounds="jobs", **STACK).digest == stack.digest


def test_fine_tuning_begins_at_the_stack_and_keeps_to_it(packed, stack, tmp_path):
    start = shutil.copy(stack.model, tmp_path / "stack")
    options = TUNING | {"from_": start, "rate": 0, "runner": "inline"}
    tuned = loaded(howdah.train(packed, tmp_path / "run", **options).model)
    assert tuned.net.widths == (motion.WIDTH, 16, 8, 3)
    np.testing.assert_array_equal(tuned.weights[: tuned.stack.size], loaded(start).weights)
    np.testing.assert_array_equal(tuned.features.mean, loaded(start).features.mean)
    start.unlink()
    assert howdah.train(packed, tmp_path / "run", **options).digest == tuned.digest
    small_activity_model().save(Location.parse(start))
    with pytest.raises(HowdahError, match="began from another model"):
        howdah.train(packed, tmp_path / "run", **options)


def test_the_whole_chain_gives_the_same_on_hadoop(log, hdfs_folder, tmp_path):
    def chain(source, folder, runner):
        data = howdah.pack_activity(source, folder / "data", runner=runner)
        stack = howdah.pretrain(
            data.dataset, folder / "stack", runner=runner, **STACK | {"hidden": 8, "workers": 2}
        )
        tuned = howdah.train(data.dataset, folder / "run", from_=stack.model, runner=runner, **TUNING)
        return data.digest, stack.digest, tuned.digest, tuned.accuracy

    Location.parse(log).copy_to(hdfs_folder / "log.txt")
    assert chain(hdfs_folder / "log.txt", hdfs_folder, "hadoop") == chain(log, tmp_path, "inline")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"hidden": "5"}, "has --hidden 16,8; leave"),
        ({"features": "spectrogram"}, "has --features motion; leave"),
        ({"window_seconds": 5}, "takes windows of 10 s at 20 Hz"),
        ({"activities": "Walking"}, "at least two activities"),
        ({"prune": 0.3}, "--prune applies only to images, and .* is an accelerometer log"),
    ],
)
def test_what_cannot_be_trained_is_refused(log, stack, tmp_path, options, cause):
    with pytest.raises(HowdahError, match=cause):
        howdah.train(log, tmp_path / "run", from_=stack.model, **options)
    assert not (tmp_path / "run").exists()


def test_a_stack_alone_cannot_predict(log, stack, tmp_path):
    with pytest.raises(HowdahError, match=r"only pre-trained.*--from"):
        howdah.predict(stack.model, log, tmp_path / "out.csv")


def test_damage_to_a_models_means_is_noticed(tmp_path):
    model, file = small_activity_model(), tmp_path / "model"
    model.save(Location.parse(file))
    file.write_bytes(file.read_bytes().replace(model.features.mean[:2].tobytes(), bytes(8)))
    with pytest.raises(DamagedFileError, match="checksum"):
        loaded(file)


def test_training_does_without_pytorch(packed, tmp_path):
    script = "import howdah, sys; howdah.train(*sys.argv[1:], epochs=1); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, packed, tmp_path], check=True)


def test_images_with_poses_are_images_and_a_log_with_a_photo_is_a_log(tmp_path):
    folder = write_image_folder(tmp_path / "images", per_class=2, size=8)
    images = sorted(folder.rglob("*.png"))
    rows = (f"{each.relative_to(tmp_path)},{each.parent.name},{n},1,2,3\n" for n, each in enumerate(images))
    (tmp_path / "cams.csv").write_text("path,label,timestamp,x,y,z\n" + "".join(rows))
    (logs := tmp_path / "logs").mkdir()
    shutil.copy(images[0], logs)
    for each in (folder, logs):
        write_csv(each / "0.csv", log_rows(1, seconds=1))
    kinds = [_raw_kind(Location.parse(each), {}) for each in (tmp_path / "cams.csv", folder, logs)]
    assert kinds == ["images", "images", "activity"]


def test_a_guessed_log_without_windows_has_every_way_out_named(tmp_path):
    in_days = write_csv(tmp_path / "days.csv", log_rows(1, seconds=1))
    with pytest.raises(HowdahError, match=r"--time-column none --log-rate HZ.*--target"):
        howdah.train(in_days, tmp_path / "run")


def test_each_layer_counts_its_own_rounds_and_a_stack_sets_the_windows(log, tmp_path, caplog):
    with caplog.at_level("INFO", "howdah"):
        stack = howdah.pretrain(log, tmp_path / "stack", runner="inline", window_seconds=5, **STACK)
    shown = [each.progress for each in caplog.records if hasattr(each, "progress")]
    second = [each.done for each in shown if each.phase == "Layer 2"]
    assert second[0] == 0 and max(second) <= STACK["most_rounds"]
    for _ in range(2):  # the second time, without the stack
        result = howdah.train(log, tmp_path / "run", from_=stack.model, runner="inline", **TUNING)
        shutil.rmtree(tmp_path / "stack", ignore_errors=True)
    assert loaded(result.model).preparation.seconds == 5


def test_a_test_split_that_lacks_a_class_is_warned_of(tmp_path, caplog):
    rows = log_rows(2, seconds=10) + log_rows([3], ["Walking"], seconds=10)
    howdah.pack_activity(write_csv(tmp_path / "log.csv", rows), tmp_path / "data", test_people="3")
    assert "The test split has no window of 'Jogging', 'Sitting'" in caplog.text
