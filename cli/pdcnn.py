"""`howdah pdcnn`."""

from typing import Any

import click

from howdah.cli.options import json_option, options_from
from howdah.cli.output import show
from howdah.cli.train import describe_model
from howdah.lib.execution import Execution
from howdah.lib.images.preparation import ImageOptions
from howdah.lib.pruning.options import PruneOptions
from howdah.lib.rounds.options import RoundOptions
from howdah.lib.screening.options import ScreenOptions
from howdah.lib.training.options import TrainOptions


@click.command("pdcnn")
@click.argument("data")
@click.argument("run")
@options_from(ImageOptions, ScreenOptions, PruneOptions, TrainOptions, RoundOptions, Execution)
@json_option
def command(data: str, run: str, as_json: bool, **options: Any) -> None:
    """Run the published parallel-CNN pipeline: grey, padded shards, screening, pruning, training with LAW.

    It is `pack images --grey --fit pad`, `screen` and `train --prune 0.3` in one run, and takes their
    options. Repeating the command resumes it.

    \b
    Examples:
      howdah pdcnn photos/ run/
      howdah pdcnn hdfs:///raw/steel.tar hdfs:///runs/steel --net resnet50 --output masked
    """
    from howdah.drivers.pdcnn import pdcnn

    chained = pdcnn(data, run, **options)
    sentence = (
        f"Screening dropped {chained.screened_out:,} images; see {chained.contact_sheet}. "
        f"{describe_model(chained)} Training took {chained.flops / 1e12:,.3g} TFLOP, "
        f"and this command {chained.seconds:.1f} s."
    )
    show(chained, as_json, sentence)
