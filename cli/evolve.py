"""`howdah evolve`."""

from typing import TYPE_CHECKING, Any

import click

from howdah.cli.options import json_option, options_from
from howdah.cli.output import show
from howdah.cli.sections import SectionedCommand
from howdah.lib.dense.options import NetOptions
from howdah.lib.evolution.options import EvolveOptions
from howdah.lib.execution import Execution
from howdah.lib.options import flag_name
from howdah.lib.rounds.options import RoundOptions
from howdah.lib.tables.options import TableOptions

if TYPE_CHECKING:
    from howdah.drivers.evolve import Evolved


SECTIONS = {
    "Evolution": [EvolveOptions, NetOptions],
    "For a raw table": [TableOptions],
    "Where and how it runs": [RoundOptions, Execution],
}


@click.command("evolve", cls=SectionedCommand, sections=SECTIONS)
@click.argument("data")
@click.argument("run")
@options_from(EvolveOptions, NetOptions, TableOptions, RoundOptions, Execution)
@json_option
def command(data: str, run: str, as_json: bool, **options: Any) -> None:
    """Evolve a dense net on the table DATA, in the folder RUN. Repeating the command resumes the run.

    DATA is a raw or packed table. Fitness is mean loss, so lower is fitter.

    \b
    Examples:
      howdah evolve air.csv run/ --target pm2.5 --drop No
      howdah evolve air.csv pure/ --target pm2.5 --drop No --gradient-steps 0
      howdah evolve hdfs:///data/sales hdfs:///runs/sales --islands 16 --migration ring
    """
    from howdah.drivers.evolve import evolve

    evolved = evolve(data, run, **options)
    show(evolved, as_json, _describe(evolved))


def _describe(evolved: "Evolved") -> str:
    sentence = f"Evolved {evolved.model} on {evolved.records:,} rows for {evolved.generations:,} generations"
    if evolved.stopped_by != "generations":
        sentence += f", until {flag_name(evolved.stopped_by)} ended it"
    sentence += f". Its fitness is {evolved.fitness:.4g}"
    if evolved.accuracy is not None:
        sentence += f", and its {evolved.split} accuracy {evolved.accuracy:.2%}"
    elif evolved.rmse is not None:
        sentence += f", and its {evolved.split} RMSE {evolved.rmse:.5g}"
    return sentence + "."
