"""Turns the PyTorch operations that a module runs into our layers, one at a time."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

from torch import Tensor, nn

from howdah.lib.arrays import Floats
from howdah.lib.nets.architecture import INPUT, NORM_EPSILON, Kind, Shape
from howdah.lib.nets.catalogue import Builder
from howdah.lib.nets.soundness import MOST_KERNEL


class UnsupportedError(Exception):
    """Its text says what is wrong with one operation, and what to do."""


def demand(holds: object, fault: str) -> None:
    if not holds:
        raise UnsupportedError(fault)


class Translation:
    """A rule takes an operation's own arguments, and returns the layer that holds its result.

    Tensors are known by identity, so an operation in place changes what later readers see, as it should.
    A reshape keeps the values' order, so it makes no layer: the rule that reads it checks its shape.
    """

    def __init__(self, images: Tensor) -> None:
        self.net = Builder((*images.shape[2:], images.shape[1]))
        self.tensors: dict[str, Floats] = {}
        self.name, self.result, self.feeds_weights = INPUT, images, True  # of the operation in hand
        self._layers = {id(images): (INPUT, images)}  # a tensor is kept, so that its id is not reused
        self._shapes, self._parameters = {INPUT: self.net.input_shape}, set[int]()

    def follow(self, rule: Callable[..., str], *arguments: Any, **keywords: Any) -> None:
        layer = rule(self, *arguments, **keywords)
        demand(
            prod(self._shapes[layer]) == self.result[0].numel(),
            "rounds its output's size up or mixes the images of a batch; "
            "leave out ceil_mode, and keep the batch as the first dimension",
        )
        self._layers[id(self.result)] = layer, self.result

    def layer_of(self, x: Any, *_: Any, **__: Any) -> str:
        demand(
            id(x) in self._layers,
            "takes a constant, and only two layers' outputs can be added; howdah scales the pixels itself",
        )
        return self._layers[id(x)][0]

    def as_vector(self, layer: str) -> str:
        shape = self._shapes[layer]
        if len(shape) == 1:
            return layer
        # The maximum of one pixel is that pixel, and every engine and format has this kind.
        return self._add("global_max_pool" if shape[:2] == (1, 1) else "flatten", layer, name=f"{layer}.flat")

    def conv(self, x: Tensor, module: nn.Conv2d) -> str:
        demand(module.groups == 1, f"has groups={module.groups}; use an ordinary convolution")
        demand(_side(module.dilation) == 1, "has a dilation; use a larger kernel or a stride")
        demand(module.padding_mode == "zeros", f"pads by {module.padding_mode!r}; pad with zeros")
        kernel, padding = _side(module.kernel_size), module.padding
        demand(padding != "same" or kernel % 2, "pads an even kernel to the 'same' size; use an odd kernel")
        margin = {"same": kernel // 2, "valid": 0}[padding] if isinstance(padding, str) else padding
        window, source = _window(kernel, module.stride, margin), self.layer_of(x)
        if self._shapes[source] == (x.shape[1],) and kernel == 1:
            return self._weighted("dense", source, module, (x.shape[1],))
        return self._weighted("conv", self._map(x), module, (-1, kernel, kernel), **window)

    def linear(self, x: Tensor, module: nn.Linear) -> str:
        """Over a map it is a convolution, which can be pruned, fused and quantised as any other."""
        demand(x.ndim == 2, "reads more than a vector for each image; flatten its input")
        source = self.layer_of(x)
        *sides, channels = self._shapes[source]
        if sides and sides[0] == sides[1] <= MOST_KERNEL and (sides[0] > 1 or self.feeds_weights):
            return self._weighted("conv", source, module, (channels, *sides), kernel=sides[0])
        return self._weighted("dense", self.as_vector(source), module, (-1,))

    def norm(self, x: Tensor, module: nn.BatchNorm2d) -> str:
        demand(
            module.affine and module.track_running_stats and module.eps == NORM_EPSILON and module.training,
            "is frozen, or has its own eps, affine or track_running_stats; leave those at their defaults",
        )
        source = self.layer_of(x)
        if x.shape[1] != self._shapes[source][-1]:
            demand(x.ndim == 2, "reads a map that was reshaped; put it before the reshape")
            source = self.as_vector(source)
        return self._keep(self._add("norm", source), module, "weight", "bias", "running_mean", "running_var")

    def activation(self, x: Tensor, inplace: bool = False, *, kind: Kind) -> str:
        return self._add(kind, self.layer_of(x))

    def gelu(self, x: Tensor, approximate: str = "none") -> str:
        return self._add("gelu_tanh" if approximate == "tanh" else "gelu", self.layer_of(x))

    def leaky_relu(self, x: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> str:
        return self._add("leaky_relu", self.layer_of(x), amount=float(negative_slope))

    def elu(self, x: Tensor, alpha: float = 1.0, inplace: bool = False) -> str:
        return self._add("elu", self.layer_of(x), amount=float(alpha))

    def dropout(
        self, x: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False, kind: Kind = "dropout"
    ) -> str:
        demand(p < 1, "drops everything; give it a p below 1")
        return self._add(kind, self.layer_of(x), amount=float(p)) if p and training else self.layer_of(x)

    def add(self, x: Tensor, other: Tensor, alpha: float = 1) -> str:
        terms = [self.layer_of(x), self.layer_of(other)]
        demand(x.shape == other.shape and alpha == 1, "broadcasts or scales; add maps of one shape")
        if self._shapes[terms[0]] != self._shapes[terms[1]]:
            terms = list(map(self.as_vector, terms))
        return self._add("add", *terms)

    def max_pool(
        self, x: Tensor, kernel_size: Any, stride: Any = None, padding: Any = 0, dilation: Any = 1,
        ceil_mode: bool = False, return_indices: bool = False,
    ) -> str:  # fmt: skip
        demand(_side(dilation) == 1, "has a dilation; use a larger window")
        return self._pool(x, kernel_size, stride, padding, "max_pool", "global_max_pool")

    def mean_pool(
        self, x: Tensor, kernel_size: Any, stride: Any = None, padding: Any = 0, ceil_mode: bool = False,
        count_include_pad: bool = True, divisor_override: int | None = None,
    ) -> str:  # fmt: skip
        demand(
            not divisor_override and (count_include_pad or not _side(padding)),
            "has its own count_include_pad or divisor_override; leave those at their defaults",
        )
        return self._pool(x, kernel_size, stride, padding, "mean_pool", "global_mean_pool")

    def adaptive_pool(
        self, x: Tensor, output_size: Any, return_indices: bool = False, *, is_max: bool
    ) -> str:
        before, after = x.shape[2:], self.result.shape[2:]
        if before == after:
            return self.layer_of(x)
        side = _side(after)
        if side == 1 or (before[0] == before[1] and before[0] % side == 0):
            return (self.max_pool if is_max else self.mean_pool)(x, [each // side for each in before])
        demand(not is_max, "has windows of unequal sizes; give it a size that divides the map's, such as 1")
        demand(side <= MOST_KERNEL, f"gives a map over {MOST_KERNEL} wide; give it a smaller size")
        return self._add("adaptive_mean_pool", self._map(x), kernel=side)

    def reduction(self, x: Tensor, dim: Any = (), keepdim: bool = False, *, kind: Kind) -> str:
        source, axes = self.layer_of(x), [dim] if isinstance(dim, int) else dim or ()
        demand(
            sorted(axis % x.ndim for axis in axes) == list(range(2, x.ndim))
            and self._shapes[source][2:] == (x.shape[1],),
            "is not over a map's height and width together; give it dim=(2, 3)",
        )
        return self._add(kind, source)

    def _pool(self, x: Tensor, kernel: Any, stride: Any, padding: Any, kind: Kind, whole: Kind) -> str:
        if _pair(kernel) == x.shape[2:] and not _side(padding):
            return self.layer_of(x) if x.shape[2:] == (1, 1) else self._add(whole, self._map(x))
        return self._add(kind, self._map(x), **_window(kernel, stride or kernel, padding))

    def _map(self, x: Tensor) -> str:
        demand(
            self._shapes[source := self.layer_of(x)] == (*x.shape[2:], x.shape[1]) and x.ndim == 4,
            "reads a map that a reshape or a global pool made; only Linear layers may follow those",
        )
        return source

    def _weighted(self, kind: Kind, source: str, module: Any, kernel_shape: Shape, **window: Any) -> str:
        width, bias = len(module.weight), module.bias is not None
        name = self._add(kind, source, width=width, bias=bias, **window)
        self._keep(name, module, "weight", *["bias"] * bias)
        self.tensors[f"{name}.weight"] = self.tensors[f"{name}.weight"].reshape(width, *kernel_shape)
        return name

    def _keep(self, name: str, module: nn.Module, *roles: str) -> str:
        for parameter in module.parameters():
            demand(id(parameter) not in self._parameters, "shares weights; give each use a layer of its own")
            demand(parameter.requires_grad, "is frozen; let it learn, or fine-tune with --from and --thaw")
            self._parameters.add(id(parameter))
        self.tensors |= {f"{name}.{role}": getattr(module, role).numpy(force=True).copy() for role in roles}
        return name

    def _add(self, kind: Kind, *inputs: str, name: str = "", **attributes: Any) -> str:
        stem = name = name or self.name
        uses = 0
        while name in self._shapes:  # one ReLU module often serves a whole block
            name = f"{stem}_{(uses := uses + 1)}"
        self.net.add(name, kind, *inputs, **attributes)
        self._shapes = self.net.finish().shapes
        return name


def _pair(size: Any) -> tuple[int, ...]:
    return (size, size) if isinstance(size, int) else (size[0], size[-1])


def _side(size: Any) -> int:
    rows, columns = _pair(size)
    demand(rows == columns, f"has a size of {rows}×{columns}; make windows, strides and paddings square")
    return int(rows)


def _window(kernel: Any, stride: Any, padding: Any) -> dict[str, Any]:
    kernel, stride, padding = map(_side, (kernel, stride, padding))
    demand(max(kernel, stride) <= MOST_KERNEL, f"has a window or stride over {MOST_KERNEL}; make it smaller")
    demand(padding <= kernel // 2, f"pads by more than half its kernel; pad by {kernel // 2} at most")
    return {"kernel": kernel, "stride": stride, "padding": padding}


_PLAIN: tuple[Kind, ...] = ("relu", "relu6", "tanh", "sigmoid", "silu", "hardswish")
_RESHAPES = ("flatten", "view", "reshape", "squeeze", "unsqueeze", "contiguous", "clone", "float", "identity")

# By the name of the function or method; or of the module, in lower case.
RULES: dict[str, Callable[..., str]] = {
    "conv2d": Translation.conv,
    "linear": Translation.linear,
    "batchnorm2d": Translation.norm,
    "batchnorm1d": Translation.norm,
    **{kind: partial(Translation.activation, kind=kind) for kind in _PLAIN},
    "gelu": Translation.gelu,
    "leakyrelu": Translation.leaky_relu,
    "elu": Translation.elu,
    "dropout": Translation.dropout,
    "dropout2d": partial(Translation.dropout, kind="channel_dropout"),
    "add": Translation.add,
    "iadd": Translation.add,
    "maxpool2d": Translation.max_pool,
    "avgpool2d": Translation.mean_pool,
    "adaptivemaxpool2d": partial(Translation.adaptive_pool, is_max=True),
    "adaptiveavgpool2d": partial(Translation.adaptive_pool, is_max=False),
    "mean": partial(Translation.reduction, kind="global_mean_pool"),
    "amax": partial(Translation.reduction, kind="global_max_pool"),
    **dict.fromkeys(_RESHAPES, Translation.layer_of),
}
