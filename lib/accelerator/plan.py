"""A net's control words and memory layout. They follow from its shapes, so a float model has them too."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, product
from typing import NamedTuple

import numpy as np

from howdah.lib.accelerator.control import ADDRESS, CONTROL_WORD, FIELDS, ControlWords
from howdah.lib.accelerator.design import P_K, SUM_WORDS, Design, ceiling, power_of_two
from howdah.lib.accelerator.maps import Map
from howdah.lib.accelerator.stages import Stage
from howdah.lib.accelerator.tiling import depth_needed, tiles_of
from howdah.lib.errors import HowdahError

MOST_DEPTH = 1 << 15
MOST_TILES = 1 << 20
MOST_BYTES = 1 << 30


class Tile(NamedTuple):
    groups: range
    rows: range  # of the stage's output
    columns: range


@dataclass(frozen=True, eq=False)
class Plan:
    """Memory holds the control words, each stage's weights, then the maps: the input and every output."""

    design: Design
    stages: list[Stage]
    control: ControlWords
    tiles: list[slice]  # each stage's share of `control`
    weights: list[int]  # each stage's address
    maps: list[Map]

    @property
    def words(self) -> int:
        return self.maps[-1].end


def plan_stages(stages: list[Stage], least: Design) -> Plan:
    """The buffers of `least` grow, if a stage needs it."""
    design = fitted(stages, least)
    tiles = _tiles(stages, design)
    ends = list(accumulate(map(len, tiles), initial=0))
    sizes = (ceiling(stage.output[2], design.p_num) * stage.group_words(design) for stage in stages)
    program_words = (ends[-1] + 1) * CONTROL_WORD.itemsize // design.p_num
    *weights, first_map = accumulate(sizes, initial=program_words)
    maps = list(_maps(stages, first_map, design.p_num))
    if maps[-1].end > (most := min(1 << ADDRESS, MOST_BYTES // design.p_num)):
        raise HowdahError(
            f"This net needs over the accelerator's {most * design.p_num >> 20:,} MiB; compress it first."
        )
    control, writers = np.zeros(ends[-1], CONTROL_WORD), np.zeros((1, 1, 1), int)
    for index, stage in enumerate(stages):
        source, target = maps[index : index + 2]
        written = np.zeros((target.planes, target.rows, target.columns), np.int32)
        for number, tile in enumerate(tiles[index], ends[index]):
            fields, reads, writes = _control_word(stage, tile, design, source, target)
            fields["weights"] = weights[index] + tile.groups.start * fields["group_words"]
            fields["waits_for"] = int(writers[reads].max(initial=0))
            control[number], written[writes] = _checked(stage, fields), number + 1
        writers = written
    return Plan(design, stages, control, list(map(slice, ends, ends[1:])), weights, maps)


def fitted(stages: list[Stage], design: Design) -> Design:
    for stage in stages:
        inputs, weights = depth_needed(stage, design), stage.steps(design).count
        if max(inputs, weights) > MOST_DEPTH:
            raise _too_large(stage)
        design = replace(
            design,
            input_depth=power_of_two(max(design.input_depth, inputs)),
            weight_depth=power_of_two(max(design.weight_depth, weights)),
        )
    return design


def _tiles(stages: list[Stage], design: Design) -> list[list[Tile]]:
    tiles, count = [], 0
    for stage in stages:
        every = range(ceiling(stage.output[2], design.p_num))
        groups = [every] if stage.mixes_channels else [range(each, each + 1) for each in every]
        rows, columns = tiles_of(stage, design)
        if (count := count + len(groups) * len(rows) * len(columns)) > MOST_TILES:
            raise HowdahError(f"This net needs more than {MOST_TILES:,} tiles; raise --input-depth.")
        tiles.append([Tile(*each) for each in product(groups, rows, columns)])
    return tiles


def _maps(stages: list[Stage], address: int, lanes: int) -> Iterator[Map]:
    """None is used twice, so borders are written once, by the compiler."""
    rows, columns, channels = stages[-1].output
    shapes = [
        *(stage.source for stage in stages),
        (rows, SUM_WORDS if stages[-1].keeps_sums else columns, channels),
    ]
    for (rows, columns, channels), border in zip(
        shapes, [0, *(stage.border for stage in stages[1:]), 0], strict=True
    ):
        yield (placed := Map(address, rows, columns, channels, lanes, border))
        address = placed.end


def _control_word(
    stage: Stage, tile: Tile, design: Design, source: Map, target: Map
) -> tuple[dict[str, int], tuple[slice, ...], tuple[slice, ...]]:
    """The fields that follow from shapes, and the planes, rows and columns that are read and written."""
    planes = range(source.planes) if stage.mixes_channels else tile.groups
    top, left = (
        stage.convolved(axis, span.start) * stage.stride[axis] if span.start else 0
        for axis, span in enumerate(tile[1:])
    )
    rows, columns = stage.reach(0, len(tile.rows)), stage.reach(1, len(tile.columns))
    out_top, out_left = target.border + tile.rows.start, target.border + tile.columns.start
    out_columns = SUM_WORDS if stage.keeps_sums else len(tile.columns)
    pitch = ceiling(columns, P_K)
    fields = {
        "groups": len(tile.groups),
        "input": source.place(planes.start, top, left),
        "planes": len(planes),
        "plane_stride": source.plane_words,
        "rows": rows,
        "row_stride": source.columns,
        "columns": columns,
        "group_words": stage.group_words(design),
        "pitch": pitch,
        "slab": rows * pitch,
        "row_step": stage.stride[0] * pitch,
        "column_step": stage.stride[1] // P_K,
        "column_turn": stage.stride[1] % P_K,
        "out_rows": stage.convolved(0, len(tile.rows)),
        "out_columns": stage.convolved(1, len(tile.columns)),
        **stage.steps(design)._asdict(),
        "pool": stage.pool,
        "output": target.place(tile.groups.start, out_top, out_left),
        "output_plane_stride": target.plane_words,
        "output_rows": len(tile.rows),
        "output_row_stride": target.columns,
        "output_columns": out_columns,
    }
    reads = np.s_[planes.start : planes.stop, top : top + rows, left : left + columns]
    writes = np.s_[
        tile.groups.start : tile.groups.stop,
        out_top : out_top + len(tile.rows),
        out_left : out_left + out_columns,
    ]
    return fields, reads, writes


def _checked(stage: Stage, fields: dict[str, int]) -> tuple[int, ...]:
    if any(value >> FIELDS[name] for name, value in fields.items()):
        raise _too_large(stage)
    return tuple(fields.get(name, 0) for name in FIELDS)


def _too_large(stage: Stage) -> HowdahError:
    return HowdahError(
        f"The layer {stage.layers[0].name!r} is too large for the accelerator's buffers and counters; "
        "compress the net, or train it on smaller images."
    )
