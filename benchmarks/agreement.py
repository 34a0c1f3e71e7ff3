"""Whether the tuned kernels train as PyTorch does: first gradients, and 100 steps of SGD on real images.

    python benchmarks/agreement.py PACKED [--net vgg16]

Both start from the same weights and see the same batches. Gradients are held against those of eager
PyTorch in float32, so that PyTorch's own channels-last row shows how far rounding alone moves them.
"""

import click
import numpy as np
import torch
from training_step import our_step, plain_step

from howdah.lib.cpu import PRECISIONS
from howdah.lib.datasets.manifest import Dataset
from howdah.lib.nets.catalogue import NETS
from howdah.lib.storage import Location
from howdah.lib.training.batches import Batches
from howdah.lib.training.options import TrainOptions
from howdah.lib.training.plan import make_plan

STEPS, WINDOW, RATE = 100, 20, 1e-3


def curve(dataset, plan, precision, rival, steps=STEPS):
    """The first gradient, and the mean loss in each window of steps."""
    source = Batches(dataset, plan)
    batches = (tuple(map(torch.from_numpy, source.get(0, step))) for step in range(steps))
    task = plan.architecture(dataset), precision, lambda: next(batches)
    step, weights = plain_step(task, rival, RATE) if rival else our_step(task, RATE)
    losses = [float(step())]
    gradient = torch.cat([weights[name].grad.flatten() for name in sorted(weights)]).double()
    losses += [float(step()) for _ in range(steps - 1)]
    return gradient, np.reshape(losses, (-1, min(WINDOW, steps))).mean(axis=1)


@click.command(help=__doc__)
@click.argument("packed")
@click.option(
    "--net", "nets", type=click.Choice(list(NETS)), multiple=True, default=["vgg16", "resnet18", "resnet50"]
)
@click.option("--precision", "precisions", type=click.Choice(PRECISIONS), multiple=True, default=PRECISIONS)
@click.option("--batch", default=16)
def main(packed, nets, precisions, batch):
    torch.set_num_threads(1)
    dataset = Dataset.open(Location.parse(packed))
    for net in nets:
        plan = make_plan(TrainOptions(net=net, batch=batch, precision="float32"), dataset, 1, 1, 0)
        exact, _ = curve(dataset, plan, "float32", "eager", steps=1)
        for precision in precisions:
            for rival in (None, "channels-last"):
                gradient, losses = curve(dataset, plan, precision, rival)
                error = float((gradient - exact).norm() / exact.norm())
                print(
                    f"{net:9}{precision:9}{rival or 'howdah':14} gradient off by {error:.1e}, losses", end=" "
                )
                print(*(f"{each:.3f}" for each in losses), flush=True)


if __name__ == "__main__":
    main()
