"""`howdah export`."""

import click

from howdah.cli.options import json_option
from howdah.cli.output import show


@click.command("export")
@click.argument("model")
@click.argument("destination", metavar="OUT.onnx")
@json_option
def command(model: str, destination: str, as_json: bool) -> None:
    """Write MODEL, a model file or a run, as one new file of standard ONNX.

    It may be a model of images, float or int8, of a table or of activities. The file's metadata names the
    classes, and says how to prepare the inputs and read the outputs.

    \b
    Examples:
      howdah export run/ model.onnx
      howdah export hdfs:///runs/rocks rocks.onnx
    """
    from howdah.drivers.export import export

    result = export(model, destination)
    takes, gives = ", ".join(result.inputs), ", ".join(result.outputs)
    show(
        result, as_json, f"Wrote {result.model} ({result.bytes:,} bytes). Inputs: {takes}. Outputs: {gives}."
    )
