"""One convolution, forward and both gradients, in GFLOP/s of direct convolution, against oneDNN.

    python benchmarks/convolution.py

The error is that of the output, relative to float64, as a root mean square.
"""

from functools import partial
from typing import Any, NamedTuple

import click
import torch
from torch import Tensor
from torch.nn import functional
from training_step import least_seconds

from howdah.lib.convolution.convolve import convolve
from howdah.lib.convolution.workspace import keep_freed_memory
from howdah.lib.cpu import PRECISIONS


class Case(NamedTuple):
    side: int
    channels: int
    outputs: int
    kernel: int = 3
    stride: int = 1

    def __str__(self) -> str:
        return f"{self.side}², {self.channels}→{self.outputs}, {self.kernel}×{self.kernel}/{self.stride}"


CASES = (
    Case(32, 3, 64),
    Case(16, 64, 64),
    Case(16, 128, 128),
    Case(8, 256, 256),
    Case(4, 512, 512),
    Case(2, 512, 512),
    Case(64, 3, 64, 7, 2),
    Case(16, 128, 256, 3, 2),
    Case(16, 128, 256, 1, 2),
    Case(32, 64, 256, 1),
    Case(16, 512, 128, 1),
    Case(4, 512, 2048, 1),
)


def ours(case: Case, x: Tensor, weight: Tensor) -> Tensor:
    return convolve(x, weight, None, case.stride, case.kernel // 2)


def theirs(case: Case, x: Tensor, weight: Tensor) -> Tensor:
    y = functional.conv2d(x.permute(0, 3, 1, 2), weight.to(x.dtype), None, case.stride, case.kernel // 2)
    return y.permute(0, 2, 3, 1)


def measure(case: Case, dtype: torch.dtype, batch: int, seconds: float) -> str:
    images = torch.randn(batch, case.side, case.side, case.channels)
    weight = torch.randn(case.kernel, case.kernel, case.channels, case.outputs).permute(3, 2, 0, 1)
    exact = theirs(case, images[:2].double(), weight)
    x = images.to(dtype).requires_grad_(case.channels > 3)  # an image needs no gradient
    dy = torch.randn(batch, *exact.shape[1:]).to(dtype)
    rivals = (ours, weight), (theirs, weight.contiguous(memory_format=torch.channels_last))

    def step(function: Any, w: Tensor) -> None:
        torch.autograd.grad(function(case, x, w.requires_grad_()), (w, x) if x.requires_grad else w, dy)

    errors = [((each(case, x[:2], w) - exact).norm() / exact.norm()).item() for each, w in rivals]
    mine, other = least_seconds([partial(step, *rival) for rival in rivals], seconds)
    work = (2 + x.requires_grad) * 2 * dy.numel() * weight[0].numel() / 1e9
    return f"{work / mine:8.0f}{work / other:8.0f}{other / mine:7.2f}{errors[0]:9.1e}{errors[1]:9.1e}"


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--precision", "precisions", type=click.Choice(PRECISIONS), multiple=True, default=PRECISIONS)
@click.option("--batch", default=128)
@click.option("--threads", default=1)
@click.option("--seconds", default=1.0, help="To spend on each row.")
def main(precisions: list[str], batch: int, threads: int, seconds: float) -> None:
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    keep_freed_memory()
    print(f"{'layer':24}{'precision':10}{'howdah':>8}{'oneDNN':>8}{'ratio':>7}{'error':>9}{'oneDNN':>9}")
    for precision in precisions:
        for case in CASES:
            print(f"{case!s:24}{precision:10}{measure(case, getattr(torch, precision), batch, seconds)}")


if __name__ == "__main__":
    main()
