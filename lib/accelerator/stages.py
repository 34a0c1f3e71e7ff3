"""Cuts a net into stages. Each is one trip from memory, through the array and the pool, back to memory."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from howdah.lib.accelerator.control import Pool
from howdah.lib.accelerator.design import HEADER_WORDS, P_K, Design, ceiling
from howdah.lib.errors import HowdahError
from howdah.lib.integer.formats import WEIGHTED, keeps_sums
from howdah.lib.nets.architecture import BASIC_KINDS, INPUT, Architecture, Layer, Shape

POOLS = {"max_pool": Pool.MAX, "global_max_pool": Pool.GLOBAL_MAX, "global_mean_pool": Pool.GLOBAL_MEAN}
_ADVICE = "It runs chains of convolutions, dense layers, norms, ReLUs, 2×2 max-pools and global pools"


class Steps(NamedTuple):
    """The loops that make one output pixel of one group, outermost first."""

    slabs: int
    slices: int
    kernel_rows: int
    chunks: int

    @property
    def count(self) -> int:  # type: ignore[override]
        return self.slabs * self.slices * self.kernel_rows * self.chunks


@dataclass(frozen=True)
class Stage:
    """Every stage is a convolution without padding: its input has a border in memory instead."""

    layers: tuple[Layer, ...]
    source: Shape  # (rows, columns, channels), with the border
    output: Shape
    kernel: tuple[int, int]
    stride: tuple[int, int]
    keeps_sums: bool
    is_folded: bool = False  # the rows under a kernel were laid side by side, as channels

    @property
    def name(self) -> str:
        return self.layers[-1].name

    @property
    def border(self) -> int:
        return self.layers[0].padding

    @property
    def pool(self) -> Pool:
        return next((POOLS[layer.kind] for layer in self.layers if layer.kind in POOLS), Pool.NONE)

    @property
    def mixes_channels(self) -> bool:
        """Otherwise its weights are a diagonal, and each group reads only its own plane."""
        return self.layers[0].kind in ("conv", "dense")

    def steps(self, design: Design) -> Steps:
        channels = self.source[2] if self.mixes_channels else min(self.source[2], design.p_num)
        slices = min(design.slab_slices, ceiling(channels, design.p_ch))
        return Steps(
            ceiling(channels, design.slab_channels), slices, self.kernel[0], ceiling(self.kernel[1], P_K)
        )

    def group_words(self, design: Design) -> int:
        return HEADER_WORDS + self.steps(design).count * design.step_words

    def convolved(self, axis: int, outputs: int) -> int:
        """How many rows or columns the array must make for so many of the output."""
        return {Pool.NONE: outputs, Pool.MAX: 2 * outputs}.get(self.pool, self.source[axis])

    def reach(self, axis: int, outputs: int) -> int:
        """How many of the input lie under those."""
        return (self.convolved(axis, outputs) - 1) * self.stride[axis] + self.kernel[axis]


def stages_of(net: Architecture, fuse: bool = True, fold: bool = True) -> list[Stage]:
    """Without `fuse`, every layer's output reaches memory. `fold` fills the array in the first layer."""
    _refuse_unsupported(net)
    runs = list[list[Layer]]()
    for layer in net.layers:
        if fuse and runs and _can_follow(runs[-1], layer):
            runs[-1].append(layer)
        else:
            runs.append([layer])
    return [_stage(net, tuple(run), fold) for run in runs]


def _refuse_unsupported(net: Architecture) -> None:
    sums = [layer for layer in net.layers if layer.kind == "add"]
    for layer in sums:
        raise _refusal(layer, "a residual sum")
    for before, layer in pairwise([Layer(INPUT, "relu", ()), *net.layers]):
        if layer.kind not in BASIC_KINDS:
            raise _refusal(layer, f"of the kind {layer.kind}")
        if layer.inputs != (before.name,):
            raise _refusal(layer, "a branch")
        if layer.kind == "max_pool" and (layer.kernel, layer.stride, layer.padding) != (2, 2, 0):
            side = f"{layer.kernel}×{layer.kernel}"
            raise _refusal(layer, f"a {side} max-pool with stride {layer.stride} and padding {layer.padding}")


def _refusal(layer: Layer, what: str) -> HowdahError:
    return HowdahError(
        f"The accelerator cannot run the layer {layer.name!r}, {what}. {_ADVICE}: use `vgg16` or `fast`."
    )


def _can_follow(run: list[Layer], layer: Layer) -> bool:
    """A ReLU is the rounding's lower bound, and commutes with a maximum but not with a mean."""
    kinds = {each.kind for each in run}
    if layer.kind == "relu":
        return "global_mean_pool" not in kinds
    return layer.kind == "max_pool" and kinds.isdisjoint(POOLS)


def _stage(net: Architecture, layers: tuple[Layer, ...], fold: bool) -> Stage:
    first, last = layers[0], layers[-1]
    rows, columns, channels = _as_map(net.shapes[first.inputs[0]])
    side, stride = (first.kernel, first.stride) if first.kind in WEIGHTED else (1, 1)
    rows, columns = rows + 2 * first.padding, columns + 2 * first.padding
    output, sums = _as_map(net.shapes[last.name]), keeps_sums(net, last)
    if fold and first.inputs == (INPUT,):
        source = (net.shapes[first.name][0], columns, side * channels)
        return Stage(layers, source, output, (1, side), (1, stride), sums, is_folded=True)
    return Stage(layers, (rows, columns, channels), output, (side, side), (stride, stride), sums)


def _as_map(shape: Shape) -> Shape:
    return shape if len(shape) == 3 else (1, 1, *shape)
