"""The engine for small jobs, against ONNX Runtime."""

import numpy as np
import pytest
from support.integer_nets import random_architecture

from howdah.lib.images.preparation import ImagePreparation
from howdah.lib.integer.engine import Engine
from howdah.lib.nets.model import Model
from howdah.lib.nets.weights import Layout
from howdah.lib.scoring import numpy_engine


@pytest.mark.parametrize("seed", range(40))
def test_any_net_agrees_with_onnx_runtime_whatever_the_threads(seed, monkeypatch):
    monkeypatch.setattr(numpy_engine, "BLOCK_VALUES", 500)
    random = np.random.default_rng(seed)
    net = random_architecture(random)
    layout, channels = Layout(net), net.input_shape[-1]
    weights = layout.initial(seed) + random.normal(0, 0.05, layout.size).astype(np.float32)
    classes = tuple(map(str, range(*net.shapes[net.layers[-1].name])))
    scales = tuple(random.uniform(90, 150, channels)), tuple(random.uniform(40, 80, channels))
    model = Model(net, weights, classes, ImagePreparation(*net.input_shape, "pad"), *scales)
    pixels = random.integers(256, size=(3, *net.input_shape), dtype=np.uint8)
    alone, shared = (numpy_engine.NumpyEngine(model, threads).probabilities(pixels) for threads in (1, 3))
    np.testing.assert_allclose(alone, Engine(model).probabilities(pixels), atol=1e-5)
    assert (alone.dtype, alone.tobytes()) == (np.float32, shared.tobytes())
