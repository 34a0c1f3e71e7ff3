"""`howdah convolve`, against torch.nn in float64."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from support.kernels import threads
from support.models import DEVIATION, MEAN, small_model
from torch import nn

import howdah
from howdah.cli.main import main
from howdah.drivers import scoring
from howdah.lib.convolution import passes
from howdah.lib.convolution.winograd import WINOGRAD_4
from howdah.lib.errors import HowdahError
from howdah.lib.features.extractor import Extractor
from howdah.lib.features.options import FeatureOptions
from howdah.lib.features.rows import Row
from howdah.lib.features.target import Target
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.nets.architecture import INPUT
from howdah.lib.nets.catalogue import NETS, Builder, build_architecture
from howdah.lib.nets.model import Model
from howdah.lib.nets.network import FrozenNetwork, Network
from howdah.lib.nets.weights import Layout
from howdah.lib.scoring import batching
from howdah.lib.scoring.samples import Sample
from howdah.lib.screening.options import BlockOptions
from howdah.lib.screening.record import Screening
from howdah.lib.storage import Location
from howdah.mappers import convolve as mapper
from howdah.reducers.convolve import join_parts

SHAPE = (13, 10, 3)
PIXELS = np.random.default_rng(0).integers(0, 256, (11, *SHAPE), np.uint8)
PATHS = [f"class{number // 6}/{number:02}.png" for number in range(len(PIXELS))]


def model_of(net):
    """Biases, scales and statistics are stirred, and some scales are negative."""
    layout, random = Layout(net), np.random.default_rng(1)
    weights = layout.initial(0)
    for name, view in layout.views(weights).items():
        if view.ndim == 1:
            view[:] = (
                random.uniform(0.5, 2, len(view))
                if name.endswith("var")
                else random.normal(0, 0.7, len(view))
            )
    classes = tuple(f"class{number}" for number in range(net.layers[-1].width))
    return Model(net, weights, classes, ImagePreparation(*net.input_shape, "pad"), MEAN, DEVIATION)


def plain_module(layer, channels):
    window = layer.kernel, layer.stride, layer.padding
    return {
        "conv": lambda: nn.Conv2d(channels, layer.width, *window, bias=layer.bias),
        "dense": lambda: nn.Linear(channels, layer.width, layer.bias),
        "norm": lambda: nn.BatchNorm2d(channels),
        "relu": nn.ReLU,
        "add": nn.Identity,
        "max_pool": lambda: nn.MaxPool2d(*window),
        "global_max_pool": lambda: nn.Sequential(nn.AdaptiveMaxPool2d(1), nn.Flatten()),
        "global_mean_pool": lambda: nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()),
    }[layer.kind]()


@torch.no_grad()
def plain_outputs(model, pixels):
    """Every layer's output, channels last."""
    tensors = Layout(model.architecture).views(model.weights)
    outputs = {INPUT: torch.tensor((pixels - np.array(MEAN)) / np.array(DEVIATION)).permute(0, 3, 1, 2)}
    for layer in model.architecture.layers:
        x = sum(outputs[name] for name in layer.inputs)
        module = plain_module(layer, x.shape[1]).double().eval()
        for role, tensor in module.state_dict().items():
            if role != "num_batches_tracked":
                tensor.copy_(torch.from_numpy(tensors[f"{layer.name}.{role}"]))
        outputs[layer.name] = module(x)
    return {name: x.movedim(1, -1).numpy() for name, x in outputs.items()}


def pooled(maps, pool):
    return getattr(maps, pool)(tuple(range(1, maps.ndim - 1))) if pool else maps


def assert_close(ours, exact):
    assert np.shape(ours) == exact.shape
    np.testing.assert_allclose(ours, exact, rtol=0, atol=3e-5 * max(1e-3, np.abs(exact).max()))


def features_in(rows):
    return [np.reshape(row["features"], row["shape"]) for row in rows]


def rows_in(folder):
    return pq.read_table(folder).to_pylist()


def extracted(model, pixels, **options):
    """Each group's channels, joined."""
    target = Target.of(model, FeatureOptions(**options))
    samples = [Sample("", None, each) for each in pixels]
    sides = [Extractor(model, target, group).rows(samples) for group in range(len(target.groups))]
    return [np.concatenate([row.features for row in rows], -1) for rows in zip(*sides, strict=True)]


@st.composite
def nets(draw):
    """Any layer may read any earlier one, so there are branches, sums and layers that nothing reads."""
    net = Builder(SHAPE)
    kinds = st.sampled_from(["conv", "conv", "norm", "norm", "relu", "add", "add", "max_pool"])
    for number, kind in enumerate(draw(st.lists(kinds, min_size=2, max_size=8))):
        name, shapes = f"{kind}{number}", net.finish().shapes
        source = draw(st.sampled_from([net.last] * len(shapes) * 2 + list(shapes)))
        if kind == "conv":
            width = draw(st.sampled_from([shapes[source][-1], 13, 40, 1]))
            kernel, stride = draw(st.sampled_from([(3, 1), (3, 1), (1, 1), (3, 2), (5, 1)]))
            net.conv(name, width, kernel, source, stride=stride, bias=draw(st.booleans()))
        elif kind == "add":
            net.add(
                name, kind, source, draw(st.sampled_from([k for k in shapes if shapes[k] == shapes[source]]))
            )
        elif kind == "max_pool":
            kernel = draw(st.sampled_from([2, 3])) if min(shapes[source][:2]) > 1 else 3
            net.add(name, kind, source, kernel=kernel, stride=2, padding=kernel - 2)
        else:
            net.add(name, kind, source)
    net.add("pool", draw(st.sampled_from(["global_max_pool", "global_mean_pool"])))
    net.add("head", "dense", width=5, bias=True)
    return net.finish()


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images") / "my photos, 象"
    for path, pixels in zip(PATHS, PIXELS, strict=True):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / path)
    return folder


@pytest.fixture(scope="module")
def residual():
    net = Builder(SHAPE)
    net.conv("stem", 13, bias=True)
    net.add("stem.relu", "relu")
    net.conv("conv", 13)
    net.add("norm", "norm")
    net.add("add", "add", "norm", "stem.relu")
    net.add("relu", "relu")
    net.add("pool", "global_mean_pool")
    net.add("head", "dense", width=2, bias=True)
    return model_of(net.finish())


@pytest.fixture(scope="module")
def model(residual, tmp_path_factory):
    return saved(residual, tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module", autouse=True)
def small_shares():
    """A few images then make several batches, tasks, row groups and parts."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scoring, "LEAST_SECONDS_PER_TASK", dict.fromkeys(("inline", "local", "hadoop"), 1e-9))
        patch.setattr(batching, "MOST_IMAGES", 4)
        patch.setattr(mapper, "ROW_GROUP_VALUES", 3000)
        patch.setattr(mapper, "ROW_GROUPS_IN_A_PART", 2)
        yield


def saved(model, folder):
    model.save(Location.parse(path := folder / "a, b\t%20#象.safetensors"))
    return path


@settings(max_examples=60)
@given(nets(), st.sampled_from([1, 2, 3, 7]), st.sampled_from([None, None, "mean", "max"]))
def test_every_layer_of_any_net_is_pytorchs(net, groups, pool):
    model = model_of(net)
    exact = plain_outputs(model, PIXELS[:2])
    for layer in net.layers:
        ours = extracted(model, PIXELS[:2], layer=layer.name, groups=groups, pool=pool)
        assert_close(ours, pooled(exact[layer.name], pool))


@settings(max_examples=15)
@given(nets(), st.data(), st.integers(1, 12), st.sampled_from([2, 1, 3, 14]), st.sampled_from([None, "mean"]))
def test_the_job_is_pytorchs_for_any_workers_and_groups(
    images, tmp_path_factory, net, data, workers, groups, pool
):
    folder, model = tmp_path_factory.mktemp("job"), model_of(net)
    layer = data.draw(st.sampled_from(net.layers)).name
    options = {"layer": layer, "pool": pool, "workers": workers, "groups": groups, "runner": "inline"}
    result = howdah.convolve(saved(model, folder), images, folder / "out", **options)
    rows, exact = rows_in(folder / "out"), pooled(plain_outputs(model, PIXELS)[layer], pool)
    assert [(row["path"], row["label"], row["error"]) for row in rows] == [(p, p[:6], None) for p in PATHS]
    assert_close(features_in(rows), exact)
    assert (result.records, result.shape, result.groups) == (
        11,
        exact.shape[1:],
        min(groups, exact.shape[-1]),
    )


@pytest.mark.parametrize("name", NETS)
def test_the_built_in_nets_give_pytorchs_embeddings(name):
    model = model_of(build_architecture(name, SHAPE, 3))
    assert_close(extracted(model, PIXELS[:1], groups=2), plain_outputs(model, PIXELS[:1])["pool"])


def test_a_group_multiplies_by_its_own_kernels_with_winograd_transformed_once(monkeypatch):
    net = Builder((16, 16, 3))
    net.conv("first", 32, bias=True)
    net.conv("second", 128, bias=True)
    net.conv("unneeded", 32)
    model, seen, transform = model_of(net.finish()), [], passes.transform_kernels
    monkeypatch.setattr(passes, "transform_kernels", lambda *given: seen.append(given) or transform(*given))
    extractor = Extractor(model, Target.of(model, FeatureOptions(layer="second", groups=2)), 1)
    assert len(list(extractor.rows([Sample("", None, np.zeros((16, 16, 3), np.uint8))] * 9))) == 9
    assert [given[-2:] for given in seen] == [(32, 32), (32, 64)]
    assert seen[1][0] == WINOGRAD_4


@pytest.mark.parametrize("count", [1, 2])
def test_frozen_kernels_change_no_bit(count):
    model = model_of(net := build_architecture("fast", SHAPE, 3))
    tensors = {name: torch.from_numpy(view) for name, view in Layout(net).views(model.weights).items()}
    frozen, x = FrozenNetwork(net, tensors), torch.from_numpy(PIXELS / np.float32(100))
    with torch.no_grad(), threads(count):
        for batch in (x[:1], x):
            assert torch.equal(frozen(batch, False), Network(net, tensors, "float32")(batch, False))
        with pytest.raises(ValueError, match="Expected float32"):
            frozen(x[:, :5], False)


@pytest.mark.parametrize("pool", [None, "mean", "max"])
def test_tiles_are_stacked_or_pooled_together(residual, pool):
    ours = extracted(residual, [PIXELS[:2], PIXELS[2:]], layer="relu", groups=2, pool=pool)
    exact = plain_outputs(residual, PIXELS)["relu"]
    for features, tiles in zip(ours, (exact[:2], exact[2:]), strict=True):
        assert_close(features, pooled(tiles[None], pool)[0])


def test_a_model_of_tiles_writes_a_stack_for_each_image(tmp_path, caplog):
    # With no reference block to reach, an image keeps all its tiles.
    screening = Screening.of(BlockOptions(output="tiles", block=5), np.empty((0, 2), np.float32))
    whole = ImagePreparation(10, 10, 3, "pad")
    model = replace(small_model(size=5), preparation=whole, screening=screening)
    Image.fromarray(PIXELS[0, :10]).save(image := tmp_path / "one.png")
    with caplog.at_level("INFO", "howdah"):
        result = howdah.convolve(saved(model, tmp_path), image, tmp_path / "out", groups=2, runner="inline")
    tiles = np.stack([PIXELS[0, top : top + 5, left : left + 5] for top in (0, 5) for left in (0, 5)])
    [row] = rows_in(tmp_path / "out")
    assert_close(*features_in([row]), plain_outputs(model, tiles)["pool"])
    assert (result.shape, row["label"]) == ((4, 8), None)
    assert "Writing at most" in caplog.text


def test_rows_are_equal_for_any_workers_and_groups_and_unreadable_files_keep_theirs(model, images, tmp_path):
    source = shutil.copytree(images, tmp_path / "source")
    for number in range(8):  # more than a batch
        (source / "class0" / f"02-{number}.png").write_bytes(b"no image")
    tables = []
    for workers, groups in ((1, 1), (3, 1), (9, 3)):
        out = tmp_path / f"out{workers}"
        result = howdah.convolve(
            model, source, out, layer="relu", workers=workers, groups=groups, runner="inline"
        )
        assert (result.records, result.skipped) == (11, 8)
        assert len(list(out.iterdir())) > 2
        tables.append(rows_in(out))
    assert tables[0] == tables[1] == tables[2]
    assert [row["path"] for row in tables[0]] == sorted(PATHS + [f"class0/02-{n}.png" for n in range(8)])
    assert [(row["features"], row["shape"], row["error"][:10]) for row in tables[0] if row["error"]] == [
        (None, None, "not a JPEG")
    ] * 8
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out1", "out3", "out9", "source"]


def test_a_packed_split_gives_the_features_of_its_files(images, tmp_path):
    model = saved(small_model(), tmp_path)
    howdah.pack_images(images, tmp_path / "packed", size=16, runner="inline")
    howdah.convolve(model, images, tmp_path / "raw", runner="inline")
    result = howdah.convolve(
        model, tmp_path / "packed", tmp_path / "out", split="train", groups=2, runner="inline"
    )
    raw, rows = rows_in(tmp_path / "raw"), rows_in(tmp_path / "out")
    assert 0 < len(rows) == result.records < len(raw)
    assert all(row in raw for row in rows)


def test_groups_that_disagree_about_an_image_are_not_joined(tmp_path):
    folder, names = Location.parse(tmp_path), []
    for row in (Row("a", None, np.ones(2, np.float32), None), Row("a", None, None, "gone")):
        parts = mapper.FeatureParts(folder, 4)
        parts.add(row)
        names += [tally["part"] for tally in parts.finish()]
    for some in (names, names[:1]):
        with pytest.raises(HowdahError, match="readable for one task"):
            join_parts(some, 2, folder)


def test_refusals_name_the_cause_and_write_nothing(residual, model, images, tmp_path):
    with pytest.raises(HowdahError, match=r"no layer 'cnv'; choose from 'stem', 'stem.relu', .* 'head'"):
        howdah.convolve(model, images, tmp_path / "out", layer="cnv")
    with pytest.raises(HowdahError, match="exists already"):
        howdah.convolve(model, images, tmp_path)
    huge = saved(replace(residual, weights=np.abs(residual.weights) * np.float32(1e30)), tmp_path)
    with pytest.raises(HowdahError, match="not finite"):
        howdah.convolve(huge, images, tmp_path / "out", runner="inline")
    assert list(tmp_path.iterdir()) == [huge]
    net = Builder((1024, 1024, 3))
    net.conv("wide", 129)
    with pytest.raises(HowdahError, match="give --pool"):
        Target.of(model_of(net.finish()), FeatureOptions(layer="wide"))


def test_layers_are_listed_with_their_shapes(model):
    lines = CliRunner().invoke(main, ["convolve", str(model), "--list-layers"]).stdout.splitlines()
    assert lines[0].split() == ["stem", "conv", "13×10×13"]
    assert lines[-2].split() == ["pool", "global_mean_pool", "13", "(default)"]
    assert "Give DATA and DST" in CliRunner().invoke(main, ["convolve", str(model)]).stderr


def test_the_command_says_what_it_will_write_and_equals_the_inline_runner(model, images, tmp_path):
    arguments = [model, images, tmp_path / "out", "--layer", "add", "--groups", "2", "--json"]
    done = subprocess.run(
        [sys.executable, "-m", "howdah", "convolve", *arguments], capture_output=True, text=True, check=True
    )
    assert "Writing 0.074 MB" in done.stderr  # 11 × 13 × 10 × 13 × 4 bytes
    assert json.loads(done.stdout)["shape"] == [13, 10, 13]
    howdah.convolve(model, images, tmp_path / "inline", layer="add", runner="inline")
    assert rows_in(tmp_path / "out") == rows_in(tmp_path / "inline")


def test_hadoop_joins_the_maps_of_this_machine(model, images, hdfs_folder, tmp_path):
    archive = Location.parse(shutil.make_archive(tmp_path / "images", "tar", images))
    archive.copy_to(data := hdfs_folder / "images.tar")
    howdah.convolve(model, archive, tmp_path / "here", layer="relu", runner="inline")
    howdah.convolve(model, data, out := hdfs_folder / "out", layer="relu", groups=2, workers=2)
    assert [entry.name for entry in out.list()] == ["part-00000.parquet"]
    assert rows_in(pa.BufferReader((out / "part-00000.parquet").read())) == rows_in(tmp_path / "here")
