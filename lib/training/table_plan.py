"""The plan of gradient training on a table. Its defaults depend on the table alone, not on the machine."""

from dataclasses import dataclass
from math import ceil

from howdah.lib.dense.net import DenseNet
from howdah.lib.dense.options import NetOptions, spelt_widths
from howdah.lib.errors import HowdahError
from howdah.lib.training.options import StepOptions
from howdah.lib.training.schedule import LEAST_ROUNDS, Schedule, default_outer_momentum, default_tolerance

ROWS_PER_WORKER = 100_000
MOST_DEFAULT_WORKERS = 4
MOST_STEPS_PER_ROUND = 500


@dataclass(frozen=True, kw_only=True)
class TablePlan(Schedule):
    inputs: int
    hidden: str
    outputs: int
    activation: str
    decay: float  # AdamW's

    @property
    def net(self) -> DenseNet:
        widths = NetOptions(hidden=self.hidden).widths or ()
        return DenseNet((self.inputs, *widths, self.outputs), self.activation)

    @property
    def flops(self) -> int:
        """The forward pass and both gradients, less the gradient of the inputs."""
        net = self.net
        return (
            self.workers * self.batch * self.steps * (3 * net.forward_flops - 2 * self.inputs * net.widths[1])
        )


def make_table_plan(
    options: StepOptions, net: DenseNet, rows: int, workers: int | None, seed: int
) -> TablePlan:
    inputs, *hidden, outputs = net.widths
    if outputs == 1 and options.tolerance is not None and options.law == "class":
        raise HowdahError(
            "The target is a number, so there are no classes for --tolerance to apply within; "
            "add --law batch, or leave it out."
        )
    workers = workers or min(max(rows // ROWS_PER_WORKER, 1), MOST_DEFAULT_WORKERS)
    batch = options.batch or 256
    epochs = options.epochs or 30
    steps = ceil(epochs * rows / (batch * workers))
    momentum = default_outer_momentum(workers) if options.outer_momentum is None else options.outer_momentum
    return TablePlan(
        inputs=inputs,
        hidden=spelt_widths(hidden),
        outputs=outputs,
        activation=net.activation,
        epochs=epochs,
        batch=batch,
        steps=steps,
        rate=0.01 if options.rate is None else options.rate,
        decay=0.01,
        steps_per_round=options.steps_per_round or min(ceil(steps / LEAST_ROUNDS), MOST_STEPS_PER_ROUND),
        outer_momentum=momentum,
        law=options.law,
        tolerance=options.tolerance or default_tolerance(outputs),
        workers=workers,
        seed=seed,
    )
