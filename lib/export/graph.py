"""A small builder of ONNX graphs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

OPSET = 17
ML_OPSET = 3
ML_DOMAIN = "ai.onnx.ml"
IR_VERSION = 8  # the lowest that holds OPSET, so that older runtimes read our files

Shape = Sequence[int | str]  # a string names a size that the caller chooses


class Graph:
    """A tensor is its name. Each method returns the name of the tensor that it makes."""

    def __init__(self, name: str) -> None:
        self._graph = helper.make_graph([], name, [], [])
        self._names: set[str] = set()

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> str:
        self._graph.input.append(_described(self._claim(name), dtype, shape))
        return name

    def output(self, name: str, source: str, dtype: DTypeLike, shape: Shape) -> str:
        self._graph.node.append(helper.make_node("Identity", [source], [self._claim(name)], name))
        self._graph.output.append(_described(name, dtype, shape))
        return name

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None, name: str = "constant") -> str:
        name = self._numbered(name)
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def node(self, operator: str, *inputs: str, domain: str = "", **attributes: Any) -> str:
        """An operator with one output. An input that is left out has the empty name."""
        return self.nodes(operator, *inputs, outputs=1, domain=domain, **attributes)[0]

    def nodes(
        self, operator: str, *inputs: str, outputs: int, domain: str = "", **attributes: Any
    ) -> list[str]:
        """An operator with several outputs."""
        names = [self._numbered(operator) for _ in range(outputs)]
        self._graph.node.append(
            helper.make_node(operator, inputs, names, names[0], domain=domain or None, **attributes)
        )
        return names

    def cast(self, source: str, dtype: DTypeLike) -> str:
        return self.node("Cast", source, to=element_type(dtype))

    def reshape(self, source: str, shape: Sequence[int]) -> str:
        """A size of 0 is kept from the source, and one of -1 takes what is left."""
        return self.node("Reshape", source, self.constant(shape, np.int64, "shape"))

    def model(self) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", OPSET)]
        if any(node.domain == ML_DOMAIN for node in self._graph.node):
            opsets.append(helper.make_opsetid(ML_DOMAIN, ML_OPSET))
        return helper.make_model(
            self._graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="howdah"
        )

    def _numbered(self, stem: str) -> str:
        return self._claim(f"{stem}/{len(self._names)}")

    def _claim(self, name: str) -> str:
        if name in self._names:
            raise ValueError(f"The graph already has a tensor named {name}.")
        self._names.add(name)
        return name


def element_type(dtype: DTypeLike) -> int:
    """ONNX's number for it. `object` means strings."""
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _described(name: str, dtype: DTypeLike, shape: Shape) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), shape)
