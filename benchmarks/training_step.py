"""Images per second in training: forward, backward and an SGD update, against torch.nn.

    python benchmarks/training_step.py --net fast --net vgg16 --size 32 --size 224

The rivals are eager, channels-last, and channels-last under torch.compile; in bfloat16, under autocast.
All take turns, and each one's quickest step counts. One thread is timed on CPU time.
They share one process, so PyTorch too gains from howdah's malloc settings.
"""

import time
from collections.abc import Callable
from itertools import product

import click
import torch
from plain_nets import PlainNet, initial_tensors
from torch import Tensor, nn

from howdah.lib.cpu import PRECISIONS
from howdah.lib.nets.architecture import Architecture
from howdah.lib.nets.catalogue import NETS, build_architecture
from howdah.lib.nets.network import Network

CLASSES = 10
BATCHES = {32: 128, 224: 16}  # the defaults of `train`
RIVALS = ("eager", "channels-last", "compiled")
Step = Callable[[], Tensor]  # returns the loss
Task = tuple[Architecture, str, Callable[[], tuple[Tensor, Tensor]]]  # with the precision, and the batches


def sgd_step(scores: Callable[[Tensor], Tensor], weights: list[Tensor], task: Task, rate: float) -> Step:
    optimiser = torch.optim.SGD(weights, lr=rate, momentum=0.9, nesterov=True)

    def step() -> Tensor:
        images, labels = task[2]()
        optimiser.zero_grad()
        (loss := nn.functional.cross_entropy(scores(images).float(), labels)).backward()
        optimiser.step()
        return loss.detach()

    return step


def our_step(task: Task, rate: float = 1e-3) -> tuple[Step, dict[str, Tensor]]:
    """Also the weights, by name."""
    architecture, precision, _ = task
    tensors = initial_tensors(architecture)
    learnt = {
        spec.name: tensors[spec.name].requires_grad_()
        for spec in architecture.tensors
        if not spec.is_statistic
    }
    network = Network(architecture, tensors, precision)
    return sgd_step(lambda images: network(images, True), list(learnt.values()), task, rate), learnt


def plain_step(task: Task, rival: str, rate: float = 1e-3) -> tuple[Step, dict[str, Tensor]]:
    architecture, precision, _ = task
    layout = torch.contiguous_format if rival == "eager" else torch.channels_last
    net = PlainNet(architecture).to(memory_format=layout)
    run = torch.compile(net, dynamic=False) if rival == "compiled" else net

    @torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16")
    def scores(images: Tensor) -> Tensor:
        return run(images.permute(0, 3, 1, 2).contiguous(memory_format=layout))

    return sgd_step(scores, list(net.parameters()), task, rate), net.weights()


def least_seconds(steps: list[Step], seconds: float) -> list[float]:
    """After a turn in which kernels compile and the heap grows, at least two more."""
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter

    def timed(step: Step) -> float:
        start = clock()
        step()
        return clock() - start

    list(map(timed, steps))
    turns = list[list[float]]()
    while len(turns) < 2 or sum(map(sum, turns)) < seconds:
        turns.append(list(map(timed, steps)))
    return [min(each) for each in zip(*turns, strict=True)]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--net", "nets", type=click.Choice(list(NETS)), multiple=True, default=list(NETS))
@click.option("--precision", "precisions", type=click.Choice(PRECISIONS), multiple=True, default=PRECISIONS)
@click.option("--size", "sizes", type=int, multiple=True, default=list(BATCHES))
@click.option("--rival", "rivals", type=click.Choice(RIVALS), multiple=True, default=RIVALS)
@click.option("--batch", type=int, help="Default: 128 at 32×32, and otherwise 16.")
@click.option("--threads", default=1)
@click.option("--seconds", default=6.0, help="To spend on each row.")
def main(nets, precisions, sizes, rivals, batch, threads, seconds):
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    print(f"{'net':10}{'size':>5}{'batch':>6} {'precision':10}{'howdah':>9}", end="")
    print("".join(f"{name:>15}" for name in rivals), " ratio")
    for size, name, precision in product(sizes, nets, precisions):
        count = batch or BATCHES.get(size, 16)
        data = torch.randn(count, size, size, 3), torch.randint(CLASSES, (count,))
        task = build_architecture(name, (size, size, 3), CLASSES), precision, lambda data=data: data
        torch.compiler.reset()
        steps = [our_step(task)[0], *(plain_step(task, rival)[0] for rival in rivals)]
        ours, *theirs = (count / each for each in least_seconds(steps, seconds))
        print(f"{name:10}{size:5}{count:6} {precision:10}{ours:9.1f}", end="")
        print("".join(f"{speed:15.1f}" for speed in theirs), f"{ours / max(theirs):6.2f}", flush=True)


if __name__ == "__main__":
    main()
