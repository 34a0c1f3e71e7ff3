"""The plan of gradient training on a table. Its defaults depend on the table alone, not on the machine."""

from dataclasses import dataclass
from math import ceil, log2

from howdah.lib.dense.net import DenseNet
from howdah.lib.dense.options import parsed_widths, spelt_widths
from howdah.lib.errors import HowdahError
from howdah.lib.training.options import StepOptions
from howdah.lib.training.schedule import LEAST_ROUNDS, Schedule, default_outer_momentum, default_tolerance

ROWS_PER_WORKER = 100_000
MOST_DEFAULT_WORKERS = 4
MOST_STEPS_PER_ROUND = 500
MOST_BATCH = 1024
LEAST_EPOCHS, EPOCHS, MOST_EPOCHS = 10, 60, 300
VALUES_SEEN = 40_000_000  # a large table gets fewer epochs, to come near this many
LEAST_STEPS = 1000  # and a small one more
RATE = 0.02
REGRESSION_DECAY, CLASS_DECAY = 60, 120  # times inputs ÷ rows
MOST_DECAY = 1.5


@dataclass(frozen=True, kw_only=True)
class TablePlan(Schedule):
    inputs: int
    hidden: str
    outputs: int
    activation: str
    decay: float  # AdamW's

    @property
    def net(self) -> DenseNet:
        return DenseNet((self.inputs, *parsed_widths(self.hidden), self.outputs), self.activation)

    @property
    def net_name(self) -> str:
        return f"{'-'.join(map(str, self.net.widths))} {self.activation}"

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
    workers = workers or default_workers(rows)
    batch = options.batch or _batch(rows / workers)
    epochs = options.epochs or _epochs(rows, inputs, batch * workers)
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
        rate=RATE if options.rate is None else options.rate,
        decay=_decay(net, rows),
        steps_per_round=options.steps_per_round or min(ceil(steps / LEAST_ROUNDS), MOST_STEPS_PER_ROUND),
        outer_momentum=momentum,
        law=options.law,
        tolerance=options.tolerance or default_tolerance(outputs),
        workers=workers,
        seed=seed,
    )


def default_workers(rows: int) -> int:
    return min(max(rows // ROWS_PER_WORKER, 1), MOST_DEFAULT_WORKERS)


def _batch(rows: float) -> int:
    """The power of two that is nearest to 1.5 √rows, and at least 32 where there are so many."""
    return max(min(max(2 ** round(log2(1.5 * rows**0.5)), 32), MOST_BATCH, int(rows)), 2)


def _epochs(rows: int, inputs: int, joined_batch: int) -> int:
    usual = min(max(round(VALUES_SEEN / (rows * inputs)), LEAST_EPOCHS), EPOCHS)
    return min(max(usual, round(LEAST_STEPS * joined_batch / rows)), MOST_EPOCHS)


def _decay(net: DenseNet, rows: int) -> float:
    """The fewer the rows for each input, the sooner a net learns noise, and the harder it is held back."""
    decay = min((CLASS_DECAY if net.widths[-1] > 1 else REGRESSION_DECAY) * net.widths[0] / rows, MOST_DECAY)
    # A sigmoid's slope is a quarter at most, so it needs far larger weights.
    return float(f"{decay / (10 if net.activation == 'sigmoid' else 1):.3g}")
