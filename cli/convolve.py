"""`howdah convolve`."""

from typing import Any

import click

from howdah.cli.options import json_option, options_from
from howdah.cli.output import show
from howdah.lib.execution import Execution
from howdah.lib.features.options import FeatureOptions
from howdah.lib.scoring.options import ScoringOptions


@click.command("convolve")
@click.argument("model")
@click.argument("data", required=False)
@click.argument("destination", metavar="[DST]", required=False)
@click.option("--list-layers", "listing", is_flag=True, help="Only list MODEL's layers, with their shapes.")
@options_from(FeatureOptions, ScoringOptions, Execution)
@json_option
def command(
    model: str, data: str | None, destination: str | None, listing: bool, as_json: bool, **options: Any
) -> None:
    """Run MODEL, a model file or a run, up to a layer, and write that layer's output for every image in DATA.

    DATA is a folder, a tar or zip, one image or a packed data set. DST becomes a folder of Parquet files.

    \b
    Examples:
      howdah convolve run/ photos/ embeddings/
      howdah convolve run/ --list-layers
      howdah convolve run/ hdfs:///raw/today hdfs:///features/today --layer stage2.1.relu --pool mean
    """
    from howdah.drivers.convolve import convolve

    if listing:
        return _show_layers(model, as_json)
    if data is None or destination is None:
        raise click.UsageError("Give DATA and DST after MODEL, or --list-layers.")
    result = convolve(model, data, destination, **options)
    shape = "×".join(map(str, result.shape))
    unreadable = f", {result.skipped:,} unreadable" if result.skipped else ""
    rows = f"{result.records:,} × {result.layer} ({shape} values){unreadable}"
    return show(result, as_json, f"Wrote {result.features} in {result.seconds:.1f} s: {rows}.")


def _show_layers(model: str, as_json: bool) -> None:
    from howdah.drivers.convolve import list_layers

    result = list_layers(model)
    width = max(len(layer.name) for layer in result.layers)
    lines = [
        f"{layer.name:{width}}  {layer.kind:16}  {'×'.join(map(str, layer.shape))}"
        + ("  (default)" if layer.name == result.default else "")
        for layer in result.layers
    ]
    show(result, as_json, "\n".join(lines))
