"""The `howdah` command. Each sub-command is imported only when it is used."""

from importlib import import_module
from typing import Any

import click

from howdah.cli.output import terminal
from howdah.lib.quick_start import uncollected

# cli/NAME.py holds each one, as `command`.
COMMANDS = {
    "demo": "Train a small net on bundled images, to see howdah work.",
    "pack": "Turn raw data into a data set of shuffled shards.",
    "screen": "Drop blank, dark and blurred images, and find duplicates.",
    "train": "Train a net, or resume a run.",
    "pretrain": "Train stacked autoencoders on accelerometer logs, without labels.",
    "pdcnn": "Pack, screen, prune and train, as the published parallel CNN does.",
    "evolve": "Train a dense net on a table with a genetic algorithm.",
    "compress": "Prune, retrain and quantise a model of images.",
    "evaluate": "Score a model on labelled data.",
    "predict": "Write a model's prediction for every input.",
    "serve": "Answer HTTP requests with a model's predictions.",
    "convolve": "Write a layer's feature maps, or embeddings, for every input.",
    "export": "Write a model as standard ONNX.",
    "accel": "Run an int8 model on OpenCL or as RTL, or size its hardware.",
    "doctor": "Check that a Hadoop cluster can run howdah's jobs.",
    "cluster": "Start, stop or inspect a Hadoop cluster on this machine.",
}


class LazyCommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        with uncollected():
            return import_module(f"howdah.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        with terminal():
            return super().invoke(ctx)


@click.group("howdah", cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="howdah", message="howdah %(version)s")
def main() -> None:
    """Prepare data for, train and run neural networks, on Hadoop or on this machine.

    Any path may be local, hdfs:// or webhdfs://.

    \b
    Example:
      howdah train photos/ run/
      howdah predict run/ new-photos/ answers.csv
    """
