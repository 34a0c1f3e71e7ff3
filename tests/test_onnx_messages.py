"""The ONNX messages that we write, against those of the `onnx` package."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from howdah.lib.export import messages

NUMBERS = (
    "float16",
    "float32",
    "float64",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "bool",
)


@pytest.mark.parametrize(
    "values",
    [
        *(np.arange(-3, 297).reshape(2, 150).T.astype(dtype) for dtype in NUMBERS),
        np.array(-1.5, np.float32),
        np.zeros((0, 3), np.int64),
        np.array(["", "象", "a b"], object),
    ],
)
def test_tensors(values):
    assert onnx.TensorProto.FromString(messages.tensor("象", values)) == numpy_helper.from_array(values, "象")


@pytest.mark.parametrize(
    "value",
    [
        0,
        -1,
        2**40,
        True,
        np.int64(-7),
        0.1,
        np.float32(2),
        "象",
        (1, -300),
        [1, 0.5],
        ["", "b"],
        np.arange(3),
        None,
    ],
)
@pytest.mark.parametrize("domain", ["", "ai.onnx.ml"])
def test_nodes(value, domain):
    ours = messages.node("Op", ["x", ""], ["y", "z"], domain, {"b": value, "a": 1})
    theirs = helper.make_node("Op", ["x", ""], ["y", "z"], "y", domain=domain or None, b=value, a=1)
    assert onnx.NodeProto.FromString(ours) == theirs


@pytest.mark.parametrize("shape", [(), ("n", 0, np.int64(300))])
def test_inputs_and_outputs(shape):
    theirs = helper.make_tensor_value_info(
        "x", onnx.TensorProto.STRING, [each if each == "n" else int(each) for each in shape]
    )
    assert onnx.ValueInfoProto.FromString(messages.value_info("x", object, shape)) == theirs
