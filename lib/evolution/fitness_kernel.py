"""The kernel that takes rows through every net of a population. Each lane of a vector is one row.

A tile of rows goes through all the layers of one individual without leaving the first-level cache.
Widths are run-time values, so one compiled kernel serves every net with the same activation and loss.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from howdah.lib.convolution.compiler import kernel
from howdah.lib.convolution.tracing import Index, Variable, index, span
from howdah.lib.convolution.vectors import LANES, ZERO, Pointer, Total, Vector, lanes_within
from howdah.lib.evolution.fitness_functions import ACTIVATIONS, cross_entropy, squared_error

ROW_BLOCK = 256  # rows that are transposed once, for the whole population
TILE = 2 * LANES  # rows that are in registers together
UNITS = (8, 4, 2, 1) if LANES == 16 else (4, 2, 1)  # of a layer, in registers together
GRID = 2.0**24  # each row's loss is rounded to a multiple of 1 / GRID

_PARTS = range(0, TILE, LANES)


class Nets(NamedTuple):
    """Made of arrays and ints, and used in the kernel."""

    weights: Any  # (count, size)
    count: Any
    size: Any
    widths: Any  # (hidden layers + 2,)
    hidden_layers: Any
    activation: str


class Rows(NamedTuple):
    inputs: Any  # (count, width)
    targets: Any
    count: Any
    classify: bool


class SharedUnits(NamedTuple):
    """The distinct units of the population's first hidden layer, as one wide layer."""

    weights: Any  # (width + 1, count)
    count: Any
    numbers: Any  # (individuals, first hidden width): which of them each individual has
    values: Any  # room for (ROW_BLOCK / TILE, count, TILE)


class Scratch(NamedTuple):
    block: Any  # (ROW_BLOCK / TILE, width, TILE)
    layers: Any  # (2, widest, TILE)
    widest: Any
    in_order: Any  # 0, 1, 2, ...


@kernel
def add_losses(nets: Nets, shared: SharedUnits | None, rows: Rows, scratch: Scratch, sums: Pointer) -> None:
    """sums[i] += GRID × the losses of individual i. A broken individual gets NaN or infinity."""
    width = nets.widths.integer(0)
    for individual in span(nets.count):
        _faults(nets.weights + individual * nets.size, nets.size).add_to(sums + individual)
    for first in span(rows.count, ROW_BLOCK):
        count = (rows.count - first).at_most(ROW_BLOCK)
        _transpose(rows.inputs + first * width, count, width, scratch.block)
        if shared:
            layer = _Layer(shared.weights, width, shared.count, ACTIVATIONS[nets.activation])
            for tile in span(count, TILE):
                source = _Source(scratch.block + tile * width, scratch.in_order)
                layer.apply(source, shared.values + tile * shared.count)
        for individual in span(nets.count):
            total = Variable(Total.of(ZERO))
            for tile in span(count, TILE):
                outputs = _forward(nets, shared, individual, tile, scratch)
                for part in _PARTS:
                    total.set(total.get() + _losses(nets, outputs + part, rows, first + tile + part))
            total.get().add_to(sums + individual)


def _faults(weights: Pointer, size: Index) -> Total:
    """Zero, or NaN if the square of a weight is not finite: an activation could hide that."""
    faults = Variable(ZERO)
    for start in span(size, LANES):
        some = weights.load_some(start, lanes_within(start, size))
        faults.set(faults.get() + some * some * ZERO)
    return Total.of(faults.get())


def _transpose(inputs: Pointer, count: Index, width: Index, block: Pointer) -> None:
    for row in span(count):
        target = block + (row // TILE * TILE * width + row % TILE)
        for column in span(width):
            (target + column * TILE).copy_one(inputs + (row * width + column))


def _forward(
    nets: Nets, shared: SharedUnits | None, individual: Index, tile: Index, scratch: Scratch
) -> Pointer:
    """Take one tile through one net, and return where its outputs are."""
    width, units = nets.widths.integer(0), nets.widths.integer(1)
    weights, first = nets.weights + individual * nets.size, 0
    source = _Source(scratch.block + tile * width, scratch.in_order)
    if shared:
        weights, first = weights + (width + 1) * units, 1
        source = _Source(shared.values + tile * shared.count, shared.numbers + individual * units)
    matrix, values, numbers = Variable(weights), Variable(source.values), Variable(source.numbers)

    def apply(number: Index, activation: Callable[[Vector], Vector]) -> None:
        layer = _Layer(matrix.get(), nets.widths.integer(number), nets.widths.integer(number + 1), activation)
        target = scratch.layers + number % 2 * scratch.widest * TILE
        layer.apply(_Source(values.get(), numbers.get()), target)
        matrix.set(layer.biases + layer.outputs)
        values.set(target)
        numbers.set(scratch.in_order)

    for number in span(nets.hidden_layers - first):
        apply(first + number, ACTIVATIONS[nets.activation])
    apply(nets.hidden_layers, lambda z: z)
    return values.get()


class _Source(NamedTuple):
    """A layer's input k is the tile at values[numbers[k]]."""

    values: Pointer
    numbers: Pointer


class _Layer(NamedTuple):
    matrix: Pointer
    inputs: Index
    outputs: Index
    activation: Callable[[Vector], Vector]

    @property
    def biases(self) -> Pointer:
        return self.matrix + self.inputs * self.outputs

    def apply(self, source: _Source, target: Pointer) -> None:
        done = index(0)
        for units in UNITS:
            length = (self.outputs - done) // units * units
            for start in span(length, units):
                self._apply_units(source, target, done + start, units)
            done += length

    def _apply_units(self, source: _Source, target: Pointer, first: Index, units: int) -> None:
        totals = {
            (j, part): Variable(self.biases.broadcast(first + j)) for j in range(units) for part in _PARTS
        }
        for k in span(self.inputs):
            values = source.values + source.numbers.integer(k) * TILE
            x = {part: values[part] for part in _PARTS}
            weights = self.matrix + (k * self.outputs + first)
            for (j, part), total in totals.items():
                total.set(total.get().plus_product(weights.broadcast(j), x[part]))
        for (j, part), total in totals.items():
            target[(first + j) * TILE + part] = self.activation(total.get())


def _losses(nets: Nets, outputs: Pointer, rows: Rows, row: Index) -> Total:
    """In whole steps of the grid, so that their sum is exact in any order. Zero past the last row."""
    real = lanes_within(index(0), (rows.count - row).at_most(LANES).where(row < rows.count, index(0)))
    loss = cross_entropy if rows.classify else squared_error
    losses = loss(
        outputs, nets.widths.integer(nets.hidden_layers + 1), TILE, rows.targets.load_some(row, real)
    )
    return Total.of((losses * Vector.of(GRID)).rounded().where(real, ZERO))
