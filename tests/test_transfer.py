import json
import shutil

import huggingface_hub
import numpy as np
import pytest
import torch
from PIL import Image
from support import published

import howdah
from howdah.cli.train import describe_model
from howdah.drivers.top_up import top_up
from howdah.drivers.transfer_stages import TransferStages
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.datasets.shards import load_shard
from howdah.lib.errors import HowdahError
from howdah.lib.execution import Execution
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.images.scaling import standardise
from howdah.lib.nets.catalogue import build_architecture
from howdah.lib.nets.model import Model
from howdah.lib.nets.network import Network
from howdah.lib.nets.pretrained import load_start
from howdah.lib.nets.weights import Layout
from howdah.lib.storage import Location
from howdah.lib.training.optimizers import RelativeAdam
from howdah.lib.transfer.adapting import with_new_head
from howdah.lib.transfer.balance import top_up_factors
from howdah.lib.transfer.blocks import block_inputs
from howdah.lib.transfer.cache import FeatureCache, Piece
from howdah.lib.transfer.distortion import rotated
from howdah.lib.transfer.head import fit_head, leaning_to_rare
from howdah.mappers.trunk import Trunk

COUNTS = {"common": 60, "middling": 30, "rare": 10}
SHORT = {"workers": 2, "threads": 1, "batch": 8, "epochs": 1, "steps_per_round": 3, "precision": "float32"}
PIXELS = np.random.default_rng(0).integers(256, size=(2, 40, 72, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """Each class is bright in one channel."""
    folder, random = tmp_path_factory.mktemp("images"), np.random.default_rng(0)
    for channel, (name, count) in enumerate(COUNTS.items()):
        (folder / name).mkdir()
        for number in range(count):
            pixels = random.integers(60, 140, (16, 16, 3), np.uint8)
            pixels[..., channel] += 60
            Image.fromarray(pixels).save(folder / name / f"{number}.png")
    return folder


@pytest.fixture(scope="module")
def packed(images, tmp_path_factory):
    return howdah.pack_images(images, tmp_path_factory.mktemp("packed") / "data", runner="inline").dataset


@pytest.fixture(scope="module")
def resnet_file(tmp_path_factory):
    return published.save(published.resnet18().state_dict(), tmp_path_factory.mktemp("hub") / "r.safetensors")


@pytest.fixture(scope="module")
def own_model(tmp_path_factory):
    net, file = build_architecture("fast", (16, 16, 3), 2), tmp_path_factory.mktemp("own") / "m.safetensors"
    images = ImagePreparation(16, 16, 3, "pad")
    Model(net, Layout(net).initial(1), ("x", "y"), images, (99, 120, 80), (50, 60, 40)).save(
        Location.parse(file)
    )
    return file


@pytest.fixture(scope="module")
def tuned(packed, own_model, tmp_path_factory):
    return howdah.train(packed, tmp_path_factory.mktemp("run"), from_=own_model, runner="inline", **SHORT)


def output(model, pixels, layer):
    tensors = {name: torch.from_numpy(each) for name, each in tensors_of(model).items()}
    network = Network(model.architecture.up_to(layer), tensors, "float32", tuned=False)
    return network(torch.from_numpy(standardise(pixels, model.mean, model.deviation)), False).numpy()


def tensors_of(model):
    return Layout(model.architecture).views(model.weights)


def test_a_published_resnet_is_fine_tuned_in_its_last_stage_only(images, resnet_file, tmp_path):
    options = SHORT | {"workers": 1, "batch": 48, "size": 32, "runner": "inline"}
    result = howdah.train(images, tmp_path, from_=resnet_file, **options)
    model, net = Model.load(Location.parse(tmp_path)), published.resnet18()
    assert (model.preparation, model.classes) == (ImagePreparation(32, 32, 3, "crop"), tuple(COUNTS))
    assert result.confusion == {"common": {"common": 6}, "middling": {"middling": 3}, "rare": {"rare": 1}}
    assert " 2 middling  100.0%     0     3     0" in describe_model(result)
    before, fitted = net.state_dict(), Model.load(Location.parse(tmp_path / "stages" / "head"))
    for name, tensor in tensors_of(model).items():
        is_frozen = not name.startswith(("layer4", "head")) or "running" in name
        assert np.array_equal(tensor, before.get(name)) == is_frozen, name
    start = with_new_head(load_start(str(resnet_file)), ("a", "b"), ImagePreparation(40, 72, 3, "pad"))
    expected = net[:-1](published.as_input(PIXELS))
    np.testing.assert_allclose(output(start, PIXELS, "pool"), expected, atol=1e-4)
    assert np.diff(tensors_of(model)["head.bias"] - tensors_of(fitted)["head.bias"]).min() > 0.2  # rarer
    assert not (tmp_path / "cache").exists()


def test_a_published_vgg_keeps_only_its_convolutions(tmp_path):
    features = published.vgg16_features()
    tensors = {f"features.{name}": each for name, each in features.state_dict().items()}
    for number, shape in ((0, (4096, 25088)), (3, (4096, 4096)), (6, (10, 4096))):
        for role, size in (("weight", shape), ("bias", shape[:1])):
            tensors[f"classifier.{number}.{role}"] = torch.zeros(size, dtype=torch.uint8)  # for speed
    file = published.save(tensors, tmp_path / "vgg.safetensors")
    start = with_new_head(load_start(str(file)), ("a", "b"), ImagePreparation(40, 72, 3, "pad"))
    file.unlink()
    assert len(start.weights) == 14_714_688 + 2 * 513
    expected = features(published.as_input(PIXELS)).mean((2, 3))
    np.testing.assert_allclose(output(start, PIXELS, "pool"), expected, atol=1e-3)
    with pytest.raises(HowdahError, match="16×16 colour images are too small"):
        with_new_head(start, start.classes, ImagePreparation(16, 16, 3, "pad"))


@pytest.mark.parametrize(("name", "layer"), [("vgg16", "features.0"), ("fast", "stage1.0.norm")])
def test_grey_pictures_look_the_same_to_a_net_of_the_other_form(name, layer):
    net, grey = build_architecture(name, (32, 32, 3), 2), PIXELS[:, :32, :32, :1]
    forms = ImagePreparation(32, 32, 3, "pad"), ImagePreparation(32, 32, 1, "pad")
    model = Model(net, Layout(net).initial(0), ("a", "b"), forms[0], (140, 90, 60), (70, 50, 30))
    expected = output(model, grey.repeat(3, axis=3), layer)
    for form in reversed(forms):
        model = with_new_head(model, model.classes, form)
        found = output(model, grey.repeat(form.channels, axis=3), layer)
        np.testing.assert_allclose(found[:, 1:-1, 1:-1], expected[:, 1:-1, 1:-1], atol=1e-4)


def test_blocks_begin_where_the_net_shrinks():
    vgg, resnet = (build_architecture(name, (224, 224, 3), 2) for name in ("vgg16", "resnet50"))
    assert block_inputs(vgg) == ["input", "features.4", "features.9", "features.16", "features.23"]
    assert block_inputs(resnet) == ["input", "maxpool", "layer1.2.act3", "layer2.3.act3", "layer3.5.act3"]


def test_the_digest_is_the_same_with_tasks_of_their_own(packed, own_model, tuned, tmp_path):
    assert howdah.train(packed, tmp_path, from_=own_model, runner="local", **SHORT).digest == tuned.digest


def test_a_run_resumes_without_the_hub_or_a_second_pass(packed, own_model, tuned, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    options = SHORT | {"from_": "some-owner/some-net", "runner": "inline"}
    with monkeypatch.context() as patch:
        patch.setattr(huggingface_hub, "hf_hub_download", lambda *_: own_model)
        patch.setattr(TransferStages, "_with_fitted_head", interrupt)
        with pytest.raises(KeyboardInterrupt):
            howdah.train(packed, tmp_path, **options)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    store, splits = Trunk.store, set()
    monkeypatch.setattr(Trunk, "store", lambda *given: splits.add(given[1].split) or store(*given))
    assert howdah.train(packed, tmp_path, **options).digest == tuned.digest
    assert splits == {"validation"}  # through the fine-tuned net
    assert json.loads((tmp_path / "settings.json").read_text())["howdah_run"] == 3
    with pytest.raises(HowdahError, match="began with --thaw 1, not --thaw 2"):
        howdah.train(packed, tmp_path, thaw=2, **options)


@pytest.mark.parametrize(
    ("options", "moved"), [({"thaw": 0}, False), (SHORT | {"thaw": 9, "epochs": 0.1}, True)]
)
def test_none_or_all_of_the_trunk_may_thaw(packed, own_model, tuned, tmp_path, options, moved):
    start, options = shutil.copy(own_model, tmp_path), options | {"rare": "leave", "runner": "inline"}
    result = howdah.train(packed, tmp_path / "run", from_=start, **options)
    before, after = (tensors_of(Model.load(Location.parse(each))) for each in (start, result.model))
    kernels = [name for name in before if name.endswith("conv.weight")]
    assert {not np.array_equal(before[name], after[name]) for name in kernels} == {moved}
    assert result.accuracy == 1
    shutil.copy(tuned.model, start)
    with pytest.raises(HowdahError, match="began from another model"):
        howdah.train(packed, tmp_path / "run", from_=start, **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"prune": 0.3}, "--prune does not go with --from: .*howdah compress"),
        ({"net": "fast"}, "--net does not go with --from"),
        ({"thaw": 0, "epochs": 3}, "--epochs cannot apply"),
        ({"dry_run": True}, "--dry-run cannot estimate"),
        ({"from_": None, "thaw": 2}, "--thaw is for fine-tuning"),
        ({"from_": "/no/such/model"}, "There is no model at"),
    ],
)
def test_what_cannot_be_done_is_refused(images, own_model, tmp_path, options, cause):
    with pytest.raises(HowdahError, match=cause):
        howdah.train(images, tmp_path / "run", **{"from_": own_model} | options)
    assert not (tmp_path / "run").exists()


def test_topping_up_evens_out_training_alone_and_marks_no_class(packed, tmp_path):
    def topped(data, name):
        return top_up(
            data, Location.parse(tmp_path / name), Execution(runner="inline"), Location.parse(tmp_path), 0
        )

    data = Dataset.open(Location.parse(packed))
    more = topped(data, "more")
    assert more.class_counts == data.class_counts | {"train": (48, 48, 48)}
    for shard in data.splits["validation"] + data.splits["test"]:
        assert (more.location / shard.name).read() == (data.location / shard.name).read()
    before, after = (load_shard(each, each.splits["train"][0]) for each in (data, more))
    originals = dict(zip(before.paths, before.images, strict=True))
    same = [
        np.array_equal(originals[path], image) for path, image in zip(after.paths, after.images, strict=True)
    ]
    assert np.bincount(after.labels, same).tolist() == [24, 24, 24]
    assert np.mean(np.equal(after.paths[1:], after.paths[:-1])) < 0.1
    assert topped(data, "more") == more
    assert topped(more, "again") is more


def test_topping_up_is_bounded():
    assert top_up_factors([1000, 0, 5]) == [1, 1, 10]
    assert top_up_factors([600, *[100] * 6]) == [1, *[3] * 6]
    assert top_up_factors([120, 100]) is None


@pytest.mark.parametrize("shape", [(9, 60, 1), (33, 33, 3), (1, 1, 3)])
def test_rotation_leaves_no_empty_corner(shape):
    assert (rotated(np.full(shape, 200, np.uint8), 20) == 200).all()


@pytest.mark.parametrize("present", [(0, 2), (0, 1, 2)])
def test_the_head_is_for_embeddings_as_they_are(present):
    random = np.random.default_rng(0)
    labels = random.choice(present, 200)
    embeddings = (random.normal(size=(200, 3)) + 8 * np.eye(3)[labels]) * [1, 3, 0.5] + [500, -40, 7]
    head = fit_head((embeddings[:150], labels[:150]), (embeddings[150:], labels[150:]), 3, 0)
    assert ((embeddings @ head[:, :-1].T + head[:, -1]).argmax(1) == labels).all()


@pytest.mark.parametrize(("margin", "leaning"), [(9, 0.5), (0.3, 0.25), (0.01, 0)])
def test_the_head_leans_to_a_rare_class_only_as_far_as_is_free(margin, leaning):
    validation = np.array([[margin, 0], [0, 1]]), np.array([0, 1])
    head = leaning_to_rare(np.eye(2, 3), [272, 100], validation)
    assert head[:, -1] == pytest.approx([0, leaning], abs=1e-3)


def test_steps_are_in_proportion_to_each_tensor():
    net = build_architecture("fast", (4, 4, 1), 2).up_to("stage1.0.conv")
    layout, moves = Layout(net), []
    for size in (0.01, 3):
        optimizer, weights = RelativeAdam(layout, "float32"), torch.full((layout.size,), float(size))
        optimizer.step(weights, [torch.full((layout.size,), 7.0)], torch.zeros(optimizer.state_size), 0.5)
        moves.append(float(weights[0]) / size)
    assert moves == pytest.approx([0.95, 0.95])


def test_damaged_features_are_noticed(tmp_path):
    cache, piece = FeatureCache(Location.parse(tmp_path)), Piece("train", 0, 0, 2)
    cache.write(piece, np.arange(2), np.ones((2, 3), np.float32), None)
    [file] = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:-1] + b"!")
    with pytest.raises(HowdahError, match="damaged"):
        cache.embeddings([piece])
