"""Making an int8 model, its file, and the commands that take it."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy
import torch
from PIL import Image
from pyarrow.csv import read_csv
from scipy.special import softmax
from support.images import write_image_folder
from support.integer_nets import random_model, with_weights_doubled
from support.models import DEVIATION, MEAN, small_model
from support.serving import saved, served

import howdah
from howdah.lib.errors import DamagedFileError, HowdahError
from howdah.lib.export.images import image_graph
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.integer import reference
from howdah.lib.integer.engine import Engine, onnxruntime, seconds_an_image
from howdah.lib.integer.model import IntegerModel, load_image_model
from howdah.lib.integer.quantising import quantise
from howdah.lib.nets.catalogue import Builder, build_architecture
from howdah.lib.nets.model import Model
from howdah.lib.nets.network import Network
from howdah.lib.nets.weights import Layout
from howdah.lib.storage import Location

STORED = Path(__file__).parent / "formats" / "3"
SHAPE = (19, 24, 3)


def pictures(count, seed, shape=SHAPE):
    """Noise over a tint, so that images differ even after pooling."""
    random = np.random.default_rng(seed)
    tints = random.uniform(40, 215, (count, 1, 1, shape[-1]))
    return random.normal(tints, 30, (count, *shape)).clip(0, 255).astype(np.uint8)


def every_kind():
    """With a norm after a pool, as in `fast`, one before a sum, as in a ResNet, and one that cannot fold."""
    net = Builder(SHAPE)
    net.conv("stem", 16)
    net.halve("pool")
    net.add("pooled", "norm")
    net.add("relu1", "relu")
    net.conv("branch", 16)
    net.add("normed", "norm")
    net.add("sum", "add", "normed", "relu1")
    net.add("lone", "norm")
    net.add("relu2", "relu")
    net.add("shrunk", "max_pool", kernel=3, stride=2, padding=1)
    net.conv("last", 24, stride=2, bias=True)
    net.add("mean", "global_mean_pool")
    net.add("hidden", "dense", width=20)
    net.add("relu3", "relu")
    net.add("head", "dense", width=6, bias=True)
    return net.finish()


def float_model(net, signs=(1,)):
    """`signs` are those that its norms' scales can have."""
    random, weights = np.random.default_rng(0), Layout(net).initial(0)
    for spec in net.tensors:
        view = Layout(net).views(weights)[spec.name]
        if spec.layer.kind == "dense" and spec.role == "weight":
            view[:] = random.normal(0, spec.shape[1] ** -0.5, spec.shape)
        elif spec.role in ("bias", "running_mean"):
            view[:] = random.normal(0, 0.2, spec.shape)
        elif spec.layer.kind == "norm":
            view[:] = random.uniform(0.5, 1.5, spec.shape)
            view *= random.choice(signs, spec.shape) if spec.role == "weight" else 1
    return Model(net, weights, tuple("abcdef"), ImagePreparation(*SHAPE, "crop"), MEAN, DEVIATION)


def torch_scores(model, pixels):
    views = Layout(model.architecture).views(model.weights)
    network = Network(model.architecture, {k: torch.tensor(v) for k, v in views.items()}, "float32", False)
    return network(torch.tensor((pixels - np.array(MEAN)) / DEVIATION).float(), training=False).numpy()


@pytest.mark.parametrize(
    ("net", "signs", "norms"),
    [
        (every_kind(), (1,), {"lone"}),
        (every_kind(), (-1, 1), {"lone", "pooled"}),
        (build_architecture("fast", SHAPE, 6), (1,), set()),
    ],
)
def test_both_graphs_follow_pytorch_on_other_images(net, signs, norms):
    model, pixels = float_model(net, signs), pictures(12, 1)
    expected = torch_scores(model, pixels)
    np.testing.assert_allclose(Engine(model).output("scores", pixels), expected, atol=1e-4)
    small = quantise(model, [pictures(24, 2)])
    assert {layer.name for layer in small.architecture.layers if layer.kind == "norm"} == norms
    # Against what tells the images apart, which is far less than the scores themselves.
    error = Engine(small).output("scores", pixels) - expected
    assert np.sqrt(np.mean(error**2)) < 0.15 * (expected - expected.mean(axis=0)).std()


def test_no_layer_falls_back_to_float(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "run.onnx"), 3
    graph = image_graph(quantise(float_model(every_kind()), [pictures(4, 0)]))
    onnxruntime.InferenceSession(graph.SerializeToString(), options)
    operators = [node.op_type for node in onnx.load(tmp_path / "run.onnx").graph.node]
    assert not {"Conv", "FusedConv", "Gemm", "MatMul", "DequantizeLinear"} & set(operators)
    assert operators.count("Transpose") <= 1


def test_the_file_is_a_quarter_and_does_not_follow_the_batches(tmp_path):
    model, pixels = float_model(build_architecture("fast", SHAPE, 6)), pictures(3, 0)
    whole = saved(quantise(model, [pixels]), tmp_path / "whole")
    pieces = saved(quantise(model, iter([pixels[:1], pixels[1:]])), tmp_path / "pieces")
    assert whole.read_bytes() == pieces.read_bytes()
    assert whole.stat().st_size < 0.255 * saved(model, tmp_path / "float").stat().st_size
    assert {each.dtype.name for each in safetensors.numpy.load_file(whole).values()} == {"int8", "int32"}


def test_a_rare_large_value_saturates_rather_than_costing_all_others_a_bit():
    net = Builder((64, 64, 1))
    net.conv("copy", 1, kernel=1)
    net.add("mean", "global_mean_pool")
    images = ImagePreparation(64, 64, 1, "crop")
    model = Model(net.finish(), np.ones(1, np.float32), ("a",), images, (0.0,), (32.0,))
    pixels = np.random.default_rng(0).integers(1, 128, (4, 64, 64, 1), np.uint8)
    pixels[0, 0, 0] = 135
    assert quantise(model, [pixels]).fractions["copy"] == 5  # up to 127/32; the maximum would ask for 4


@pytest.mark.parametrize(
    ("name", "factor"), [("normed", 0), ("normed", 1e-7), ("normed", 1e4), ("pooled", 0), ("last", 1e-30)]
)
def test_a_silent_or_loud_layer_still_gives_a_sound_and_exact_model(tmp_path, name, factor):
    model, pixels = float_model(every_kind()), pictures(3, 0)
    for role in ("weight", "bias"):
        Layout(model.architecture).views(model.weights)[f"{name}.{role}"] *= factor
    small = IntegerModel.load(Location.parse(saved(quantise(model, [pixels]), tmp_path / "model")))
    scores, expected = Engine(small).output("scores", pixels), torch_scores(model, pixels)
    np.testing.assert_array_equal(scores, reference.scores(small, pixels))
    np.testing.assert_allclose(scores, expected, atol=0.05 * np.abs(expected).max())


def test_what_cannot_be_quantised_is_refused():
    model = small_model()
    with pytest.raises(HowdahError, match="no images to calibrate"):
        quantise(model, [])
    with pytest.raises(HowdahError, match=r"shape \(16, 16, 3\), not uint8 of shape \(19, 24, 3\)"):
        quantise(model, [pictures(1, 0)])
    Layout(model.architecture).views(model.weights)["conv.weight"] *= 1e30
    with pytest.raises(HowdahError, match="not finite"):
        quantise(model, [pictures(1, 0, (16, 16, 3))])


def with_tensor(model, role, change):
    kernels = model.kernels["stem"]
    changed = kernels._replace(**{role: change(getattr(kernels, role))})
    return replace(model, kernels=model.kernels | {"stem": changed})


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (with_weights_doubled, "layer 1 passes the bounds"),
        (lambda m: with_tensor(m, "weight", lambda x: np.full_like(x, -128)), "layer 1 passes the bounds"),
        (lambda m: with_tensor(m, "bias", lambda x: np.full_like(x, -(2**31))), "layer 1 passes the bounds"),
        (lambda m: with_tensor(m, "fraction", lambda x: x + 17), "layer 1 passes the bounds"),
        (lambda m: with_tensor(m, "fraction", lambda x: x - 17), "layer 1 passes the bounds"),
        (lambda m: with_tensor(m, "bias", lambda x: x.astype(np.float32)), "tensors do not fit"),
        (lambda m: with_tensor(m, "weight", lambda x: x[1:]), "tensors do not fit"),
        (lambda m: replace(m, fractions=m.fractions | {"sum": 25}), "layer 5 passes the bounds"),
        (lambda m: replace(m, fractions=m.fractions | {"sum": 4.5}), "fraction lengths do not fit"),
        (lambda m: replace(m, fractions={}), "fraction lengths do not fit"),
        (lambda m: replace(m, mean=(1, 2, 256)), "mean does not fit"),
        (lambda m: replace(m, classes=("a",)), "does not fit its classes"),
    ],
)
def test_a_file_with_a_true_checksum_is_still_checked(tmp_path, spoil, fault):
    model = spoil(IntegerModel.load(Location.parse(STORED / "int8.safetensors")))
    with pytest.raises(DamagedFileError, match=fault):
        load_image_model(Location.parse(saved(model, tmp_path / "model")))


def test_a_changed_byte_is_noticed(tmp_path):
    content = bytearray((STORED / "int8.safetensors").read_bytes())
    content[-1] ^= 1
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(DamagedFileError, match="checksum"):
        load_image_model(Location.parse(tmp_path / "model"))


def test_a_model_of_format_3_gives_the_integers_that_it_gave():
    model = load_image_model(Location.parse(STORED / "int8.safetensors"))
    then = safetensors.numpy.load_file(STORED / "int8-answers.safetensors")
    np.testing.assert_array_equal(reference.integers(model, then["pixels"]), then["integers"])
    np.testing.assert_array_equal(Engine(model).output("integers", then["pixels"]), then["integers"])
    np.testing.assert_array_equal(Engine(model).output("scores", then["pixels"]), then["scores"])


def test_a_larger_image_takes_longer(monkeypatch):
    monkeypatch.setattr("howdah.lib.integer.engine.LEAST_SECONDS", 0)
    assert 0 < 3 * seconds_an_image(random_model(0, most_side=5)[0]) < seconds_an_image(small_model(size=512))


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """An int8 model's file, a folder of images, and the reference's probabilities by path."""
    folder = write_image_folder(tmp_path_factory.mktemp("int8") / "images", per_class=4)
    files = sorted(folder.glob("*/*.png"))
    pixels = np.stack([Image.open(file) for file in files])
    model = quantise(small_model(), [pixels])
    paths = (str(file.relative_to(folder)) for file in files)
    expected = dict(zip(paths, softmax(reference.scores(model, pixels), axis=1), strict=True))
    return saved(model, folder.parent / "model.safetensors"), folder, expected


def test_predict_gives_the_references_answers_on_any_runner_without_pytorch(scene, tmp_path):
    model, folder, expected = scene
    (tmp_path / "torch.py").write_text("raise ImportError('PyTorch was imported')")
    command = [sys.executable, "-m", "howdah", "predict", model, folder, "local.csv", "-r", "local", "--json"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    result = json.loads(subprocess.check_output([*command, "--threads", "2"], cwd=tmp_path, env=environment))
    assert result["digest"] == howdah.predict(model, folder, tmp_path / "here.csv").digest
    assert (tmp_path / "local.csv").read_bytes() == (tmp_path / "here.csv").read_bytes()
    rows = read_csv(tmp_path / "here.csv").to_pydict()
    assert rows["class"] == [f"class{expected[path].argmax()}" for path in expected]
    np.testing.assert_allclose(rows["probability"], [each.max() for each in expected.values()], rtol=1e-6)


def test_evaluate_and_serve_give_them_too(scene):
    model, folder, expected = scene
    right = [path.startswith(f"class{each.argmax()}") for path, each in expected.items()]
    assert howdah.evaluate(model, folder).accuracy == pytest.approx(np.mean(right))
    with served(model) as client:
        (row,) = client.predictions(data=(folder / "class1/002.png").read_bytes())
    assert row["probability"] == pytest.approx(expected["class1/002.png"].max(), rel=1e-6)


def test_what_needs_float_weights_says_so(scene, tmp_path):
    model, folder, _ = scene
    with pytest.raises(HowdahError, match="is int8, and this needs one in float32"):
        howdah.convolve(model, folder, tmp_path / "features")
    with pytest.raises(HowdahError, match="is int8, and this needs one in float32"):
        Model.load(Location.parse(model))
