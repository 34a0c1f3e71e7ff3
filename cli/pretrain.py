"""`howdah pretrain`."""

from typing import Any

import click

from howdah.cli.options import json_option, options_from
from howdah.cli.output import show
from howdah.cli.sections import SectionedCommand
from howdah.lib.activity.training_options import ActivityNetOptions, ActivityOptions, PretrainOptions
from howdah.lib.execution import Execution
from howdah.lib.rounds.options import RoundOptions
from howdah.lib.wording import counted

SECTIONS = {
    "Pre-training": [ActivityNetOptions, PretrainOptions],
    "Only for a raw log": [ActivityOptions],
    "Where and how it runs": [RoundOptions, Execution],
}


@click.command("pretrain", cls=SectionedCommand, sections=SECTIONS)
@click.argument("data")
@click.argument("run")
@options_from(ActivityNetOptions, PretrainOptions, ActivityOptions, RoundOptions, Execution)
@json_option
def command(data: str, run: str, as_json: bool, **options: Any) -> None:
    """Train a stack of denoising autoencoders on DATA, and keep it in the folder RUN.

    DATA is an accelerometer log, raw or packed, and needs no labels. Repeating the command resumes the run.

    \b
    Example:
      howdah pretrain logs/ stack/
      howdah train logs/ run/ --from stack/
    """
    from howdah.drivers.pretrain import pretrain

    result = pretrain(data, run, **options)
    layers = "".join(
        f"\nLayer {number}: {'converged' if layer['converged'] else 'stopped'} after "
        f"{counted(layer['rounds'], 'round')}, at a loss of {layer['loss']:.3g}."
        for number, layer in enumerate(result.layers, 1)
    )
    show(result, as_json, f"Pre-trained {result.model} on {counted(result.records, 'window')}.{layers}")
