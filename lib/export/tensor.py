"""Arithmetic that adds nodes to a graph, so that a formula reads as it does in NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from howdah.lib.export.graph import Graph

ROWS = "n"  # the size of a batch, which the caller chooses
_END = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Tensor:
    """An operand that is not a tensor becomes a constant of this one's type."""

    graph: Graph
    name: str
    dtype: DTypeLike = np.float32

    @classmethod
    def input(cls, graph: Graph, name: str, dtype: DTypeLike, *shape: int) -> "Tensor":
        return cls(graph, graph.input(name, dtype, (ROWS, *shape)), dtype)

    def output(self, name: str, *shape: int) -> None:
        self.graph.output(name, self.name, self.dtype, (ROWS, *shape))

    def apply(self, operator: str, *operands: "Operand", **attributes: Any) -> "Tensor":
        return self._made(self.graph.node(operator, self.name, *map(self._named, operands), **attributes))

    def test(self, operator: str, *operands: "Operand") -> "Tensor":
        """For an operator whose result is true or false."""
        return Tensor(self.graph, self.apply(operator, *operands).name, bool)

    def cast(self, dtype: DTypeLike) -> "Tensor":
        return Tensor(self.graph, self.graph.cast(self.name, dtype), dtype)

    def zero_where(self, mask: "Tensor") -> "Tensor":
        return self._made(self.graph.node("Where", mask.name, self._named(0), self.name))

    def __add__(self, other: "Operand") -> "Tensor":
        return self.apply("Add", other)

    def __sub__(self, other: "Operand") -> "Tensor":
        return self.apply("Sub", other)

    def __mul__(self, other: "Operand") -> "Tensor":
        return self.apply("Mul", other)

    def __truediv__(self, other: "Operand") -> "Tensor":
        return self.apply("Div", other)

    def __matmul__(self, other: "Operand") -> "Tensor":
        return self.apply("MatMul", other)

    def square(self) -> "Tensor":
        return self * self

    def sqrt(self) -> "Tensor":
        return self.apply("Sqrt")

    def log(self) -> "Tensor":
        return self.apply("Log")

    def tanh(self) -> "Tensor":
        return self.apply("Tanh")

    # Reductions keep their axis, so that the result broadcasts against its source.
    def sum(self, axis: int = -1) -> "Tensor":
        return self.apply("ReduceSum", self.integers([axis]))

    def mean(self, axis: int = -1) -> "Tensor":
        return self.apply("ReduceMean", axes=[axis])

    def max(self, axis: int = -1) -> "Tensor":
        return self.apply("ReduceMax", axes=[axis])

    def min(self, axis: int = -1) -> "Tensor":
        return self.apply("ReduceMin", axes=[axis])

    def sorted(self, length: int) -> "Tensor":
        """Along the last axis, which has this length."""
        count = self.integers([length]).name
        return self._made(self.graph.nodes("TopK", self.name, count, outputs=2, largest=0)[0])

    def take(self, places: ArrayLike, axis: int = -1) -> "Tensor":
        return self.apply("Gather", self.integers(places), axis=axis)

    def part(self, span: slice, axis: int = -1) -> "Tensor":
        bounds = span.start or 0, _END if span.stop is None else span.stop, axis
        return self.apply("Slice", *(self.integers([each]) for each in bounds))

    def transpose(self, *axes: int) -> "Tensor":
        return self.apply("Transpose", perm=axes)

    def reshape(self, *shape: int) -> "Tensor":
        """A size of 0 is kept from the source."""
        return self._made(self.graph.reshape(self.name, shape))

    def integers(self, values: ArrayLike) -> "Tensor":
        return Tensor(self.graph, self.graph.constant(values, np.int64), np.int64)

    def _made(self, name: str) -> "Tensor":
        return Tensor(self.graph, name, self.dtype)

    def _named(self, operand: "Operand") -> str:
        return operand.name if isinstance(operand, Tensor) else self.graph.constant(operand, self.dtype)


Operand = Tensor | ArrayLike


def joined(parts: Sequence[Tensor], axis: int = 1) -> Tensor:
    return parts[0].apply("Concat", *parts[1:], axis=axis)
