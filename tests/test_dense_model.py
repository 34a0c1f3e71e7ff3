"""The dense net against scikit-learn's, and its model file."""

import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from safetensors import safe_open
from sklearn.neural_network import MLPRegressor
from support.models import small_model

from howdah.lib.dense.model import TableModel
from howdah.lib.dense.net import ACTIVATIONS, DenseNet
from howdah.lib.errors import DamagedFileError, HowdahError
from howdah.lib.nets.model import Model
from howdah.lib.storage import Location
from howdah.lib.tables.columns import CATEGORY, NUMBER, Column, Reading
from howdah.lib.tables.preparation import TablePreparation

PREPARATION = TablePreparation(
    (Column("象", Reading(NUMBER, "comma"), 0.1, 3.0), Column("b", Reading(CATEGORY), categories=("x", "y"))),
    Column("y", Reading(CATEGORY)),
    ("no", "yes"),
)
NET = DenseNet((4, 3, 2), "tanh")
MODEL = TableModel(NET, np.arange(NET.size, dtype=np.float32), PREPARATION)


@pytest.fixture
def saved(tmp_path):
    MODEL.save(file := Location.parse(tmp_path / "model"))
    return file


def rewritten(file, content):
    file.delete()
    file.write(content, durable=False)
    return file


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("widths", [(5, 2), (5, 7, 3, 2)])
def test_outputs_match_scikit_learn_for_one_net_and_for_a_population(widths, activation):
    net, random = DenseNet(widths, activation), np.random.default_rng(0)
    population = random.standard_normal((4, net.size), np.float32)
    inputs = random.standard_normal((11, 5), np.float32) * np.float32([1, 1, 1, 1, 200])
    peer = MLPRegressor(activation=activation.replace("sigmoid", "logistic"))
    peer.n_layers_, peer.out_activation_ = len(widths), "identity"
    for weights, outputs in zip(population, net.outputs(population, inputs), strict=True):
        peer.coefs_, peer.intercepts_ = zip(*net.layers(weights), strict=True)
        np.testing.assert_allclose(outputs, peer.predict(inputs), rtol=1e-4, atol=1e-4)
        np.testing.assert_allclose(net.outputs(weights, inputs), outputs, rtol=1e-4, atol=1e-4)


def test_layers_are_views_that_cover_every_weight_once():
    population = np.zeros((2, NET.size), np.float32)
    for view in (view for layer in NET.layers(population) for view in layer):
        view += 1
    assert (population == 1).all()
    assert (NET.size, NET.forward_flops) == (4 * 3 + 3 + 3 * 2 + 2, 2 * (4 * 3 + 3 * 2))


def test_initial_weights_are_scaled_by_fan_in():
    net = DenseNet((200, 50, 4), "relu")
    (first, bias), (last, _) = net.layers(net.initial(np.random.default_rng(0), 30))
    assert (first.var(), last.var()) == pytest.approx((2 / 200, 1 / 50), rel=0.1)
    assert not bias.any()


def test_a_model_comes_back_and_saves_to_the_same_bytes(saved):
    loaded = TableModel.load(saved)
    assert (loaded.net, loaded.preparation, loaded.digest) == (NET, PREPARATION, MODEL.digest)
    loaded.save(saved.parent / "again")
    assert (saved.parent / "again").read() == saved.read()


def test_the_file_has_pytorch_shapes_and_a_format_that_is_not_the_first(saved):
    with safe_open(saved.path, "np") as file:
        assert json.loads(file.metadata()["howdah"])["format_version"] == 2
        np.testing.assert_array_equal(file.get_tensor("dense1.weight"), np.arange(12).reshape(4, 3).T)
        np.testing.assert_array_equal(file.get_tensor("dense2.bias"), [21, 22])


def test_each_kind_refuses_the_other(saved):
    small_model().save(saved.parent / "images")
    with pytest.raises(HowdahError, match="takes a table's rows; give one that takes images"):
        Model.load(saved)
    with pytest.raises(HowdahError, match="takes images; give one that takes a table's rows"):
        TableModel.load(saved.parent / "images")


def test_no_flipped_bit_changes_a_model_unnoticed(saved):
    content, unnoticed = saved.read(), set()
    for place in range(0, len(content), 2):
        changed = bytearray(content)
        changed[place] ^= 1 << place % 7
        try:
            unnoticed.add(TableModel.load(rewritten(saved, changed)).checksum)
        except HowdahError:
            continue
    assert unnoticed <= {MODEL.checksum}


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"widths": [4, 10**12, 2]}, "tensors do not fit"),
        ({"widths": [4, 3.0, 2]}, "malformed"),
        ({"widths": [4]}, "1 to 10,000 layers"),
        ({"activation": "os.system"}, "malformed"),
    ],
)
def test_an_unsound_net_is_refused(saved, change, fault):
    with safe_open(saved.path, "np") as file:
        description = json.loads(file.metadata()["howdah"])
    description["net"] |= change
    tensors = safetensors.numpy.load(saved.read())
    with pytest.raises(DamagedFileError, match=fault):
        TableModel.load(
            rewritten(saved, safetensors.numpy.save(tensors, {"howdah": json.dumps(description)}))
        )


@pytest.mark.parametrize(
    ("change", "fault"),
    [({"classes": ("a", "b", "c")}, "its target"), ({"columns": PREPARATION.columns[:1]}, "its columns")],
)
def test_a_net_that_does_not_fit_its_table_is_refused(tmp_path, change, fault):
    replace(MODEL, preparation=replace(PREPARATION, **change)).save(
        file := Location.parse(tmp_path / "model")
    )
    with pytest.raises(DamagedFileError, match=fault):
        TableModel.load(file)
