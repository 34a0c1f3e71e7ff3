"""Shares one convolution among threads, lays out their buffers, and runs the kernels.

A thread's part is some images and some channels: output channels going forward, input channels going back.
Parts write to separate memory, so threads need no locks and their timing cannot change the result.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import ceil, gcd, prod
from typing import NamedTuple

import torch
from torch import Tensor

from howdah.lib.convolution import passes
from howdah.lib.convolution.epilogue import Epilogue
from howdah.lib.convolution.im2col import Im2col
from howdah.lib.convolution.passes import Algorithm, InputGradient, KernelGradient
from howdah.lib.convolution.product import COLUMNS, ROWS, Planes
from howdah.lib.convolution.tiles import Grid, Maps, Margin
from howdah.lib.convolution.vectors import LANES
from howdah.lib.convolution.workspace import CACHE_LINE, aligned_zeros, in_parallel, round_up, scratch, split

# Rows in a block. Few keep V and M in the level-2 cache; many pay for streaming a large U from memory.
FEWEST_ROWS, MOST_ROWS, WEIGHTS_PER_ROW = 32, 256, 256
SUM_PIECE = 1 << 17  # fewer elements are not worth waking a thread for

Memory = Callable[[int], Tensor]
_SCRATCH_U: Memory = partial(scratch, "u")


class Part(NamedTuple):
    share: int  # counts the distinct `images`
    images: slice
    channels: slice


class Saved(NamedTuple):
    """Maps are contiguous (batch, height, width, channels), and `w` is float32 (taps, depth, outputs).

    Depth and outputs are multiples of COLUMNS.
    """

    x: Tensor
    w: Tensor
    y: Tensor
    winners: Tensor | None


@dataclass(frozen=True)
class Plan:
    algorithm: Algorithm
    kernel: int
    stride: int
    padding: int
    sides: tuple[int, ...]  # of the output, before pooling
    pool: bool
    relu: bool

    def transformed(self, w: Tensor) -> Planes:
        """U for float32 maps, in memory of its own, for kernels that will not change."""
        return self._transform(_taps(w), w.shape[1], w.shape[2], torch.float32, aligned_zeros)

    def forward(self, x: Tensor, w: Tensor, bias: Tensor | None, u: Planes | None = None) -> Saved:
        _, depth, outputs = w.shape
        y = x.new_empty(x.shape[0], *(side >> self.pool for side in self.sides), outputs)
        saved = Saved(x, w, y, torch.empty_like(y, dtype=torch.uint8) if self.pool else None)
        in_parallel(lambda part: self._forward(saved, bias, u, part), self._parts(x, outputs, depth))
        return saved

    def backward(
        self, saved: Saved, dy: Tensor, to_input: bool, to_bias: bool
    ) -> tuple[Tensor | None, Tensor, Tensor | None]:
        """Return the gradients of x, w and the bias."""
        x, w = saved[:2]
        _, depth, outputs = w.shape
        if isinstance(self.algorithm, Im2col):  # a patch mixes all channels, so only images are shared out
            parts = self._parts(x, depth, outputs, divisible=False)
            dx = self.algorithm.blank_gradient(x, self.kernel, self.stride) if to_input else None
        else:
            parts = self._parts(x, depth, outputs)
            dx = torch.empty_like(x) if to_input else None
        dw = [torch.empty_like(w) for part in parts if part.channels.start == 0]
        db = [w.new_zeros(outputs) for _ in dw] if to_bias else None

        def run(part: Part) -> None:
            bias = db[part.share] if db and part.channels.start == 0 else None
            self._backward(saved, dy, dx, dw[part.share], bias, part)

        in_parallel(run, parts)
        return dx, _sum(dw, w), None if db is None else _sum(db, w[0, 0])

    def _forward(self, saved: Saved, bias: Tensor | None, u: Planes | None, part: Part) -> None:
        x, w = saved.x, saved.w[:, :, part.channels]
        _, depth, outputs = w.shape
        grid = self._grid(part, depth * outputs)
        if u is None:
            u = self._transform(_taps(w), depth, outputs, x.dtype)
        else:
            u = u._replace(data=u.data[part.channels.start * depth :])
        v, m = self._rows("v", grid, depth, x.dtype), self._rows("m", grid, outputs, torch.float32)
        epilogue = self._epilogue(saved, None if bias is None else bias[part.channels], *part[1:])
        passes.forward(self.algorithm, grid, depth, Maps.of(x, part.images), v, u, m, epilogue, _margin(w))

    def _backward(
        self, saved: Saved, dy: Tensor, dx: Tensor | None, dw: Tensor, db: Tensor | None, part: Part
    ) -> None:
        x, w = saved.x, saved.w[:, part.channels]
        _, depth, outputs = w.shape
        grid = self._grid(part, depth * outputs)
        v, dm = self._rows("v", grid, depth, x.dtype), self._rows("m", grid, outputs, x.dtype)
        du = self._panels(partial(scratch, "du"), round_up(depth, ROWS), outputs)
        spare = scratch("spare", grid.block * self.algorithm.rows_per_tile // 2 * (depth + outputs + LANES))
        to_kernel, to_input = KernelGradient(Maps.of(x, *part[1:]), v, du, spare), None
        if dx is not None:
            u = self._transform(_transposed(w), outputs, depth, x.dtype)
            to_input = InputGradient(u, self._rows("dv", grid, depth, torch.float32), Maps.of(dx, *part[1:]))
        upstream, epilogue = Maps.of(dy, part.images), self._epilogue(saved, db, part.images)
        passes.backward(self.algorithm, grid, depth, upstream, dm, epilogue, to_kernel, to_input, _margin(w))
        passes.restore_kernels(self.algorithm, du, _taps(dw[:, part.channels]), depth, outputs)

    @property
    def _tiles(self) -> list[int]:
        """Down and across one image."""
        return [ceil(side / self.algorithm.side) for side in self.sides]

    def _parts(self, x: Tensor, channels: int, others: int, divisible: bool = True) -> list[Part]:
        """Sharing out images repeats the work on U, and sharing out channels the work on the tiles."""
        batch, threads = x.shape[0], torch.get_num_threads()
        few_tiles = batch < threads or batch * prod(self._tiles) < others
        chunks = gcd(threads, channels // COLUMNS) if divisible and few_tiles else 1
        return [
            Part(share, images, chunk)
            for share, images in enumerate(split(batch, threads // chunks))
            for chunk in split(channels, chunks, COLUMNS)
        ]

    def _grid(self, part: Part, weights: int) -> Grid:
        rows, columns = self._tiles
        count = (part.images.stop - part.images.start) * rows * columns
        most = max(FEWEST_ROWS, min(weights // WEIGHTS_PER_ROW, MOST_ROWS) // self.algorithm.rows_per_tile)
        block = round_up(ceil(count / ceil(count / most)), ROWS)
        return Grid(count, rows, columns, block, self.kernel, self.stride, self.padding)

    def _epilogue(self, saved: Saved, bias: Tensor | None, *where: slice) -> Epilogue:
        winners = None if saved.winners is None else Maps.of(saved.winners, *where)
        return Epilogue(Maps.of(saved.y, *where), winners, bias, self.relu)

    def _rows(self, name: str, grid: Grid, columns: int, dtype: torch.dtype) -> Planes:
        """A block's matrices side by side, so that a tile's rows lie together. Room to overrun follows."""
        row = _odd_lines(self.algorithm.planes * columns + COLUMNS, dtype)
        return Planes(scratch(name, grid.block * self.algorithm.rows_per_tile * row, dtype), columns, row)

    def _panels(self, memory: Memory, rows: int, columns: int) -> Planes:
        """Words, in the order in which the product reads them."""
        plane = _odd_lines(rows * columns, torch.float32)
        return Planes(memory(self.algorithm.planes * plane), plane, COLUMNS, rows * COLUMNS)

    def _transform(
        self, w: Planes, rows: int, columns: int, dtype: torch.dtype, memory: Memory = _SCRATCH_U
    ) -> Planes:
        paired = dtype == torch.bfloat16
        u = self._panels(memory, rows >> paired, columns)
        passes.transform_kernels(self.algorithm, paired, w, u, rows, columns)
        return u


def _sum(terms: list[Tensor], like: Tensor) -> Tensor:
    """In order, and in place. An empty batch has no terms."""
    if len(terms) < 2:
        return terms[0] if terms else torch.zeros_like(like)
    total, *others = (term.numpy().reshape(-1) for term in terms)

    def add(piece: slice) -> None:
        for other in others:
            total[piece] += other[piece]

    in_parallel(add, split(len(total), len(terms), SUM_PIECE))
    return terms[0]


def _odd_lines(size: int, dtype: torch.dtype) -> int:
    """Round up to an odd number of cache lines: such a stride visits all of a cache's sets."""
    line = CACHE_LINE // dtype.itemsize
    return (ceil(size / line) | 1) * line


def _taps(w: Tensor) -> Planes:
    return Planes(w, w.stride(0), w.stride(1))


def _transposed(w: Tensor) -> Planes:
    taps, rows, columns = w.shape
    row = _odd_lines(rows, w.dtype)
    plane = _odd_lines(columns * row, w.dtype)
    target = Planes(scratch("transposed", taps * plane), plane, row)
    passes.transpose(_taps(w), target, taps, rows, columns)
    return target


def _margin(w: Tensor) -> Margin:
    channels = max(w.shape)
    return Margin(scratch("zeros", channels), scratch("waste", channels))
