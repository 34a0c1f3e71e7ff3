"""`--net package.module:function`. The user's module, in PyTorch, gives the expected values."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from support import own_nets
from torch import nn

import howdah
from howdah.lib.compression.norms import with_norms
from howdah.lib.errors import HowdahError
from howdah.lib.export.images import image_graph
from howdah.lib.images.digits import write_digits
from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.integer.quantising import quantise
from howdah.lib.nets.model import Model
from howdah.lib.nets.network import Network
from howdah.lib.nets.own import own_net
from howdah.lib.nets.weights import Layout
from howdah.lib.pruning.coupling import prunable_groups
from howdah.lib.pruning.cutting import cut
from howdah.lib.scoring.classifier import engine_for
from howdah.lib.scoring.numpy_engine import can_run
from howdah.lib.storage import Location

NETS = ("LeNet", "resnet", "vgg", "mlp", "one_linear", "Medley")
SQUARE, OBLONG = (12, 12, 3), (12, 17, 3)
SHORT = {"runner": "inline", "workers": 2, "threads": 1, "epochs": 0.5, "precision": "float32"}


def traced(name, shape, monkeypatch):
    """The module that howdah was given, with norms that do something, and the model that it made."""
    made, make = [], getattr(own_nets, name)
    given = {"LeNet": {"num_classes": 4, "input_shape": (3, *shape[:2])}, "mlp": {"classes": 4}}
    given["resnet"] = {"channels": 3, "num_classes": 4}

    def keep():
        made.append(make(**given.get(name, {"classes": 4, "channels": 3})))
        for norm in (each for each in made[0].modules() if hasattr(each, "running_var")):
            for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
                nn.init.uniform_(tensor, 0.5, 1.5)
        return made[0]

    net, weights = as_own_net(keep, monkeypatch, shape)
    return made[0], Model(net, weights, tuple("abcd"), ImagePreparation(*shape, "pad"), (128,) * 3, (64,) * 3)


def as_own_net(function, monkeypatch, shape=SQUARE):
    monkeypatch.setattr(own_nets, "patched", function, raising=False)
    return own_net("support.own_nets:patched", shape, 4, 0)


def images(shape):
    pixels = np.random.default_rng(0).integers(256, size=(6, *shape), dtype=np.uint8)
    return pixels, (torch.from_numpy(pixels).float() - 128) / 64


def scores_of(module, x):
    output = module(x.movedim(-1, 1).contiguous())
    return output.log() if (output.sum(1) - 1).abs().max() < 1e-5 else output


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    folder = tmp_path_factory.mktemp("digits")
    write_digits(Location.parse(folder / "raw"))
    return howdah.pack_images(folder / "raw", folder / "packed", runner="inline").dataset


@pytest.mark.parametrize("shape", [SQUARE, OBLONG])
@pytest.mark.parametrize("name", NETS)
def test_a_training_step_gives_the_modules_gradients(name, shape, monkeypatch):
    module, model = traced(name, shape, monkeypatch)
    monkeypatch.setattr(nn.functional, "dropout", lambda x, *_, **__: x)
    monkeypatch.setattr(nn.functional, "dropout2d", lambda x, *_, **__: x)
    x, labels, net = images(shape)[1], torch.arange(6) % 4, model.architecture.without_dropout()
    tensors = {key: torch.tensor(view) for key, view in Layout(net).views(model.weights).items()}
    for key, _ in module.named_parameters():
        tensors[key].requires_grad_()
    ours = nn.functional.cross_entropy(Network(net, tensors, "float32")(x, training=True), labels)
    theirs = nn.functional.cross_entropy(scores_of(module.train(), x), labels)
    (ours + theirs).backward()
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-5)
    for key, each in module.named_parameters():
        torch.testing.assert_close(tensors[key].grad.reshape(each.shape), each.grad, rtol=1e-2, atol=1e-4)


@pytest.mark.parametrize("engine", ["small job", "large job", "onnx"])
@pytest.mark.parametrize("shape", [SQUARE, OBLONG])
@pytest.mark.parametrize("name", NETS)
def test_a_saved_model_gives_the_modules_answers(name, shape, engine, monkeypatch, tmp_path):
    module, model = traced(name, shape, monkeypatch)
    model.save(file := Location.parse(tmp_path / "model"))
    model, (pixels, x) = Model.load(file), images(shape)
    if engine == "onnx":
        session = onnxruntime.InferenceSession(image_graph(model).SerializeToString())
        (ours,) = session.run(["probabilities"], {"pixels": pixels})
    else:
        ours = engine_for(model, 1, is_small=engine == "small job" and can_run(model.architecture))(pixels)
    np.testing.assert_allclose(ours, scores_of(module, x).softmax(1).detach(), atol=2e-5)
    version = 1 if name == "resnet" or (name, shape) == ("one_linear", SQUARE) else 3
    assert f'format_version\\": {version}'.encode() in file.read()


@pytest.mark.parametrize("shape", [SQUARE, OBLONG])
@pytest.mark.parametrize("name", NETS)
def test_rewriting_for_compression_keeps_the_answers(name, shape, monkeypatch):
    model, pixels = traced(name, shape, monkeypatch)[1], images(shape)[0]
    normed = with_norms(model, [pixels])
    np.testing.assert_allclose(engine_for(normed, 1)(pixels), engine_for(model, 1)(pixels), atol=1e-4)
    net, weights = cut(
        normed.architecture, normed.weights, dict.fromkeys(prunable_groups(normed.architecture), (1,))
    )
    assert net.shapes[net.layers[-1].name] == (4,)
    assert len(weights) == Layout(net).size


def test_int8_leaves_out_dropout_and_names_what_it_lacks(monkeypatch):
    pixels, model = images(SQUARE)[0], traced("LeNet", SQUARE, monkeypatch)[1]
    np.testing.assert_allclose(
        engine_for(quantise(model, [pixels]), 1)(pixels), engine_for(model, 1)(pixels), atol=0.01
    )
    with pytest.raises(HowdahError, match=r"'body\.2' \(gelu\) has no int8 form"):
        quantise(traced("Medley", SQUARE, monkeypatch)[1], [pixels])


@pytest.mark.parametrize(("layer", "pixels_agree"), [(nn.Dropout, False), (nn.Dropout2d, True)])
def test_dropout_drops_its_share_and_keeps_the_mean(layer, pixels_agree, monkeypatch):
    net, _ = as_own_net(lambda: nn.Sequential(layer(0.25), nn.Flatten(), nn.LazyLinear(4)), monkeypatch)
    network = Network(net.up_to("0"), {}, "float32")
    network.random = torch.Generator().manual_seed(0)
    dropped = network(torch.ones(2000, *SQUARE), training=True)
    assert (dropped == 0).float().mean() == pytest.approx(0.25, abs=0.02)
    assert dropped.mean() == pytest.approx(1, abs=0.03)
    assert (dropped == dropped[:, :1, :1]).all() == pixels_agree


class Written(nn.Module):
    def __init__(self, forward, **convolution):
        super().__init__()
        self.conv, self.head = nn.Conv2d(3, 3, 3, padding="same", **convolution), nn.LazyLinear(4)
        self.gain, self.written = nn.Parameter(torch.ones(1)), forward

    def forward(self, x):
        return self.head(self.written(self, x).flatten(1))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda: Written(lambda net, x: net.conv(x), groups=3), r"'conv' \(Conv2d\) has groups=3"),
        (lambda: Written(lambda net, x: net.conv(x), dilation=2), "has a dilation"),
        (lambda: Written(lambda net, x: torch.cat([x, net.conv(x)], 1)), r"\(cat\) is not an operation"),
        (lambda: Written(lambda net, x: x * net.gain), "'gain' .* outside a layer"),
        (lambda: Written(lambda net, x: x + 1), "takes a constant"),
        (lambda: Written(lambda net, x: x if x.sum() > 0 else -x), r"control flow .*test_own_net.py:\d"),
        (lambda: Written(lambda net, x: net.conv(net.conv(x))), "shares weights"),
        (lambda: Written(lambda net, x: x.softmax(1)), "not the last"),
        (lambda: Written(lambda net, x: x.mean(1)), "height and width"),
        (lambda: Written(lambda net, x: torch.max_pool2d(x, 5, ceil_mode=True)), "ceil_mode"),
        (lambda: Written(lambda net, x: x.relu() if net.training else x), "do not give its output"),
        (lambda: own_nets.ResNet(4).requires_grad_(False), "is frozen"),
        (lambda: nn.Sequential(nn.Flatten(), nn.LazyLinear(7)), "has 7 outputs, and the data has 4 classes"),
        (lambda: nn.Conv2d(1, 4, 3), "running it on 3×12×12 images raised RuntimeError"),
        (lambda: nn.Conv2d(3, 4, 3), r"gives the shape \(5, 4, 10, 10\)"),
        (lambda: 1 / 0, r"calling it raised ZeroDivisionError at .*test_own_net.py:\d"),
        (lambda: sys.exit(2), "raised SystemExit"),
        (lambda depth: None, "'depth'.* must need nothing else"),
        (lambda: None, "returned NoneType"),
        (3, "has no function or class patched"),
    ],
)
def test_refusals_name_the_cause(function, message, monkeypatch):
    with pytest.raises(HowdahError, match=message):
        as_own_net(function, monkeypatch)


@pytest.mark.parametrize(
    ("net", "message"),
    [("absent_nets:make", "No module named 'absent_nets'"), ("nets.py:make", "must be one of")],
)
def test_a_wrong_name_is_refused_before_anything_is_written(net, message, digits, tmp_path):
    with pytest.raises(HowdahError, match=message):
        howdah.train(digits, tmp_path / "run", net=net)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("name", "optimizer"), [("LeNet", "muon"), ("quiet_resnet", "sgd")])
def test_it_learns_with_the_default_optimiser(name, optimizer, digits, tmp_path):
    result = howdah.train(
        digits, tmp_path, net=f"support.own_nets:{name}", **SHORT | {"workers": 1, "epochs": 8}
    )
    assert json.loads((tmp_path / "settings.json").read_text())["plan"]["optimizer"] == optimizer
    assert result.accuracy > 0.9


def test_only_the_option_imports_code_and_a_changed_net_is_refused(digits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    source = Path(own_nets.__file__).read_text() + "\nopen('imported', 'w').close()\n"
    Path("my_nets.py").write_text(source)
    first = howdah.train(digits, "run", net="my_nets:LeNet", **SHORT)
    assert json.loads(Path("run/settings.json").read_text())["howdah_run"] == 3
    # Other processes, which take the workers in another order, drop the same values.
    assert (
        howdah.train(digits, "again", net="my_nets:LeNet", **SHORT | {"runner": "local"}).digest
        == first.digest
    )
    assert howdah.train(digits, "run", net="my_nets:LeNet", **SHORT).digest == first.digest

    del sys.modules["my_nets"]
    Path("imported").unlink()
    howdah.evaluate("run", digits, runner="inline")
    with pytest.raises(HowdahError, match="began with --net my_nets:LeNet"):
        howdah.train(digits, "run", **SHORT)
    assert not Path("imported").exists()

    Path("my_nets.py").write_text(source.replace("(x, 0.2,", "(x, 0.3,"))
    with pytest.raises(HowdahError, match="began with another net"):
        howdah.train(digits, "run", net="my_nets:LeNet", **SHORT)
    del sys.modules["my_nets"]
