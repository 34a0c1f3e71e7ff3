"""A small builder of ONNX graphs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from howdah.lib.export import messages
from howdah.lib.export.messages import Shape, element_type

if TYPE_CHECKING:
    import onnx

OPSET = 17
ML_OPSET = 3
ML_DOMAIN = "ai.onnx.ml"
IR_VERSION = 8  # the lowest that holds OPSET, so that older runtimes read our files


class Graph:
    """A tensor is its name. Each method returns the name of the tensor that it makes."""

    def __init__(self, name: str) -> None:
        self._name, self._opsets = name, {"": OPSET}
        self._nodes, self._constants, self._inputs, self._outputs = (list[bytes]() for _ in range(4))
        self._names: set[str] = set()

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> str:
        self._inputs.append(messages.value_info(self._claim(name), dtype, shape))
        return name

    def output(self, name: str, source: str, dtype: DTypeLike, shape: Shape) -> str:
        self._nodes.append(messages.node("Identity", [source], [self._claim(name)], "", {}))
        self._outputs.append(messages.value_info(name, dtype, shape))
        return name

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None, name: str = "constant") -> str:
        name = self._numbered(name)
        self._constants.append(messages.tensor(name, np.asarray(value, dtype)))
        return name

    def node(self, operator: str, *inputs: str, domain: str = "", **attributes: Any) -> str:
        """An operator with one output. An input that is left out has the empty name."""
        return self.nodes(operator, *inputs, outputs=1, domain=domain, **attributes)[0]

    def nodes(
        self, operator: str, *inputs: str, outputs: int, domain: str = "", **attributes: Any
    ) -> list[str]:
        """An operator with several outputs."""
        names = [self._numbered(operator) for _ in range(outputs)]
        self._nodes.append(messages.node(operator, inputs, names, domain, attributes))
        if domain == ML_DOMAIN:
            self._opsets[ML_DOMAIN] = ML_OPSET
        return names

    def cast(self, source: str, dtype: DTypeLike) -> str:
        return self.node("Cast", source, to=element_type(dtype))

    def reshape(self, source: str, shape: Sequence[int]) -> str:
        """A size of 0 is kept from the source, and one of -1 takes what is left."""
        return self.node("Reshape", source, self.constant(shape, np.int64, "shape"))

    def content(self) -> bytes:
        """That of an .onnx file."""
        pieces = messages.graph(self._name, self._nodes, self._constants, self._inputs, self._outputs)
        return messages.model(pieces, IR_VERSION, self._opsets)

    def model(self) -> "onnx.ModelProto":
        import onnx

        return onnx.load_from_string(self.content())

    def _numbered(self, stem: str) -> str:
        return self._claim(f"{stem}/{len(self._names)}")

    def _claim(self, name: str) -> str:
        if name in self._names:
            raise ValueError(f"The graph already has a tensor named {name}.")
        self._names.add(name)
        return name
