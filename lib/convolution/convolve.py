"""The tuned convolution as a PyTorch function, and the choice of its algorithm."""

from collections.abc import Callable
from math import ceil, prod
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional

from howdah.lib.convolution.im2col import IM2COL
from howdah.lib.convolution.passes import Algorithm
from howdah.lib.convolution.plan import Plan, Saved
from howdah.lib.convolution.product import COLUMNS
from howdah.lib.convolution.winograd import WINOGRAD_2, WINOGRAD_4

LEAST_WINOGRAD_CHANNELS = 12  # below this, padding to COLUMNS undoes the saving


def choose_algorithm(channels: int, kernel: int, stride: int, output_sides: tuple[int, ...]) -> Algorithm:
    """The one with the fewest multiplications. The batch has no say: it must not change a result."""
    if kernel != 3 or stride != 1 or channels < LEAST_WINOGRAD_CHANNELS:
        return IM2COL
    return min(
        (WINOGRAD_2, WINOGRAD_4),
        key=lambda each: each.planes * prod(ceil(side / each.side) for side in output_sides),
    )


def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int = 1,
    padding: int = 0,
    *,
    pool: bool = False,
    relu: bool = False,
    algorithm: Algorithm | None = None,
) -> Tensor:
    """relu(max_pool_2×2(conv2d(x, weight) + bias)), where the pool and the ReLU are optional.

    `x` and the result are (batch, height, width, channels), in float32 or bfloat16. `bias` and `weight`
    are float32. `weight` is (out, in, side, side), and is not copied if it lies as (side, side, in, out).
    """
    plan, w, bias = _prepare(x, weight, bias, stride, padding, pool, relu, algorithm)
    return _unpadded(_Convolution.apply(plan, _padded(x, plan), w, bias), len(weight))


def frozen_convolution(
    like: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: int = 1,
    padding: int = 0,
    *,
    pool: bool = False,
    relu: bool = False,
) -> Callable[[Tensor], Tensor]:
    """`convolve`, bit for bit, for any batch of float32 maps shaped as those of `like`. It has no gradient.

    The kernels are transformed once and kept, which takes up to four times their memory.
    """
    plan, w, bias = _prepare(like, weight, bias, stride, padding, pool, relu, None)
    u, shape = plan.transformed(w), tuple(like.shape[1:])

    def run(x: Tensor) -> Tensor:
        check_tensors(x, (x, (len(x), *shape)))
        return _unpadded(plan.forward(_padded(x, plan), w, bias, u).y, len(weight))

    return run


def _prepare(
    x: Tensor, weight: Tensor, bias: Tensor | None, stride: int, padding: int, pool: bool, relu: bool,
    algorithm: Algorithm | None,
) -> tuple[Plan, Tensor, Tensor | None]:  # fmt: skip
    """The plan, and the kernels and bias as it takes them."""
    outputs, channels, kernel, _ = weight.shape
    if x.ndim != 4 or stride < 1 or padding < 0:
        raise ValueError(f"Cannot convolve {tuple(x.shape)} with stride {stride} and padding {padding}.")
    check_tensors(x, (weight, (outputs, x.shape[3], kernel, kernel)), (bias, (outputs,)))
    sides = tuple((side + 2 * padding - kernel) // stride + 1 for side in x.shape[1:3])
    algorithm = algorithm or choose_algorithm(channels, kernel, stride, sides)
    if min(sides) < 1 + pool or (algorithm != IM2COL and (kernel, stride) != (3, 1)):
        raise ValueError(f"{algorithm} cannot run a {kernel}×{kernel} kernel, stride {stride}, on {x.shape}.")

    w = weight.permute(2, 3, 1, 0)
    w = w.reshape(1, -1, outputs) if algorithm == IM2COL else w.flatten(0, 1)
    if w.shape[1] % COLUMNS or outputs % COLUMNS:
        w = functional.pad(w, (0, -outputs % COLUMNS, 0, -w.shape[1] % COLUMNS))
    plan = Plan(algorithm, kernel, stride, padding, sides, pool, relu)
    return plan, w.contiguous(), None if bias is None else pad_channels(bias)


def _padded(x: Tensor, plan: Plan) -> Tensor:
    return x.contiguous() if plan.algorithm == IM2COL else pad_channels(x)


def _unpadded(y: Tensor, outputs: int) -> Tensor:
    return y[..., :outputs] if outputs % COLUMNS else y


def pad_channels(x: Tensor) -> Tensor:
    """Contiguous, with zeros after the last channel up to a multiple of COLUMNS."""
    return (functional.pad(x, (0, -x.shape[-1] % COLUMNS)) if x.shape[-1] % COLUMNS else x).contiguous()


def check_tensors(x: Tensor, *parameters: tuple[Tensor | None, tuple[int, ...]]) -> None:
    """Kernels read raw memory, so whatever they would misread stops here."""
    if not x.is_cpu or x.dtype not in (torch.float32, torch.bfloat16):
        raise ValueError(f"Expected float32 or bfloat16 on the CPU, not {x.dtype} on {x.device}.")
    for tensor, shape in parameters:
        if tensor is not None and (tensor.shape, tensor.dtype, tensor.is_cpu) != (shape, torch.float32, True):
            raise ValueError(
                f"Expected float32 {shape} on the CPU, not {tensor.dtype} {tuple(tensor.shape)}."
            )


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, plan: Plan, x: Tensor, w: Tensor, bias: Tensor | None) -> Tensor:
        ctx.plan, saved = plan, plan.forward(x, w, bias)
        ctx.save_for_backward(*saved)
        return saved.y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        _, to_input, _, to_bias = ctx.needs_input_grad
        return None, *ctx.plan.backward(Saved(*ctx.saved_tensors), dy.contiguous(), to_input, to_bias)
