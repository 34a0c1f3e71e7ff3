"""A model of a table as a graph: `Column.encode` for every column, then the net.

Columns of a kind share an input, so that thousands of numbers take no more nodes than one.
"""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple, Self

import numpy as np
import onnx

from howdah.lib.dense.model import TableModel
from howdah.lib.export.dense import dense_outputs
from howdah.lib.export.graph import Graph
from howdah.lib.export.tensor import Tensor, joined
from howdah.lib.tables.arrow import strings
from howdah.lib.tables.cells import MISSING
from howdah.lib.tables.columns import CATEGORY, CYCLES, FURTHEST, NUMBER, Column

Slot = tuple[str, int]  # a column's name, and a place among that column's inputs to the net
Part = tuple[Tensor, list[Slot]]  # float32 (n, slots)


class TableInputs(NamedTuple):
    """The columns of each of the graph's inputs. One with no columns is left out."""

    numbers: list[Column]
    bounds: list[Column]
    categories: list[Column]

    @classmethod
    def of(cls, columns: Sequence[Column]) -> Self:
        return cls(
            [each for each in columns if each.reading.kind != CATEGORY],
            [each for each in columns if each.marks_bounds],
            [each for each in columns if each.reading.kind == CATEGORY],
        )


def table_graph(model: TableModel) -> onnx.ModelProto:
    graph, preparation = Graph("table"), model.preparation
    inputs = TableInputs.of(preparation.columns)
    parts = list(_numbers(graph, inputs)) if inputs.numbers else []
    categories, unseen = _categories(graph, inputs.categories) if inputs.categories else ([], None)
    scores = dense_outputs(model.net, model.weights, _in_order(parts + categories, preparation.columns))
    if model.classes:
        scores.apply("Softmax").output("probabilities", len(model.classes))
    else:
        value = scores.take(0).cast(np.float64) * preparation.target_deviation + preparation.target_mean
        value.output("value")
    if unseen:
        unseen.output("unseen", len(inputs.categories))
    return graph.model()


def _in_order(parts: list[Part], columns: Sequence[Column]) -> Tensor:
    places = {slot: place for place, slot in enumerate(slot for _, slots in parts for slot in slots)}
    order = [places[column.name, own] for column in columns for own in range(column.width)]
    return joined([values for values, _ in parts]).take(order)


def _numbers(graph: Graph, inputs: TableInputs) -> Iterator[Part]:
    """In float64 until they are scaled: float32 holds a date only to two minutes."""
    columns = inputs.numbers
    values = Tensor.input(graph, "numbers", np.float64, len(columns))
    gaps = _gaps(values, columns)
    scaled = (values - [each.mean for each in columns]) / [each.deviation for each in columns]
    scaled = scaled.zero_where(gaps).apply("Clip", -FURTHEST, FURTHEST)
    yield scaled.cast(np.float32), [(each.name, 0) for each in columns]
    for place, column in enumerate(columns):
        if column.cycles:
            yield _cycles(values.take([place]), gaps.take([place]), column)
    if inputs.bounds:
        bounds = Tensor.input(graph, "bounds", bool, len(inputs.bounds)).cast(np.float32)
        own_gaps = gaps.take(np.flatnonzero([each.marks_bounds for each in columns]))
        yield bounds.zero_where(own_gaps), [(each.name, 1) for each in inputs.bounds]
    if marking := [place for place, each in enumerate(columns) if each.marks_gaps]:
        slots = [(columns[place].name, columns[place].width - 1) for place in marking]
        yield gaps.take(marking).cast(np.float32), slots


def _gaps(values: Tensor, columns: Sequence[Column]) -> Tensor:
    gaps = values.test("IsNaN").test("Or", values.test("IsInf"))
    for row in zip_longest(*map(_stand_ins, columns), fillvalue=np.nan):
        gaps = gaps.test("Or", values.test("Equal", row))
    return gaps


def _stand_ins(column: Column) -> list[float]:
    """Numbers such as -999 that were declared to mean a gap."""
    reading = column.reading
    if reading.kind != NUMBER or reading.missing == MISSING:
        return []
    return [each for each in reading.each_cell(strings(reading.missing)) if np.isfinite(each)]


def _cycles(seconds: Tensor, gaps: Tensor, column: Column) -> Part:
    periods = np.array([CYCLES[each] for each in column.cycles])
    angles = (seconds.apply("Mod", periods, fmod=1) * (2 * np.pi / periods)).cast(np.float32)
    slots = [(column.name, first + 2 * each) for first in (1, 2) for each in range(len(periods))]
    return joined([angles.apply("Sin"), angles.apply("Cos")]).zero_where(gaps), slots


def _categories(graph: Graph, columns: Sequence[Column]) -> tuple[list[Part], Tensor]:
    """Also gives which cells are neither missing nor known."""
    cells = Tensor.input(graph, "categories", object, len(columns))
    parts, unseen = [], []
    for place, column in enumerate(columns):
        # A gap is last, in the place of the rare and the unseen, unless it is a category of its own.
        labels = list(dict.fromkeys((*column.categories, "")))
        found = _one_hot(cells.take([place]), labels)
        unseen.append(found.sum().test("Less", 0.5))
        rest = unseen[-1].cast(np.float32)
        if len(labels) == column.width:
            rest += found.take([-1])
        values = joined([found.part(slice(column.width - 1)), rest])
        parts.append((values, [(column.name, each) for each in range(column.width)]))
    return parts, joined(unseen)


def _one_hot(cells: Tensor, labels: list[str]) -> Tensor:
    """Counting the words of a text of one word is the only look-up of strings in the default domain."""
    counts = cells.apply(
        "TfIdfVectorizer",
        mode="TF",
        min_gram_length=1,
        max_gram_length=1,
        max_skip_count=0,
        ngram_counts=[0],
        ngram_indexes=list(range(len(labels))),
        pool_strings=labels,
    )
    return Tensor(cells.graph, counts.name, np.float32)
